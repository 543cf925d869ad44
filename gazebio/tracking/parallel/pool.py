"""Dividing the CPU cores and GPUs among worker processes."""

import os
import sys
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from gazebio.models.devices import resolve_devices
from gazebio.tracking.parallel.workers import WorkerCrash, run_in_processes
from gazebio.tracking.recording import ProgressCallback
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import MAX_SINGLE_THREAD_CORES

MAX_WORKERS_PER_GPU = 8
GPU_BYTES_PER_WORKER = 2 * 2**30  # a CUDA context, the models and two batches of frames


class WorkerResources(NamedTuple):
    settings: TrackingSettings  # whose `device` names a single device
    core_count: int


type PoolTask[Value] = Callable[[WorkerResources, ProgressCallback], Value]


class WorkerPool:
    """Runs tasks in up to `worker_count` processes, which divide the cores and the devices of `settings`.

    By default there is one worker per core, limited by the GPUs' memory if GPUs are used.
    """

    def __init__(self, settings: TrackingSettings, worker_count: int | None = None) -> None:
        self._settings = settings
        self._devices = resolve_devices(settings.device)
        self._core_count = os.process_cpu_count() or 1
        self.uses_cpu = self._devices[0].type == "cpu"
        self.worker_count = worker_count or self._get_default_worker_count()

    def get_resources(self, worker_index: int = 0, worker_count: int = 1) -> WorkerResources:
        """Return the device and cores of worker `worker_index` out of `worker_count`; both are dealt round-robin."""
        device = self._devices[worker_index % len(self._devices)]
        core_count = max(1, len(range(worker_index, self._core_count, worker_count)))
        return WorkerResources(replace(self._settings, device=str(device)), core_count)

    def run_tasks[Value](
        self, tasks: Sequence[PoolTask[Value]], report_progress: ProgressCallback
    ) -> Generator[Value | WorkerCrash]:
        """Yield the result of each of `tasks`, in order. With one worker or one task, they run in this process."""
        worker_count = min(self.worker_count, len(tasks))
        if worker_count <= 1:
            for task in tasks:
                yield task(self.get_resources(), report_progress)
            return

        resources = [self.get_resources(index, worker_count) for index in range(worker_count)]
        workers = [partial(_run_task, worker_resources) for worker_resources in resources]
        completed: dict[int, Value | WorkerCrash] = {}
        next_index = 0
        for index, result in run_in_processes(workers, tasks, report_progress, fork=self._can_fork(resources[0])):
            completed[index] = result
            while next_index in completed:
                yield completed.pop(next_index)
                next_index += 1

    def _get_default_worker_count(self) -> int:
        if self.uses_cpu:
            return self._core_count
        return min(self._core_count, sum(map(_get_gpu_worker_limit, self._devices)))

    def _can_fork(self, resources: WorkerResources) -> bool:
        """Forking saves each worker from importing torch, but breaks CUDA and a torch thread pool that was used."""
        is_single_threaded = resources.core_count <= MAX_SINGLE_THREAD_CORES
        return sys.platform == "linux" and self.uses_cpu and is_single_threaded and not torch.cuda.is_initialized()


def _run_task[Value](resources: WorkerResources, task: PoolTask[Value], report_progress: ProgressCallback) -> Value:
    return task(resources, report_progress)


def _get_gpu_worker_limit(gpu: torch.device) -> int:
    worker_count = torch.cuda.get_device_properties(gpu).total_memory // GPU_BYTES_PER_WORKER
    return min(max(worker_count, 1), MAX_WORKERS_PER_GPU)

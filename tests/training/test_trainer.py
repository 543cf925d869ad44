from pathlib import Path

import pytest
import torch

from gazebio.config.settings import compose_training_config
from gazebio.errors import InputError
from gazebio.training.trainer import build_trainer


def set_slurm_environment(monkeypatch, allocated_tasks, started_tasks):
    """Simulate task 0 of a Slurm job. `started_tasks` is None for a batch script without srun."""
    variables = {"NTASKS": allocated_tasks, "PROCID": 0, "LOCALID": 0, "NODEID": 0, "JOB_NAME": "train"}
    if started_tasks:
        variables |= {"STEP_NUM_TASKS": started_tasks, "NTASKS_PER_NODE": started_tasks}
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))


@pytest.mark.parametrize(
    ("allocated_tasks", "started_tasks", "device_count", "launches_processes"),
    [(1, None, 2, True), (1, 1, 2, True), (4, None, 1, True), (4, None, 2, True), (2, 2, 2, False)],
)
def test_slurm_job_uses_the_requested_devices(
    eye_overrides, monkeypatch, allocated_tasks, started_tasks, device_count, launches_processes
):
    set_slurm_environment(monkeypatch, allocated_tasks, started_tasks)
    trainer = build_trainer(compose_training_config([*eye_overrides, f"trainer.devices={device_count}"]), Path())
    assert trainer.world_size == device_count
    if device_count > 1:
        assert trainer.strategy.cluster_environment.creates_processes_externally != launches_processes


def test_more_srun_tasks_than_devices_raises(eye_overrides, monkeypatch):
    set_slurm_environment(monkeypatch, allocated_tasks=4, started_tasks=4)
    with pytest.raises(InputError, match="srun started 4 tasks"):
        build_trainer(compose_training_config([*eye_overrides, "trainer.devices=1"]), Path())


def test_unusable_gpu_falls_back_to_cpu(eye_overrides, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    config = compose_training_config([*eye_overrides, "trainer.accelerator=auto", "trainer.precision=auto"])
    assert build_trainer(config, Path()).strategy.root_device.type == "cpu"

"""Worker processes that report progress, and whose crash fails only the task that they were running.

The standard library's pools and loky either hang when a worker dies or fail every pending task. Pebble recovers, but
cannot bind a worker to one GPU, and forks from a thread.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

from gazebio.tracking.recording import ProgressCallback

TERMINATION_TIMEOUT_S = 2
OUT_OF_MEMORY_EXIT_CODE = -9  # SIGKILL, which Linux's OOM killer sends

type WorkerFunction[Task, Value] = Callable[[Task, ProgressCallback], Value]


@dataclass(frozen=True)
class WorkerCrash:
    """The result of a task whose worker process exited before returning."""

    exit_code: int

    @property
    def reason(self) -> str:
        if self.exit_code == OUT_OF_MEMORY_EXIT_CODE:
            hint = "if memory ran out, use fewer workers"
        else:
            hint = "its traceback, if any, is printed above"
        return f"the worker process exited with code {self.exit_code}; {hint}."


def run_in_processes[Task, Value](
    workers: Sequence[WorkerFunction[Task, Value]],
    tasks: Sequence[Task],
    report_progress: ProgressCallback,
    *,
    fork: bool,
) -> Iterator[tuple[int, Value | WorkerCrash]]:
    """Run `tasks` in one process per function of `workers`, and yield each task's index and result as it completes.

    Processes are forked if `fork` is true, and spawned otherwise. One that crashes is restarted.
    """
    context: Any = multiprocessing.get_context("fork" if fork else "spawn")
    pending_tasks = deque(enumerate(tasks))
    processes: dict[Connection, tuple[Any, WorkerFunction[Task, Value]]] = {}
    running_indices: dict[Connection, int] = {}

    def start_process(worker: WorkerFunction[Task, Value]) -> Connection:
        parent_end, child_end = context.Pipe()
        inherited_connections = [parent_end, *processes] if fork else []
        process = context.Process(target=_serve_tasks, args=(worker, child_end, inherited_connections), daemon=True)
        process.start()
        child_end.close()
        processes[parent_end] = process, worker
        return parent_end

    def send_next_task(connection: Connection) -> None:
        if pending_tasks:
            running_indices[connection], task = pending_tasks.popleft()
            with suppress(OSError):  # a crash is detected when the connection is read
                connection.send(task)

    try:
        for worker in workers:
            send_next_task(start_process(worker))
        while running_indices:
            connection: Any = wait(list(running_indices))[0]
            try:
                message_type, value = connection.recv()
            except EOFError, OSError:
                process, worker = processes.pop(connection)
                process.join()
                yield running_indices.pop(connection), WorkerCrash(process.exitcode)
                if pending_tasks:
                    send_next_task(start_process(worker))
                continue
            if message_type == "progress":
                report_progress(value)
            else:
                index = running_indices.pop(connection)
                send_next_task(connection)
                yield index, value
    finally:
        for process, _ in processes.values():
            process.terminate()
        for process, _ in processes.values():
            process.join(TERMINATION_TIMEOUT_S)
            process.kill()


def _serve_tasks[Task, Value](
    worker: WorkerFunction[Task, Value], connection: Connection, inherited_connections: list[Connection]
) -> None:
    """Run the tasks that arrive on `connection` until it closes. This is a worker process's main function."""
    # With the parent's ends closed here, `connection` reaches EOF if the parent is killed.
    for inherited_connection in inherited_connections:
        inherited_connection.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # unwinding deletes the track's temporary file

    def report_progress(frame_count: int) -> None:
        connection.send(("progress", frame_count))

    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(("result", worker(connection.recv(), report_progress)))

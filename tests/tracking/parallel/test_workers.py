import os
import signal

from gazebio.tracking.parallel.workers import WorkerCrash, run_in_processes


def multiply_or_crash(task, report_progress):
    report_progress(1)
    if task == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return 10 * task


def test_worker_crash_fails_only_its_task():
    progress_updates = []
    results = dict(run_in_processes([multiply_or_crash] * 2, range(6), progress_updates.append, fork=True))
    assert results == {0: 0, 1: 10, 2: WorkerCrash(-signal.SIGKILL), 3: 30, 4: 40, 5: 50}
    assert len(progress_updates) == 6

import subprocess
import sys
import threading

import cv2
import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from gazebio.threads import limit_threads, map_in_threads

LIMIT_BEFORE_AND_AFTER_IMPORTING_SCIPY = """
import sys
from threadpoolctl import threadpool_info, threadpool_limits
from gazebio.threads import limit_threads

with limit_threads():
    assert "scipy" not in sys.modules
import scipy.linalg
with threadpool_limits(2, "blas"), limit_threads():
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
"""


def get_thread_counts():
    blas_counts = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    return torch.get_num_threads(), cv2.getNumThreads(), blas_counts


def test_limits_nest_and_are_restored():
    with threadpool_limits(2, "blas"):
        initial_counts = get_thread_counts()
        with limit_threads():
            with limit_threads(2):
                assert get_thread_counts() == (2, 1, {1})
            assert get_thread_counts() == (1, 1, {1})
        assert get_thread_counts() == initial_counts


def test_blas_of_a_later_scipy_import_is_limited():
    subprocess.run([sys.executable, "-c", LIMIT_BEFORE_AND_AFTER_IMPORTING_SCIPY], check=True)


def test_map_uses_the_blas_thread_count_from_outside_the_limit():
    barrier = threading.Barrier(2, timeout=60)

    def wait_and_double(value):
        barrier.wait()
        return 2 * value

    with threadpool_limits(2, "blas"), limit_threads():
        assert map_in_threads(wait_and_double, [1, 2, 3, 4]) == [2, 4, 6, 8]


def test_map_in_threads_preserves_order():
    with threadpool_limits(2, "blas"):
        assert map_in_threads(lambda size: np.ones(size).sum(), [10**6, 1, 2]) == [10**6, 1, 2]

"""Thread limits for torch, OpenCV and BLAS.

Tracking and identification work on small matrices, where intra-op threads mostly wait for each other. Both therefore
run each operation on one thread, and parallelize over recordings or folds instead.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

import cv2
import torch
from threadpoolctl import LibController, ThreadpoolController

MAX_THREAD_COUNT = 8  # of `map_in_threads`

#: The thread count that BLAS had outside the outermost `limit_threads` block of this thread.
_available_thread_count = ContextVar("available_thread_count", default=1)


class _ThreadPool(NamedTuple):
    get_size: Callable[[], int]
    set_size: Callable[[int], object]


@contextmanager
def limit_threads(count: int = 1) -> Iterator[None]:
    """Within the block, run torch on `count` threads, and OpenCV and the loaded BLAS libraries on one."""
    # SciPy bundles a BLAS of its own, so the libraries are listed again once it is imported.
    blas_libraries = _list_blas_libraries(is_scipy_loaded="scipy.linalg" in sys.modules)
    blas_thread_count = min((library.get_num_threads() for library in blas_libraries), default=1)
    with ExitStack() as stack:
        stack.enter_context(_available_thread_count.set(max(blas_thread_count, _available_thread_count.get())))
        _resize_pool(stack, _ThreadPool(torch.get_num_threads, torch.set_num_threads), count)
        _resize_pool(stack, _ThreadPool(cv2.getNumThreads, cv2.setNumThreads), 1)
        # `ThreadpoolController.limit` does the same, but is too slow to call for every frame of the live tracker.
        for library in blas_libraries:
            _resize_pool(stack, _ThreadPool(library.get_num_threads, library.set_num_threads), 1)
        yield


def map_in_threads[Item, Value](function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Return `function(item)` for each of `items`, in order, using as many threads as BLAS was configured with."""
    with limit_threads():
        thread_count = min(_available_thread_count.get(), MAX_THREAD_COUNT)
        if thread_count == 1:
            return list(map(function, items))
        with ThreadPoolExecutor(thread_count) as executor:
            return list(executor.map(function, items))


def _resize_pool(stack: ExitStack, pool: _ThreadPool, size: int) -> None:
    """Set the size of `pool` until `stack` closes."""
    previous_size = pool.get_size()
    if previous_size != size:
        pool.set_size(size)
        stack.callback(pool.set_size, previous_size)


@cache
def _list_blas_libraries(*, is_scipy_loaded: bool) -> list[LibController]:
    """Return the BLAS libraries loaded in this process. `is_scipy_loaded` is only the cache key."""
    return ThreadpoolController().select(user_api="blas").lib_controllers

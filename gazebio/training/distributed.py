"""The processes of a single-node DDP run.

Lightning's launcher re-executes the command line, which would repeat a whole sweep or a user's whole script.
"""

import os
from collections.abc import Callable
from multiprocessing.queues import SimpleQueue

import torch.multiprocessing
from lightning_fabric.plugins.environments.lightning import find_free_network_port

from gazebio.config.logs import PACKAGE_LOGGER, log_to_stderr
from gazebio.errors import InputError


def run_in_process_group(function: Callable[[], object], process_count: int) -> None:
    """Call `function` in `process_count` new processes that form a DDP group, and wait for them.

    An `InputError` in any process is raised again in the caller's.
    """
    error_messages = torch.multiprocessing.get_context("spawn").SimpleQueue()
    log_level = PACKAGE_LOGGER.getEffectiveLevel()
    arguments = (function, process_count, find_free_network_port(), log_level, error_messages)
    try:
        torch.multiprocessing.spawn(_run_rank, arguments, process_count)
    except torch.multiprocessing.ProcessRaisedException:
        if error_messages.empty():
            raise
        raise InputError(error_messages.get()) from None


def _run_rank(
    rank: int, function: Callable[[], object], world_size: int, port: int, log_level: int, error_messages: SimpleQueue
) -> None:
    # With these variables set, Lightning joins the group instead of launching one.
    os.environ.update(LOCAL_RANK=str(rank), WORLD_SIZE=str(world_size), MASTER_PORT=str(port))
    torch.set_num_threads(max(1, torch.get_num_threads() // world_size))
    try:
        with log_to_stderr(log_level):
            function()
    except InputError as error:
        error_messages.put(str(error))
        raise

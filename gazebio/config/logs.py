"""Console output of the package's log records."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

PACKAGE_LOGGER = logging.getLogger("gazebio")


class _StderrHandler(logging.Handler):
    """Writes each message to stderr, above any active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


@contextmanager
def log_to_stderr(level: int = logging.INFO) -> Iterator[None]:
    """Write the package's log records of at least `level` to stderr, and to no other handler, within the block."""
    previous_handlers = PACKAGE_LOGGER.handlers
    previous_level = PACKAGE_LOGGER.level
    previous_propagate = PACKAGE_LOGGER.propagate
    PACKAGE_LOGGER.handlers = [_StderrHandler()]
    PACKAGE_LOGGER.setLevel(level)
    # A handler that a library adds to the root logger would print each record again.
    PACKAGE_LOGGER.propagate = False
    try:
        yield
    finally:
        PACKAGE_LOGGER.handlers = previous_handlers
        PACKAGE_LOGGER.setLevel(previous_level)
        PACKAGE_LOGGER.propagate = previous_propagate

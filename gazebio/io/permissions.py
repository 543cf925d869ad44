"""File permissions for the outputs that other libraries write."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def restrict_umask() -> Iterator[None]:
    """Add 007 to the umask inside the block, so that new files and directories give other users no access."""
    previous_umask = os.umask(0o077)  # the umask can be read only by setting it
    os.umask(previous_umask | 0o007)
    try:
        yield
    finally:
        os.umask(previous_umask)

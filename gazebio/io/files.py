"""Atomic writes, inter-process locks and content digests. New files give other users no access."""

import errno
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

lazy from filelock import FileLock

from gazebio.errors import InputError

#: The hidden directory that holds the lock files and provenance files of the outputs beside it.
METADATA_DIRECTORY = ".gazebio"
#: In a sweep's directory, the symbolic link to the directory of its best job.
BEST_JOB_LINK = "best"

#: On ENOSYS, `filelock` falls back to a marker file.
_NO_LOCK_SUPPORT_ERRNOS = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
_DIGEST_BLOCK_COUNT = 16
_DIGEST_BLOCK_BYTES = 2**16
_held_locks = ContextVar[frozenset[str]]("held_locks", default=frozenset())


def make_directory(directory: Path) -> Path:
    """Create `directory` and its missing parents with mode 770, less the umask, and return it."""
    directory.mkdir(0o770, parents=True, exist_ok=True, parent_mode=0o770)
    return directory


@contextmanager
def write_atomically(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary file, which is renamed to `path` if the block ends without an exception.

    The file has mode 660, or 600 if it is `private`, less the umask.
    """
    make_directory(path.parent)
    if _get_lock_key(path) in _held_locks.get():
        temporary_path = _get_locked_temporary_path(path)
    else:
        temporary_path = path.with_name(f".{uuid4().hex}.tmp")
    temporary_path.touch(0o600 if private else 0o660)
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an exclusive, reentrant lock on `path`, and delete the temporary file that a killed holder left."""
    key = _get_lock_key(path)
    if key in _held_locks.get():
        yield
        return
    lock_file = get_metadata_path(path, "lock")
    mode = make_directory(lock_file.parent).stat().st_mode & 0o660
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(lock_file, mode=mode))
        except OSError as error:
            if error.errno not in _NO_LOCK_SUPPORT_ERRNOS:
                raise
            raise InputError(
                f"{path}: cannot be locked ({error.strerror}), because its file system does not support locks, as on "
                "some network shares; write to a local disk, or mount the share with locking enabled."
            ) from error
        stack.enter_context(_held_locks.set(_held_locks.get() | {key}))
        _get_locked_temporary_path(path).unlink(missing_ok=True)
        yield


def get_metadata_path(path: Path, kind: str) -> Path:
    """Return the file in `METADATA_DIRECTORY` that holds this `kind` of metadata about `path`, such as "lock"."""
    return path.parent / METADATA_DIRECTORY / f"{_hash_file_name(path)}.{kind}"


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: object, *, indent: int | None = 2) -> None:
    """Write `value` atomically as JSON. Objects without a JSON type, such as paths, are written as strings."""
    write_text(path, json.dumps(value, indent=indent, default=str) + "\n")


def compute_content_digest(files: Sequence[Path]) -> str:
    """Return 16 hex digits that identify the content of `files`, from their sizes and evenly spaced blocks.

    About a megabyte is read, regardless of the number and the size of the files.
    """
    digest = sha256()
    file_stride = max(len(files) // _DIGEST_BLOCK_COUNT, 1)
    sampled_file_count = min(len(files), _DIGEST_BLOCK_COUNT)
    for path in files[::file_stride]:
        size_bytes = path.stat().st_size
        digest.update(size_bytes.to_bytes(8))
        stride_bytes = max(size_bytes * sampled_file_count // _DIGEST_BLOCK_COUNT, _DIGEST_BLOCK_BYTES)
        with path.open("rb") as file:
            for offset in range(0, size_bytes, stride_bytes):
                file.seek(offset)
                digest.update(file.read(_DIGEST_BLOCK_BYTES))
    return digest.hexdigest()[:16]


def _get_lock_key(path: Path) -> str:
    return os.path.join(os.path.realpath(path.parent), path.name)


def _get_locked_temporary_path(path: Path) -> Path:
    """Return the temporary file of the lock's holder. Its name is fixed, so that the next holder can delete it."""
    return path.with_name(f".{_hash_file_name(path)}.tmp")


def _hash_file_name(path: Path) -> str:
    """Return a fixed-length substitute for the file name, which may be too long to take another suffix."""
    return sha256(os.fsencode(path.name)).hexdigest()[:24]

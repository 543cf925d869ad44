"""The rule that decides whether a command may write an output path.

An output is never one of the command's inputs. An output that exists is replaced only if the user asked to overwrite
it, or if its provenance shows that it was made from the same sources.
"""

import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.files import METADATA_DIRECTORY, get_metadata_path, lock_path

#: Compares an existing output's provenance with the command that would replace it. Returns None if they agree, and
#: otherwise the mismatch as the predicate of a sentence about the output, such as "belongs to a finished run".
type ConflictFinder = Callable[[Path], str | None]


class OutputGuard:
    """Applies the replacement rule to the outputs of one command.

    `inputs` are the files that the command reads; None is ignored. `remedy` ends the error message of a conflict.
    """

    def __init__(
        self,
        inputs: Iterable[str | Path | None] = (),
        *,
        overwrite: bool = False,
        remedy: str = "choose another output path, or delete it",
    ) -> None:
        self._input_ids = {_get_file_id(Path(path)) for path in inputs if path} - {None}
        self._overwrite = overwrite
        self._remedy = remedy

    def require_replaceable(self, path: Path, find_conflict: ConflictFinder | None = None) -> None:
        """Raise `InputError` unless `path` may be written.

        `find_conflict` reads the provenance of an existing `path`. Without one, every existing `path` is a conflict.
        """
        self.require_not_input(path)
        if self._overwrite or not os.path.lexists(path):
            return
        conflict = find_conflict(path) if find_conflict else "already exists"
        if conflict:
            raise InputError(f"{path} {conflict}; {self._remedy}.")

    def require_not_input(self, path: Path) -> None:
        """Raise `InputError` if `path` is one of the input files, under any name."""
        if self._is_input(path):
            raise InputError(f"{path} is an input of this command, and would be replaced; choose another output path.")

    def is_generated(self, path: Path) -> bool:
        """Return whether `path` was written inside `lock_outputs` and is not an input."""
        return path.exists() and not self._is_input(path) and _get_provenance_path(path).exists()

    @contextmanager
    def lock_outputs(self, files: Iterable[Path], sources: Iterable[str | Path]) -> Iterator[None]:
        """Lock `files` while the block writes them, and record `sources` as their provenance.

        An existing file may be replaced if all its recorded sources are among `sources`. Another process that locks
        one of `files` blocks until this block ends.
        """
        files = sorted(files)  # a fixed locking order prevents deadlock
        source_paths = sorted({os.path.realpath(source) for source in sources}) if files else []
        for file in files:
            self.require_not_input(file)
        with ExitStack() as stack:
            for file in files:
                stack.enter_context(lock_path(file))
                self.require_replaceable(file, partial(_find_source_conflict, source_paths=source_paths))
            for file in files:
                stack.enter_context(_record_provenance(file, source_paths))
            yield

    def _is_input(self, path: Path) -> bool:
        return _get_file_id(path) in self._input_ids


def find_directory_conflict(directory: Path) -> str | None:
    """The `ConflictFinder` for an output directory whose files have no provenance: it must be empty."""
    has_files = any(entry.name != METADATA_DIRECTORY for entry in directory.iterdir())
    return "is not empty" if has_files else None


def _find_source_conflict(file: Path, source_paths: Sequence[str]) -> str | None:
    try:
        recorded = dict(json.loads(_get_provenance_path(file).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return "already exists, and has no provenance file that names its sources"
    current = _build_provenance(file, source_paths)
    # Relative paths still match after the sources and the outputs were moved together.
    current_relative_paths = set(current.values())
    for absolute_path, relative_path in recorded.items():
        if absolute_path not in current and relative_path not in current_relative_paths:
            return f"was made from another source, {absolute_path}"
    return None


@contextmanager
def _record_provenance(file: Path, source_paths: Sequence[str]) -> Iterator[None]:
    """Write the provenance file before the block runs, so that a killed process leaves no output without one."""
    provenance_path = _get_provenance_path(file)
    provenance_path.touch(0o660)
    provenance_path.write_text(json.dumps(_build_provenance(file, source_paths)), encoding="utf-8")
    try:
        yield
    finally:
        if not os.path.lexists(file):
            provenance_path.unlink(missing_ok=True)


def _build_provenance(file: Path, source_paths: Sequence[str]) -> dict[str, str]:
    """Map each absolute source path to its path relative to the directory of `file`, if both are on one drive."""
    directory = Path(os.path.realpath(file.parent))
    return {
        source: os.path.relpath(source, directory) if Path(source).drive == directory.drive else source
        for source in source_paths
    }


def _get_provenance_path(file: Path) -> Path:
    return get_metadata_path(file, "sources")


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode, which all names of a file share, or None for a directory or a missing file."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return None if stat.S_ISDIR(status.st_mode) else (status.st_dev, status.st_ino)

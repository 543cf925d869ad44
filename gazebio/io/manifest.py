"""Manifests: tables that list the recordings of a study with their labels."""

import os
import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.intervals import read_intervals
from gazebio.io.labels import normalize_label, unify_spellings
from gazebio.io.regions import Region, format_region, parse_region
from gazebio.io.tables import SPREADSHEET_SUFFIXES, TextTable, find_header, read_table

LABEL_COLUMNS = ("subject", "session", "stimulus")
MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt")
#: A clip's `end` may exceed the end of the recording by this many seconds, or by this fraction of the clip's duration.
_END_TOLERANCE_S = 2.0
_END_TOLERANCE_FRACTION = 0.1


@dataclass(frozen=True)
class Recording:
    """A video, image or track file, or its clip [`start_s`, `end_s`), with its labels."""

    path: Path
    #: The path as the user wrote it.
    name: str
    subject: str = ""
    session: str = ""
    stimulus: str = ""
    start_s: float | None = None
    end_s: float | None = None
    #: The manifest's other columns.
    extra: dict[str, str] = field(default_factory=dict, hash=False)
    #: Where it is listed, such as "study.csv, line 14", for error messages.
    location: str = field(default="", compare=False)
    #: The manifest's directory, or the directory that was searched. Outputs mirror the tree below it.
    root_directory: Path | None = field(default=None, compare=False)
    #: The manifest's column and cell that define `end_s`, such as 'end "0:20"', for error messages.
    end_text: str = field(default="", compare=False)
    #: The trial index, for a file that contains several trials.
    trial: int | None = None
    #: The part of the frame that shows the viewer. Its cell is also in `extra`.
    region: Region | None = None

    @property
    def display_name(self) -> str:
        """`name`, followed by the trial, start time and region that distinguish it from other rows of the file."""
        trial_suffix = "" if self.trial is None else f" trial {self.trial}"
        start_suffix = f" from {self.start_s:.12g} s" if self.start_s else ""
        region_suffix = f" in {format_region(self.region)}" if self.region else ""
        return self.name + trial_suffix + start_suffix + region_suffix

    @property
    def manifest_row(self) -> dict[str, str | float | None]:
        """The recording's values by manifest column."""
        labels = {column: getattr(self, column) for column in LABEL_COLUMNS}
        return {"path": self.name, **labels, "start": self.start_s, "end": self.end_s, **self.extra}

    @property
    def subject_key(self) -> str:
        """A key that groups recordings by subject: the normalized label, or else the path and the region."""
        return normalize_label(self.subject) or f"{self.path}{self.region or ''}"

    def check_file_exists(self) -> None:
        """Raise InputError with the manifest line if the file is missing.

        Image sequences, and files that no manifest lists, are left to their readers.
        """
        if self.location and not os.path.exists(self.path) and "%" not in self.path.name:
            raise InputError(f'{self.location}: "{self.name}" does not exist (paths are relative to the manifest).')

    def check_end_time(self, last_timestamp_s: float) -> None:
        """Raise InputError if the manifest's end is far beyond `last_timestamp_s`, which suggests a wrong unit."""
        if not self.end_text or self.end_s is None:
            return
        duration_s = self.end_s - (self.start_s or 0)
        tolerance_s = max(_END_TOLERANCE_S, _END_TOLERANCE_FRACTION * duration_s)
        if self.end_s - last_timestamp_s > tolerance_s:
            has_hours = self.end_text.count(":") > 1
            hint = "A spreadsheet converts 0:20 to 00:20:00, which is twenty minutes. " if has_hours else ""
            raise InputError(
                f'{self.location}: {self.end_text} is at {self.end_s:.12g} s, but "{self.name}" ends at '
                f"{last_timestamp_s:.1f} s. {hint}Enter seconds, or leave the cell empty to read to the end."
            )


def is_manifest(path: Path) -> bool:
    """Return whether `path` is a table with a `path` column. Raises InputError for an unreadable table."""
    if path.suffix.lower() not in MANIFEST_SUFFIXES + SPREADSHEET_SUFFIXES or not path.is_file():
        return False
    return find_header(path, lambda names: "path" in names, ["path"]) is not None


def read_manifest(path: Path) -> list[Recording]:
    """Return the recordings that a manifest lists, without checking that their files exist.

    Subject and stimulus labels that differ only in case or spacing get the spelling of their first occurrence.
    """
    table = read_table(path, ["path"], [*LABEL_COLUMNS, "targets", "fit_on", "region"])
    if not table.rows:
        raise InputError(f"{path}: lists no recordings; add one row per recording below the header.")
    intervals = read_intervals(table)
    subjects = unify_spellings(_read_labels(table, "subject"))
    sessions = _read_labels(table, "session")
    stimuli = unify_spellings(_read_labels(table, "stimulus"))
    parsed_columns = {"path", *LABEL_COLUMNS, *intervals.column_names.values()}
    end_column = intervals.column_names.get("end") or intervals.column_names.get("duration", "")
    directory = path.parent
    resolve_path = cache(partial(resolve_manifest_path, directory))

    recordings = []
    for index, (line, cells) in enumerate(table.rows):
        location = f"{path}, line {line}"
        name = cells["path"].strip()
        if not name or re.search(r"[\0\r\n]", name):
            raise InputError(f"{location}: `path` is empty or contains a control character; fix or delete the row.")
        start_s, end_s = intervals.bounds_s[index]
        recording = Recording(
            path=resolve_path(name),
            name=name,
            subject=subjects[index],
            session=sessions[index],
            stimulus=stimuli[index],
            start_s=start_s,
            end_s=end_s,
            extra={column: cell.strip() for column, cell in cells.items() if column not in parsed_columns},
            location=location,
            root_directory=directory,
            end_text=f'{end_column} "{cells[end_column].strip()}"' if end_s else "",
            region=parse_region(cells.get("region", ""), location),
        )
        recordings.append(recording)
    return recordings


def resolve_manifest_path(directory: Path, name: str) -> Path:
    """Return the file that `name` denotes in a manifest in `directory`.

    Windows backslashes and either Unicode normal form (macOS decomposes accents) are accepted.
    """
    posix_name = name.replace("\\", "/")
    candidates = [name, posix_name, unicodedata.normalize("NFC", posix_name), unicodedata.normalize("NFD", posix_name)]
    existing = (candidate for candidate in candidates if os.path.exists(directory / candidate))
    return directory / next(existing, posix_name)


def _read_labels(table: TextTable, column: str) -> list[str]:
    return [unicodedata.normalize("NFC", row.cells.get(column, "").strip()) for row in table.rows]

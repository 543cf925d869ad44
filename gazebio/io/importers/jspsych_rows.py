"""The trials of a jsPsych data file in CSV or JSON, as rows of text cells."""

import json
from collections.abc import Sequence
from pathlib import Path

from gazebio.errors import InputError
from gazebio.io.tables import TableRow, check_table_cell_count, find_header, read_table, read_text

#: The number of leading characters that distinguish JSON from CSV.
_PREFIX_CHARS = 256


def has_column(path: Path, name: str) -> bool:
    """Return whether the trials in `path` have the column or the JSON key `name`."""
    if _is_json(path):
        return f'"{name}"' in read_text(path)
    return find_header(path, lambda names: name in names, [name]) is not None


def read_rows(path: Path, required: Sequence[str]) -> list[TableRow]:
    """Return a row for each trial. Every row has every column, including `required`.

    The format is detected from the content, because servers such as JATOS store JSON as `.txt`. The trials of a JSON
    file have no line of their own, so their `line` is 0.
    """
    if not _is_json(path):
        return read_table(path, required, allow_duplicates=True).rows
    trials = _parse_trials(path)
    names = dict.fromkeys([*(name for trial in trials for name in trial), *required])
    check_table_cell_count(path, len(trials) * len(names))
    return [TableRow(0, {name: _format_cell(trial.get(name)) for name in names}) for trial in trials]


def format_location(path: Path, line: int) -> str:
    """Return the location of the row at `line`, for an error message."""
    return f"{path}, line {line}" if line else str(path)


def _is_json(path: Path) -> bool:
    return read_text(path, _PREFIX_CHARS).lstrip().startswith(("[", "{"))


def _parse_trials(path: Path) -> list[dict[str, object]]:
    """Return the trials of `jsPsych.data.get().json()`, or of the serialized collection, which nests them."""
    try:
        data = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: invalid JSON ({error.msg}); store one complete experiment run per file."
        ) from None
    except RecursionError:
        data = None
    trials = data.get("trials") if isinstance(data, dict) else data
    if not isinstance(trials, list) or not all(isinstance(trial, dict) for trial in trials):
        raise InputError(f"{path}: not a JSON list of trials; save the result of jsPsych.data.get().json().")
    return trials


def _format_cell(value: object) -> str:
    """Return `value` as jsPsych writes it in CSV."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))

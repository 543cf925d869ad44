"""Detection and parsing of the start, end and duration columns of a table."""

import math
import re
from typing import NamedTuple

from gazebio.errors import InputError
from gazebio.io.numbers import NumberColumnParser
from gazebio.io.tables import TableRow, TextTable

_ROLE_PATTERNS = {"start": "start|begin|onset", "end": "end|stop|offset", "duration": "duration"}
#: Frames have no length in seconds. They are matched so that they can be rejected.
_SECONDS_BY_UNIT_PATTERN = {
    r"|s|secs?|seconds|(?:hh?)?mm?ss": 1.0,
    "ms|msecs?|milliseconds": 1e-3,
    "mins?|minutes": 60.0,
    "frames?|samples?": math.nan,
}
#: Matches a lower-case column name without punctuation, such as "trialstarttimeinms".
_COLUMN_NAME_PATTERN = re.compile(
    "(?:trial|clip|segment|time|t|(?P<frame_prefix>frame))?(?:{roles})(?:time(?:stamp)?)?(?:in)?(?P<unit>{units})".format(
        roles="|".join(f"(?P<{role}>{pattern})" for role, pattern in _ROLE_PATTERNS.items()),
        units="|".join(_SECONDS_BY_UNIT_PATTERN),
    )
)
#: What R and MATLAB write for an empty cell.
_EXPORTED_EMPTY_CELLS = ("na", "nan")
_CLOCK_TIME_PATTERN = re.compile(r"(?:(?P<hours>\d{1,4}):)?(?P<minutes>\d{1,4}):(?P<seconds>[0-5]\d(?:[.,]\d+)?)")


class Intervals(NamedTuple):
    """The time interval of each row of a table."""

    #: Start and end per row; None for an empty cell or a missing column.
    bounds_s: list[tuple[float | None, float | None]]
    #: The name of the column that was read for each of "start", "end" and "duration".
    column_names: dict[str, str]


class _TimeColumn(NamedTuple):
    name: str
    seconds_per_unit: float


def read_intervals(table: TextTable) -> Intervals:
    """Return each row's start and end in seconds.

    Columns may be named `start`, `start_s`, `Start (ms)`, `start time` and similar. A duration column substitutes for a
    missing end column. Cells are numbers in the header's unit (by default seconds), or clock times like 1:02:03.5.
    """
    columns = _find_time_columns(table)
    times_s = {role: [math.nan] * len(table.rows) for role in _ROLE_PATTERNS} | _parse_time_columns(table, columns)
    bounds_s = []
    for row, start_s, end_s, duration_s in zip(table.rows, *times_s.values(), strict=True):
        _reject_placeholders(table, row, columns, {"start": start_s, "end": end_s, "duration": duration_s})
        lower_s = 0 if math.isnan(start_s) else start_s
        if not math.isnan(duration_s):
            end_s = round(lower_s + duration_s, 9)
        upper_s = math.inf if math.isnan(end_s) else end_s
        if not 0 <= lower_s < upper_s:
            raise InputError(
                f"{table.path}, line {row.line}: start={lower_s:.12g} s and end={upper_s:.12g} s; "
                "times count from the beginning, and must satisfy 0 <= start < end."
            )
        bounds_s.append((None if math.isnan(start_s) else start_s, None if math.isnan(end_s) else end_s))
    return Intervals(bounds_s, {role: column.name for role, column in columns.items()})


def _reject_placeholders(
    table: TextTable, row: TableRow, columns: dict[str, _TimeColumn], times_s: dict[str, float]
) -> None:
    """Raise InputError for a cell such as "n/a", which would otherwise select the beginning or the end."""
    has_time = not all(map(math.isnan, times_s.values()))
    for role, (name, _) in columns.items():
        cell = row.cells[name].strip()
        # Next to an end, a start of NA is more probably unknown than empty.
        is_empty = not cell or (cell.lower() in _EXPORTED_EMPTY_CELLS and not (role == "start" and has_time))
        if math.isnan(times_s[role]) and not is_empty:
            default = "beginning" if role == "start" else "end"
            raise InputError(
                f'{table.path}, line {row.line}: "{cell}" in column "{name}" is not a time; enter one, leave the cell '
                f"empty for the {default}, or delete the row."
            )


def _parse_time_columns(table: TextTable, columns: dict[str, _TimeColumn]) -> dict[str, list[float]]:
    """Return the seconds in each of `columns` by role, with NaN for empty cells."""
    parsers = {
        role: NumberColumnParser(table.path, name, table.header.delimiter) for role, (name, _) in columns.items()
    }
    # Only the seconds field of a clock time goes through the parser. Its minutes are kept here; None marks a number.
    clock_minutes: dict[str, list[int | None]] = {role: [] for role in columns}
    for line, cells in table.rows:
        for role, parser in parsers.items():
            cell = cells[parser.name].strip()
            clock_time = _CLOCK_TIME_PATTERN.fullmatch(cell)
            if clock_time:
                clock_minutes[role].append(60 * int(clock_time["hours"] or 0) + int(clock_time["minutes"]))
                # The leading zero tells the parser that the separator in 1:30.250 is a decimal one.
                parser.add_cell(line, f"0{clock_time['seconds']}")
            else:
                clock_minutes[role].append(None)
                parser.add_cell(line, cell)

    times_s = {}
    for role, column in columns.items():
        values = parsers[role].get_values(list(parsers.values()))
        times_s[role] = [
            round(value * column.seconds_per_unit if minutes is None else 60 * minutes + value, 9)
            for minutes, value in zip(clock_minutes[role], values, strict=True)
        ]
    return times_s


def _find_time_columns(table: TextTable) -> dict[str, _TimeColumn]:
    """Return the column for each role that `table` has. A duration is used only with a start and without an end."""
    location = f"{table.path}, line {table.header.line}"
    matches = {}
    for name in table.header.names:
        if match := _COLUMN_NAME_PATTERN.fullmatch(re.sub(r"[\W_]", "", name.casefold())):
            matches[name] = match
    if not any(match["start"] == "onset" for match in matches.values()):
        # Without an "onset" column, "offset" means a shift and not an end.
        matches = {name: match for name, match in matches.items() if match["end"] != "offset"}

    columns: dict[str, _TimeColumn] = {}
    for role in _ROLE_PATTERNS:
        if role == "duration" and columns.keys() != {"start"}:
            break
        if column := _select_column(role, matches, location):
            columns[role] = column

    if columns.keys() == {"start"}:
        name = columns["start"].name
        if matches[name]["start"] == "onset":
            raise InputError(
                f'{location}: column "{name}" is ambiguous without an end or a duration; '
                'rename it to "start" if it is the start of the clip, and to any other name if not.'
            )
    return columns


def _select_column(role: str, matches: dict[str, re.Match[str]], location: str) -> _TimeColumn | None:
    """Return the best-ranked column for `role`, or None. The other candidates remain ordinary columns."""
    # Lower ranks win: the exact name, then times over frame counts, then any word over "onset" and "offset".
    ranks = {
        name: (name.casefold() != role, _is_frame_count(match), match[role] in ("onset", "offset"))
        for name, match in matches.items()
        if match[role]
    }
    if not ranks:
        return None
    name, *tied_names = (candidate for candidate, rank in ranks.items() if rank == min(ranks.values()))
    if tied_names:
        raise InputError(f'{location}: both "{name}" and "{tied_names[0]}" could be the {role}; name one "{role}".')
    if _is_frame_count(matches[name]):
        raise InputError(f'{location}: column "{name}" counts frames; provide seconds in a column named "{role}".')
    return _TimeColumn(name, _get_seconds_per_unit(matches[name]))


def _get_seconds_per_unit(match: re.Match[str]) -> float:
    return next(
        seconds for pattern, seconds in _SECONDS_BY_UNIT_PATTERN.items() if re.fullmatch(pattern, match["unit"])
    )


def _is_frame_count(match: re.Match[str]) -> bool:
    return bool(match["frame_prefix"]) or math.isnan(_get_seconds_per_unit(match))

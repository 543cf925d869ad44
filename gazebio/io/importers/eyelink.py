"""The samples of an EyeLink ASC file, in the layout of SR Research's user manual."""

from array import array
from math import nan
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.importers.column_layout import RawSamples
from gazebio.io.numeric_table import MAX_FILE_BYTES, check_cell_count
from gazebio.io.table_format import TableFormat
from gazebio.io.tables import open_binary_lines

#: The lines that delimit a recording block. START and SAMPLES list its eyes.
_BLOCK_KEYWORDS = {b"START", b"SAMPLES", b"END"}
_NON_SCREEN_SAMPLE_TYPES = {b"HREF", b"PUPIL"}
_EYES = (b"L", b"R")
_MISSING_POINT = [b".", b"."]


def read_eyelink(path: Path, table: TableFormat) -> RawSamples:
    """Return the left and right eye's gaze in pixels, NaN if missing, with the blink marks and the recording blocks."""
    values = array("d")
    block_starts = []
    event_bounds_ms: dict[tuple[bytes, ...], list[list[float]]] = {
        (keyword, eye): [] for keyword in (b"EBLINK", b"ESACC") for eye in _EYES
    }
    has_left = has_right = False
    # Binary mode: samples are ASCII, but messages have whatever encoding the experiment used.
    with open_binary_lines(path, MAX_FILE_BYTES) as lines:
        for line, text in enumerate(lines, 1):
            fields = text.split()
            if text[:1].isdigit() and (has_left or has_right):
                try:
                    values.extend(_parse_sample(fields, has_left, has_right))
                except ValueError:
                    raise InputError(f"{path}, line {line}: incomplete sample; convert the EDF file again.") from None
                check_cell_count(path, len(values))
            elif tuple(fields[:2]) in event_bounds_ms:
                try:
                    event_bounds_ms[tuple(fields[:2])].append([float(fields[2]), float(fields[3])])
                except ValueError, IndexError:
                    raise InputError(f"{path}, line {line}: incomplete event; convert the EDF file again.") from None
            elif fields and fields[0] in _BLOCK_KEYWORDS:
                if fields[0] == b"START":
                    block_starts.append(len(values) // 5)
                has_left = b"LEFT" in fields
                has_right = b"RIGHT" in fields
                if _NON_SCREEN_SAMPLE_TYPES.intersection(fields):
                    raise InputError(
                        f"{path}, line {line}: the samples are not screen coordinates; convert them with edf2asc -sg."
                    )
    if not values:
        raise InputError(f"{path}: no samples after a START line; convert it with edf2asc, keeping samples and events.")

    rows = np.array(values).reshape(-1, 5)
    # At 2000 Hz, two samples share a timestamp, and the second is half a millisecond later.
    repeated_mask = np.diff(rows[:, 0], prepend=nan) == 0
    times_s = (rows[:, 0] + 0.5 * repeated_mask) / 1000
    blink_masks = [
        _mark_blinks(rows[:, 0], event_bounds_ms[b"EBLINK", eye], event_bounds_ms[b"ESACC", eye]) for eye in _EYES
    ]
    blocks = np.searchsorted(block_starts, np.arange(len(rows)), side="right")
    gaze_px = rows[:, 1:].reshape(-1, 2, 2)
    return RawSamples(times_s, gaze_px, np.ones(len(rows), bool), table, np.column_stack(blink_masks), blocks)


def _mark_blinks(times_ms: np.ndarray, blinks_ms: list[list[float]], saccades_ms: list[list[float]]) -> np.ndarray:
    """Return the mask (N,) of one eye's blinks, from the inclusive start and end of its events.

    EyeLink reports the lid's movement as a saccade around the blink, whose samples its manual says to discard.
    """
    blink_mask = np.zeros(len(times_ms), bool)
    saccade_bounds_ms = np.reshape(saccades_ms, (-1, 2))
    for start_ms, end_ms in blinks_ms:
        enclosing_ms = saccade_bounds_ms[(saccade_bounds_ms[:, 0] <= start_ms) & (saccade_bounds_ms[:, 1] >= end_ms)]
        start = np.searchsorted(times_ms, enclosing_ms.min(initial=start_ms))
        stop = np.searchsorted(times_ms, enclosing_ms.max(initial=end_ms), side="right")
        blink_mask[start:stop] = True
    return blink_mask


def _parse_sample(fields: list[bytes], has_left: bool, has_right: bool) -> list[float]:
    """Return the time and both eyes' x and y from `fields`: the time, then x, y and pupil size per recorded eye."""
    right_index = 4 if has_left else 1
    left = fields[1:3] if has_left else _MISSING_POINT
    right = fields[right_index : right_index + 2] if has_right else _MISSING_POINT
    if len(left) + len(right) < 4:
        raise ValueError("too few fields")
    return [nan if field == b"." else float(field) for field in (fields[0], *left, *right)]

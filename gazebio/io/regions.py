"""Regions, which select the viewer among the faces of a recording, and their text form."""

import re
from collections.abc import Sequence

from gazebio.errors import InputError

#: Left, top, right and bottom, as fractions of the upright frame.
type Region = tuple[float, float, float, float]

_EXPECTED_FORM = (
    "expected left, top, right and bottom as fractions of the frame from 0 to 1, with left < right and top < bottom, "
    "such as [0.5,0,1,1] for the right half"
)


def check_region(values: Sequence[float]) -> None:
    """Raise `InputError` unless `values`, the setting `region`, are a region."""
    if not _is_region(values):
        raise InputError(f"region={list(values)}: {_EXPECTED_FORM}.")


def parse_region(cell: str, location: str) -> Region | None:
    """Return the region in a manifest's `cell` at `location`, or None if it is empty.

    Brackets are optional. The numbers are separated by commas, or by spaces or semicolons, which allow decimal commas.
    """
    if not cell.strip():
        return None
    text = cell.strip().strip("[]() ")
    parts = re.split(r",?[\s;]+", text)
    if len(parts) != 4:
        parts = text.split(",")
    try:
        values = [float(part.replace(",", ".")) for part in parts]
    except ValueError:
        values = []
    if not _is_region(values):
        raise InputError(
            f'{location}: region is "{cell.strip()}"; {_EXPECTED_FORM}. Rename a column that has another meaning.'
        )
    left, top, right, bottom = values
    return left, top, right, bottom


def format_region(region: Sequence[float]) -> str:
    """Return `region` in the form that both the setting and a manifest accept, such as "[0.5,0,1,1]"."""
    return f"[{','.join(f'{value:g}' for value in region)}]"


def describe_face_regions(regions: Sequence[Sequence[float]]) -> str:
    """Return the message that offers `regions`, one for each face of a recording."""
    choices = " or ".join(f"'region={format_region(region)}'" for region in regions)
    return f"{len(regions)} faces were seen, and the largest was tracked; choose the viewer with {choices}"


def _is_region(values: Sequence[float]) -> bool:
    return len(values) == 4 and 0 <= values[0] < values[2] <= 1 and 0 <= values[1] < values[3] <= 1

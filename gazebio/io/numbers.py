"""Parsing of numeric columns in text tables, with decimal points or decimal commas."""

import math
import re
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gazebio.errors import InputError
from gazebio.io.tables import TextTable

NULL_VALUES = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "-nan", "-nan(ind)", "null", "NULL", "None", ".", "-")

_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0, "valid": 1.0, "invalid": 0.0}
_KEYWORD_VALUES = _BOOLEAN_VALUES | {text.lower(): math.nan for text in NULL_VALUES}
#: Matches "1.234" and "1,234", whose separator may be a decimal or a thousands separator.
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class NumberColumnParser:
    """Parses one column cell by cell, and rejects numbers whose decimal separator cannot be determined."""

    def __init__(self, path: Path, name: str, delimiter: str) -> None:
        self.path = path
        self.name = name
        self._values = array("d")
        self._default_separator = "," if delimiter == ";" else "."
        #: The separators that occur in unambiguous numbers.
        self._decimal_separators: set[str] = set()
        #: For each separator, the line number and text of the first ambiguous number that contains it.
        self._ambiguous_cells: dict[str, tuple[int, str]] = {}

    def add_cell(self, line: int, cell: str, *, nullable: bool = True) -> None:
        """Parse and append `cell`. One of `NULL_VALUES` becomes NaN, which is an error unless `nullable`."""
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        value = _KEYWORD_VALUES.get(text.lower())
        if value is None:
            try:
                value = float(text.replace(",", "."))
            except ValueError:
                raise self._build_error(line, cell, "is not a number; use the form 1234.5") from None
            if "," in text or "." in text:
                separator = "," if "," in text else "."
                if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
                    self._ambiguous_cells.setdefault(separator, (line, cell))
                else:
                    self._decimal_separators.add(separator)
        if not nullable and not math.isfinite(value):
            raise self._build_error(line, cell, "must be a number; enter a finite value, or delete the row")
        self._values.append(value)

    def has_numbers(self) -> bool:
        """Return whether any value so far is not NaN."""
        return not all(map(math.isnan, self._values))

    def get_values(self, sibling_parsers: Sequence[NumberColumnParser] = ()) -> Sequence[float]:
        """Return the parsed values, after the last `add_cell`.

        A number like 1.234 is accepted only if its separator is the sole decimal separator of this column and of
        `sibling_parsers`, or if they have none and it is the default for the table's delimiter.
        """
        separators = self._decimal_separators.union(*(parser._decimal_separators for parser in sibling_parsers))
        separators = separators or {self._default_separator}
        for separator, (line, cell) in self._ambiguous_cells.items():
            if separators != {separator}:
                reason = f'is ambiguous: "{separator}" may separate decimals or thousands'
                raise self._build_error(line, cell, f"{reason}; save the table without thousands separators")
        return self._values

    def _build_error(self, line: int, cell: str, reason: str) -> InputError:
        return InputError(f'{self.path}, line {line}: "{cell.strip()[:40]}" in column "{self.name}" {reason}.')


def read_pixel_columns(table: TextTable, names: Sequence[str]) -> np.ndarray:
    """Return the screen coordinates (rows, len(names)) in the columns `names`, which must have no empty cells."""
    parsers = [NumberColumnParser(table.path, name, table.header.delimiter) for name in names]
    for line, cells in table.rows:
        for parser in parsers:
            parser.add_cell(line, cells[parser.name], nullable=False)
    coordinates_px = np.column_stack([parser.get_values(parsers) for parser in parsers])
    if 0 < np.abs(coordinates_px).max(initial=0) <= 1:
        raise InputError(
            f"{table.path}: no value of {', '.join(names)} exceeds 1, so they look like fractions, not pixels; "
            "multiply them by the screen resolution."
        )
    return coordinates_px

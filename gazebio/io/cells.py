"""CSV cell formatting, with a guard against formula injection in spreadsheets."""

import re
from functools import lru_cache

# Leading apostrophes are part of the match, so a cell that already starts with one also survives a round trip.
_FORMULA_PATTERN = re.compile(r"'*(?!-\d+(\.\d+)?\Z) *[=+\-@\t\r]")
# `csv.writer` quotes only for its own delimiter, and a spreadsheet set to another would split "a;=1" into a formula.
# The reader skips unquoted leading spaces, and header lines that start with "#".
_NEEDS_QUOTES_PATTERN = re.compile(r'[",;|\t\r\n]|^[ #]')


def format_cell(value: object) -> str:
    """Return `value` as a CSV cell: empty for None and NaN, unchanged for a number, and escaped for text."""
    if value is None or value != value:
        return ""
    is_number = hasattr(value, "__float__")
    return str(value) if is_number else _escape_text(str(value))


def format_rounded_cell(float_format: str, value: object) -> str:
    """Return `value` as `format_cell` does, but a float in `float_format` (such as "%.6f") without trailing zeros."""
    if isinstance(value, float):
        return (float_format % value).rstrip("0").rstrip(".") if value == value else ""
    return _escape_text(value) if isinstance(value, str) else format_cell(value)


def unescape_formula(cell: str) -> str:
    """Return `cell` without the apostrophe that `format_cell` prepends to a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell) else cell


@lru_cache(4096)
def _escape_text(text: str) -> str:
    if _FORMULA_PATTERN.match(text):
        text = "'" + text
    if _NEEDS_QUOTES_PATTERN.search(text):
        text = '"' + text.replace('"', '""') + '"'
    return text

"""Delimited text tables: reading what spreadsheets export, and writing CSV that is safe to open in one."""

import csv
import gzip
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from gazebio.errors import InputError
from gazebio.io.cells import format_cell, format_rounded_cell, unescape_formula
from gazebio.io.files import write_atomically

MAX_TABLE_BYTES = 256 * 2**20
MAX_TABLE_CELLS = 2**24
MAX_LINE_CHARS = 2**23
MAX_TITLE_LINES = 50
MAX_COMMENT_LINES = 1000
DELIMITERS = ",;\t|"
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))  # jsPsych stores a trial's samples in one cell

#: Decides from a line's column names whether that line is the header.
type HeaderPredicate = Callable[[list[str]], bool]


class TableRow(NamedTuple):
    """The 1-based line number at which a row starts, and its cells by column name."""

    line: int
    cells: dict[str, str]


@dataclass(frozen=True)
class TableHeader:
    """A table's column names, their 1-based line number, and the cell delimiter."""

    names: list[str]
    line: int
    delimiter: str


@dataclass(frozen=True)
class TextTable:
    """A table held in memory, with every cell as a string."""

    path: Path
    header: TableHeader
    rows: list[TableRow]


def read_table(
    path: Path, required: Sequence[str] = (), optional: Sequence[str] = (), *, allow_duplicates: bool = False
) -> TextTable:
    """Read a UTF-8 table with any of `DELIMITERS`, skipping empty rows.

    The header is the first line that contains the `required` columns, so title lines may precede it. `required` and
    `optional` columns match case-insensitively, and are returned in the spelling of the argument. With
    `allow_duplicates`, any other column may occur several times, and only its first occurrence is read.
    """
    header = find_header(path, lambda names: set(required) <= set(names), [*required, *optional])
    if header is None:
        raise build_missing_columns_error(path, ", ".join(required))
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise _build_size_error(path)
    if allow_duplicates:
        get_column_indices(path, header, [*required, *set(optional).intersection(header.names)])
        header = replace(header, names=_blank_repeated_names(header.names))

    names = [name for name in header.names if name]
    check_table_cell_count(path, (_count_lines(path) - header.line) * len(names))

    rows = [TableRow(line, dict(zip(names, cells, strict=True))) for line, cells in read_cells(path, header, names)]
    return TextTable(path, header, rows)


def check_table_cell_count(path: Path, cell_count: int) -> None:
    """Raise InputError if `cell_count`, the rows times the columns of `path`, exceeds `MAX_TABLE_CELLS`."""
    if cell_count > MAX_TABLE_CELLS:
        raise InputError(f"{path}: exceeds the limit of {MAX_TABLE_CELLS:,} cells for a table; split it.")


def read_text(path: Path, char_count: int | None = None) -> str:
    """Return the text of a plain or gzipped UTF-8 file: its first `char_count` characters, or all of it."""
    with _open_text(path, newline=None) as file:
        text = file.read(char_count or MAX_TABLE_BYTES + 1)
    if len(text) > MAX_TABLE_BYTES:
        raise _build_size_error(path)
    return text


@contextmanager
def open_binary_lines(path: Path, max_bytes: int) -> Iterator[Iterator[bytes]]:
    """Yield an iterator over the undecoded lines of a plain or gzipped file, up to `max_bytes` after decompression."""
    with _open_file(path, "rb") as file:
        yield _read_limited_lines(path, file, max_bytes)


def write_table(path: Path, rows: Sequence[Mapping[str, object]], columns: Sequence[str] = ()) -> None:
    """Write `rows` atomically as CSV, with `columns` first and then any other keys. None and NaN become empty cells.

    Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe, which `read_table` removes.
    """
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    with open_table_writer(path, names) as write_rows:
        write_rows([[row.get(name) for name in names] for row in rows], ())


@contextmanager
def open_table_writer(
    path: Path, columns: Sequence[str], decimals: int | None = None
) -> Iterator[Callable[[Iterable[Iterable], Iterable], None]]:
    """Yield `write_rows(rows, prefix_cells)`, which appends rows to a table in the format of `write_table`.

    `prefix_cells` precede the cells of every row. With `decimals`, the floats in `rows` are rounded.
    """
    format_value = partial(format_rounded_cell, f"%.{decimals}f") if decimals else format_cell
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):

        def write_rows(rows: Iterable[Iterable], prefix_cells: Iterable) -> None:
            prefix = "".join(f"{format_cell(value)}," for value in prefix_cells)
            file.writelines(f"{prefix}{','.join(map(format_value, row))}\n" for row in rows)

        write_rows([columns], ())
        yield write_rows


def find_header(path: Path, is_header: HeaderPredicate, canonical_names: Collection[str] = ()) -> TableHeader | None:
    """Return the first line that satisfies `is_header` after `canonicalize_names`, or None.

    Comment lines ("#") and Excel's "sep=" line are skipped.
    """
    with _open_lines(path) as lines:
        leading_lines = enumerate(islice(lines, MAX_COMMENT_LINES + MAX_TITLE_LINES + 1), 1)
        candidates = ((line, text) for line, text in leading_lines if not text[:4].lower().startswith(("sep=", "#")))
        for line, text in islice(candidates, MAX_TITLE_LINES + 1):
            if "\0" in text:  # UTF-16 without a byte-order mark decodes as UTF-8 with NULs
                raise _build_encoding_error(path)
            for delimiter in _rank_delimiters(text):
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
                names = canonicalize_names([unescape_formula(cell).strip() for cell in cells], canonical_names)
                if any(names) and is_header(names):
                    return TableHeader(names, line, delimiter)
    return None


def build_numbered_header(path: Path, skip_lines: int, delimiter: str) -> TableHeader:
    """Return the names "1", "2", ... for a headerless table, one per cell of the first row after `skip_lines`."""
    with _open_lines(path) as lines:
        reader = csv.reader(islice(lines, skip_lines, None), delimiter=delimiter, skipinitialspace=True)
        column_count = len(next(reader, []))
    return TableHeader([str(number) for number in range(1, column_count + 1)], skip_lines, delimiter)


def build_missing_columns_error(path: Path, expected: str) -> InputError:
    """Return the error for a table that lacks the columns described by `expected`; it quotes the first line."""
    header = find_header(path, lambda names: True)
    if header is None:
        return InputError(f"{path}: the table is empty.")
    actual = ", ".join(header.names)
    return InputError(f'{path}: no header with {expected}; line {header.line} has "{actual[:120]}".')


def canonicalize_names(names: Sequence[str], canonical_names: Collection[str]) -> list[str]:
    """Return `names`, replacing each that differs from one of `canonical_names` only in case or spacing.

    An exact match takes precedence, because OpenFace writes both `x_0` and `X_0`.
    """
    unmatched = {_normalize_name(name): name for name in set(canonical_names) - set(names)}
    return [name if name in canonical_names else unmatched.get(_normalize_name(name), name) for name in names]


def read_cells(
    path: Path, header: TableHeader, names: Sequence[str], max_chars: int = MAX_TABLE_BYTES
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number, and the cells of the columns `names`, for each non-empty row below `header`."""
    indices = get_column_indices(path, header, names)
    column_count = len(header.names)
    with _open_lines(path, max_chars) as lines:
        body = islice(lines, header.line, None)
        reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        line = header.line + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells[column_count:])):
                    raise InputError(
                        f"{path}, line {line}: the row has {len(cells)} cells, but the header has {column_count}; "
                        f'quote the cells that contain "{header.delimiter}".'
                    )
                if any(map(str.strip, cells)):
                    yield line, [unescape_formula(cells[index]) if index < len(cells) else "" for index in indices]
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: invalid quoting ({error}); save the table again as CSV.") from error


def get_column_indices(path: Path, header: TableHeader, names: Iterable[str]) -> list[int]:
    """Return the index in `header` of each distinct name in `names`. Raises InputError if one is ambiguous."""
    indices_by_name: dict[str, list[int]] = {name: [] for name in names}
    for index, name in enumerate(header.names):
        if name in indices_by_name:
            indices_by_name[name].append(index)
    for name, indices in indices_by_name.items():
        if len(indices) > 1:
            raise InputError(f'{path}, line {header.line}: two columns are named "{name}"; rename one.')
    return [indices[0] for indices in indices_by_name.values()]


def _blank_repeated_names(names: Sequence[str]) -> list[str]:
    """Return `names`, with "" in place of each name that has already occurred."""
    first_indices: dict[str, int] = {}
    return [name if first_indices.setdefault(name, index) == index else "" for index, name in enumerate(names)]


def _rank_delimiters(text: str) -> list[str]:
    """Return the delimiters to try on the line `text`, most frequent first.

    A line without any is tried as a single cell, and then as space-separated.
    """
    present = [delimiter for delimiter in DELIMITERS if delimiter in text]
    return sorted(present, key=text.count, reverse=True) or [",", " "]


def _normalize_name(name: str) -> str:
    return "_".join(name.casefold().split())


@contextmanager
def _open_lines(path: Path, max_chars: int = MAX_TABLE_BYTES) -> Iterator[Iterator[str]]:
    """Yield an iterator over the lines of `path` that enforces `MAX_LINE_CHARS`, and `max_chars` in total."""
    with _open_text(path, newline="") as file:
        yield _read_limited_lines(path, file, max_chars)


def _read_limited_lines[Text: (str, bytes)](path: Path, file: IO[Text], max_chars: int) -> Iterator[Text]:
    char_count = 0
    for line in count(1):
        text = file.readline(MAX_LINE_CHARS + 1)
        if not text:
            return
        char_count += len(text)
        if len(text) > MAX_LINE_CHARS or char_count > max_chars:
            raise InputError(
                f"{path}, line {line}: exceeds the limit of {MAX_LINE_CHARS:,} characters per line "
                f"or {max_chars:,} in total; split the table."
            )
        yield text


def _count_lines(path: Path) -> int:
    """Count newlines without parsing, so that an oversized table is rejected quickly."""
    block_chars = 2**20
    with _open_text(path, newline=None) as file:
        blocks = iter(partial(file.read, block_chars), "")
        return sum(block.count("\n") for block in islice(blocks, MAX_TABLE_BYTES // block_chars + 1))


def _open_text(path: Path, newline: str | None) -> AbstractContextManager[IO[str]]:
    return _open_file(path, "rt", encoding="utf-8-sig", newline=newline)


@contextmanager
def _open_file(path: Path, mode: str, **options: Any) -> Iterator[Any]:
    """Open a plain or gzipped file, converting read errors to InputError."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.suffix.lower() in SPREADSHEET_SUFFIXES:
        raise InputError(f'{path}: {path.suffix} spreadsheets are not supported; save it as "CSV UTF-8".')
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with open_file(path, mode, **options) as file:
            yield file
    except UnicodeDecodeError as error:
        raise _build_encoding_error(path) from error
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise InputError(f"{path}: cannot be read as a table ({error}).") from error


def _build_encoding_error(path: Path) -> InputError:
    return InputError(f'{path}: not UTF-8 text; save it as "CSV UTF-8".')


def _build_size_error(path: Path) -> InputError:
    return InputError(f"{path}: exceeds the limit of {MAX_TABLE_BYTES // 2**20} MiB for a table; split it.")

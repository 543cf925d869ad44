"""Column-wise reading of large numeric tables in CSV or Parquet."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import compute, csv, parquet

from gazebio.errors import InputError
from gazebio.io.labels import normalize_label
from gazebio.io.numbers import NULL_VALUES, NumberColumnParser
from gazebio.io.tables import (
    HeaderPredicate,
    TableHeader,
    canonicalize_names,
    find_header,
    get_column_indices,
    read_cells,
)

MAX_FILE_BYTES = 16 * 2**30
MAX_COLUMNS = 8192
MAX_CELLS = 2**29


class RowFilter(NamedTuple):
    """Selects the rows whose cell in `column` equals `value`, ignoring case and spacing."""

    column: str
    value: str


@dataclass(frozen=True)
class NumericTable:
    """A CSV or Parquet file whose header has been read. Its columns are read on demand."""

    path: Path
    header: TableHeader
    row_filter: RowFilter | None = None

    @property
    def column_names(self) -> list[str]:
        """The header's non-empty names."""
        return [name for name in self.header.names if name]

    @classmethod
    def find(cls, path: Path, is_header: HeaderPredicate, canonical_names: Collection[str]) -> NumericTable | None:
        """Return the table at `path` if it has a header that satisfies `is_header`, as in `find_header`.

        Otherwise return None for a text file, and raise InputError for a Parquet file.
        """
        if not is_parquet_path(path):
            header = find_header(path, is_header, canonical_names)
            return cls(path, header) if header else None
        with _open_parquet(path) as file:
            names = canonicalize_names(file.schema_arrow.names, canonical_names)
        if not is_header(names):
            raise InputError(f'{path}: the columns "{", ".join(names)[:120]}" are not those of a track.')
        return cls(path, TableHeader(names, 0, ""))

    def read_columns(
        self, required: Sequence[str], optional: Sequence[str] = (), *, non_null: Sequence[str] = ()
    ) -> dict[str, np.ndarray]:
        """Return float columns in file order, with NaN for empty and infinite cells.

        An `optional` column that contains text is omitted. The columns in `non_null` must be finite in every row.
        """
        if self.path.stat().st_size > MAX_FILE_BYTES or len(self.header.names) > MAX_COLUMNS:
            limit = f"{MAX_FILE_BYTES // 2**30} GiB or {MAX_COLUMNS:,} columns"
            raise InputError(f"{self.path}: exceeds the limit of {limit} for a track; split it.")
        requested = {*required, *optional}
        names = [name for name in dict.fromkeys(self.header.names) if name in requested]

        is_parquet = is_parquet_path(self.path)
        columns = self._read_parquet(names, required) if is_parquet else self._read_csv_with_arrow(names)
        if columns is None or not all(np.isfinite(columns[name]).all() for name in non_null):
            if is_parquet:
                raise InputError(f"{self.path}: every row requires a number in {', '.join(non_null)}.")
            columns = self._read_csv_by_cell(names, required, non_null)
        return {name: np.where(np.isfinite(values), values, np.nan) for name, values in columns.items()}

    def read_text_columns(self, names: list[str]) -> pa.Table:
        """Return the columns `names` as strings, in every row that `read_columns` returns without a `row_filter`."""
        if is_parquet_path(self.path):
            with _open_parquet(self.path) as file:
                stored_names = file.schema_arrow.names
                table = file.read([stored_names[self.header.names.index(name)] for name in names])
            return pa.table([column.cast("string") for column in table.columns], names)
        rows = [cells for _, cells in read_cells(self.path, self.header, names, MAX_FILE_BYTES)]
        return pa.table([[cells[index] for cells in rows] for index in range(len(names))], names)

    def read_label_mask(self, name: str, label: str) -> np.ndarray:
        """Return whether the text column `name` equals `label`, in every row that `read_columns` returns."""
        table = self._filter_rows(self.read_text_columns([name, *self._filter_columns]), self._filter_columns)
        return np.array([cell == label for cell in table[name].to_pylist()], bool)

    @property
    def _filter_columns(self) -> list[str]:
        return [self.row_filter.column] if self.row_filter else []

    def _read_parquet(self, names: list[str], required: Collection[str]) -> dict[str, np.ndarray]:
        with _open_parquet(self.path) as file:
            check_cell_count(self.path, file.metadata.num_rows * len(names))
            schema = file.schema_arrow
            fields = [schema.field(index) for index in get_column_indices(self.path, self.header, names)]
            field_names = {name: field.name for name, field in zip(names, fields, strict=True) if _is_numeric(field)}
            non_numeric = set(required) - set(field_names)
            if non_numeric:
                raise InputError(f'{self.path}: column "{min(non_numeric)}" is not numeric.')
            table = file.read([*field_names.values(), *self._filter_columns], use_threads=False)
            return _convert_to_numpy(self._filter_rows(table, self._filter_columns), field_names)

    def _read_csv_with_arrow(self, names: list[str]) -> dict[str, np.ndarray] | None:
        """Return the columns `names`, or None if Arrow cannot parse the file.

        Arrow is many times faster than `_read_csv_by_cell`, but accepts only regular tables and reports no line
        numbers. Its fields are named by column index, because a header may contain empty or duplicate names.
        """
        all_fields = [str(index) for index in range(len(self.header.names))]
        value_fields = [str(index) for index in get_column_indices(self.path, self.header, names)]
        filter_fields = [str(index) for index in get_column_indices(self.path, self.header, self._filter_columns)]
        batches = []
        cell_count = 0
        try:
            with csv.open_csv(
                self.path,
                csv.ReadOptions(
                    use_threads=False, skip_rows=self.header.line, column_names=all_fields, block_size=2**22
                ),
                csv.ParseOptions(
                    delimiter=self.header.delimiter,
                    invalid_row_handler=self._handle_invalid_row if self.row_filter else None,
                ),
                csv.ConvertOptions(
                    include_columns=value_fields + filter_fields,
                    column_types=dict.fromkeys(value_fields, pa.float64()) | dict.fromkeys(filter_fields, pa.string()),
                    null_values=[*NULL_VALUES, " "],
                    decimal_point="," if self.header.delimiter == ";" else ".",
                ),
            ) as reader:
                for batch in reader:
                    cell_count += batch.num_rows * len(names)
                    check_cell_count(self.path, cell_count)
                    batches.append(batch)
                table = pa.Table.from_batches(batches, reader.schema)
        except pa.ArrowException, OSError, UnicodeError:
            return None
        field_names = dict(zip(names, value_fields, strict=True))
        return _convert_to_numpy(self._filter_rows(table, filter_fields), field_names)

    def _handle_invalid_row(self, row: csv.InvalidRow) -> str:
        """Tell Arrow to skip a row with the wrong cell count, if `row_filter` would drop it anyway."""
        is_dropped = self.row_filter and normalize_label(self.row_filter.value) not in normalize_label(row.text)
        return "skip" if is_dropped else "error"

    def _filter_rows(self, table: pa.Table, filter_fields: list[str]) -> pa.Table:
        if not self.row_filter:
            return table
        words = map(re.escape, self.row_filter.value.split())
        pattern = r"[\s\pZ]*".join(["^", *words, "$"])
        cells = table[filter_fields[0]].cast("string")
        return table.filter(compute.match_substring_regex(cells, pattern, ignore_case=True))

    def _read_csv_by_cell(
        self, names: list[str], required: Sequence[str], non_null: Sequence[str]
    ) -> dict[str, np.ndarray]:
        """Return the columns `names` of any table that `read_cells` accepts. Errors name the line."""
        parsers = [NumberColumnParser(self.path, name, self.header.delimiter) for name in names]
        text_columns = set()
        rows = read_cells(self.path, self.header, [*names, *self._filter_columns], MAX_FILE_BYTES)
        for row_count, (line, cells) in enumerate(rows, 1):
            if self.row_filter and normalize_label(cells.pop()) != normalize_label(self.row_filter.value):
                continue
            check_cell_count(self.path, row_count * len(names))
            for parser, cell in zip(parsers, cells, strict=True):
                if parser.name in text_columns:
                    continue
                try:
                    parser.add_cell(line, cell, nullable=parser.name not in non_null)
                except InputError:
                    if parser.name in required or parser.has_numbers():
                        raise
                    text_columns.add(parser.name)
        numeric_parsers = [parser for parser in parsers if parser.name not in text_columns]
        return {parser.name: np.array(parser.get_values(parsers)) for parser in numeric_parsers}


def is_parquet_path(path: Path) -> bool:
    """Return whether `path` has the suffix of a Parquet file."""
    return path.suffix.lower() == ".parquet"


def check_cell_count(path: Path, cell_count: int) -> None:
    """Raise InputError if `cell_count`, the numbers read from `path`, exceeds `MAX_CELLS`."""
    if cell_count > MAX_CELLS:
        raise InputError(f"{path}: exceeds the limit of {MAX_CELLS:,} numbers for a track; split it.")


def _is_numeric(field: pa.Field) -> bool:
    predicates = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    return any(predicate(field.type) for predicate in predicates)


def _convert_to_numpy(table: pa.Table, field_names: dict[str, str]) -> dict[str, np.ndarray]:
    """Return a float array for each column name in `field_names`, which maps it to a field of `table`."""
    columns = {}
    for name, field_name in field_names.items():
        column = table[field_name]
        if column.type != pa.float32():
            column = column.cast("float64", safe=False)
        # `ChunkedArray.to_numpy` would import pandas, which takes 0.4 s.
        columns[name] = pa.Table.from_arrays([column], [name]).to_tensor(null_to_nan=True).to_numpy()[:, 0]
    return columns


@contextmanager
def _open_parquet(path: Path) -> Iterator[parquet.ParquetFile]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    try:
        # Arrow gets a file object, because it would interpret a path like "s3:..." as a URI.
        with path.open("rb") as stream, parquet.ParquetFile(stream) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: not a Parquet file, or damaged.") from error

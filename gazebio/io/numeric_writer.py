"""Streaming CSV and Parquet writers for numeric tables. Memory use is independent of the row count."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow import parquet

from gazebio.io.fixed_point import format_csv_rows

#: Consecutive rows of a table, as equal-length 1-D arrays by column name.
ColumnChunk = Mapping[str, np.ndarray]

_CSV_BLOCK_ROWS = 128
_PARQUET_GROUP_ROWS = 8192
#: Integer-valued columns that are stored as floats so that they can be NaN.
_INTEGER_COLUMN_PATTERN = re.compile(r"face_id|faces_seen|repeated|block|blink|on_screen|AU\d+_c")
_PIXEL_OR_MM_COLUMN_PATTERN = re.compile(r"(eye_lmk_)?[xyXYZ]_\d+|pose_T[xyz]|.*_(px|mm)")


def write_csv(path: Path, chunks: Iterable[ColumnChunk]) -> None:
    """Write `chunks` as CSV: pixels and millimetres with three decimals, other floats with six, NaN as empty."""
    column_groups: list[tuple[int, list[str]]] = []
    with path.open("wb") as file:
        for block in _rechunk_rows(chunks, _CSV_BLOCK_ROWS):
            if not column_groups:
                file.write(",".join(block).encode() + b"\n")
                schema = tuple((name, values.dtype.kind) for name, values in block.items())
                column_groups = _group_columns_by_decimals(schema)
            value_groups = [
                (np.array([block[name] for name in names], np.float64).T, decimals) for decimals, names in column_groups
            ]
            file.write(format_csv_rows(value_groups))


def write_parquet(path: Path, chunks: Iterable[ColumnChunk]) -> None:
    """Write `chunks` as Parquet, losslessly, with NaN as null and booleans as integers."""
    with ExitStack() as stack:
        file = stack.enter_context(path.open("wb"))
        writer = None
        for block in _rechunk_rows(chunks, _PARQUET_GROUP_ROWS):
            columns = (values.astype(np.int64) if values.dtype == bool else values for values in block.values())
            table = pa.table([pa.array(values, mask=np.isnan(values)) for values in columns], list(block))
            if writer is None:
                writer = stack.enter_context(parquet.ParquetWriter(file, table.schema, use_dictionary=False))
            writer.write_table(table)


def concatenate_chunks(chunks: Sequence[ColumnChunk]) -> dict[str, np.ndarray]:
    """Return the rows of all `chunks`, which have the same columns, as one chunk."""
    if len(chunks) == 1:
        return dict(chunks[0])
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


@lru_cache(8)
def _group_columns_by_decimals(schema: tuple[tuple[str, str], ...]) -> list[tuple[int, list[str]]]:
    """Return (decimals, names) for each run of adjacent columns of equal precision, from (name, dtype kind) pairs."""
    groups = groupby(schema, lambda column: _choose_decimals(*column))
    return [(decimals, [name for name, _ in columns]) for decimals, columns in groups]


def _choose_decimals(name: str, dtype_kind: str) -> int:
    if dtype_kind in "biu" or _INTEGER_COLUMN_PATTERN.fullmatch(name):
        return 0
    return 3 if _PIXEL_OR_MM_COLUMN_PATTERN.fullmatch(name) else 6


def _rechunk_rows(chunks: Iterable[ColumnChunk], block_size: int) -> Iterator[dict[str, np.ndarray]]:
    """Yield the rows of `chunks` in blocks of at least `block_size` rows (except the last) and under twice that."""
    buffer: list[ColumnChunk] = []
    buffered_row_count = 0
    for chunk in chunks:
        row_count = len(next(iter(chunk.values())))
        for start in range(0, row_count, block_size):
            if row_count <= block_size:
                buffer.append(chunk)
            else:
                buffer.append({name: values[start : start + block_size] for name, values in chunk.items()})
            buffered_row_count += min(block_size, row_count - start)
            if buffered_row_count >= block_size:
                yield concatenate_chunks(buffer)
                buffer = []
                buffered_row_count = 0
    if buffer:
        yield concatenate_chunks(buffer)

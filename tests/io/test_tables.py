import csv
import random

import pytest

from gazebio.errors import InputError
from gazebio.io import tables
from gazebio.io.tables import read_table, write_table


def test_text_round_trips_and_formulas_are_escaped(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "a.csv"
    tokens = [*"=+-@'\",;|# \t\r\n\\1.aé試", "\r\n", "SUM(A1)", "\N{LINE SEPARATOR}"]
    for _ in range(200):
        names = ["id", *(f"{rng.choice('=#;|-@x')}{rng.choice(',; ')}{index}" for index in range(rng.randint(0, 3)))]
        rows = [{name: "".join(rng.choices(tokens, k=rng.randint(0, 4))) for name in names} for _ in range(4)]
        rows = [row for row in rows if "".join(row.values()).strip()]
        write_table(path, rows, names)

        assert [row.cells for row in read_table(path, ["id"]).rows] == rows
        with path.open(encoding="utf-8", newline="") as file:
            raw_cells = [cell for row in csv.reader(file) for cell in row]
        for cell in raw_cells:
            assert not cell.lstrip(" ").startswith(tuple("=+-@\t\r")) or float(cell) < 0


def test_cells_with_any_delimiter_are_quoted(tmp_path):
    write_table(tmp_path / "a.csv", [{"a": "x;=1", "b": "x\t=1", "c": "x|=1"}])
    assert (tmp_path / "a.csv").read_text() == 'a,b,c\n"x;=1","x\t=1","x|=1"\n'


def test_negative_numbers_are_not_escaped_and_missing_values_are_empty(tmp_path):
    write_table(tmp_path / "a.csv", [{"a": -1e-7, "b": None}, {"a": float("nan"), "c": "-2"}])
    assert (tmp_path / "a.csv").read_text() == "a,b,c\n-1e-07,,\n,,-2\n"


def test_rows_have_their_line_numbers(tmp_path):
    (tmp_path / "a.csv").write_text('title\n\na,b\n1,"two\nlines"\n\n3\n')
    rows = read_table(tmp_path / "a.csv", ["a"]).rows
    assert rows == [(4, {"a": "1", "b": "two\nlines"}), (7, {"a": "3", "b": ""})]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"x,y\n1,2\n", 'no header with a; line 1 has "x, y"'),
        (b"a,b\n1,2,3\n", "line 2: the row has 3 cells, but the header has 2"),
        (b'a,b\n"1,2\n3,4\n', "line 2: invalid quoting"),
        (b"a,b,b\n1,2,3\n", 'two columns are named "b"'),
        ("a,b\nZoë,2\n".encode("cp1252"), "CSV UTF-8"),
        (b"a," + b"x" * 2**23, "exceeds the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_table_is_rejected_with_the_reason(tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "a.csv", ["a"])


@pytest.mark.parametrize("limit_name", ["MAX_TABLE_BYTES", "MAX_TABLE_CELLS"])
def test_oversized_table_is_rejected(tmp_path, monkeypatch, limit_name):
    monkeypatch.setattr(tables, limit_name, 100)
    (tmp_path / "a.csv").write_text("a,b\n" * 52)
    with pytest.raises(InputError, match="the limit of"):
        read_table(tmp_path / "a.csv")

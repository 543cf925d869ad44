from pathlib import Path

import pytest

from gazebio.errors import InputError
from gazebio.io.numbers import NumberColumnParser


def parse_column(delimiter, cells):
    parser = NumberColumnParser(Path("a.csv"), "x", delimiter)
    for line, cell in enumerate(cells, 2):
        parser.add_cell(line, cell)
    return list(parser.get_values())


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (",", ["1.234", "2"], [1.234, 2]),
        (";", ["1,234", "2"], [1.234, 2]),
        (";", ["1.234", "0.5"], [1.234, 0.5]),
        ("\t", ["1,234", "\N{MINUS SIGN}0,5"], [1.234, -0.5]),
    ],
)
def test_decimal_separator_is_inferred_from_delimiter_and_other_cells(delimiter, cells, expected):
    assert parse_column(delimiter, cells) == expected


@pytest.mark.parametrize(
    ("delimiter", "cells"),
    [(",", ["1,234", "2"]), (";", ["1.234", "2"]), (";", ["1.234", "0,5"]), (";", ["1.234,5"])],
)
def test_possible_thousands_separator_is_rejected(delimiter, cells):
    with pytest.raises(InputError, match=f'line 2: "{cells[0]}" in column "x"'):
        parse_column(delimiter, cells)

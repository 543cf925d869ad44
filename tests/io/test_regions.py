import pytest

from gazebio import TrackingSettings
from gazebio.errors import InputError
from gazebio.io.regions import parse_region


@pytest.mark.parametrize("cell", ["[0.5,0,1,1]", "(0.5, 0, 1, 1)", " .5 0 1 1", "0,5; 0; 1; 1", "[ 0.5, 0,1 ,1 ]"])
def test_region_is_parsed_in_any_common_notation(cell):
    assert parse_region(cell, "study.csv, line 2") == (0.5, 0, 1, 1)


@pytest.mark.parametrize("cell", ["north", "0 0 640 480", "1 0 0.5 1", "0 0 1", "nan 0 1 1"])
def test_invalid_cell_is_rejected_with_its_location(cell):
    with pytest.raises(InputError, match="line 2: region is .* fractions"):
        parse_region(cell, "study.csv, line 2")


def test_invalid_setting_is_rejected():
    with pytest.raises(InputError, match="region=.* fractions"):
        TrackingSettings(region=(0, 0, 640, 480))

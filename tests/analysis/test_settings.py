import pytest

from gazebio.analysis.settings import Screen
from gazebio.errors import InputError


def test_screen_size_is_derived_from_the_diagonal():
    assert Screen(1920, 1080, diagonal_in=24).size_mm == pytest.approx((531.3, 298.9), abs=0.05)


@pytest.mark.parametrize("size", [{}, {"width_mm": 500}, {"width_mm": 500, "height_mm": 300, "diagonal_in": 24}])
def test_screen_rejects_an_incomplete_or_ambiguous_size(size):
    with pytest.raises(InputError, match="describe the screen"):
        Screen(1920, 1080, **size)

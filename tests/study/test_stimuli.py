import pytest

from gazebio.errors import InputError
from gazebio.study.stimuli import find_stimulus_file


@pytest.fixture
def directory(tmp_path):
    for name in ("cats/1.png", "dogs/1.png", "dogs/2.png", "cats/3.png", "3.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("dogs/1.png", "dogs/1.png"),
        ("dogs/1", "dogs/1.png"),
        ("img/dogs/1.png", "dogs/1.png"),
        (r"C:\img\Dogs\1.jpg", "dogs/1.png"),
        ('<img src="https://example.org/cats/1.png">', "cats/1.png"),
        ("2", "dogs/2.png"),
        ("3", "3.png"),
    ],
)
def test_label_selects_the_file_by_its_directory(directory, label, expected):
    assert find_stimulus_file(directory, label) == directory / expected


@pytest.mark.parametrize("label", ["1", "birds/1.png"])
def test_label_that_matches_files_in_two_directories_is_rejected(directory, label):
    with pytest.raises(InputError, match="matches both"):
        find_stimulus_file(directory, label)

import pytest

from gazebio.errors import InputError
from gazebio.io.video import read_frames


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.edf", "edf2asc"), ("a.xlsx", "CSV UTF-8"), ("a.mat", "save a table as .csv"), ("a.parquet", "is a table")],
)
def test_table_is_not_reported_as_a_damaged_video(tmp_path, name, remedy):
    (tmp_path / name).write_text("time,x,y\n0,1,2\n")
    with pytest.raises(InputError, match=remedy) as caught:
        next(read_frames(tmp_path / name))
    assert "cannot be opened as a video" not in str(caught.value)

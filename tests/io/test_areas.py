from pathlib import Path

import pytest

from gazebio.errors import InputError
from gazebio.io.areas import read_areas
from gazebio.io.manifest import Recording


def load_areas(directory, extra_columns, rows, stimuli=("cats.mp4",)):
    """Return the table of `rows`, checked against one trial of each of `stimuli`."""
    path = directory / "areas.csv"
    path.write_text("\n".join([f"area,left_px,top_px,right_px,bottom_px,{extra_columns}", *rows]))
    table = read_areas(path)
    table.check_against([Recording(Path("a.csv"), "a.csv", stimulus=stimulus) for stimulus in stimuli])
    return table


@pytest.mark.parametrize(
    ("label", "stimulus"), [("cats", "cats.mp4"), ("Cats.mp4", "cats"), ("cats.png", "img/cats.png")]
)
def test_stimulus_matches_without_extension_or_directory(tmp_path, label, stimulus):
    table = load_areas(tmp_path, "stimulus", ["caption,0,7,9,9,", f"face,0,0,5,5,{label}"], [stimulus])
    assert [area.name for area in table.get_areas(stimulus)] == ["caption", "face"]


@pytest.mark.parametrize(
    ("extra_columns", "rows", "message"),
    [
        ("stimulus", ["caption,0,7,9,9,", "face,0,0,5,5,catz"], 'line 3: no trial has the stimulus "catz"'),
        ("stimulus", ["face,0,0,5,5,cats.png"], 'no trial has the stimulus "cats.png"'),
        ("stimulus", ["face,0,0,5,5,a/cats.mp4", "face,0,0,7,7,b/cats.mp4"], "could be"),
        ("video", ["face,0,0,5,5,v1"], 'column "video" seems to name the stimulus'),
        ("item", ["face,0,0,5,5,cats"], 'column "item" seems to name the stimulus'),
        ("subject", ["face,0,0,5,5,p1"], 'column "subject" is also in the manifest'),
        ("start,end", ["face,0,0,5,5,0,2", "Total,0,0,5,5,2,2"], "line 3: .* row of totals"),
        ("", ["face,1,1,5,5", "hand,2,2,7,7", "Summe,3,3,12,12"], "line 4: .* row of totals"),
        ("start,end", ["face,0,0,5,5,n/a,"], 'line 2: "n/a" in column "start"'),
        ("start,end", ["face,0,0,5,5,NA,2"], 'line 2: "NA" in column "start"'),
        ("start,end", ["face,0,0,5,5,1,-"], 'line 2: "-" in column "end"'),
    ],
)
def test_row_or_column_that_would_be_misread_is_rejected(tmp_path, extra_columns, rows, message):
    with pytest.raises(InputError, match=message):
        load_areas(tmp_path, extra_columns, rows)


def test_empty_times_written_by_r_are_accepted(tmp_path):
    [area] = load_areas(tmp_path, "start,end", ["face,0,0,5,5,NA,NA", "face,0,0,7,7,2,NA"]).get_areas("")
    assert area.intervals_s.tolist() == [[0, float("inf")], [2, float("inf")]]


def test_unused_rows_and_columns_are_logged(tmp_path, caplog):
    load_areas(tmp_path, "stimulus,note", ["face,0,0,5,5,cats,left one", "face,0,0,5,5,dogs,"])
    assert 'column "note" is not used' in caplog.text
    assert 'line 3: no trial has the stimulus "dogs"' in caplog.text

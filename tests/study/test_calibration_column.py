from pathlib import Path

import pytest

from gazebio.errors import InputError
from gazebio.io.manifest import Recording
from gazebio.study.calibration import get_calibration_source


def make_recording(**cells):
    return Recording(Path("a.mp4"), "a.mp4", extra=cells, location="study.csv, line 2")


@pytest.mark.parametrize("file_name", ["dots.mp4", "tracks/dots.csv"])
def test_calibration_column_that_names_a_recording_is_rejected_if_there_are_targets(file_name):
    for recording, targets in [
        (make_recording(calibration=file_name, targets="targets.csv"), None),
        (make_recording(Calibration=file_name), Path("targets.csv")),
    ]:
        with pytest.raises(InputError, match='line 2: .* rename it to "fit_on"'):
            get_calibration_source(recording, targets, None)
    assert get_calibration_source(make_recording(calibration=file_name), None, None) is None


@pytest.mark.parametrize("cell", ["good", "", "camera.json"])
def test_other_calibration_cells_are_ordinary(cell):
    source = get_calibration_source(make_recording(calibration=cell, targets="targets.csv"), None, None)
    assert source.recording_path == Path("a.mp4")

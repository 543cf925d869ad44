import gzip

import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.io.table_format import TableFormat
from gazebio.io.tracks import read_track
from tests.analysis.tracks import read_columns, stack_columns


def test_angles_are_computed_from_vectors_and_failed_frames_are_masked(tmp_path):
    text = (
        "frame, timestamp, confidence, success, gaze_0_x, gaze_0_y, gaze_0_z, gaze_1_x, gaze_1_y, gaze_1_z, x_0, X_0\n"
        "0, 0.000, 0.98, 1, 0.6, 0, -0.8, 0.6, 0, -0.8, 10.5, -3\n"
        "1, 0.033, 0.02, 0, 0, 0, 0, 0, 0, 0, 0, 0\n"
    )
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(text.encode()))
    track = read_track(path)
    np.testing.assert_allclose(track.gaze_deg, [[36.8699, 0], [np.nan, np.nan]], atol=1e-4)
    np.testing.assert_array_equal(track.stack_columns(["frame", "x_0", "X_0"]), [[1, 10.5, -3], [2, np.nan, np.nan]])
    assert track.meta["kind"] == "openface"


def test_zero_timestamps_are_repaired(tmp_path):
    def read_timestamps(stored_times_s, rate_hz=None):
        rows = "".join(f"{time_s},0,0\n" for time_s in stored_times_s)
        (tmp_path / "a.csv").write_text("timestamp,gaze_angle_x,gaze_angle_y\n" + rows)
        return read_track(tmp_path / "a.csv", table=TableFormat(rate_hz=rate_hz)).timestamp_s

    np.testing.assert_allclose(read_timestamps([0, 0.04, 0.08, 0, 0]), [0, 0.04, 0.08, 0.12, 0.16])
    np.testing.assert_allclose(read_timestamps([0, 0, 0], rate_hz=10), [0, 0.1, 0.2])
    with pytest.raises(InputError, match="table.rate_hz"):
        read_timestamps([0, 0, 0])


def test_several_faces_require_face_id(tmp_path):
    rows = "".join(f"{index + 1},{face_id},{index / 30},{face_id},0\n" for index in range(3) for face_id in (0, 1))
    path = tmp_path / "a.csv"
    path.write_text("frame,face_id,timestamp,gaze_angle_x,gaze_angle_y\n" + rows)
    with pytest.raises(InputError, match="faces 0, 1; choose one with table.face_id"):
        read_track(path)
    assert list(read_track(path, table=TableFormat(face_id=1)).columns["gaze_angle_x"]) == [1, 1, 1]


def test_single_image_table_is_a_one_row_track(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("face, confidence, gaze_angle_x, gaze_angle_y, x_0, y_0\n0, 0.9, 0.1, 0, 5, 6\n")
    track = read_track(path)
    np.testing.assert_allclose(track.stack_columns(["timestamp", "success", "gaze_angle_x", "y_0"]), [[0, 1, 0.1, 6]])

    path.write_text(path.read_text() + "1, 0.8, 0.2, 0, 7, 8\n")
    assert read_track(path, table=TableFormat(face_id=1)).landmarks_px().tolist() == [[[7, 8]]]


@pytest.mark.parametrize("column_count", [333, 714])
def test_real_files_match_arrow(shared_data, column_count):
    path = shared_data / f"formats/openface_{column_count}_columns.csv"
    track = read_track(path)
    expected = read_columns(path)
    del expected["frame"]
    np.testing.assert_allclose(track.stack_columns(expected), stack_columns(expected))
    assert list(track.columns["frame"]) == list(range(1, 61))

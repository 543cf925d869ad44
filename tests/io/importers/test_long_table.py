import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, parquet

from gazebio import Reader
from gazebio.errors import InputError
from gazebio.io.importers.long_table import find_long_table, read_long_table
from gazebio.io.table_format import TableFormat

GAZE_DEG = np.random.default_rng(0).normal(0, 5, (12, 2)).round(2)
GAZE_COLUMNS = {"x_deg": GAZE_DEG[:, 0], "y_deg": GAZE_DEG[:, 1]}
LABEL_COLUMNS = {"Subject": ["p1"] * 3 + ["P1 "] * 5 + ["007"] * 4, "session": [1] * 4 + [2] * 8}
TIMES_S = [0, 0.1, 0.2, 0.3] * 3


def write_and_read(path, columns, **settings):
    """Return the recordings and the tracks of a long table of `columns`."""
    write_arrow_table = parquet.write_table if path.suffix == ".parquet" else csv.write_csv
    write_arrow_table(pa.table(columns), path)
    table = TableFormat(**settings)
    return tuple(zip(*read_long_table(find_long_table(path, table), path.name, table), strict=True))


@pytest.mark.parametrize("file_name", ["study.csv", "study.parquet"])
def test_rows_are_grouped_by_subject_and_session(tmp_path, file_name):
    columns = LABEL_COLUMNS | GAZE_COLUMNS | {"frame": [0, 1, 2, 4] * 3}
    recordings, tracks = write_and_read(tmp_path / file_name, columns, rate_hz=20)
    labels = [(recording.subject, recording.session) for recording in recordings]
    assert labels == [("p1", "1"), ("P1", "2"), ("007", "2")]
    np.testing.assert_allclose(np.concatenate([track.gaze_deg for track in tracks]), GAZE_DEG, atol=1e-5)
    np.testing.assert_allclose(tracks[2].timestamp_s, [0, 0.05, 0.1, 0.2])

    with pytest.raises(InputError, match="table.rate_hz"):
        write_and_read(tmp_path / file_name, columns)


def test_each_device_is_a_recording_unless_columns_are_configured(tmp_path):
    path = tmp_path / "study.parquet"
    columns = LABEL_COLUMNS | {"timestamp": TIMES_S}
    columns |= {f"lab_{name}": values for name, values in GAZE_COLUMNS.items()}
    columns |= {f"cam_{name}": 2 * values for name, values in GAZE_COLUMNS.items()}
    recordings, _ = write_and_read(path, columns)
    assert [recording.extra["device"] for recording in recordings] == ["lab"] * 3 + ["cam"] * 3

    _, tracks = write_and_read(path, columns, time="timestamp", x="cam_x_deg", y="cam_y_deg")
    np.testing.assert_allclose(np.concatenate([track.gaze_deg for track in tracks]), 2 * GAZE_DEG, atol=1e-5)


def test_recordings_with_identical_labels_are_rejected(tmp_path):
    columns = {"subject": ["a"] * 12, "timestamp": TIMES_S, **GAZE_COLUMNS}
    with pytest.raises(InputError, match="timestamp decreases"):
        write_and_read(tmp_path / "study.csv", columns)


@pytest.mark.parametrize(("interval", "unit"), [(33, "ms"), (0.5, "ms"), (4000, "us")])
def test_timestamps_in_another_unit_are_rejected_with_that_unit(tmp_path, interval, unit):
    path = tmp_path / "study.csv"
    columns = LABEL_COLUMNS | GAZE_COLUMNS | {"timestamp": np.tile(np.arange(4) * interval, 3)}
    _, tracks = write_and_read(path, columns, time_unit=unit)
    assert len(tracks) == 3
    for prefer_tracks in (False, True):
        (entry,) = Reader().list_recordings(path, prefer_tracks=prefer_tracks)
        assert f"set table.time_unit={unit}" in entry.error


def test_one_slow_recording_does_not_reject_the_time_unit(tmp_path):
    rows = [f"p1,{index / 30},1,2" for index in range(30)] + [f"p2,{index},1,2" for index in range(5)]
    (tmp_path / "study.csv").write_text("\n".join(["subject,timestamp,x_deg,y_deg", *rows]))
    file = find_long_table(tmp_path / "study.csv", TableFormat())
    assert [len(track) for _, track in read_long_table(file, "study.csv", TableFormat())] == [30, 5]


@pytest.mark.parametrize(
    ("column", "interval", "settings"),
    [
        ("timestamp", 1, {"time_unit": "s"}),
        ("timestamp", 1000, {"time_unit": "ms"}),
        ("time [ms]", 1000, {"time": "time [ms]", "x": "x_deg", "y": "y_deg"}),
    ],
)
def test_low_sampling_rate_is_accepted_when_the_unit_is_given(tmp_path, column, interval, settings):
    columns = LABEL_COLUMNS | GAZE_COLUMNS | {column: np.tile(np.arange(4) * interval, 3)}
    _, tracks = write_and_read(tmp_path / "study.csv", columns, **settings)
    np.testing.assert_allclose(tracks[0].timestamp_s, [0, 1, 2, 3])

import numpy as np
import pytest

from gazebio import InputError, Reader, Selection, TableFormat

PLAIN_TRACK = "timestamp,x_deg,y_deg\n0,1,2\n0.1,3,4\n"


def load_results(paths, reader=Reader()):
    return list(reader.load_tracks(reader.list_recordings(paths)))


def test_directory_of_third_party_tables_is_read(tmp_path):
    (tmp_path / "p01.csv").write_text("t,yaw,pitch\n0,1,2\n0.1,3,4\n")
    [result] = load_results(tmp_path, Reader(table=TableFormat(time="t", x="yaw", y="pitch")))
    np.testing.assert_allclose(result.value.gaze_deg, [[1, 2], [3, 4]], atol=1e-5)


def test_results_of_mixed_inputs_keep_their_order(tmp_path):
    (tmp_path / "track.csv").write_text(PLAIN_TRACK)
    (tmp_path / "manifest.csv").write_text("path,subject\nmissing.csv,a\ntrack.csv,b\n")
    (tmp_path / "long.csv").write_text("subject,timestamp,x_deg,y_deg\nc,0,5,0\nd,0,6,0\n")
    results = load_results([tmp_path / name for name in ("manifest.csv", "long.csv", "missing.mp4", "track.csv")])
    assert [result.recording.subject for result in results] == ["a", "b", "c", "d", "", ""]
    first_x_deg = [None if result.failed else round(result.value.gaze_deg[0, 0]) for result in results]
    assert first_x_deg == [None, 1, 5, 6, None, 1]
    assert "line 2" in results[0].error
    assert "no such file" in results[4].error


def test_empty_directory_is_a_failed_entry_unless_strict(tmp_path):
    [entry] = Reader().list_recordings(tmp_path)
    assert "no tracks, videos or images" in entry.error
    with pytest.raises(InputError, match="no tracks, videos or images"):
        Reader().list_recordings(tmp_path, strict=True)


def test_selection_without_matches_names_its_settings(tmp_path):
    (tmp_path / "track.csv").write_text(PLAIN_TRACK)
    with pytest.raises(InputError, match=r"subjects=\['p9'\]"):
        Reader(selection=Selection(subjects=("p9",))).list_recordings(tmp_path)

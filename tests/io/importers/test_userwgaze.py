import numpy as np
import pytest

from gazebio import export_userwgaze
from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_vectors
from gazebio.io.importers.userwgaze import USERWGAZE_RATE_HZ, is_userwgaze, read_userwgaze
from tests.identity.simulated import make_sample, write_study

RIGHT_EYE_COLUMNS = ("gaze_0_x", "gaze_0_y", "gaze_0_z")
VECTORS = compute_gaze_vectors(np.random.default_rng(0).normal(0, 8, (70, 2)))
VECTORS[5] = 0  # a missing frame


def format_row(values):
    return ",".join(["clip.mp4", "31", "F", "007", "2", "5", *(f"{value:.6f}" for value in values)]) + "\n"


@pytest.mark.parametrize("header", ["", "video,age,gender,user,session,clip,vector\n"])
def test_padding_per_axis_and_per_row_is_removed(tmp_path, header):
    unpadded = VECTORS.T.ravel()
    padded_per_axis = np.pad(VECTORS.T, [(0, 0), (0, 9)]).ravel()
    padded_per_row = np.pad(unpadded, (0, 30))
    path = tmp_path / "table.csv"
    path.write_text(header + "".join(map(format_row, [unpadded, padded_per_axis, padded_per_row])))

    assert is_userwgaze(path)
    entries = list(read_userwgaze(path))
    assert len(entries) == 3
    expected = np.where(VECTORS, VECTORS, np.nan)
    for recording, track in entries:
        assert (recording.subject, recording.session, recording.stimulus) == ("007", "2", "5")
        np.testing.assert_allclose(track.stack_columns(RIGHT_EYE_COLUMNS), expected, atol=1e-6)


def test_truncated_row_is_rejected_with_its_line(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text(format_row(VECTORS.T.ravel()) + format_row(VECTORS.T.ravel()[:100]))
    with pytest.raises(InputError, match="line 2: 106 cells"):
        list(read_userwgaze(path))


def test_export_round_trips(tmp_path):
    rng = np.random.default_rng(0)
    samples = [make_sample(rng.normal(0, 8, (length, 2)), "=1+1", "1", "a", USERWGAZE_RATE_HZ) for length in (90, 70)]
    manifest = write_study(tmp_path / "study.csv", samples)
    export_userwgaze(manifest, tmp_path / "table.csv")

    assert not is_userwgaze(manifest)
    assert not is_userwgaze(tmp_path / "study0.csv")
    for sample, (recording, track) in zip(samples, read_userwgaze(tmp_path / "table.csv"), strict=True):
        assert recording.subject == "=1+1"
        np.testing.assert_allclose(track.stack_columns(RIGHT_EYE_COLUMNS), sample.right_eye, atol=1e-5)

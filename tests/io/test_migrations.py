"""gazebio 0.1.0 wrote the tracks in version_1/ from four rendered frames, the last of which has no face."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from gazebio import Screen, summarise
from gazebio.io.track_writer import read_metadata_by_format
from gazebio.io.tracks import read_track
from tests.analysis.tracks import read_columns, stack_columns

VERSION_1_DIRECTORY = Path(__file__).with_name("version_1")


@pytest.mark.parametrize("file_name", ["drawn.csv", "drawn.parquet"])
def test_version_1_track_loads_completely(tmp_path, file_name):
    path = VERSION_1_DIRECTORY / file_name
    track = read_track(path)
    expected = read_columns(path)
    assert list(track.columns) == list(expected)
    assert len(track.columns) == 271
    np.testing.assert_allclose(track.stack_columns(expected), stack_columns(expected), rtol=1e-12)
    np.testing.assert_allclose(track.gaze_deg[:, 0], [-10.518, -1.093, 7.007, np.nan], atol=1e-3)
    assert (track.meta["kind"], track.meta["gazebio"], track.meta["camera"]["width"]) == ("gazebio", "0.1.0", 352)

    (result,) = summarise(path, tmp_path, Screen(1920, 1080, diagonal_in=24))
    assert result.value["face_share"] == 0.75


@pytest.mark.parametrize(("older_format", "newer_format"), [("csv", "parquet"), ("parquet", "csv")])
def test_version_1_sidecar_describes_the_newer_track(tmp_path, older_format, newer_format):
    shutil.copytree(VERSION_1_DIRECTORY, tmp_path, dirs_exist_ok=True)
    os.utime(tmp_path / f"drawn.{older_format}", (1000, 1000))
    os.utime(tmp_path / f"drawn.{newer_format}", (2000, 2000))
    metadata_by_format = read_metadata_by_format(tmp_path / "drawn.csv")
    assert list(metadata_by_format) == [newer_format]
    assert metadata_by_format[newer_format]["source"] == "drawn.mp4"

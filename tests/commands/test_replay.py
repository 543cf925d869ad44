"""The stimulus is grey with a brightness that encodes the frame, so that gaze is the only colour in a replay."""

import numpy as np
import pytest
from PIL import Image

from gazebio import ReplaySettings, write_replays
from gazebio.cli.main import main
from gazebio.io.tables import write_table
from gazebio.io.track_writer import write_track
from gazebio.io.video import read_frames
from tests.analysis.tracks import EYES_MM, SCREEN, SCREEN_OVERRIDES, compute_gaze_towards, make_track
from tests.io.clips import write_video

STIMULUS_TIMES_MS = [0, 400, 1100, 1600, 2500]
LEFT, RIGHT, BOTTOM, MISSING = (200, 300), (800, 300), (500, 500), (np.nan, np.nan)


def write_gaze(path, points_px):
    """Write a track that fixates each of `points_px` for 0.5 s."""
    track = make_track(compute_gaze_towards(points_px).repeat(15, 0), eyes_mm=EYES_MM)
    return write_track(path, [track.columns], {})


def find_coloured_points(frame, points_px):
    """Return which of `points_px` on the screen are drawn on."""
    x, y = np.rint(1.28 * np.transpose(points_px)).astype(int)
    return (np.ptp(frame.rgb[y, x].astype(int), axis=1) > 20).tolist()


@pytest.fixture
def manifest(tmp_path):
    """Trial a starts 1 s into its track."""
    images = [np.full((60, 100), 60 + 30 * index, np.uint8) for index in range(5)]
    (tmp_path / "stimuli").mkdir()
    write_video(tmp_path / "stimuli/cats.mkv", images, "ffv1", times_ms=STIMULUS_TIMES_MS)
    write_gaze(tmp_path / "a.csv", [BOTTOM, BOTTOM, LEFT, LEFT, RIGHT, MISSING])
    write_gaze(tmp_path / "b.csv", [BOTTOM, BOTTOM, BOTTOM, BOTTOM])
    rows = [
        {"path": "a.csv", "stimulus": "clips/cats.mkv", "start": 1},
        {"path": "b.csv", "stimulus": "clips/cats.mkv"},
    ]
    write_table(tmp_path / "study.csv", rows)
    return tmp_path / "study.csv"


def test_replay_shows_the_point_and_its_path_in_trial_time(manifest, tmp_path):
    result, _ = write_replays(manifest, tmp_path / "out", tmp_path / "stimuli", SCREEN, ReplaySettings("each"))
    frames = list(read_frames(result.value, colour=True))
    assert [round(1000 * frame.timestamp_s) for frame in frames] == STIMULUS_TIMES_MS[:4]
    assert [frame.rgb[700, 50, 1] for frame in frames] == pytest.approx([60, 90, 120, 150], abs=4)
    points_px = [LEFT, (500, 300), RIGHT, BOTTOM]
    assert find_coloured_points(frames[1], points_px) == [True, False, False, False]
    assert find_coloured_points(frames[2], points_px) == [True, True, True, False]
    on_ring_px = [(RIGHT[0], RIGHT[1] - 12.5)]
    assert [find_coloured_points(frame, on_ring_px) for frame in frames[2:]] == [[True], [False]]


def test_pooled_heat_map_moves_with_all_viewers(manifest, tmp_path):
    argv = ["overlay", manifest, "-o", tmp_path / "out", "--stimulus", tmp_path / "stimuli", "replay.show=pooled"]
    assert main([*map(str, argv), *SCREEN_OVERRIDES]) == 0
    (path,) = tmp_path.glob("out/*.mp4")
    assert path.name.endswith(".pooled.mp4")
    frames = list(read_frames(path, colour=True))
    assert find_coloured_points(frames[1], [LEFT, RIGHT, BOTTOM]) == [True, False, True]
    assert find_coloured_points(frames[3], [LEFT, (500, 100), BOTTOM]) == [False, False, True]


def test_image_is_shown_throughout_the_trial_even_without_gaze(tmp_path):
    Image.new("RGB", (50, 30), "grey").save(tmp_path / "cats.png")
    paths = [write_gaze(tmp_path / f"{name}.csv", [MISSING]) for name in "ab"]
    results = write_replays(paths, tmp_path / "out", tmp_path / "cats.png", SCREEN)
    assert [result.value.name for result in results] == ["a.replay.mp4", "b.replay.mp4", "all.pooled.mp4"]
    assert len(list(read_frames(results[-1].value))) == 15


def test_missing_stimulus_fails_only_its_recordings(manifest, tmp_path):
    write_table(manifest, [{"path": "a.csv", "stimulus": "dogs"}, {"path": "b.csv", "stimulus": "cats"}])
    failed, written = write_replays(manifest, tmp_path / "out", tmp_path / "stimuli", SCREEN)
    assert 'stimulus "dogs"' in failed.error
    assert written.value.is_file()


def test_replay_settings_without_a_stimulus_are_rejected(manifest, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["overlay", str(manifest), "-o", str(tmp_path / "out"), "replay.path_s=1"])
    assert "requires --stimulus" in capsys.readouterr().err

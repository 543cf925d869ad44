import json

import cv2
import numpy as np
import pytest

from gazebio import CameraSettings, JobSettings, LiveTracker, Reader, TrackingSettings, infer, read_track, summarise
from gazebio.cli.main import main
from gazebio.io.manifest import Recording
from gazebio.io.tables import write_table
from gazebio.tracking.face_regions import partition_frame
from gazebio.tracking.parallel.segments import SegmentTask
from gazebio.tracking.tracker import GazeTracker
from tests.tracking.scenes import render_face, write_test_video

TWO_FACES = render_face(x=130, zoom=0.7) | render_face(x=400, zoom=0.4)
RIGHT_HALF = (0.5, 0, 1, 1)
ONE_WORKER = JobSettings(workers=1)


@pytest.fixture
def video_path(tmp_path):
    return write_test_video(tmp_path / "a.mp4", [TWO_FACES] * 3)


@pytest.mark.parametrize(
    ("frame_count", "mirrored", "region", "expected_x"),
    [(1, False, RIGHT_HALF, 400), (2, True, RIGHT_HALF, 80), (2, False, (0.22, 0.5, 0.32, 0.65), 130)],
    ids=["image", "mirrored", "smaller than the face"],
)
def test_viewer_is_the_face_centered_in_the_region(track_frames, frame_count, mirrored, region, expected_x):
    track = track_frames([TWO_FACES] * frame_count, region=region, camera=CameraSettings(mirrored=mirrored))
    np.testing.assert_allclose(track.columns["x_30"], expected_x, atol=10)
    assert "face_regions" not in track.meta


def test_live_viewer_is_lost_outside_the_region():
    tracker = LiveTracker(TrackingSettings(region=RIGHT_HALF))
    frames = [render_face(x=x, zoom=0.6) for x in (265, 255, 225, 215)]
    success = [tracker.update(frame, index / 30).columns["success"][0] for index, frame in enumerate(frames)]
    assert success == [1, 1, 0, 0]


def test_every_tile_of_a_call_is_suggested_and_the_smallest_can_be_selected(track_frames):
    tiles = [render_face(zoom=0.55 if index == 8 else 0.8)[:, 80:400] for index in range(9)]
    call = cv2.resize(np.block([tiles[:3], tiles[3:6], tiles[6:]]), (600, 600), interpolation=cv2.INTER_AREA)
    regions = track_frames([call] * 2).meta["face_regions"]
    expected = [np.array([column, row, column + 1, row + 1]) / 3 for row in range(3) for column in range(3)]
    np.testing.assert_allclose(regions, expected, atol=0.06)
    np.testing.assert_allclose(track_frames([call] * 2, region=regions[8]).landmarks_px()[:, 30], 500, atol=25)


def test_partition_separates_centers_along_the_axis_of_the_larger_distance():
    regions = partition_frame(np.array([[300.0, 20], [100, 40], [100, 80]]), (400, 100))
    assert regions == [(0, 0, 0.5, 0.6), (0.5, 0, 1, 1), (0, 0.6, 0.5, 1)]


def test_infer_suggests_regions_also_when_up_to_date_and_tracks_again_with_one(video_path, tmp_path, capsys):
    argv = ["infer", str(video_path), "-o", str(tmp_path / "out"), "workers=1"]
    assert main(argv) == 0
    assert "2 faces were seen" in capsys.readouterr().err
    assert "region" not in json.loads((tmp_path / "out/a.json").read_text())["settings"]
    (result,) = infer(video_path, tmp_path / "out", job=ONE_WORKER)
    assert result.skipped
    (summary,) = summarise(result.track, tmp_path / "tables")
    suggestion = result.warning.split("'")[3]
    assert suggestion in summary.value["concerns"]

    assert main([*argv, suggestion]) == 0
    np.testing.assert_allclose(read_track(result.track).columns["x_30"], 400, atol=10)
    (result,) = infer(video_path, tmp_path / "out", TrackingSettings(region=result.face_regions[1]), ONE_WORKER)
    assert result.skipped
    assert not result.warning


def test_manifest_rows_track_several_faces_of_one_video(video_path, tmp_path):
    manifest = tmp_path / "study.csv"
    write_table(manifest, [{"path": "a.mp4", "Region": "0.5 0 1 1"}, {"path": "a.mp4", "Region": "[0,0,0.5,1]"}])
    results = infer(manifest, tmp_path / "out", TrackingSettings(region=(0, 0, 0.1, 0.1)), ONE_WORKER)
    assert [result.track.name for result in results] == ["a_region0.5-0-1-1.csv", "a_region0-0-0.5-1.csv"]
    reader = Reader()
    loaded = [result.unwrap() for result in reader.load_tracks(reader.list_recordings(manifest))]
    for tracks in (loaded, [read_track(result.track) for result in results]):
        assert [track.columns["x_30"][-1] for track in tracks] == pytest.approx([400, 130], abs=10)

    write_table(manifest, [{"path": result.track, "region": "0.5 0 1 1"} for result in results])
    matching, conflicting = reader.load_tracks(reader.list_recordings(manifest))
    assert not matching.failed
    assert "not made with the manifest's region" in conflicting.error


def test_segment_is_tracked_in_the_region_of_its_recording(video_path):
    task = SegmentTask(Recording(video_path, "a.mp4", region=RIGHT_HALF), 0, -np.inf, np.inf)
    (batch,) = task.track_segment(GazeTracker(TrackingSettings(), core_count=1)).batches
    np.testing.assert_allclose(batch.face_px[:, 30, 0], 400, atol=10)

import numpy as np
import pytest

from gazebio.commands.overlay import write_overlays
from gazebio.io.files import METADATA_DIRECTORY, compute_content_digest
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import GAZE_VECTOR_COLUMNS
from gazebio.io.video import read_frames
from gazebio.report.overlay import render_overlay_frames
from gazebio.study.source_video import read_track_frames
from tests.analysis.tracks import make_eye_landmark_columns, make_track
from tests.io.clips import make_test_image, write_video

TIMES_MS = [0, 40, 70, 300, 333]
IMAGE = make_test_image(0, 301, 201)


@pytest.fixture
def track():
    """Eyes at (100, 120) and (200, 120), with gaze to the image's right. Frame 4 has no face."""
    eye = 10 * np.exp(2j * np.pi * np.r_[np.arange(8) / 8, np.arange(12) / 12, np.arange(8) / 8])
    columns = make_eye_landmark_columns(np.r_[eye + 100, eye + 200][None] + 120j)
    columns |= zip(GAZE_VECTOR_COLUMNS, [0.3, 0, -0.95] * 2, strict=True)
    success = np.array([True, True, True, False, True])
    columns = {name: np.where(success, value, np.nan) for name, value in columns.items()}
    return make_track(np.zeros((5, 2)), timestamp=np.array(TIMES_MS) / 1000, success=success, **columns)


@pytest.fixture
def video_path(tmp_path):
    return write_video(tmp_path / "a.mkv", [IMAGE] * 5, "ffv1", times_ms=TIMES_MS)


def render_images(track, video_path):
    return [rgb.astype(int) for _, rgb in render_overlay_frames(track, read_track_frames(track, video_path))]


def test_gaze_rays_start_at_the_iris_and_follow_the_gaze_direction(track, video_path):
    images = render_images(track, video_path)
    yellow_mask = images[0][..., 0] - images[0][..., 2] > 200
    assert yellow_mask[120, 115:150].all()
    assert yellow_mask[120, 215:250].all()
    assert not yellow_mask[:, :95].any()
    assert np.ptp(images[3], axis=2).max() < 5  # the frame without a face stays grey


def test_open_eyes_at_the_edge_of_a_blink_are_not_captioned_as_closed(track, video_path, monkeypatch):
    captions = []
    monkeypatch.setattr("gazebio.report.overlay.draw_caption", lambda _, text: captions.append(text))
    track.columns["openness_0"] = track.columns["openness_1"] = np.array([1, 0.4, 0.05, np.nan, 1])
    render_images(track, video_path)
    assert [caption.partition(" s")[2].strip() for caption in captions] == ["", "blink", "eyes closed", "no face", ""]


def test_frames_of_a_mirrored_camera_are_flipped(track, video_path):
    track.meta["settings"] = {"camera": {"mirrored": True}}
    np.testing.assert_allclose(render_images(track, video_path)[0][150:, :, 0], IMAGE[150:, ::-1], atol=2)


def test_overlay_preserves_timestamps_and_pads_to_an_even_size(track, video_path, tmp_path):
    track_path = write_track(tmp_path / "tracks/b.csv", [track.columns], {"source": video_path})
    (result,) = write_overlays(track_path, tmp_path)
    frames = list(read_frames(result.value))
    assert [round(1000 * frame.timestamp_s) for frame in frames] == TIMES_MS
    assert frames[0].luma.shape == (202, 302)


def test_missing_or_too_short_video_fails_without_output(track, tmp_path):
    track_path = write_track(tmp_path / "b.csv", [track.columns], {})
    assert "--video" in write_overlays(track_path, tmp_path / "out")[0].error
    short_path = write_video(tmp_path / "short.mp4", [make_test_image(0)] * 3)
    assert "has frame 4" in write_overlays(track_path, tmp_path / "out", video=short_path)[0].error
    assert [path.name for path in (tmp_path / "out").iterdir()] == [METADATA_DIRECTORY]


@pytest.mark.parametrize("key", ["source_bytes", "source_digest"])
def test_replaced_video_is_rejected_and_a_copy_is_accepted(track, video_path, tmp_path, key):
    provenance = {"source_bytes": video_path.stat().st_size, "source_digest": compute_content_digest([video_path])}
    track_path = write_track(tmp_path / "tracks/a.csv", [track.columns], {"source": video_path, key: provenance[key]})
    original_bytes = video_path.read_bytes()
    write_video(video_path, [IMAGE // 2] * 5, "ffv1", times_ms=TIMES_MS)
    assert "has been replaced" in write_overlays(track_path, tmp_path / "out")[0].error
    assert "has been replaced" in write_overlays(track_path, tmp_path / "out", video=video_path)[0].error
    (tmp_path / "tracks/a.mkv").write_bytes(original_bytes)
    assert write_overlays(track_path, tmp_path / "out")[0].value.is_file()

import numpy as np
import pytest

import gazebio
from gazebio.tracking.keyframes import KeyframeInterpolator
from tests.tracking.scenes import render_background, render_face


def test_live_rows_match_offline_tracking(track_frames, monkeypatch):
    # The choice of keyframes depends on the batch size, so interpolation is disabled. It is tested separately.
    monkeypatch.setattr(KeyframeInterpolator, "interpolate", lambda *_: None)
    faces = [render_face((15 * np.sin(index / 4), 8 * np.cos(index / 5))) for index in range(12)]
    frames = [*faces, render_background(), *faces[:4]]
    expected = track_frames(frames, gaze="learned")

    tracker = gazebio.LiveTracker(gazebio.TrackingSettings(gaze="learned", device="cpu"))
    # Every other frame is RGB.
    rows = [tracker.update(np.dstack([frame] * 3) if i % 2 else frame, i / 30) for i, frame in enumerate(frames)]

    assert list(rows[0].columns) == list(expected.columns)
    exact_columns = ["frame", "timestamp", "success", "person"]
    actual = np.concatenate([row.stack_columns(exact_columns) for row in rows])
    np.testing.assert_array_equal(actual, expected.stack_columns(exact_columns))
    np.testing.assert_allclose(np.concatenate([row.gaze_deg for row in rows]), expected.gaze_deg, atol=0.1)


def test_live_gaze_matches_offline_gaze_under_default_settings(track_frames):
    """The recording is long enough for gaze refinement, which only offline tracking has."""
    frames = [
        render_face((15 * np.sin(index / 4), 8 * np.cos(index / 5)), x=240 + 9 * np.sin(index / 15))
        for index in range(96)
    ]
    tracker = gazebio.LiveTracker()
    live_deg = np.concatenate([tracker.update(frame, index / 30).gaze_deg for index, frame in enumerate(frames)])
    differences_deg = live_deg - track_frames(frames).gaze_deg
    assert np.linalg.norm(differences_deg, axis=1).mean() < 1.2  # of a sweep of 30 degrees
    assert np.abs(differences_deg.mean(0)).max() < 0.5


def test_auto_device_is_the_cpu_even_with_a_gpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("gazebio.models.devices._probe_gpu", lambda _: "")
    assert gazebio.LiveTracker().update(render_face(), 0).columns["success"] == 1


def test_moving_face_is_tracked():
    tracker = gazebio.LiveTracker()
    positions_px = 240 + 60 * np.sin(np.arange(40) / 10)
    rows = [tracker.update(render_face(x=x), index / 30) for index, x in enumerate(positions_px)]
    nose_x = np.concatenate([row.columns["x_30"] for row in rows])
    assert np.ptp(nose_x - positions_px) < 3


def test_caller_may_reuse_its_frame_buffer():
    frames = [render_face(x=240 + index / 4) for index in range(3)]
    reference_tracker = gazebio.LiveTracker()
    tracker = gazebio.LiveTracker()
    buffer = render_background()
    for frame in frames:
        buffer[:] = frame
        np.testing.assert_array_equal(tracker.update(buffer, 0).gaze_deg, reference_tracker.update(frame, 0).gaze_deg)


@pytest.mark.parametrize(
    ("frame", "seconds", "message"),
    [
        (render_face() / 255, 2, "uint8"),
        (render_face()[:100], 2, "480x100"),
        (render_face(), 0, "before"),
        (render_face(), np.nan, "seconds"),
    ],
)
def test_invalid_frame_is_rejected_and_tracking_continues(frame, seconds, message):
    tracker = gazebio.LiveTracker()
    tracker.update(render_face(), 1)
    with pytest.raises(gazebio.InputError, match=message):
        tracker.update(frame, seconds)
    assert tracker.update(render_face(), 3).stack_columns(["frame", "success"]).tolist() == [[2, 1]]

import json

import numpy as np
import pytest
import torch

from gazebio.errors import InputError
from gazebio.io.tracks import GAZE_VECTOR_COLUMNS, POSE_COLUMNS, read_track
from gazebio.models.settings import CameraSettings
from gazebio.tracking.recording import track_video
from tests.tracking.scenes import render_background, render_face, render_glances


def compute_mean_gaze_difference_deg(first, second):
    return np.linalg.norm(first.gaze_deg - second.gaze_deg, axis=1).mean()


def compute_interocular_distance_px(track):
    """Return the distance between the outer eye corners in the first frame."""
    return np.linalg.norm(np.diff(track.landmarks_px()[0, [36, 45]], axis=0))


def track_gaze_step(track_frames, method):
    """Return the gaze of 12 frames, with a step of 20 degrees in yaw and 16 in pitch at index 6."""
    return track_frames([render_face((-10, -8))] * 6 + [render_face((10, 8))] * 6, gaze=method).gaze_deg


LOW_YAW_GAIN = pytest.mark.xfail(strict=True, reason="the shipped eye model's pupils give 14.7 of the 20 degrees")


@pytest.mark.parametrize("method", ["combined", "learned", pytest.param("eyeball", marks=LOW_YAW_GAIN), "paper"])
def test_yaw_step_has_its_amplitude(track_frames, method):
    gaze_deg = track_gaze_step(track_frames, method)
    assert gaze_deg[6, 0] - gaze_deg[5, 0] == pytest.approx(20, rel=0.25)


@pytest.mark.parametrize("method", ["combined", "learned", "eyeball", "paper"])
def test_gaze_step_is_not_smoothed(track_frames, method):
    gaze_deg = track_gaze_step(track_frames, method)
    pitch_step_deg = gaze_deg[6, 1] - gaze_deg[5, 1]
    # The rendered 16 degrees are underestimated, as the model card says: by about half with the fixed eyeball.
    min_pitch_step_deg = 7.5 if method in ("eyeball", "paper") else 8.5
    assert min_pitch_step_deg < pitch_step_deg < 17
    np.testing.assert_allclose(gaze_deg[6], gaze_deg[-1], atol=0.5)


def test_paper_method_uses_only_the_right_eye(track_frames):
    vectors = track_frames([render_face()], gaze="paper").stack_columns(GAZE_VECTOR_COLUMNS)[0]
    assert np.linalg.norm(vectors[:3]) == pytest.approx(1, abs=1e-4)
    assert np.isnan(vectors[3:]).all()


def test_mirroring_negates_yaw_and_keeps_pitch(track_frames):
    frames = render_glances(8)
    mirrored_frames = [frame[:, ::-1] for frame in frames]
    expected_deg = track_frames(frames).gaze_deg
    assert (np.abs(track_frames(mirrored_frames).gaze_deg * (-1, 1) - expected_deg).mean(0) < 1).all()
    unmirrored = track_frames(mirrored_frames, camera=CameraSettings(mirrored=True))
    np.testing.assert_array_equal(unmirrored.gaze_deg, expected_deg)


def test_closed_eyes_have_landmarks_but_no_gaze(track_frames):
    track = track_frames([render_face(), render_face(closed=1.0), render_face()])
    assert track.columns["success"].all()
    assert np.isnan(track.gaze_deg).all(1).tolist() == [False, True, False]
    assert np.isfinite(track.landmarks_px("eye_lmk_")).all()


def test_lost_face_gives_nan_and_is_reacquired_within_five_frames(track_frames):
    track = track_frames([render_face()] * 10 + [render_background()] * 41 + [render_face(x=130)] * 8)
    success = track.columns["success"]
    assert success[:10].all()
    assert not success[10:51].any()
    assert success[55:].all()
    assert np.isnan(track.stack_columns([*POSE_COLUMNS, *GAZE_VECTOR_COLUMNS, "x_0", "eye_lmk_y_55"])[10:51]).all()


def test_initially_largest_face_stays_the_viewer_when_a_larger_appears(track_frames):
    small = render_face(x=400, zoom=0.4)
    medium = render_face(x=100, zoom=0.55)
    large = render_face(x=350, zoom=0.8)
    track = track_frames([small | medium] * 4 + [large | medium] * 40 + [large] * 4)
    nose_x = track.columns["x_30"]
    assert track.columns["faces_seen"][0] == 2
    np.testing.assert_allclose(nose_x[:44], 100, atol=10)
    assert np.isnan(nose_x[44:]).all()


def test_fast_moving_face_is_tracked(track_frames):
    positions_px = 240 + 130 * np.sin(np.arange(70) / 8)
    nose_x = track_frames([render_face(x=x) for x in positions_px]).columns["x_30"]
    assert np.ptp(nose_x - positions_px) < 5


def test_auto_precision_matches_float32(track_frames):
    frames = render_glances(20)
    assert compute_mean_gaze_difference_deg(track_frames(frames), track_frames(frames, precision="float32")) < 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_track_matches_cpu(track_frames):
    frames = render_glances(40)
    assert compute_mean_gaze_difference_deg(track_frames(frames, device="cuda"), track_frames(frames)) < 0.1


def test_head_distance_uses_the_calibrated_focal_length(track_frames, tmp_path):
    camera_matrix = [[2000, 0, 479.5], [0, 2000, 319.5], [0, 0, 1]]
    calibration = {"camera_matrix": camera_matrix, "image_width": 960, "image_height": 640}
    path = tmp_path / "calibration.json"
    path.write_text(json.dumps(calibration))
    track = track_frames([render_face()], camera=CameraSettings(calibration=path))
    # The focal length is 1000 px at this frame size, and the outer eye corners are 89 mm apart.
    assert track.columns["pose_Tz"][0] == pytest.approx(1000 * 89 / compute_interocular_distance_px(track), rel=0.1)

    path.write_text(json.dumps(calibration | {"image_height": 540}))
    with pytest.raises(InputError, match="does not match frames of 480x320"):
        track_frames([render_face()], camera=CameraSettings(calibration=path))


def test_landmarks_and_pose_match_published_openface_output(shared_data):
    track = track_video(shared_data / "videos" / "interview.mp4", end_s=1)
    reference = read_track(shared_data / "videos" / "interview.openface.csv.gz").select_rows(slice(len(track)))
    interocular_px = compute_interocular_distance_px(reference)
    face_errors_px = np.linalg.norm(track.landmarks_px() - reference.landmarks_px(), axis=-1)
    eye_errors_px = np.linalg.norm(track.landmarks_px("eye_lmk_") - reference.landmarks_px("eye_lmk_"), axis=-1)
    pose_errors = np.abs(track.stack_columns(POSE_COLUMNS) - reference.stack_columns(POSE_COLUMNS))
    assert face_errors_px.mean() < 0.05 * interocular_px
    assert eye_errors_px.mean(0).max() < 0.04 * interocular_px
    assert (pose_errors.mean(0) < [5, 5, 30, 0.15, 0.1, 0.05]).all()

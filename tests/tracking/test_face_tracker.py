import cv2
import numpy as np
import pytest

from gazebio.models.face_search import SearchConfig, find_faces
from gazebio.tracking import face_tracker
from tests.tracking.scenes import render_background, render_face

VIEWER = render_face(x=130, zoom=0.7)
BYSTANDER = render_face(x=400, zoom=0.4)


def compute_rotation_error_deg(upright_track, rotated_track, quarter_turns):
    """Return how far the gaze of a rotated recording, rotated back, is from the upright recording's."""
    upright_gaze = upright_track.gaze_deg @ (1, 1j)
    rotated_gaze = rotated_track.gaze_deg @ (1, 1j)
    return np.abs(rotated_gaze * 1j**quarter_turns - upright_gaze)


@pytest.mark.parametrize("entry_index", [0, 20], ids=["present from the start", "enters later"])
def test_bystander_does_not_become_the_viewer(track_frames, entry_index):
    frames = [VIEWER] * entry_index + [VIEWER | BYSTANDER] * 5 + [BYSTANDER] * 15 + [VIEWER | BYSTANDER] * 8
    nose_x = track_frames(frames).columns["x_30"][entry_index:]
    assert np.isnan(nose_x[5:20]).all()
    np.testing.assert_allclose(nose_x[[*range(5), *range(24, 28)]], 130, atol=10)


def test_viewer_is_reacquired_at_another_position(track_frames):
    moved_viewer = render_face(x=250, zoom=0.55)
    track = track_frames([VIEWER | BYSTANDER] * 3 + [BYSTANDER] * 6 + [moved_viewer | BYSTANDER] * 6)
    assert track.columns["x_30"][-1] == pytest.approx(250, abs=10)


def test_bystanders_are_forgotten_when_all_faces_leave(track_frames):
    track = track_frames([VIEWER | BYSTANDER] * 3 + [render_background()] * 6 + [BYSTANDER] * 6)
    np.testing.assert_allclose(track.columns["x_30"][-2:], 400, atol=10)


def test_one_lost_frame_separates_faces_at_different_positions(track_frames):
    left = render_face(x=100, zoom=0.6)
    right = render_face(x=380, zoom=0.6)
    nose_x = track_frames([left] * 3 + [right] * 3 + [left] * 3).columns["x_30"]
    np.testing.assert_allclose(nose_x, [100, 100, 100, np.nan, 380, 380, np.nan, 100, 100], atol=10)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_recording_is_tracked_in_its_stored_axes(track_frames, quarter_turns):
    frame = render_face((12, 0))
    rotated_track = track_frames([np.rot90(frame, quarter_turns)] * 2)
    assert (compute_rotation_error_deg(track_frames([frame]), rotated_track, quarter_turns) < 3).all()


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_gaze_is_equivariant_to_rotating_a_square_recording(track_frames, quarter_turns):
    frame = render_face((12, 15))[:, 80:400]
    rotated_track = track_frames([np.rot90(frame, quarter_turns)] * 2)
    assert (compute_rotation_error_deg(track_frames([frame] * 2), rotated_track, quarter_turns) < 0.6).all()


@pytest.mark.parametrize(("scale", "expected_roll_rad"), [(1, np.pi), (3, 0)])
def test_low_confidence_face_is_replaced_by_an_upside_down_one_of_similar_size(
    track_frames, monkeypatch, scale, expected_roll_rad
):
    def find_true_or_false_face(detector, model, image, search_config, exclude_px, **_options):
        """Return the upside-down face, or in an upright search, a false upright fit of `scale` times its size."""
        [[true_fit]] = find_faces(detector, model, image, SearchConfig(quarter_turns=2))
        center_px = true_fit.points_px.mean(1)
        false_points_px = center_px - scale * (true_fit.points_px - center_px)
        false_fit = true_fit._replace(points_px=false_points_px, confidence=np.array([0.7]))
        return [[true_fit if search_config.quarter_turns == 2 else false_fit]]

    monkeypatch.setattr(face_tracker, "find_faces", find_true_or_false_face)
    roll_rad = track_frames([np.rot90(render_face(), 2)]).columns["pose_Rz"][0]
    assert abs(roll_rad) == pytest.approx(expected_roll_rad, abs=0.2)


@pytest.mark.parametrize("shape", [(1, 1), (2, 1), (3, 2000)])
def test_degenerate_image_has_no_face(track_frames, shape):
    assert not track_frames([np.zeros(shape, np.uint8)]).columns["success"].any()


def test_small_face_in_a_screen_recording_is_tracked(track_frames):
    screen = np.full((1080, 1920), 255, np.uint8)
    screen[:128, -192:] = cv2.resize(render_face(), (192, 128), interpolation=cv2.INTER_AREA)
    assert np.isfinite(track_frames([screen] * 2).gaze_deg).all()


def test_face_cropped_at_the_nose_has_gaze(track_frames):
    assert np.isfinite(track_frames([render_face()[:200]] * 2).gaze_deg).all()


@pytest.mark.parametrize("edge_px", [228, 240, 252])
def test_half_occluded_face_gives_correct_gaze_or_nan(track_frames, edge_px):
    frame = render_face((5, 0))
    occluded_frame = frame * (np.arange(480) < edge_px).astype(np.uint8)
    error_deg = np.abs(track_frames([occluded_frame] * 2).gaze_deg - track_frames([frame]).gaze_deg)
    assert not (error_deg > 5).any()

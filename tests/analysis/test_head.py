import numpy as np
from scipy.spatial.transform import Rotation

from gazebio.analysis.head import compute_eye_midpoints_mm, compute_gaze_in_head_deg, compute_head_rotations
from gazebio.io.tracks import read_track
from tests.analysis.tracks import make_track


def test_gaze_aligned_with_the_head_is_zero_in_the_head_frame():
    # OpenFace's convention: positive Rx pitches the head down, and positive Ry turns it to the image's left.
    pitch_rad, yaw_rad = np.radians([[20, 0, 0], [0, 25, 0]])
    gaze_deg = np.array([[0.0, 20], [-25, 0], [5, -3]])
    track = make_track(gaze_deg, pose_Rx=pitch_rad, pose_Ry=yaw_rad, pose_Rz=np.zeros(3))
    np.testing.assert_allclose(compute_gaze_in_head_deg(track), [[0, 0], [0, 0], [5, -3]], atol=1e-9)


def test_head_rotations_match_scipy():
    angles_rad = np.random.default_rng(0).uniform(-2, 2, (20, 3))
    track = make_track(np.zeros((20, 2)), pose_Rx=angles_rad[:, 0], pose_Ry=angles_rad[:, 1], pose_Rz=angles_rad[:, 2])
    expected = Rotation.from_euler("XYZ", angles_rad).as_matrix()
    np.testing.assert_allclose(compute_head_rotations(track), expected, atol=1e-12)


def test_eye_midpoints_match_openface_3d_landmarks(shared_data):
    track = read_track(shared_data / "videos/interview.openface.csv.gz")
    corners_mm = [track.stack_columns([f"{axis}_{index}" for axis in "XYZ"]) for index in (36, 39, 42, 45)]
    assert np.abs(compute_eye_midpoints_mm(track) - np.mean(corners_mm, axis=0)).mean() < 3

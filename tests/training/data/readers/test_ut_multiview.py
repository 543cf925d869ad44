import numpy as np

from gazebio.training.data.readers.ut_multiview import read_ut_multiview


def test_angle_between_targets_is_equal_for_every_camera(tmp_path):
    directory = tmp_path / "train" / "s0"
    directory.mkdir(parents=True)
    (directory / "targets.csv").write_text("target,x_mm,y_mm\n0,237,148\n1,237,248\n2,337,148\n")

    left_eyes = [eye for eye in read_ut_multiview(tmp_path) if "_left_" in eye.image_path.name]

    center_gaze, lower_gaze, lateral_gaze = np.array([eye.gaze for eye in left_eyes]).reshape(8, 3, 3).swapaxes(0, 1)
    np.testing.assert_allclose(np.arccos((center_gaze * lower_gaze).sum(1)), np.arctan(100 / 600))
    assert (lower_gaze[:, 1] > center_gaze[:, 1]).all()
    assert (lateral_gaze[:, 0] < center_gaze[:, 0]).all()
    # Cameras 2 to 4 are above the screen's centre, and 5 to 7 below it.
    assert (center_gaze[2:5, 1] > 0).all()
    assert (center_gaze[5:, 1] < 0).all()
    assert not list(read_ut_multiview(tmp_path, test=True))

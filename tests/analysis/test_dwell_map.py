import numpy as np
import pytest

from gazebio.analysis.dwell_map import compute_dwell_map
from tests.analysis.tracks import EYES_MM, SCREEN, make_track


def test_dwell_map_sums_to_the_time_at_each_position():
    points_px = np.array([[250.0, 150]] * 60 + [[750, 450]] * 30 + [[-50, 0]] * 10)
    track = make_track(np.zeros((100, 2)), eyes_mm=EYES_MM)
    dwell_s, on_screen_fraction = compute_dwell_map(track, points_px, SCREEN, blur_deg=1.5)
    left_half_s, right_half_s = np.hsplit(dwell_s, 2)
    assert (left_half_s.sum(), right_half_s.sum(), on_screen_fraction) == pytest.approx((2, 1, 0.9))

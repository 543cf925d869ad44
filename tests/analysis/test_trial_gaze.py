import numpy as np

from gazebio.analysis.trial_gaze import TrialGaze
from tests.analysis.tracks import EYES_MM, SCREEN, make_track


def test_frozen_frames_have_no_gaze_to_replay():
    times_s = np.arange(150) / 30
    track = make_track(np.zeros((150, 2)), eyes_mm=EYES_MM, repeated=(times_s > 1) & (times_s < 4))
    gaze = TrialGaze.from_track(track, np.inf, SCREEN, blur_deg=1.5)
    np.testing.assert_allclose(gaze.times_s, times_s[(times_s <= 1) | (times_s >= 4)])

import numpy as np

from gazebio.signals.gaps import compute_gap_mask, compute_sample_durations_s, find_runs

TIMES_S = np.array([0.0, 1, 2, 4, 5, 8, 9])


def test_gap_requires_more_than_one_missing_sample():
    assert np.flatnonzero(compute_gap_mask(TIMES_S)).tolist() == [4]


def test_sample_durations_exclude_gaps():
    assert compute_sample_durations_s(TIMES_S).tolist() == [1, 1, 2, 1, 1, 1, 1]


def test_lower_rate_in_part_of_a_recording_is_not_a_gap():
    times_s = np.cumsum([1 / 30] * 100 + [0.1] * 20 + [0.4] + [0.1] * 20)
    assert np.flatnonzero(compute_gap_mask(times_s)).tolist() == [119]
    assert compute_sample_durations_s(times_s)[105].round(6) == 0.1


def test_runs_include_both_ends_of_the_mask():
    assert find_runs(np.array([True, True, False, True])).tolist() == [[0, 2], [3, 4]]
    assert find_runs(np.zeros(3, bool)).shape == (0, 2)

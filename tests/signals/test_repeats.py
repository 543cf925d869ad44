import numpy as np
import pytest

from gazebio.signals.repeats import compute_frozen_mask, detect_repeated_frames

TIMES_S = np.arange(600) / 30
STATIC_CHANGE = 0.02


def simulate_changes(repeated_mask, motion):
    """Return log-normal changes around `motion` in new frames, and compression noise in repeated ones."""
    rng = np.random.default_rng(0)
    return np.where(repeated_mask, 0.15, motion) * rng.lognormal(0, 0.25, len(repeated_mask))


@pytest.mark.parametrize("source_rate_hz", [5, 10, 12, 15, 24, 25])
def test_regular_padding_is_found_also_while_the_viewer_is_still(source_rate_hz):
    expected_mask = np.diff(np.arange(600) * source_rate_hz // 30, prepend=-1) == 0
    motion = np.where(TIMES_S % 4 < 0.5, 0.2, 2)
    repeated_mask = detect_repeated_frames(TIMES_S, simulate_changes(expected_mask, motion), STATIC_CHANGE)
    assert (repeated_mask != expected_mask).mean() < 0.01


def test_irregular_padding_is_found():
    expected_mask = np.ones(600, bool)
    expected_mask[np.cumsum(np.random.default_rng(1).integers(1, 4, 600)).clip(max=599)] = False
    repeated_mask = detect_repeated_frames(TIMES_S, simulate_changes(expected_mask, 2), STATIC_CHANGE)
    assert (repeated_mask != expected_mask).mean() < 0.02


@pytest.mark.parametrize(
    "motion",
    [
        0.1,
        np.where(np.arange(600) % 10, 0.3, 5),
        np.where(np.arange(600) % 5, 1, 2),
        np.where(TIMES_S % 3 < 0.5, 0, 0.15),
    ],
    ids=["still", "saccades", "dropped frames", "still at a low bit rate"],
)
def test_real_frames_are_not_repeated(motion):
    assert not detect_repeated_frames(TIMES_S, simulate_changes(np.zeros(600, bool), motion), STATIC_CHANGE).any()


@pytest.mark.parametrize(("motion", "stop"), [(0.1, 270), (2, 105)])
def test_freeze_is_found_across_intra_frames(motion, stop):
    changes = simulate_changes(np.zeros(600, bool), motion)
    changes[90:stop] = 0
    changes[150] = 2
    repeated_mask = detect_repeated_frames(TIMES_S, changes, STATIC_CHANGE)
    assert np.flatnonzero(compute_frozen_mask(TIMES_S, repeated_mask)).tolist() == list(range(90, stop))

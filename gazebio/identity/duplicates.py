"""Detection of recordings that occur more than once in a study."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gazebio.identity.samples import BiometricSample

#: The number of consecutive frames in a shingle, the unit that is hashed.
SHINGLE_LENGTH = 12
#: A shingle is used only if gaze changes in more than this fraction of its steps.
MIN_MOVING_FRACTION = 0.7
#: One in this many shingles is kept.
SHINGLE_SAMPLING_MODULUS = 8
MIN_SHARED_SHINGLES = 3

#: The gaze velocities of two subjects who follow the same target correlate far less than this.
NEAR_DUPLICATE_CORRELATION = 0.9
CORRELATION_RATE_HZ = 15
CORRELATION_FRAME_COUNT = 300


def find_duplicates(samples: Sequence[BiometricSample]) -> dict[int, int]:
    """Map the index of each sample that fully or partly duplicates an earlier sample to the index of that sample."""
    duplicates = {}
    first_index_by_hash: dict[int | str, int] = {}
    for index, sample in enumerate(samples):
        shared_counts = Counter(first_index_by_hash.setdefault(shingle, index) for shingle in _hash_shingles(sample))
        # An identical fingerprint is sufficient, even for a sample that is too short to have shingles.
        shared_counts[first_index_by_hash.setdefault(sample.fingerprint, index)] += MIN_SHARED_SHINGLES
        del shared_counts[index]
        for original_index, shared_count in shared_counts.most_common(1):
            if shared_count >= MIN_SHARED_SHINGLES:
                duplicates[index] = original_index
    return duplicates


def find_near_duplicates(samples: Sequence[BiometricSample]) -> list[tuple[int, int, float]]:
    """Return (index, earlier index, correlation) for samples with nearly equal gaze velocity, as after re-encoding."""
    velocities = np.zeros((len(samples), CORRELATION_FRAME_COUNT, 2), np.float32)
    for index, sample in enumerate(samples):
        prefix = sample.truncate(CORRELATION_FRAME_COUNT / CORRELATION_RATE_HZ)
        gaze_deg = prefix.resample(prefix.gaze_deg, CORRELATION_RATE_HZ)
        velocity = np.nan_to_num(np.diff(gaze_deg, axis=0))
        # Without compression, one large simultaneous saccade would dominate the correlation.
        velocities[index, : len(velocity)] = np.arcsinh(velocity)
    vectors = velocities.reshape(len(samples), -1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9

    near_duplicates = []
    for index in range(1, len(vectors)):
        correlations = vectors[:index] @ vectors[index]
        if correlations.max() > NEAR_DUPLICATE_CORRELATION:
            near_duplicates.append((index, int(correlations.argmax()), float(correlations.max())))
    return near_duplicates


def _hash_shingles(sample: BiometricSample) -> set[int]:
    """Return hashes of shingles of moving gaze, subsampled by value so that a trimmed copy keeps the same ones."""
    centidegrees = np.round(100 * sample.gaze_deg[sample.valid_mask]).astype(np.int64)
    frame_codes = centidegrees @ np.array([1, 65_537])
    if len(frame_codes) < SHINGLE_LENGTH:
        return set()
    # A polynomial hash, modulo 2**64.
    hashes = sliding_window_view(frame_codes, SHINGLE_LENGTH) @ (1_000_003 ** np.arange(1, SHINGLE_LENGTH + 1))
    moving_fraction = sliding_window_view(np.diff(frame_codes) != 0, SHINGLE_LENGTH - 1).mean(1)
    sampled_mask = (hashes >> 20) % SHINGLE_SAMPLING_MODULUS == 0
    return set(hashes[(moving_fraction > MIN_MOVING_FRACTION) & sampled_mask].tolist())

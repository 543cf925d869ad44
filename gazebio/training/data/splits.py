"""Deterministic training/validation splits, by subject or by recording."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from gazebio.identity.samples import BiometricSample
from gazebio.io.images import get_natural_sort_key


def select_validation_subjects(subjects: set[str], fraction: float) -> set[str]:
    """Return a deterministic `fraction` of `subjects`, leaving at least one for training unless `fraction` is 1."""
    ranked_subjects = sorted(subjects, key=lambda subject: (zlib.crc32(subject.encode()), subject))
    max_count = len(subjects) - 1 if fraction < 1 else len(subjects)
    return set(ranked_subjects[: min(ceil(fraction * len(subjects)), max_count)])


def select_validation_recordings(
    subject_samples: Sequence[BiometricSample], min_training_count: int
) -> list[BiometricSample]:
    """Return the recordings of one subject to hold out, leaving at least `min_training_count` for training.

    These are the last session if enough remain, else that session's last group of simultaneous recordings, else none.
    """
    last_session = max((sample.session for sample in subject_samples), key=get_natural_sort_key)
    session_samples = [sample for sample in subject_samples if sample.session == last_session]
    last_group = group_simultaneous_recordings(session_samples)[-1]
    for candidates in (session_samples, last_group):
        if len(subject_samples) - len(candidates) >= min_training_count:
            return candidates
    return []


def group_simultaneous_recordings(subject_samples: Sequence[BiometricSample]) -> list[list[BiometricSample]]:
    """Group the recordings of one subject that have a `device` by session and stimulus; any other is its own group."""
    groups: dict[object, list[BiometricSample]] = defaultdict(list)
    for sample in subject_samples:
        key = (sample.session, sample.stimulus) if sample.recording.extra.get("device") else sample
        groups[key].append(sample)
    return list(groups.values())

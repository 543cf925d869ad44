"""Normalization of subject, session and stimulus labels, so that later code can compare them as plain strings."""

from collections.abc import Sequence
from dataclasses import replace

from gazebio.identity.samples import BiometricSample
from gazebio.io.labels import normalize_sessions, unify_spellings


def normalize_labels(samples: Sequence[BiometricSample]) -> list[BiometricSample]:
    """Return `samples` with every label replaced by the first equivalent spelling among them."""
    subjects = unify_spellings([sample.subject for sample in samples])
    stimuli = unify_spellings([sample.stimulus for sample in samples])
    original_sessions = [sample.session for sample in samples]
    session_keys = dict(zip(original_sessions, normalize_sessions(original_sessions), strict=True))
    sessions = unify_spellings(original_sessions, session_keys.__getitem__)
    return [
        replace(sample, recording=replace(sample.recording, subject=subject, session=session, stimulus=stimulus))
        for sample, subject, session, stimulus in zip(samples, subjects, sessions, stimuli, strict=True)
    ]

"""Cross-validation protocols: splits of a study into enrolled recordings and probes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError, suggest_choice
from gazebio.identity.samples import BiometricSample, encode_subjects
from gazebio.identity.settings import Protocol
from gazebio.io.images import get_natural_sort_key
from gazebio.io.labels import normalize_label, normalize_sessions
from gazebio.io.manifest import LABEL_COLUMNS

#: With more session labels than this, as with dates, each subject's n-th session is held out in the same fold.
MAX_SESSION_FOLDS = 20
COARSE_FOLD_COUNT = 10

#: The masks (samples,) of the enrolled samples and of the probes.
type SplitMasks = tuple[np.ndarray, np.ndarray]


class Fold(NamedTuple):
    """The sample indices of the enrolled recordings and of the probes."""

    enrolled: np.ndarray
    probes: np.ndarray


def resolve_protocol(protocol: Protocol, samples: Sequence[BiometricSample]) -> Protocol:
    """Return `protocol`, or if it is "session" and no subject has two sessions, the strictest applicable protocol."""
    if protocol.name != "session" or has_multiple_sessions(samples):
        return protocol
    subjects = {sample.subject for sample in samples}
    subject_stimuli = {(sample.subject, sample.stimulus) for sample in samples}
    if len(subject_stimuli) > len(subjects) and not protocol.per_stimulus:
        return replace(protocol, name="stimulus")
    return replace(protocol, name="leave_one_out")


def has_multiple_sessions(samples: Sequence[BiometricSample]) -> bool:
    """Return whether any subject has two distinct, non-empty session labels."""
    subject_sessions = {(sample.subject, sample.session) for sample in samples if sample.session}
    return len(subject_sessions) > len({subject for subject, _ in subject_sessions})


def make_folds(protocol: Protocol, samples: Sequence[BiometricSample], *, coarse: bool = False) -> list[Fold]:
    """Return the folds of `protocol` that enroll at least two subjects, without probes of unenrolled subjects.

    With `coarse`, `COARSE_FOLD_COUNT` folds stratified by subject replace leave-one-out.
    """
    if protocol.per_stimulus and protocol.name == "stimulus":
        raise InputError(
            "protocol.per_stimulus=true conflicts with protocol=stimulus, which enrolls only other stimuli than the "
            "probe's; remove one of them."
        )
    _, classes = encode_subjects(samples)
    if protocol.per_stimulus:
        stimuli = _get_labels(samples, "stimulus")
        subset_masks = [stimuli == stimulus for stimulus in np.unique(stimuli)]
    else:
        subset_masks = [np.ones(len(samples), bool)]

    folds = []
    for subset_mask in subset_masks:
        for enrolled_mask, probe_mask in _generate_splits(protocol, samples, subset_mask, coarse):
            enrolled = np.flatnonzero(enrolled_mask & subset_mask)
            enrolled_classes = np.unique(classes[enrolled])
            probes = np.flatnonzero(probe_mask & subset_mask & np.isin(classes, enrolled_classes))
            if len(enrolled_classes) > 1 and len(probes):
                folds.append(Fold(enrolled, probes))
    return folds


def _generate_splits(
    protocol: Protocol, samples: Sequence[BiometricSample], subset_mask: np.ndarray, coarse: bool
) -> Iterator[SplitMasks]:
    if protocol.name == "split":
        yield _split_by_column(protocol, samples)
        return
    if protocol.name == "stimulus":
        yield from _split_by_stimulus(protocol, samples)
        return
    if protocol.name == "session":
        groups = _assign_session_groups(samples)
    else:
        groups = np.arange(len(samples))
        if coarse:
            subject_order = np.argsort(_get_labels(samples, "subject"), kind="stable")
            indices = subject_order[subset_mask[subject_order]]
            groups[indices] = np.arange(len(indices)) % COARSE_FOLD_COUNT
    for group in np.unique(groups[subset_mask]):
        yield groups != group, groups == group


def _split_by_stimulus(protocol: Protocol, samples: Sequence[BiometricSample]) -> Iterator[SplitMasks]:
    """Hold out each group of stimuli, and also the probe's session unless `protocol.mix_sittings` is set."""
    _, stimulus_indices = np.unique(_get_labels(samples, "stimulus"), return_inverse=True)
    stimulus_groups = stimulus_indices % protocol.folds
    separate_sessions = has_multiple_sessions(samples) and not protocol.mix_sittings
    session_groups = _assign_session_groups(samples) if separate_sessions else None
    for stimulus_group in np.unique(stimulus_groups):
        stimulus_mask = stimulus_groups == stimulus_group
        if session_groups is None:
            yield ~stimulus_mask, stimulus_mask
            continue
        for session_group in np.unique(session_groups):
            session_mask = session_groups == session_group
            yield ~stimulus_mask & ~session_mask, stimulus_mask & session_mask


def _assign_session_groups(samples: Sequence[BiometricSample]) -> np.ndarray:
    """Return a group index (samples,) that is equal for all samples of one subject and session."""
    for sample in samples:
        if not sample.session:
            raise InputError(f"{sample.title}: `session` is empty, but the protocol holds out sessions; fill it in.")
    sessions, session_indices = np.unique(_get_labels(samples, "session"), return_inverse=True)
    if len(sessions) <= MAX_SESSION_FOLDS:
        return session_indices

    session_keys = dict(zip(sessions.tolist(), normalize_sessions(sessions.tolist()), strict=True))
    groups_by_subject: dict[str, dict[str, int]] = {}
    for sample in sorted(samples, key=lambda sample: get_natural_sort_key(session_keys[sample.session])):
        session_groups = groups_by_subject.setdefault(sample.subject, {})
        session_groups.setdefault(sample.session, len(session_groups) % MAX_SESSION_FOLDS)
    return np.array([groups_by_subject[sample.subject][sample.session] for sample in samples])


def _split_by_column(protocol: Protocol, samples: Sequence[BiometricSample]) -> SplitMasks:
    """Split by the values `protocol.enroll` and `protocol.probe` of the manifest column `protocol.column`."""
    column = protocol.column
    columns = {*LABEL_COLUMNS, *(name for sample in samples for name in sample.recording.extra)}
    if column not in columns:
        raise InputError(f"protocol.column={column}: no such column. {suggest_choice(column, columns)}")
    labels = _get_labels(samples, column).tolist()
    enrolled_mask = _match_labels(labels, column, "protocol.enroll", protocol.enroll)
    probe_mask = _match_labels(labels, column, "protocol.probe", protocol.probe)
    if not enrolled_mask.any():
        raise InputError(f"protocol=split requires the {column} values to enroll, as in protocol.enroll=[1,2].")
    overlap_mask = enrolled_mask & probe_mask
    if overlap_mask.any():
        label = labels[overlap_mask.argmax()]
        raise InputError(f'{column} "{label}" is in both protocol.enroll and protocol.probe; remove it from one.')
    return enrolled_mask, probe_mask if probe_mask.any() else ~enrolled_mask


def _match_labels(labels: list[str], column: str, setting_key: str, setting: object) -> np.ndarray:
    """Return the mask of `labels` that are equivalent to `setting`, or to any of its items if it is a sequence."""
    values = list(map(str, setting)) if isinstance(setting, tuple | list) else [str(setting)]
    # Normalized together, because the day-month order of a date is inferred from the other dates.
    texts = labels + values
    keys = normalize_sessions(texts) if column == "session" else list(map(normalize_label, texts))
    label_keys, value_keys = np.split(np.array(keys), [len(labels)])
    for value, key in zip(values, value_keys, strict=True):
        if key not in label_keys:
            hint = suggest_choice(value, labels)[:300]
            raise InputError(f'{setting_key}: no usable recording has {column} "{value}". {hint}')
    return np.isin(label_keys, value_keys)


def _get_labels(samples: Sequence[BiometricSample], column: str) -> np.ndarray:
    """Return the value (samples,) of the manifest column `column`, or "" for a sample that lacks it."""
    if column in LABEL_COLUMNS:
        return np.array([getattr(sample, column) for sample in samples])
    return np.array([sample.recording.extra.get(column, "") for sample in samples])

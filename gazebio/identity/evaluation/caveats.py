"""Warnings about properties of a study that limit the validity of its results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gazebio.identity.evaluation.metrics import ScoreMatrix
from gazebio.identity.evaluation.protocols import has_multiple_sessions
from gazebio.identity.method import IdentityMethod
from gazebio.identity.samples import BiometricSample
from gazebio.io.labels import normalize_label

#: With fewer probed subjects, a bootstrap over subjects is imprecise.
MIN_BOOTSTRAP_SUBJECTS = 10


def generate_warnings(
    samples: Sequence[BiometricSample],
    matrix: ScoreMatrix,
    method: IdentityMethod,
    *,
    same_session_fraction: float,
    is_optimistic: bool,
    duplicates: Sequence[Mapping[str, Any]],
) -> Iterator[str]:
    """Yield the "warnings" of metrics.json, starting with those about leakage between gallery and probes."""
    if not has_multiple_sessions(samples):
        yield (
            "No subject has a second session, so this result is for a single session. "
            "It includes session effects, and accuracy on another day may be far lower."
        )
    elif same_session_fraction:
        yield (
            f"For {same_session_fraction:.0%} of the probes, recordings of their own session were enrolled, "
            "which inflates the accuracy. protocol=session holds out whole sessions."
        )

    training_subjects = set(map(normalize_label, method.get_provenance("subjects")))
    probed_subjects = {normalize_label(samples[index].subject) for index in matrix.probe_indices}
    if is_optimistic:
        cause = "model was trained on" if method.model else "projection was fitted to"
        yield f"The {cause} the probes themselves, so this result is optimistic."
    elif training_subjects & probed_subjects:
        yield "The model was trained on other recordings of probed subjects, so accuracy on new subjects may be lower."

    devices = {sample.recording.extra.get("device") for sample in samples} - {None, ""}
    if len(devices) > 1:
        yield f"The recordings come from {len(devices)} devices, which this result pools."

    multi_person_count = sum(sample.excluded_frame_count > 0 for sample in samples)
    if multi_person_count:
        yield (
            f"The tracked person appears to change in {multi_person_count} of the recordings. "
            "Only the person with the most frames was used."
        )

    duplicate_count = sum(pair["left_out"] for pair in duplicates)
    if duplicate_count:
        yield f"Duplicates: {duplicate_count} of the recordings fully or partly duplicate another, and were excluded."
    near_duplicate_count = len(duplicates) - duplicate_count
    if near_duplicate_count:
        yield (
            f"Possible duplicates: {near_duplicate_count} of the recordings correlate strongly with another. "
            "They were kept; check them."
        )

    subject_count = len(set(matrix.true_classes))
    if subject_count < MIN_BOOTSTRAP_SUBJECTS:
        yield f"Only {subject_count} subjects were probed, so the confidence intervals are approximate."

"""A study's recordings as the samples that identity models enroll, score and train on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gazebio.errors import InputError
from gazebio.identity.labels import normalize_labels
from gazebio.identity.method import IdentityMethod
from gazebio.identity.samples import SAMPLE_COLUMNS, BiometricSample
from gazebio.identity.settings import PaperRecipe, Policy
from gazebio.identity.trackers import check_tracker_compatibility, collect_trackers, require_same_tracker
from gazebio.io.paths import Paths
from gazebio.io.results import RecordingResult
from gazebio.study.reader import Reader


def load_samples(
    reader: Reader, paths: Paths, *, require_subject: bool = False
) -> Iterator[RecordingResult[BiometricSample]]:
    """Yield the sample or the error of each recording in `paths`, in order."""
    entries = reader.list_recordings(paths, require_subject=require_subject)
    for result in reader.load_tracks(entries, SAMPLE_COLUMNS):
        yield result.map(partial(BiometricSample.from_track, result.recording))


def load_labelled_samples(
    reader: Reader, paths: Paths, method: IdentityMethod, policy: Policy, enrolled: Sequence[BiometricSample] = ()
) -> tuple[list[BiometricSample], list[RecordingResult[None]]]:
    """Return the usable samples in `paths`, and a result for each recording that is left out.

    Every recording needs a subject. An unreadable one is left out with an error, and one with too little gaze with a
    warning. The samples take their gaze method and the spelling of their labels from the `enrolled` ones.
    """
    trackers = collect_trackers(enrolled)
    reader = match_gaze_method(reader, method, trackers)
    samples = []
    left_out: list[RecordingResult[None]] = []
    for result in load_samples(reader, paths, require_subject=True):
        if result.failed:
            left_out.append(RecordingResult(result.recording, error=result.error))
            continue
        sample = result.unwrap()
        rejection_reason = sample.get_rejection_reason(policy.min_gaze_s)
        if rejection_reason:
            left_out.append(RecordingResult(result.recording, warning=f"{sample.title}: {rejection_reason}."))
            continue
        if not policy.mix_trackers:
            require_same_tracker(sample, trackers)
            # A trained model remains usable after the shipped tracking models change.
            check_tracker_compatibility(sample, method.get_provenance("trackers"), "the identity model's training set")
            trackers = trackers or collect_trackers([sample])
        samples.append(sample)

    if not samples:
        first_reason = f" {left_out[0].reason}" if left_out else ""
        raise InputError(f"No recording can be used.{first_reason}")
    return normalize_labels([*enrolled, *samples])[len(enrolled) :], left_out


def match_gaze_method(reader: Reader, method: IdentityMethod, trackers: Sequence[dict[str, Any]]) -> Reader:
    """Return `reader` with the gaze method of `trackers`, or else of the trained model or of the paper's recipe."""
    recorded_trackers = [*trackers, *method.get_provenance("trackers")]
    default = method.recipe.gaze if isinstance(method.recipe, PaperRecipe) else reader.tracking.gaze
    gaze_method = next((tracker["gaze"] for tracker in recorded_trackers if "gaze" in tracker), default)
    return replace(reader, tracking=replace(reader.tracking, gaze=gaze_method))

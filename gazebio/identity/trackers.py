"""Detection of tracks from different trackers, which differ more by tracker than by subject.

A tracker is described by a dictionary, `BiometricSample.tracker`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample
from gazebio.io.migrations import RELEASED_MODEL_HASHES
from gazebio.io.tensors import WEIGHTS_DIRECTORY, compute_file_hash

_DISPLAY_NAMES = {
    "openface": "OpenFace",
    "userwgaze": "a UserWGaze table",
    "gazebio": "gazebio (no record of its models)",
}


def describe_tracker(tracker: Mapping[str, Any]) -> str:
    """Return a description of `tracker` for messages and reports."""
    if "models" not in tracker:
        return _DISPLAY_NAMES.get(tracker.get("kind", ""), "an unspecified tracker")
    models = ", ".join(f"{name} {str(digest)[:8]}" for name, digest in sorted(tracker["models"].items()))
    return f"gazebio (gaze={tracker.get('gaze')}; {models})"


def collect_trackers(samples: Iterable[BiometricSample]) -> list[dict[str, Any]]:
    """Return the distinct trackers of `samples`, omitting those that the track files do not identify."""
    trackers = (sample.tracker for sample in samples if _is_identified(sample.tracker))
    return list({describe_tracker(tracker): tracker for tracker in trackers}.values())


def require_same_tracker(sample: BiometricSample, reference_trackers: Sequence[Mapping[str, Any]]) -> None:
    """Raise InputError if the tracker of `sample` is identified, and is none of the non-empty `reference_trackers`."""
    if reference_trackers and _is_identified(sample.tracker) and sample.tracker not in reference_trackers:
        raise _make_mismatch_error(sample, reference_trackers, "the other recordings")


def check_tracker_compatibility(
    sample: BiometricSample, reference_trackers: Sequence[Mapping[str, Any]], reference_name: str
) -> str:
    """Return a warning if `sample` differs from `reference_trackers` only in the release of the shipped models.

    Raises InputError for any other difference. `reference_name` names the reference's recordings in the messages.
    """
    if not reference_trackers or not _is_identified(sample.tracker) or sample.tracker in reference_trackers:
        return ""
    if _strip_shipped_models(sample.tracker) not in map(_strip_shipped_models, reference_trackers):
        raise _make_mismatch_error(sample, reference_trackers, reference_name)
    return (
        f"tracked with the weights of another gazebio release than {reference_name}, which lowers genuine scores; "
        "track all videos with this release, and enroll again"
    )


def _make_mismatch_error(
    sample: BiometricSample, reference_trackers: Sequence[Mapping[str, Any]], reference_name: str
) -> InputError:
    return InputError(
        f"{sample.title}: tracked by {describe_tracker(sample.tracker)}, but {reference_name} by "
        f"{describe_tracker(reference_trackers[0])}; track all videos again with the same tracker, weights and "
        "release, or set mix_trackers=true."
    )


def _strip_shipped_models(tracker: Mapping[str, Any]) -> dict[str, Any]:
    """Return `tracker` without the hashes of shipped models, so that the models of all releases compare equal."""
    models = tracker.get("models", {})
    custom_models = {name: digest for name, digest in models.items() if digest not in _compute_shipped_hashes()}
    return {**tracker, "models": custom_models}


@cache
def _compute_shipped_hashes() -> set[str]:
    current_hashes = map(compute_file_hash, WEIGHTS_DIRECTORY.glob("*.safetensors"))
    return {*(digest for hashes in RELEASED_MODEL_HASHES.values() for digest in hashes.values()), *current_hashes}


def _is_identified(tracker: Mapping[str, Any]) -> bool:
    return "models" in tracker or tracker.get("kind") == "openface"

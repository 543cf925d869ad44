"""Identification and verification of probe recordings against a gallery."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazebio.errors import InputError
from gazebio.identity.gallery import Gallery
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import Policy
from gazebio.identity.threshold import MIN_SUBJECTS
from gazebio.identity.trackers import check_tracker_compatibility, collect_trackers
from gazebio.io.labels import normalize_label, normalize_sessions
from gazebio.io.manifest import Recording
from gazebio.io.paths import Paths
from gazebio.io.results import RecordingResult
from gazebio.study.reader import Reader
from gazebio.study.samples import load_samples, match_gaze_method
from gazebio.threads import limit_threads


@dataclass(frozen=True)
class Match(RecordingResult[str]):
    """The decision on one probe.

    A probe that cannot be read has `failed`. Too little gaze and a rejection are not failures; `reason` explains all.
    """

    score: float | None = None
    accepted: bool = False
    threshold: float | None = None
    #: Every enrolled subject with its score, highest first.
    candidates: list[tuple[str, float]] = field(default_factory=list)

    @property
    def match(self) -> str | None:
        """The top-ranked subject, or for `verify` the claimed one. None if the probe has no score."""
        return self.value

    @property
    def path(self) -> str:
        """The probe's path, as written in the arguments or the manifest."""
        return self.recording.name


class _ProbeScores(NamedTuple):
    scores: np.ndarray  # (subjects,), in the order of `Gallery.subjects`
    gaze_s: float


def identify(
    paths: Paths,
    gallery: Gallery | str | Path,
    *,
    fuse: bool = False,
    policy: Policy | None = None,
    reader: Reader = Reader(),
) -> list[Match]:
    """Rank the gallery's subjects for each probe in `paths`, and accept the first if its score exceeds the threshold.

    The threshold is set for the false accept rate of `policy`, which defaults to the gallery's. `fuse` averages the
    scores of probes with the same subject and session, and of files that are listed directly in `paths`.
    """
    return _match_probes(paths, _load_gallery(gallery), None, fuse, policy, reader)


def verify(
    paths: Paths,
    gallery: Gallery | str | Path,
    subject: str,
    *,
    fuse: bool = False,
    policy: Policy | None = None,
    reader: Reader = Reader(),
) -> list[Match]:
    """Accept each probe in `paths` if its score for `subject` exceeds the threshold. Options are as for `identify`."""
    gallery = _load_gallery(gallery)
    return _match_probes(paths, gallery, gallery.require_subject(subject), fuse, policy, reader)


def _load_gallery(gallery: Gallery | str | Path) -> Gallery:
    return gallery if isinstance(gallery, Gallery) else Gallery.load(gallery)


def _match_probes(
    paths: Paths, gallery: Gallery, claimed_subject: str | None, fuse: bool, policy: Policy | None, reader: Reader
) -> list[Match]:
    policy = policy or gallery.policy
    threshold = gallery.compute_threshold(policy.false_accept_rate, verification=claimed_subject is not None)
    if threshold == math.inf:
        rejection_reason = f"no threshold: estimating impostor scores requires {MIN_SUBJECTS} enrolled subjects"
    else:
        rejection_reason = f"below the threshold for a false-accept rate of {policy.false_accept_rate:g}"

    def build_match(probe: RecordingResult[_ProbeScores]) -> Match:
        if probe.value is None:
            return Match(probe.recording, error=probe.error, warning=probe.warning)
        scores = probe.value.scores
        candidates = [(gallery.subjects[index], float(scores[index])) for index in np.argsort(-scores, kind="stable")]
        subject = candidates[0][0] if claimed_subject is None else claimed_subject
        score = dict(candidates)[subject]
        accepted = score > threshold
        return Match(
            probe.recording,
            subject,
            warning=probe.warning if accepted else _join_warnings(rejection_reason, probe.warning),
            score=score,
            accepted=accepted,
            threshold=threshold if math.isfinite(threshold) else None,
            candidates=candidates,
        )

    probes = list(_score_probes(paths, gallery, policy, reader))
    if fuse:
        probes = _fuse_sessions(probes)
    return [build_match(probe) for probe in probes]


def _score_probes(
    paths: Paths, gallery: Gallery, policy: Policy, reader: Reader
) -> Iterator[RecordingResult[_ProbeScores]]:
    """Yield each probe's scores. Probes are not batched, so that not even rounding depends on the other probes."""
    matcher = gallery.matcher
    if matcher is None:
        raise InputError("The gallery is empty; add subjects with `gazebio gallery add`.")
    trackers = collect_trackers(gallery.samples)
    enrolled_fingerprints = {sample.fingerprint for sample in gallery.samples}

    def score_sample(recording: Recording, sample: BiometricSample) -> RecordingResult[_ProbeScores]:
        reference_trackers = [] if policy.mix_trackers else trackers
        try:
            tracker_warning = check_tracker_compatibility(sample, reference_trackers, "the gallery's recordings")
        except InputError as error:
            return RecordingResult(recording, error=str(error))
        warning = _join_warnings(
            tracker_warning,
            "this recording is itself enrolled" if sample.fingerprint in enrolled_fingerprints else "",
            f"left out {sample.exclusion_description}" if sample.excluded_frame_count else "",
        )
        with limit_threads():
            return RecordingResult(recording, _ProbeScores(matcher.score([sample])[0], sample.gaze_s), warning=warning)

    for result in load_samples(match_gaze_method(reader, gallery.method, trackers), paths):
        if result.failed:
            yield RecordingResult(result.recording, error=result.error)
            continue
        sample = result.unwrap()
        rejection_reason = sample.get_rejection_reason(policy.min_gaze_s)
        if rejection_reason:
            yield RecordingResult(result.recording, warning=rejection_reason)
            continue
        yield score_sample(result.recording, sample)


def _fuse_sessions(probes: Sequence[RecordingResult[_ProbeScores]]) -> list[RecordingResult[_ProbeScores]]:
    """Return `probes` with the mean scores of their subject and session, weighted by seconds of gaze."""
    fused = list(probes)
    sessions = normalize_sessions([probe.recording.session for probe in probes])
    indices_by_session = defaultdict(list)
    for index, (probe, session) in enumerate(zip(probes, sessions, strict=True)):
        if probe.value is None:
            continue
        recording = probe.recording
        # Unlabelled recordings from a manifest or a directory may be of different subjects.
        if recording.root_directory and not recording.subject:
            fused[index] = replace(probe, warning=_join_warnings(probe.warning, "not fused: no subject"))
        else:
            indices_by_session[normalize_label(recording.subject), session].append(index)

    for indices in indices_by_session.values():
        clips = [probes[index].unwrap() for index in indices]
        mean_scores = np.average([clip.scores for clip in clips], axis=0, weights=[clip.gaze_s for clip in clips])
        for index, clip in zip(indices, clips, strict=True):
            fused[index] = replace(probes[index], value=clip._replace(scores=mean_scores))
    return fused


def _join_warnings(*warnings: str) -> str:
    return "; ".join(filter(None, warnings))

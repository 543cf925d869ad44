"""Scoring over folds: with full probes, truncated probes, held-out impostors and shuffled labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.identity.evaluation.metrics import ScoreMatrix
from gazebio.identity.evaluation.protocols import Fold, make_folds
from gazebio.identity.method import Matcher, MatcherFactory
from gazebio.identity.samples import BiometricSample, encode_subjects
from gazebio.identity.settings import Protocol
from gazebio.identity.threshold import assign_impostor_groups
from gazebio.models.heads import standardize
from gazebio.threads import map_in_threads

#: The maximum number of matchers fitted for the open-set test, and again for the shuffled-label control.
MAX_CONTROL_FITS = 10
PROBE_DURATIONS_S = (2, 5, 10, 20, 40, 80, 160, 320)


def build_score_matrix(fold: Fold, classes: np.ndarray, scores: np.ndarray) -> ScoreMatrix:
    """Expand `scores` (probes, subjects enrolled in `fold`) to all `classes`, with NaN for the other subjects."""
    expanded_scores = np.full((len(fold.probes), classes.max() + 1), np.nan)
    expanded_scores[:, np.unique(classes[fold.enrolled])] = scores
    return ScoreMatrix(fold.probes, classes[fold.probes], expanded_scores)


def score_features(
    fold: Fold, classes: np.ndarray, features: Tensor, head_factory: Callable[[Tensor, Tensor], nn.Module]
) -> ScoreMatrix:
    """Score `fold` with a head over `features` (samples, D), standardized by the enrolled samples."""
    enrolled_features = features[fold.enrolled]
    _, enrolled_classes = np.unique(classes[fold.enrolled], return_inverse=True)
    head = head_factory(standardize(enrolled_features, enrolled_features), torch.from_numpy(enrolled_classes))
    scores = head(standardize(features[fold.probes], enrolled_features))
    return build_score_matrix(fold, classes, scores.numpy())


class FoldRunner:
    """Fits a matcher to the enrolled samples of each fold, and scores the fold's probes."""

    def __init__(self, fit_matcher: MatcherFactory, samples: Sequence[BiometricSample]) -> None:
        self.fit_matcher = fit_matcher
        self.samples = samples
        self.subjects, self.classes = encode_subjects(samples)

    def score_folds(self, folds: Sequence[Fold]) -> ScoreMatrix:
        """Return the scores of the full probes."""

        def score_fold(fold: Fold) -> ScoreMatrix:
            return self._score_probes(self.fit_matcher(self._get_samples(fold.enrolled)), fold)

        return ScoreMatrix.concatenate(map_in_threads(score_fold, folds))

    def score_with_truncation(
        self, folds: Sequence[Fold], min_gaze_s: float
    ) -> tuple[ScoreMatrix, dict[int, ScoreMatrix]]:
        """Return the scores of the full probes, and by duration in seconds, the scores of the truncated probes.

        The durations are those of `PROBE_DURATIONS_S` below 90 % of the median probe duration.
        """
        median_duration_s = np.median([self.samples[index].duration_s for fold in folds for index in fold.probes])
        durations_s = [duration_s for duration_s in PROBE_DURATIONS_S if duration_s < 0.9 * median_duration_s]

        def score_fold(fold: Fold) -> tuple[ScoreMatrix, dict[int, ScoreMatrix | None]]:
            matcher = self.fit_matcher(self._get_samples(fold.enrolled))
            truncated = {
                duration_s: self._score_truncated_probes(matcher, fold, duration_s, min_gaze_s)
                for duration_s in durations_s
            }
            return self._score_probes(matcher, fold), truncated

        full_by_fold, truncated_by_fold = zip(*map_in_threads(score_fold, folds), strict=True)
        truncated_by_duration = {}
        for duration_s in durations_s:
            matrices = [truncated[duration_s] for truncated in truncated_by_fold if truncated[duration_s]]
            if matrices:
                truncated_by_duration[duration_s] = ScoreMatrix.concatenate(matrices)
        return ScoreMatrix.concatenate(full_by_fold), truncated_by_duration

    def score_impostors(self, folds: Sequence[Fold]) -> np.ndarray:
        """Return the best score of each recording of subjects who are held out of a fold's gallery and its fitting."""
        groups = assign_impostor_groups(self.classes)
        group_count = groups.max() + 1
        stimuli = np.array([sample.stimulus for sample in self.samples])
        fit_count = min(MAX_CONTROL_FITS, group_count * len(folds))
        max_scores = [np.empty(0)]
        for fit_index, fold in enumerate(_sample_evenly(folds, fit_count)):
            held_out_mask = groups == fit_index % group_count
            enrolled = fold.enrolled[~held_out_mask[fold.enrolled]]
            impostors = np.flatnonzero(held_out_mask & np.isin(stimuli, stimuli[fold.probes]))
            if len(impostors) and len(set(self.classes[enrolled])) > 1:
                matcher = self.fit_matcher(self._get_samples(enrolled))
                max_scores.append(matcher.score(self._get_samples(impostors)).max(1))
        return np.concatenate(max_scores)

    def score_shuffled_labels(self, protocol: Protocol) -> ScoreMatrix | None:
        """Return the scores after permuting the subject labels within each gallery, or None if there is no fold."""
        folds = make_folds(protocol, self.samples, coarse=True)
        rng = np.random.default_rng(0)
        matrices = []
        for fold in _sample_evenly(folds, min(MAX_CONTROL_FITS, len(folds))):
            enrolled = self._get_samples(fold.enrolled)
            shuffled_subjects = rng.permutation([sample.subject for sample in enrolled]).tolist()
            relabeled = [
                replace(sample, recording=replace(sample.recording, subject=subject))
                for sample, subject in zip(enrolled, shuffled_subjects, strict=True)
            ]
            matrices.append(self._score_probes(self.fit_matcher(relabeled), fold))
        return ScoreMatrix.concatenate(matrices) if matrices else None

    def _get_samples(self, indices: np.ndarray) -> list[BiometricSample]:
        return [self.samples[index] for index in indices]

    def _score_probes(self, matcher: Matcher, fold: Fold) -> ScoreMatrix:
        return build_score_matrix(fold, self.classes, matcher.score(self._get_samples(fold.probes)))

    def _score_truncated_probes(
        self, matcher: Matcher, fold: Fold, duration_s: float, min_gaze_s: float
    ) -> ScoreMatrix | None:
        """Score the first `duration_s` of the probes that have enough gaze in it; return None if none has."""
        required_gaze_s = min(min_gaze_s, duration_s / 2)
        prefixes = {index: self.samples[index].truncate(duration_s) for index in fold.probes}
        indices = [index for index, prefix in prefixes.items() if not prefix.get_rejection_reason(required_gaze_s)]
        if not indices:
            return None
        scores = matcher.score([prefixes[index] for index in indices])
        return build_score_matrix(Fold(fold.enrolled, np.array(indices)), self.classes, scores)


def _sample_evenly(folds: Sequence[Fold], count: int) -> list[Fold]:
    """Return `count` evenly spaced folds, with repeats if `count` exceeds their number."""
    return [folds[index * len(folds) // count] for index in range(count)]

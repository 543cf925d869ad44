"""Decision thresholds for a target false accept rate, calibrated by holding out enrolled subjects as impostors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from gazebio.identity.method import IdentityMethod, Matcher
from gazebio.identity.paper.matcher import PaperMatcher
from gazebio.identity.samples import BiometricSample, encode_subjects, group_by_subject
from gazebio.io.images import get_natural_sort_key
from gazebio.threads import map_in_threads

#: Calibration needs one impostor and a gallery of two other subjects.
MIN_SUBJECTS = 3
IMPOSTOR_GROUP_COUNT = 5
MAX_STORED_SCORES = 20_000
#: The weight of a matcher's `prior_impostor_std`, as an equivalent number of enrolled subjects.
PRIOR_SUBJECT_COUNT = 20
#: A floor on the standard deviation of the paper recipe's log distances. It decays above `SMALL_GALLERY_SIZE` subjects.
MIN_LOG_DISTANCE_STD = 0.8
SMALL_GALLERY_SIZE = 10


@dataclass(frozen=True)
class ThresholdCalibration:
    """The scores of enrolled recordings while they are held out of the gallery. All are empty below `MIN_SUBJECTS`."""

    #: The best score of each impostor recording, which identification must reject.
    impostor_max_scores: np.ndarray
    #: The scores of impostor recordings against single subjects, which verification must reject.
    impostor_scores: np.ndarray
    #: The score of each recording of a subject's last session; -inf if its best match is another subject.
    genuine_scores: np.ndarray

    @classmethod
    def fit(cls, method: IdentityMethod, samples: Sequence[BiometricSample]) -> Self:
        """Hold out each impostor group in turn, and separately the last session of subjects who have several."""
        subjects, classes = encode_subjects(samples)
        if len(subjects) < MIN_SUBJECTS:
            return cls(np.empty(0), np.empty(0), np.empty(0))

        def score_held_out(held_out_mask: np.ndarray) -> np.ndarray:
            if not held_out_mask.any():
                return np.empty((0, len(subjects)))
            matcher = method.fit(list(compress(samples, ~held_out_mask)))
            return matcher.score(list(compress(samples, held_out_mask)))

        groups = assign_impostor_groups(classes)
        group_masks = [groups == group for group in np.unique(groups)]
        last_session_mask = _compute_last_session_mask(samples)
        last_session_scores, *group_scores = map_in_threads(score_held_out, [last_session_mask, *group_masks])

        impostor_max_scores = np.concatenate([scores.max(1) for scores in group_scores])
        impostor_scores = np.sort(np.concatenate([scores.ravel() for scores in group_scores]))
        stored_count = min(len(impostor_scores), MAX_STORED_SCORES)
        stored_indices = np.linspace(0, len(impostor_scores) - 1, stored_count).astype(int)
        correct_mask = last_session_scores.argmax(1) == classes[last_session_mask]
        genuine_scores = np.where(correct_mask, last_session_scores.max(1), -np.inf)
        return cls(impostor_max_scores, impostor_scores[stored_indices], genuine_scores)

    def compute_threshold(
        self, matcher: Matcher | None, false_accept_rate: float, *, verification: bool = False
    ) -> float:
        """Return the score that a new impostor exceeds with probability at most `false_accept_rate`.

        This is the larger of an order statistic of the impostor scores and a parametric bound, which covers small
        galleries whose subjects happen to be dissimilar. Without impostor scores the threshold is infinite.
        """
        if false_accept_rate == 1:
            return -math.inf
        if matcher is None or not len(self.impostor_max_scores):
            return math.inf
        scores = self.impostor_scores if verification else self.impostor_max_scores
        subject_count = len(matcher.subjects)

        if isinstance(matcher, PaperMatcher):
            parametric_bound = _compute_distance_bound(-scores, subject_count, false_accept_rate)
        else:
            # Šidák correction: identification compares an impostor with every subject.
            comparison_count = 1 if verification else subject_count
            comparison_rate = 1 - (1 - false_accept_rate) ** (1 / comparison_count)
            parametric_bound = self._compute_cosine_bound(subject_count, matcher.prior_impostor_std, comparison_rate)

        empirical_rate = false_accept_rate
        if not verification:
            # The held-out impostors were compared with a gallery that lacked their own group.
            group_count = IMPOSTOR_GROUP_COUNT if subject_count > 2 * IMPOSTOR_GROUP_COUNT else subject_count
            empirical_rate *= 1 - 1 / group_count
        rank = math.ceil((len(scores) + 1) * (1 - empirical_rate) - 1e-9)
        order_statistic = float(np.sort(scores)[np.clip(rank, 1, len(scores)) - 1])
        return max(parametric_bound, order_statistic)

    def _compute_cosine_bound(self, subject_count: int, prior_std: float, rate: float) -> float:
        """Return the 1 - `rate` quantile of impostor cosines, modeled as normal with mean 0.

        The standard deviation is shrunk towards `prior_std`, more strongly in smaller galleries.
        """
        observed_std = math.sqrt(np.square(self.impostor_scores).mean())
        weighted_variance = PRIOR_SUBJECT_COUNT * prior_std**2 + subject_count * observed_std**2
        pooled_std = math.sqrt(weighted_variance / (PRIOR_SUBJECT_COUNT + subject_count))
        # The prior assumes one recording per subject. Up to two more per subject shift weight to the observed value.
        repeat_count = min(len(self.impostor_max_scores) - subject_count, 2 * subject_count)
        observed_weight = repeat_count / (PRIOR_SUBJECT_COUNT + repeat_count)
        std = pooled_std * (observed_std / pooled_std) ** observed_weight
        return float(-ndtri(rate) * std * math.sqrt(1 + 1 / subject_count))


def assign_impostor_groups(classes: np.ndarray) -> np.ndarray:
    """Return the group with which each recording is held out. In a small study each subject is a separate group."""
    return classes % IMPOSTOR_GROUP_COUNT if classes.max() >= 2 * IMPOSTOR_GROUP_COUNT else classes


def _compute_last_session_mask(samples: Sequence[BiometricSample]) -> np.ndarray:
    """Return the mask of samples from the last session, in natural sort order, of a subject with several sessions."""
    last_sessions = {}
    for subject, subject_samples in group_by_subject(samples).items():
        sessions = {sample.session for sample in subject_samples if sample.session}
        if len(sessions) > 1:
            last_sessions[subject] = max(sessions, key=lambda session: (get_natural_sort_key(session), session))
    return np.array([sample.session == last_sessions.get(sample.subject) for sample in samples])


def _compute_distance_bound(distances: np.ndarray, subject_count: int, rate: float) -> float:
    """Return, as a score, the lower Student's t prediction bound of log-normal impostor `distances` at `rate`."""
    log_distances = np.log(distances + 1e-6)
    min_std = MIN_LOG_DISTANCE_STD * min(1, SMALL_GALLERY_SIZE / subject_count)
    std = max(log_distances.std(), min_std)
    t_factor = stdtrit(subject_count - 1, 1 - rate) * math.sqrt(1 + 1 / subject_count)
    bound = math.exp(log_distances.mean() - t_factor * std)
    # The floor ensures that an enrolled recording, at distance 0, is accepted.
    return -max(1e-3, bound)

"""Gaze on the screen in trial time, from which a replay is drawn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gazebio.analysis.dwell_map import compute_blur_px, compute_smoothed_histogram
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.analysis.settings import Screen
from gazebio.analysis.validity import compute_valid_gaze_mask
from gazebio.io.tracks import Track
from gazebio.signals.gaps import compute_sample_durations_s

#: The number of cells along the screen's longer side. A moving map is computed for every frame, so it is coarse.
_GRID_SIZE = 160


class TrialGaze(NamedTuple):
    """The valid samples of one trial, or of several, in time order."""

    times_s: np.ndarray  # (N,), from the start of the trial
    durations_s: np.ndarray  # (N,), never across a gap
    points_px: np.ndarray  # (N, 2)
    trial_indices: np.ndarray  # (N,)
    end_s: float
    #: The standard deviation of the heat map's blur; NaN without valid samples.
    blur_px: float

    @classmethod
    def from_track(cls, track: Track, end_s: float, screen: Screen, blur_deg: float) -> TrialGaze:
        """Return the gaze of `track`. Its timestamps and `end_s` (possibly infinite) count from the trial's start."""
        track = track.select_samples()
        points_px = compute_screen_points_px(track, screen)
        valid_mask = np.isfinite(points_px).all(1) & compute_valid_gaze_mask(track)
        durations_s = compute_sample_durations_s(track.timestamp_s)
        return cls(
            times_s=track.timestamp_s[valid_mask],
            durations_s=durations_s[valid_mask],
            points_px=points_px[valid_mask],
            trial_indices=np.zeros(valid_mask.sum(), int),
            end_s=end_s if np.isfinite(end_s) else float(track.timestamp_s[-1] + durations_s[-1]),
            blur_px=compute_blur_px(track, valid_mask, screen, blur_deg) if valid_mask.any() else np.nan,
        )

    @classmethod
    def merge(cls, trials: Sequence[TrialGaze]) -> TrialGaze:
        """Return the samples of all `trials`, with the latest end and the median blur."""
        times_s = np.concatenate([trial.times_s for trial in trials])
        order = times_s.argsort(stable=True)
        sample_counts = [len(trial.times_s) for trial in trials]
        blurs_px = [trial.blur_px for trial in trials if len(trial.times_s)]
        return cls(
            times_s=times_s[order],
            durations_s=np.concatenate([trial.durations_s for trial in trials])[order],
            points_px=np.concatenate([trial.points_px for trial in trials])[order],
            trial_indices=np.repeat(np.arange(len(trials)), sample_counts)[order],
            end_s=max(trial.end_s for trial in trials),
            blur_px=float(np.median(blurs_px)) if blurs_px else np.nan,
        )

    def find_samples(self, start_s: float, end_s: float) -> slice:
        """Return the indices of the samples in (`start_s`, `end_s`]."""
        return slice(*np.searchsorted(self.times_s, [start_s, end_s], "right").tolist())

    def compute_density(self, time_s: float, window_s: float, screen: Screen) -> np.ndarray:
        """Return the blurred dwell time (H, W) under a triangular window of `window_s` that is centred on `time_s`."""
        indices = self.find_samples(time_s - window_s / 2, time_s + window_s / 2)
        window_weights = 1 - np.abs(self.times_s[indices] - time_s) / (window_s / 2)
        weights_s = self.durations_s[indices] * window_weights
        blur_px = np.nan_to_num(self.blur_px)
        return compute_smoothed_histogram(self.points_px[indices], weights_s, screen, blur_px, _GRID_SIZE)

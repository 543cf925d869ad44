"""Rendering of gaze onto the frames of the stimulus: one viewer's point and path, or a heat map of all viewers."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from gazebio.analysis.projection import is_on_screen
from gazebio.analysis.settings import ReplaySettings, Screen
from gazebio.analysis.trial_gaze import TrialGaze
from gazebio.report.drawing import draw_caption, draw_polylines

#: Pairs of a time from the start of the trial, and an RGB image of the screen, which is modified in place.
type ScreenFrames = Iterable[tuple[float, np.ndarray]]

_GAZE_COLOUR = (255, 215, 0)
_OUTLINE_COLOUR = (0, 0, 0)
_POINT_RADIUS_PX = 16
#: The line widths of the equally long parts of the path, from the oldest to the newest.
_PATH_WIDTHS_PX = (1, 2, 3, 4)
#: Absorbs the rounding of a sample's and a frame's timestamps.
_TIME_TOLERANCE_S = 1e-3

#: The colour scale ends at this quantile of the peak density, over evenly spaced times of the trial.
_SCALE_QUANTILE = 0.9
_SCALE_TIME_COUNT = 50
#: The heat map fades in between these fractions of the colour scale.
_FADE_IN_FRACTIONS = (0.05, 0.25)


def render_path_frames(
    frames: ScreenFrames, gaze: TrialGaze, screen: Screen, settings: ReplaySettings
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield `frames` with a ring at the current gaze, and the path of the last `settings.path_s` seconds."""
    sample_ends_s = gaze.times_s + gaze.durations_s
    follows_gap_mask = np.r_[False, gaze.times_s[1:] > sample_ends_s[:-1] + _TIME_TOLERANCE_S]
    on_screen_mask = is_on_screen(gaze.points_px, screen)
    for time_s, image in frames:
        scale = image.shape[1] / screen.size_px[0]
        end_s = time_s + _TIME_TOLERANCE_S
        indices = gaze.find_samples(end_s - settings.path_s, end_s)
        _draw_path(image, scale * gaze.points_px[indices], follows_gap_mask[indices])

        last_index = indices.stop - 1
        if last_index < 0 or time_s >= sample_ends_s[last_index] - _TIME_TOLERANCE_S / 2:
            status = "no gaze"
        elif on_screen_mask[last_index]:
            status = ""
            _draw_ring(image, scale * gaze.points_px[last_index])
        else:
            status = "off screen"
        draw_caption(image, f"{time_s:.2f} s   {status}".strip())
        yield time_s, image


def render_heatmap_frames(
    frames: ScreenFrames, gaze: TrialGaze, trial_count: int, screen: Screen, settings: ReplaySettings
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield `frames` under the heat map of `gaze`, which merges `trial_count` trials. Its colour scale is constant."""
    max_density = _estimate_max_density(gaze, screen, settings.window_s)
    half_window_s = settings.window_s / 2
    for time_s, image in frames:
        density = gaze.compute_density(time_s, settings.window_s, screen)
        _blend_heatmap(image, (density / max_density).clip(0, 1), settings.opacity)
        indices = gaze.find_samples(time_s - half_window_s, time_s + half_window_s)
        valid_count = len(np.unique(gaze.trial_indices[indices]))
        draw_caption(image, f"{time_s:.2f} s   gaze in {valid_count} of {trial_count} recordings")
        yield time_s, image


def _draw_path(image: np.ndarray, points_px: np.ndarray, follows_gap_mask: np.ndarray) -> None:
    """Draw the path through `points_px` (N, 2) in place, without a line to a point in `follows_gap_mask` (N,)."""
    lines = [[index - 1, index] for index in np.flatnonzero(~follows_gap_mask).tolist() if index]
    part_bounds = np.linspace(0, len(lines), len(_PATH_WIDTHS_PX) + 1).astype(int)
    for colour, extra_width_px in ((_OUTLINE_COLOUR, 2), (_GAZE_COLOUR, 0)):
        for start, stop, width_px in zip(part_bounds[:-1], part_bounds[1:], _PATH_WIDTHS_PX, strict=True):
            draw_polylines(image, points_px, colour, width_px + extra_width_px, lines[start:stop])


def _draw_ring(image: np.ndarray, point_px: np.ndarray) -> None:
    centre = np.rint(point_px).astype(int).tolist()
    for colour, extra_width_px in ((_OUTLINE_COLOUR, 1), (_GAZE_COLOUR, 0)):
        cv2.circle(image, centre, _POINT_RADIUS_PX, colour, 4 + 2 * extra_width_px, cv2.LINE_AA)
        cv2.circle(image, centre, 3 + extra_width_px, colour, cv2.FILLED, cv2.LINE_AA)


def _estimate_max_density(gaze: TrialGaze, screen: Screen, window_s: float) -> float:
    """Return the density at the end of the colour scale, or 1 if no gaze is on the screen."""
    times_s = gaze.times_s[is_on_screen(gaze.points_px, screen)]
    if not len(times_s):
        return 1.0
    sampled_times_s = np.quantile(times_s, np.linspace(0, 1, _SCALE_TIME_COUNT), method="nearest")
    peaks = [gaze.compute_density(time_s, window_s, screen).max() for time_s in sampled_times_s]
    return float(np.quantile(peaks, _SCALE_QUANTILE)) or 1.0


def _blend_heatmap(image: np.ndarray, levels: np.ndarray, opacity: float) -> None:
    """Blend the map of `levels` (h, w), from 0 to 1, into the larger `image`, in place."""
    alpha = np.interp(levels, _FADE_IN_FRACTIONS, (0, opacity))[..., None]
    colours = cv2.applyColorMap(np.rint(255 * levels).astype(np.uint8), cv2.COLORMAP_PLASMA)[..., ::-1]
    # Premultiplied layers are resized as uint8, which is several times faster than blending floats at full size.
    size = image.shape[1::-1]
    foreground = cv2.resize(np.rint(alpha * colours).astype(np.uint8), size)
    transparency = cv2.resize(np.rint(255 * (1 - alpha)).astype(np.uint8).repeat(3, 2), size)
    cv2.multiply(image, transparency, image, 1 / 255)
    cv2.add(image, foreground, image)

"""The generated stimulus for a session without stimuli: a ball that glides, rests and jumps among other balls."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gazebio.io.video_writer import write_mp4

EXAMPLE_LABEL = "example"
#: Identifies the rendered content, in place of a source file's digest. Change it whenever the rendering changes.
EXAMPLE_DIGEST = "generated-1"

_SIZE_PX = (1280, 720)
_RATE_HZ = 30
_DURATION_S = 20
_WAYPOINT_INTERVAL_S = 1.25
_DISTRACTOR_COUNT = 5
_BACKGROUND_RGB = (58, 66, 78)
_DISTRACTOR_RGB = (96, 122, 146)
_BALL_RGB = (255, 196, 84)
_SUBPIXEL_BITS = 4


def write_example_clip(path: Path) -> None:
    """Write the clip to `path` as H.264 in MP4. Its frames are the same in every study."""
    write_mp4(path, _render_frames(), _RATE_HZ)


def _render_frames() -> Iterator[tuple[float, np.ndarray]]:
    rng = np.random.default_rng(0)
    waypoint_count = round(_DURATION_S / _WAYPOINT_INTERVAL_S) + 1
    waypoints_px = rng.uniform(0.1, 0.9, (waypoint_count, 2)) * _SIZE_PX
    frequencies_hz = rng.uniform(0.02, 0.06, (_DISTRACTOR_COUNT, 2))
    phases = rng.random((_DISTRACTOR_COUNT, 2))
    background = np.full((*_SIZE_PX[::-1], 3), _BACKGROUND_RGB, np.uint8)

    for frame_index in range(_DURATION_S * _RATE_HZ):
        time_s = frame_index / _RATE_HZ
        image = background.copy()
        for offset in np.sin(2 * np.pi * (frequencies_hz * time_s + phases)):
            _draw_ball(image, (0.5 + 0.42 * offset) * _SIZE_PX, 20, _DISTRACTOR_RGB)
        _draw_ball(image, _compute_ball_position_px(waypoints_px, time_s), 28, _BALL_RGB)
        yield time_s, image


def _compute_ball_position_px(waypoints_px: np.ndarray, time_s: float) -> np.ndarray:
    """Return the position (2,). Glides, which elicit smooth pursuit, alternate with jumps, which elicit saccades."""
    segment, progress = divmod(time_s / _WAYPOINT_INTERVAL_S, 1)
    start_px, end_px = waypoints_px[int(segment) : int(segment) + 2]
    is_jump = segment % 2 == 1
    weight = round(progress) if is_jump else progress**2 * (3 - 2 * progress)
    return start_px + weight * (end_px - start_px)


def _draw_ball(image: np.ndarray, centre_px: np.ndarray, radius_px: int, rgb: tuple[int, int, int]) -> None:
    centre = np.rint(centre_px * 2**_SUBPIXEL_BITS).astype(int).tolist()
    cv2.circle(image, centre, radius_px << _SUBPIXEL_BITS, rgb, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)

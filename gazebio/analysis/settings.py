"""Settings of the analysis commands. The field names are config keys."""

import math
from dataclasses import dataclass
from typing import Final, Literal

from gazebio.errors import InputError

FIGURE_FORMATS: Final = ("png", "pdf", "svg")

_MM_PER_INCH = 25.4
INCOMPLETE_SCREEN_MESSAGE = (
    "describe the screen with screen.width_px and screen.height_px, "
    "and either screen.diagonal_in or screen.width_mm and screen.height_mm."
)


def _require_positive(key_prefix: str, **values: float | None) -> None:
    """Raise `InputError` unless all `values` are None or finite and positive."""
    for name, value in values.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{key_prefix}{name}={value:g}: expected a finite number above zero.")


@dataclass(frozen=True)
class Screen:
    """The screen's dimensions and the camera's pose. Left and right are the subject's. False if no size is set."""

    width_px: int | None = None
    height_px: int | None = None
    #: The size of the display area: either `width_mm` and `height_mm`, or `diagonal_in`.
    width_mm: float | None = None
    height_mm: float | None = None
    diagonal_in: float | None = None
    #: The lens position: right of the screen's centre, above its top edge, and in front of its plane.
    camera_right_mm: float = 0.0
    camera_above_mm: float = 10.0
    camera_front_mm: float = 0.0
    #: The downward pitch of the camera, relative to the screen's normal.
    camera_tilt_deg: float = 0.0
    #: The viewing distance along the normal through the screen's centre. Used only for tracks without a head pose.
    distance_mm: float | None = None
    #: The window of a median filter on the screen coordinates; None disables it.
    smooth_s: float | None = None

    def __post_init__(self) -> None:
        resolution = {"width_px": self.width_px, "height_px": self.height_px}
        size = {"width_mm": self.width_mm, "height_mm": self.height_mm, "diagonal_in": self.diagonal_in}
        _require_positive("screen.", **resolution, **size, distance_mm=self.distance_mm, smooth_s=self.smooth_s)
        specified = {name for name, value in (resolution | size).items() if value is not None}
        if specified not in (set(), {*resolution, "width_mm", "height_mm"}, {*resolution, "diagonal_in"}):
            raise InputError(INCOMPLETE_SCREEN_MESSAGE)

    def __bool__(self) -> bool:
        return self.width_px is not None

    def require_dimensions(self) -> None:
        """Raise `InputError` unless the resolution and the physical size are set."""
        if not self:
            raise InputError(INCOMPLETE_SCREEN_MESSAGE)

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height in pixels."""
        self.require_dimensions()
        return self.width_px or 0, self.height_px or 0

    @property
    def size_mm(self) -> tuple[float, float]:
        """Width and height in millimetres. Deriving them from `diagonal_in` assumes square pixels."""
        width_px, height_px = self.size_px
        mm_per_px = _MM_PER_INCH * (self.diagonal_in or 0) / math.hypot(width_px, height_px)
        return self.width_mm or width_px * mm_per_px, self.height_mm or height_px * mm_per_px


@dataclass(frozen=True)
class EventSettings:
    """Thresholds of event detection."""

    #: A saccade shifts the mean gaze by at least `min_saccade_deg` and at least `noise_factor` standard errors.
    min_saccade_deg: float = 1.0
    noise_factor: float = 4.0
    min_fixation_s: float = 0.06
    #: A longer eye closure is a "closed" event instead of a "blink".
    max_blink_s: float = 0.6
    #: The longest interval between valid samples that does not end a fixation. An eye closure always ends one.
    #: The default is the gap fill-in of Tobii's I-VT filter (Olsen, 2012).
    max_gap_s: float = 0.075
    #: Smooth pursuit is at least this fast, for at least `min_pursuit_s` and over at least `min_pursuit_deg`. The speed
    #: is half of REMoDNaV's default (Dar, Wagner and Hanke, 2019), because uncalibrated webcam gaze has a low gain.
    min_pursuit_speed_deg_s: float = 1.0
    min_pursuit_s: float = 0.3
    min_pursuit_deg: float = 2.0
    #: A recording with more noise between its saccades, as the RMS over both axes, has no pursuit events.
    max_pursuit_noise_deg: float = 0.6

    def __post_init__(self) -> None:
        _require_positive("events.", **vars(self))


@dataclass(frozen=True)
class SummarySettings:
    """Settings of the area-of-interest measures."""

    #: The bin width of `bins.csv` and of the time course plot.
    bin_s: float = 0.25
    #: The minimum duration of a visit to an area, and of the exit that ends one. May be 0.
    min_look_s: float = 0.1

    def __post_init__(self) -> None:
        _require_positive("summary.", bin_s=self.bin_s, min_look_s=self.min_look_s or None)


@dataclass(frozen=True)
class ExportSettings:
    """The output format of `export`, and its options."""

    format: Literal["csv", "parquet", "plain", "pymovements", "bids", "coco"] = "csv"
    #: The output sampling rate of "pymovements" and "bids"; by default close to the recording's.
    rate_hz: float | None = None
    #: The interval between the frames that "coco" exports.
    every_s: float = 1.0

    def __post_init__(self) -> None:
        _require_positive("", rate_hz=self.rate_hz, every_s=self.every_s)


@dataclass(frozen=True)
class HeatmapSettings:
    """Settings of heat maps and their stimulus background."""

    #: The standard deviation of the Gaussian blur, as a visual angle.
    blur_deg: float = 1.5
    #: The time of the frame to use if the stimulus is a video.
    frame_s: float = 0.0
    #: Left, top, width and height of the stimulus on the screen; by default centred and scaled to fit.
    box_px: tuple[float, float, float, float] | None = None
    #: From 0, which leaves only the outlines of the heat map's bands, to 1, which hides the stimulus under them.
    opacity: float = 0.45
    formats: tuple[Literal["png", "pdf", "svg"], ...] = FIGURE_FORMATS

    def __post_init__(self) -> None:
        _check_map_settings("heatmap.", self)
        if not self.formats or not set(self.formats) <= set(FIGURE_FORMATS):
            raise InputError(f"heatmap.formats={list(self.formats)}: expected some of {', '.join(FIGURE_FORMATS)}.")


@dataclass(frozen=True)
class ReplaySettings:
    """Settings of the replay of gaze on the stimulus."""

    #: "each" writes a replay per recording, and "pooled" a moving heat map per stimulus. "both" writes the former, and
    #: the latter for each stimulus with several recordings.
    show: Literal["both", "each", "pooled"] = "both"
    #: The duration of the path behind the gaze point. May be 0.
    path_s: float = 0.7
    #: The duration of the gaze in one frame of the heat map, centred on the frame.
    window_s: float = 0.6
    #: As in `HeatmapSettings`.
    blur_deg: float = 1.5
    box_px: tuple[float, float, float, float] | None = None
    opacity: float = 0.55

    def __post_init__(self) -> None:
        _check_map_settings("replay.", self)
        _require_positive("replay.", path_s=self.path_s or None, window_s=self.window_s)


def _check_map_settings(key_prefix: str, settings: HeatmapSettings | ReplaySettings) -> None:
    min_box_side_px = min(settings.box_px[2:]) if settings.box_px else None
    _require_positive(key_prefix, blur_deg=settings.blur_deg, box_px=min_box_side_px)
    if not 0 <= settings.opacity <= 1:
        raise InputError(f"{key_prefix}opacity={settings.opacity:g}: expected a number from 0 to 1.")

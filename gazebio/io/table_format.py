"""The settings that describe a third-party gaze table."""

from dataclasses import dataclass
from typing import Literal

from gazebio.errors import InputError

SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
GAZE_UNITS = ("deg", "rad", "px", "fraction")


@dataclass(frozen=True)
class TableFormat:
    """The columns and units of a gaze table. The default recognizes gazebio, OpenFace and plain tracks by header."""

    #: Column names, with or without a bracketed unit; for a headerless table, 1-based column numbers.
    time: str | int | None = None
    x: str | int | None = None
    y: str | int | None = None
    #: If set, (x, y, z) is a direction, or a point relative to the eye, in any unit. `z` increases forwards.
    z: str | int | None = None
    #: "s", "ms", "us", "ns", or "auto" to infer it from the sampling rate. A unit in the header takes precedence.
    #: None assumes seconds, if the sampling rate is then plausible.
    time_unit: str | None = None
    #: The sampling rate of a table without a `time` column, or of an OpenFace track of an image sequence.
    rate_hz: float | None = None
    #: "deg" or "rad"; or "px" or "fraction" of a screen or scene-camera image, with the origin at its corner.
    unit: str = "deg"
    width_px: float | None = None
    height_px: float | None = None
    width_mm: float | None = None
    height_mm: float | None = None
    distance_mm: float | None = None
    #: Negate an axis. In a track, x increases to the subject's left (image right), and y increases downwards.
    flip_x: bool = False
    flip_y: bool = False
    #: A validity column, such as a confidence. A sample is valid if its value is in [`valid_min`, `valid_max`].
    valid: str | int | None = None
    valid_min: float | None = None
    valid_max: float | None = None
    #: For a headerless table: the number of lines before the first sample, and the cell delimiter.
    skip_lines: int | None = None
    delimiter: str = ","
    #: The face to read from an OpenFace file that contains several.
    face_id: int | None = None
    #: The right eye's columns; `x` and `y` are then the left eye's. A file may contain either eye, or both.
    right_x: str | int | None = None
    right_y: str | int | None = None
    #: If the file has the column `row_type`, only the rows in which it equals `sample_type` are samples.
    row_type: str | int | None = None
    sample_type: str | int | None = None
    #: A sentinel value of x or y that marks a missing sample, in addition to the built-in ones.
    lost: float | None = None
    #: A column that is positive during a blink.
    blink: str | int | None = None
    #: Whether the angles are azimuth and elevation.
    spherical: bool = False
    #: The eye that `x` and `y` describe, and whether the tracker is head-mounted.
    eye: Literal["left", "right", "cyclopean"] = "cyclopean"
    relative_to_head: bool = False
    #: The file layout. "smi" reads the columns above, or else those of BeGaze's raw data export.
    layout: Literal["columns", "eyelink", "jspsych", "smi"] = "columns"
    #: The trial to read: jsPsych's `trial_index`, or the 1-based position in BeGaze's export.
    trial: int | None = None
    #: A numeric column that changes when the tracker resumes after a pause, which is then not data loss.
    block: str | int | None = None

    def __post_init__(self) -> None:
        if self.time_unit not in (*SECONDS_PER_UNIT, "auto", None):
            raise InputError(f"table.time_unit={self.time_unit}: must be one of {', '.join(SECONDS_PER_UNIT)}, auto.")
        if self.unit not in GAZE_UNITS:
            raise InputError(f"table.unit={self.unit}: must be one of {', '.join(GAZE_UNITS)}.")
        has_timing = self.time or (self.rate_hz or 0) > 0
        if (self.time or self.x or self.y) and not (self.x and self.y and has_timing):
            raise InputError("set all of table.x, table.y and either table.time or table.rate_hz.")
        for first, second in (("right_x", "right_y"), ("row_type", "sample_type")):
            if (getattr(self, first) is None) != (getattr(self, second) is None):
                raise InputError(f"set both table.{first} and table.{second}, or neither.")
        self._check_screen_geometry()
        if len(self.delimiter) != 1:
            raise InputError(f"table.delimiter={self.delimiter!r}: must be one character.")
        for name in ("skip_lines", "rate_hz"):
            if (getattr(self, name) or 0) < 0:
                raise InputError(f"table.{name}={getattr(self, name)}: must not be negative.")

    @property
    def is_third_party(self) -> bool:
        """Whether these settings define the layout, instead of leaving it to be detected from the header."""
        return bool(self.x) or self.layout != "columns"

    @property
    def has_screen_coordinates(self) -> bool:
        """Whether gaze is a position on a screen rather than a direction."""
        return self.unit in ("px", "fraction")

    def _check_screen_geometry(self) -> None:
        if not self.has_screen_coordinates:
            return
        required = ["width_mm", "height_mm", "distance_mm"]
        if self.unit == "px":
            required += ["width_px", "height_px"]
        missing = [f"table.{name}" for name in required if not (getattr(self, name) or 0) > 0]
        if missing:
            raise InputError(f"to convert table.unit={self.unit} to angles, set {', '.join(missing)}.")

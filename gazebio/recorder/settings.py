"""Settings of `gazebio record`. The field names are config keys."""

from dataclasses import dataclass

from gazebio.errors import InputError

_MAX_DURATION_S = 3600


@dataclass(frozen=True)
class RecordSettings:
    """The timing and the order of a session."""

    #: The duration of each calibration and validation dot.
    dot_s: float = 1.6
    #: The duration of an image stimulus.
    image_s: float = 5.0
    #: The duration of the fixation cross before each stimulus.
    cross_s: float = 1.0
    #: With the subject and the session, it determines the order of the stimuli and the dots.
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("dot_s", "image_s", "cross_s"):
            duration_s = getattr(self, name)
            if not 0 < duration_s <= _MAX_DURATION_S:
                raise InputError(f"record.{name}={duration_s:g}: expected seconds above 0, up to {_MAX_DURATION_S}.")

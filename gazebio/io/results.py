"""The result of an operation on one recording, so that one failure does not stop a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from gazebio.errors import InputError
from gazebio.io.manifest import Recording


@dataclass(frozen=True)
class RecordingResult[Value]:
    """The `value` that an operation produced for `recording`, or the `error` that prevented it."""

    recording: Recording
    value: Value | None = None
    #: The message of the `InputError` that the operation raised; empty on success.
    error: str = ""
    #: A condition that is not a failure, such as a video without a face or a track with too little gaze.
    warning: str = ""

    @staticmethod
    def capture[Output](
        recording: Recording, function: Callable[..., Output], *arguments: object
    ) -> RecordingResult[Output]:
        """Call `function(*arguments)` and return its value, or its `InputError`, as the result for `recording`."""
        try:
            return RecordingResult(recording, function(*arguments))
        except InputError as error:
            return RecordingResult(recording, error=str(error))

    @property
    def failed(self) -> bool:
        """Whether there is an `error`. A command exits with status 1 if any of its results failed."""
        return bool(self.error)

    @property
    def reason(self) -> str:
        """The `error` if there is one, otherwise the `warning`."""
        return self.error or self.warning

    def unwrap(self) -> Value:
        """Return `value`, or raise `error` as an `InputError`."""
        if self.failed:
            raise InputError(self.error)
        return cast(Value, self.value)

    def map[Output](self, function: Callable[[Value], Output]) -> RecordingResult[Output]:
        """Return the result of `function(value)`. A failed result keeps its error, and `function` is not called."""
        return RecordingResult.capture(self.recording, lambda: function(self.unwrap()))

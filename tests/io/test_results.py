import pickle
from pathlib import Path

import pytest

from gazebio.errors import InputError
from gazebio.io.manifest import Recording
from gazebio.io.results import RecordingResult

RECORDING = Recording(Path("a.csv"), "a.csv")


def require_positive(value):
    if value <= 0:
        raise InputError(f"value={value} is not positive.")
    return value


def test_map_stops_at_the_first_input_error():
    result = RecordingResult(RECORDING, -2)
    assert result.map(abs).map(require_positive).unwrap() == 2

    failure = result.map(require_positive).map(abs)
    assert failure.failed and failure.value is None and failure.recording == RECORDING
    with pytest.raises(InputError, match="value=-2 is not positive"):
        pickle.loads(pickle.dumps(failure)).unwrap()


def test_capture_does_not_hide_programming_errors():
    with pytest.raises(TypeError):
        RecordingResult.capture(RECORDING, require_positive, "text")


def test_a_warning_is_a_reason_but_not_a_failure():
    result = RecordingResult(RECORDING, warning="too little gaze")
    assert not result.failed
    assert result.reason == "too little gaze"

import cv2
import numpy as np
import pytest

from gazebio import TrackingSettings
from gazebio.recorder.camera_check import CameraChecker
from tests.recorder.media import render_face


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda luma: luma, []),
        (lambda luma: luma // 6, ["Eyes too dark"]),
        (lambda luma: 190 + luma // 4, ["Eyes overexposed"]),
        (lambda luma: cv2.resize(luma, None, fx=0.36, fy=0.36, interpolation=cv2.INTER_AREA), ["Eyes too small"]),
        (np.zeros_like, ["No face found", "Eye size not measured", "Lighting not measured"]),
    ],
)
def test_each_fault_fails_its_own_check(transform, expected):
    luma = transform(cv2.cvtColor(render_face(), cv2.COLOR_RGB2GRAY))
    failures = [check.text for check in CameraChecker(TrackingSettings()).check_frame(luma) if not check.passed]
    assert [text.split(".")[0].split(" (")[0] for text in failures] == expected

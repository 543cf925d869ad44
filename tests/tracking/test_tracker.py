from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from gazebio.geometry.crops import ImageBatch
from gazebio.io.manifest import Recording
from gazebio.io.video import Frame
from gazebio.tracking.batching import FrameBatch
from gazebio.tracking.recording import TrackStream, track_video
from gazebio.tracking.settings import TrackingSettings
from gazebio.tracking.tracker import GazeTracker
from tests.tracking.scenes import render_background, render_face, render_glances, write_test_video

FLOAT32 = TrackingSettings(device="cpu", precision="float32")


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    return write_test_video(tmp_path_factory.mktemp("video") / "clip.avi", render_glances(40))


def test_gaze_does_not_depend_on_core_count(video_path):
    def track_gaze_deg(core_count):
        return TrackStream(Recording(video_path, ""), GazeTracker(TrackingSettings(), core_count)).to_track().gaze_deg

    np.testing.assert_allclose(track_gaze_deg(4), track_gaze_deg(1), atol=0.01)


def test_tensor_cropping_matches_opencv_cropping(monkeypatch):
    """Run the GPU's cropping code on the CPU."""
    images = [*render_glances(12), render_background(), *render_glances(8)]

    def measure_images():
        frames = (Frame(image, index + 1, index / 30) for index, image in enumerate(images))
        [measurements] = GazeTracker(FLOAT32, core_count=1).measure_frames(frames)
        columns = measurements.to_columns()
        return columns["success"], np.degrees([columns["gaze_angle_x"], columns["gaze_angle_y"]])

    expected_success, expected_gaze_deg = measure_images()
    from_array = ImageBatch.from_array
    monkeypatch.setattr(ImageBatch, "from_array", lambda array: from_array(torch.from_numpy(array)))
    monkeypatch.setattr("gazebio.geometry.crops.warp_crops", None)
    success, gaze_deg = measure_images()
    assert expected_success.sum() >= 16
    np.testing.assert_array_equal(success, expected_success)
    np.testing.assert_allclose(gaze_deg, expected_gaze_deg, atol=0.01)


class HostReadCounter(TorchFunctionMode):
    """Counts the calls that would copy a value from a GPU."""

    read_count = 0

    def __torch_function__(self, function, _, args=(), kwargs=None):
        self.read_count += function.__name__ in (
            "numpy",
            "item",
            "tolist",
            "nonzero",
            "__bool__",
            "__int__",
            "__float__",
        )
        return function(*args, **(kwargs or {}))


def test_batch_of_64_frames_needs_fewer_host_reads_than_frames():
    frames = torch.from_numpy(np.stack([render_face(x=240 + 3 * np.sin(index / 3)) for index in range(66)]))
    batch = FrameBatch(ImageBatch.from_array(frames), np.arange(66), np.zeros(66))
    tracker = GazeTracker(FLOAT32, core_count=1)
    tracker.measure_batch(FrameBatch(*(field[:2] for field in batch)))
    with HostReadCounter() as counter:
        measurements = tracker.measure_batch(FrameBatch(*(field[2:] for field in batch)))
    assert measurements.confidence.all()
    assert 0 < counter.read_count <= 40


def test_unusable_gpu_falls_back_to_cpu(video_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda._lazy_init", Mock(side_effect=RuntimeError("The driver is too old.")))
    with pytest.warns(match="on the CPU, because PyTorch cannot use cuda:0"):
        assert track_video(video_path, end_s=0.1).meta["device"] == "cpu"

import pytest

from gazebio.tracking.recording import track_video
from gazebio.tracking.settings import TrackingSettings
from tests.tracking.scenes import write_image_sequence


@pytest.fixture
def track_frames(tmp_path_factory):
    """Return a function that tracks frames as an image sequence, with `TrackingSettings` fields as keywords."""

    def run_tracker(frames, device="cpu", **settings):
        directory = write_image_sequence(tmp_path_factory.mktemp("frames"), frames)
        return track_video(directory, TrackingSettings(device=device, **settings))

    return run_tracker

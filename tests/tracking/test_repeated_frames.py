import numpy as np

from gazebio.geometry.crops import ImageBatch
from gazebio.io.video import read_frames
from gazebio.signals.repeats import detect_repeated_frames
from gazebio.tracking import postprocessing
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.postprocessing import postprocess_rows
from gazebio.tracking.repeated_frames import STATIC_CHANGE, measure_face_changes
from tests.io.clips import write_video
from tests.tracking.scenes import list_masked_indices, make_static_measurements, render_face, render_glances


def detect_in_h264(path, images):
    """Return the indices of the repeated frames of `images` (96, 96) after lossy compression."""
    frames = list(read_frames(write_video(path, images, options={"crf": "20", "preset": "ultrafast"})))
    batch = ImageBatch.from_array(np.stack([frame.luma for frame in frames]))
    changes = measure_face_changes(batch, None, np.tile([[0.0, 0], [96, 96]], (len(frames), 1, 1)))
    assert changes[1:].any()
    times_s = np.array([frame.timestamp_s for frame in frames])
    return np.flatnonzero(detect_repeated_frames(times_s, changes, STATIC_CHANGE)).tolist()


def test_still_viewer_is_distinguished_from_padding_and_freezes_after_compression(tmp_path):
    noise = np.random.default_rng(0).normal(0, 3, (120, 96, 96))
    images = (render_face()[112:208, 192:288] + noise).clip(0, 255).astype(np.uint8)
    assert detect_in_h264(tmp_path / "still.mp4", images) == []
    assert detect_in_h264(tmp_path / "padded.mp4", images[:40].repeat(3, 0)) == [i for i in range(120) if i % 3]
    images[30:100] = images[30]
    frozen_indices = detect_in_h264(tmp_path / "frozen.mp4", images)
    assert set(range(45, 100)) <= set(frozen_indices) <= set(range(31, 100))  # the encoder refines the first frames


def test_track_has_a_row_for_every_repeated_frame(track_frames):
    track = track_frames([frame for frame in render_glances(24) for _ in range(3)])
    assert track.columns["repeated"].tolist() == [0, 1, 1] * 24
    np.testing.assert_array_equal(track.gaze_deg, track.select_samples().gaze_deg.repeat(3, 0))


def test_freeze_has_no_gaze_across_block_boundaries(monkeypatch):
    monkeypatch.setattr(postprocessing, "BLOCK_FRAMES", 100)
    monkeypatch.setattr(postprocessing, "CONTEXT_FRAMES", 70)
    measurements = make_static_measurements(500)
    measurements.face_change[95:400] = 0
    batches = (measurements.select(slice(start, start + 10)) for start in range(0, 500, 10))
    processed = FrameMeasurements.concatenate(list(postprocess_rows(batches, refine=False)))
    assert list_masked_indices(processed) == list(range(95, 400))
    assert set(processed.person) == {1}

import numpy as np
import pytest

from gazebio import Reader
from gazebio.io.images import write_png
from gazebio.io.results import RecordingResult
from gazebio.io.track_writer import write_track
from gazebio.io.video import read_frames
from tests.analysis.tracks import make_track
from tests.io.clips import make_test_image, write_video

TRUNCATION_TIME_S = 0.5


@pytest.fixture
def tracker_calls(monkeypatch):
    """The intervals requested from a fake tracker, whose tracks hold the decoded frame numbers and timestamps."""
    calls = []

    def track_recordings(recordings, *_, **__):
        for recording in recordings:
            calls.append((recording.path.name, recording.start_s, recording.end_s))
            if recording.path.stem == "truncated" and recording.end_s > TRUNCATION_TIME_S:
                yield RecordingResult(recording, error="the video is truncated")
                continue
            frames = list(read_frames(recording.path, start_s=recording.start_s, end_s=recording.end_s))
            times_s = [frame.timestamp_s for frame in frames]
            numbers = [frame.number for frame in frames]
            yield RecordingResult(recording, make_track(np.zeros((len(frames), 2)), timestamp=times_s, frame=numbers))

    monkeypatch.setattr("gazebio.study.tracks.track_recordings", track_recordings)
    return calls


def load_clips(directory, clips):
    rows = "".join(f"{name},{start},{end}\n" for name, start, end in clips)
    (directory / "m.csv").write_text(f"path,start,end\n{rows}")
    return list(Reader().load_tracks(Reader().list_recordings(directory / "m.csv")))


def test_clips_share_one_tracking_pass_and_match_separate_decoding(tmp_path, tracker_calls):
    for name in ("a.mkv", "b.mkv"):
        write_video(tmp_path / name, [make_test_image(0)] * 12, "ffv1", times_ms=range(1400, 2600, 100))
    clips = [("a.mkv", 0.5, 0.9), ("b.mkv", 0.1, 0.3), ("a.mkv", 0.2, 0.5), ("b.mkv", 0.3, 0.7)]
    results = load_clips(tmp_path, clips)
    assert tracker_calls == [("a.mkv", 0.2, 0.9), ("b.mkv", 0.1, 0.7)]
    for (name, start_s, end_s), result in zip(clips, results, strict=True):
        expected_frames = read_frames(tmp_path / name, start_s=start_s, end_s=end_s)
        assert list(result.value.columns["frame"]) == [frame.number for frame in expected_frames]


def test_clip_that_ends_before_a_truncation_is_loaded(tmp_path, tracker_calls):
    write_video(tmp_path / "truncated.mkv", [make_test_image(0)] * 10, "ffv1", times_ms=range(0, 1000, 100))
    early, late = load_clips(tmp_path, [("truncated.mkv", 0, 0.3), ("truncated.mkv", 0.3, 0.9)])
    assert len(early.value) == 3
    assert "truncated" in late.error


@pytest.mark.parametrize("name", ["a.mp4", "a.csv", "%d.png"])
def test_end_time_far_past_the_recording_fails_that_clip(tmp_path, tracker_calls, name):
    write_video(tmp_path / "a.mp4", [make_test_image(0)] * 3)
    write_track(tmp_path / "a.csv", [make_track(np.zeros((3, 2))).columns], {})
    write_png(tmp_path / "1.png", make_test_image(0))
    valid, invalid = load_clips(tmp_path, [(name, 0, 1), (name, 0, "00:20:00")])
    assert len(valid.value)
    assert 'line 3: end "00:20:00" is at 1200 s' in invalid.error
    assert "twenty minutes" in invalid.error

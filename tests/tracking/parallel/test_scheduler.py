from gazebio.io.manifest import Recording
from gazebio.tracking.parallel.scheduler import track_recordings
from tests.tracking.scenes import render_glances, write_test_video


def test_track_recordings_keeps_the_order(tmp_path):
    path = write_test_video(tmp_path / "clip.avi", render_glances(40))
    recordings = [Recording(path, "a"), Recording(tmp_path / "missing.mp4", "b"), Recording(path, "c", end_s=0.1)]
    full, missing, short = results = list(track_recordings(recordings))
    assert [result.recording for result in results] == recordings
    assert len(full.unwrap()) == 40
    assert missing.failed
    assert len(short.unwrap()) == 3

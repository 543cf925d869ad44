import av
import numpy as np
import pytest
from PIL import Image

from gazebio import InputError
from gazebio.io.images import read_image
from gazebio.io.video import read_frames
from gazebio.recorder.stimuli import find_stimuli
from gazebio.recorder.transcoding import is_browser_compatible
from tests.recorder.media import RATE_HZ, read_binary_code, render_face, write_numbered_clip


def store_stimulus(path):
    [source] = find_stimuli(path, [])
    stored_path = path.with_name("stored" + source.suffix)
    source.write(stored_path)
    return stored_path


@pytest.mark.parametrize(
    ("name", "codec", "audio_codec"),
    [("clip.mpg", "mpeg2video", "mp2"), ("clip.avi", "mpeg4", "pcm_s16le"), ("clip.mp4", "h264", "ac3")],
)
def test_conversion_keeps_every_frame_and_the_sound_in_sync(tmp_path, name, codec, audio_codec):
    stored_path = store_stimulus(write_numbered_clip(tmp_path / name, 1, codec, audio_codec))
    assert is_browser_compatible(stored_path)
    frames = list(read_frames(stored_path))
    assert [read_binary_code(frame.luma) for frame in frames] == list(range(1, RATE_HZ + 1))
    np.testing.assert_allclose([frame.timestamp_s for frame in frames], np.arange(RATE_HZ) / RATE_HZ, atol=1e-3)
    with av.open(stored_path) as container:
        tone_frame = next(frame for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.2)
    assert tone_frame.time == pytest.approx(0.5, abs=0.04)


def test_compatible_clip_is_copied_unchanged(tmp_path):
    path = write_numbered_clip(tmp_path / "clip.mp4", 0.2, "h264", "aac")
    assert store_stimulus(path).read_bytes() == path.read_bytes()


def test_tiff_becomes_png(tmp_path):
    Image.fromarray(render_face()).save(tmp_path / "face.tif")
    stored_path = store_stimulus(tmp_path / "face.tif")
    assert stored_path.suffix == ".png"
    np.testing.assert_array_equal(read_image(stored_path, colour=True), render_face())


@pytest.mark.parametrize("name", ["broken.mp4", "broken.mpg", "broken.png", "broken.tif"])
def test_undecodable_file_is_rejected_by_name(tmp_path, name):
    (tmp_path / name).write_bytes(b"not media")
    with pytest.raises(InputError, match=name):
        store_stimulus(tmp_path / name)


def test_truncated_clip_is_rejected(tmp_path):
    path = write_numbered_clip(tmp_path / "clip.mkv", 2, "mpeg4")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        store_stimulus(path)


def test_duplicate_labels_are_rejected(stimuli):
    (stimuli / "First.jpg").touch()
    with pytest.raises(InputError, match="same stimulus label"):
        find_stimuli(stimuli, [])


def test_study_inside_the_stimulus_directory_is_skipped(stimuli):
    (stimuli / "study").mkdir()
    (stimuli / "study/recording.webm").touch()
    assert [source.label for source in find_stimuli(stimuli, [stimuli / "study"])] == ["first", "second"]

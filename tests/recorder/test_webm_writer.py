import shutil

import av
import numpy as np
import pytest

from gazebio.io.video import read_frames, read_timeline_s
from gazebio.recorder.webm_writer import WebmWriter

FRAME_COUNT = 10


@pytest.fixture(scope="module")
def vp9_frames(tmp_path_factory):
    images = np.random.default_rng(0).integers(0, 256, (FRAME_COUNT, 48, 64), np.uint8)
    with av.open(tmp_path_factory.mktemp("vp9") / "unused.webm", "w") as container:
        stream = container.add_stream(
            "libvpx-vp9", 30, {"lag-in-frames": "0", "deadline": "realtime"}, width=64, height=48
        )
        frames = [av.VideoFrame.from_ndarray(image, format="gray") for image in images]
        return [bytes(packet) for frame in frames for packet in stream.encode(frame)]


def write_frames(writer, frames, first_index=0):
    for index, data in enumerate(frames, first_index):
        writer.write_frame(40 * index, data, is_keyframe=index == 0)


def test_file_of_a_killed_process_lacks_only_the_latest_frame(tmp_path, vp9_frames):
    writer = WebmWriter(tmp_path / "video.webm", 64, 48)
    write_frames(writer, vp9_frames)
    shutil.copy(writer.path, tmp_path / "killed.webm")
    timestamps_s = [frame.timestamp_s for frame in read_frames(tmp_path / "killed.webm")]
    assert timestamps_s == pytest.approx(0.04 * np.arange(FRAME_COUNT - 1))
    assert writer.written_until_s == pytest.approx(timestamps_s[-1])

    writer.close()
    assert len(list(read_frames(writer.path))) == FRAME_COUNT
    assert read_timeline_s(writer.path) == pytest.approx((0, 0.36), abs=0.04)


def test_failed_write_leaves_an_intact_file(tmp_path, vp9_frames):
    resource = pytest.importorskip("resource")
    writer = WebmWriter(tmp_path / "video.webm", 64, 48)
    write_frames(writer, vp9_frames[:5])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (writer.path.stat().st_size + 50, limits[1]))
    try:
        with pytest.raises(OSError):
            write_frames(writer, vp9_frames[5:], first_index=5)
        writer.close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(list(read_frames(writer.path))) == 4


def test_existing_file_is_not_replaced(tmp_path):
    (tmp_path / "video.webm").write_text("earlier")
    with pytest.raises(FileExistsError):
        WebmWriter(tmp_path / "video.webm", 64, 48)
    assert (tmp_path / "video.webm").read_text() == "earlier"

import socket
import subprocess
import sys
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from gazebio.errors import InputError, TruncatedVideoError
from gazebio.io.video import count_frames, read_frames
from tests.io.clips import make_test_image, write_video

IMAGES = [make_test_image(index) for index in range(30)]
NOISE_IMAGES = list(np.random.default_rng(0).integers(0, 256, (30, 64, 96), np.uint8))


def compute_luma_error(frame, expected) -> float:
    """Return the mean absolute error, reading luma as full range or limited range, whichever fits better."""
    full_range = frame.luma.astype(float)
    limited_range = (full_range - 16) * 255 / 219
    return min(np.abs(luma - expected).mean() for luma in (full_range, limited_range))


def read_until_truncation(path) -> list:
    frames = []
    with pytest.raises(TruncatedVideoError, match="truncated or damaged"):
        frames.extend(read_frames(path))
    return frames


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("Zoë, 試験 (2) 100%d.MP4", "h264", "yuv420p"),
        ("a.mov", "prores", "yuv422p10le"),
        ("a.webm", "libvpx", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.avi", "h264", "yuv420p"),
        ("a.avi", "rawvideo", "yuyv422"),
        ("a.avi", "rawvideo", "bgr24"),
        ("a.mkv", "h264", "yuv420p10le"),
        ("a.mkv", "ffv1", "gray"),
        ("a.mkv", "ffv1", "gray16le"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.mpg", "mpeg2video", "yuv420p"),
        ("a.ts", "h264", "yuv420p"),
    ],
)
def test_every_codec_gives_the_same_frames_and_timestamps(tmp_path, name, codec, pixel_format):
    path = write_video(tmp_path / name, IMAGES, codec, pixel_format=pixel_format)
    frames = list(read_frames(path))
    assert [frame.number for frame in frames] == list(range(1, 31))
    np.testing.assert_allclose(np.diff([frame.timestamp_s for frame in frames]), 0.04, atol=1e-3)
    assert max(map(compute_luma_error, frames, IMAGES, strict=False)) < 2.5
    assert [frame.number for frame in read_frames(path, start_s=0.4, end_s=0.6)] == [11, 12, 13, 14, 15]


def test_non_utf8_metadata_is_ignored(tmp_path):
    path = write_video(tmp_path / "a.avi", IMAGES, "mjpeg", pixel_format="yuvj420p")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Zoë ".encode("cp1252")))
    assert len(list(read_frames(path))) == 30


def test_luma_is_a_view_of_the_decoder_plane_and_stays_valid(tmp_path):
    path = write_video(tmp_path / "a.mp4", NOISE_IMAGES)
    frames = list(read_frames(path, thread_count=2))
    with av.open(str(path)) as container:
        expected = [frame.to_ndarray()[:64].copy() for frame in container.decode(video=0)]
    np.testing.assert_array_equal([frame.luma for frame in frames], expected)
    assert not frames[0].luma.flags.owndata


@pytest.mark.parametrize("is_flipped", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_rotation_and_flip_are_applied(tmp_path, degrees, is_flipped):
    (frame,) = read_frames(
        write_video(tmp_path / "a.mp4", IMAGES[:1], display_rotation=(degrees, is_flipped)), colour=True
    )
    expected = np.rot90(IMAGES[0], degrees // 90)[:, :: -1 if is_flipped else 1]
    assert compute_luma_error(frame, expected) < 2.5
    assert np.abs(frame.rgb[..., 1] - expected.astype(float)).mean() < 2.5


def test_variable_frame_rate_keeps_container_timestamps(tmp_path):
    times_ms = [0, 18, 51, 304, 337, 400]
    frames = read_frames(write_video(tmp_path / "a.webm", IMAGES[:6], "libvpx", times_ms=times_ms))
    assert [round(1000 * frame.timestamp_s) for frame in frames] == times_ms


def test_timestamps_continue_after_clock_reset(tmp_path):
    path = write_video(tmp_path / "a.ts", IMAGES, options={"bf": "0"})
    path.write_bytes(path.read_bytes() * 2)
    times_s = []
    with suppress(TruncatedVideoError):  # concatenation also breaks the continuity counter
        times_s.extend(frame.timestamp_s for frame in read_frames(path))
    np.testing.assert_allclose(np.diff(times_s), [0.04] * 59)


def test_odd_sizes_and_non_square_pixels(tmp_path):
    (frame,) = read_frames(write_video(tmp_path / "odd.mkv", [make_test_image(0, 97, 63)], "ffv1"))
    assert compute_luma_error(frame, make_test_image(0, 97, 63)) < 1
    (frame,) = read_frames(
        write_video(tmp_path / "wide.mp4", [make_test_image(0)[:, ::2]], pixel_aspect_ratio=Fraction(2))
    )
    assert compute_luma_error(frame, make_test_image(0)) < 4


def test_interlaced_frames_keep_only_the_top_field(tmp_path):
    interlaced = make_test_image(0)
    interlaced[1::2] = make_test_image(10)[1::2]
    options = {"x264-params": "tff=1", "crf": "5"}
    (frame,) = read_frames(write_video(tmp_path / "a.mp4", [interlaced], options=options))
    assert (
        compute_luma_error(frame, make_test_image(0)) < 2 < np.abs(interlaced - make_test_image(0).astype(float)).mean()
    )


def test_resolution_change_is_letterboxed_to_the_first_size(tmp_path):
    images = [make_test_image(0), make_test_image(0).repeat(2, 0).repeat(2, 1), make_test_image(0, 32, 64)]
    data = b"".join(write_video(tmp_path / "segment.h264", [image] * 3).read_bytes() for image in images)
    (tmp_path / "a.h264").write_bytes(data)
    frames = list(read_frames(tmp_path / "a.h264"))
    assert [frame.luma.shape for frame in frames] == [(64, 96)] * 9
    assert compute_luma_error(frames[4], make_test_image(0)) < 2.5
    assert compute_luma_error(frames[8]._replace(luma=frames[8].luma[:, 32:64]), make_test_image(0, 32, 64)) < 2.5


@pytest.mark.parametrize("options", [{"g": "7"}, {"x264-params": "keyint=8:open-gop=1:scenecut=0:b-adapt=0"}])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_time_range_gives_the_same_frames_as_a_full_read(tmp_path, suffix, options):
    path = write_video(tmp_path / f"a{suffix}", IMAGES, options=options)
    all_frames = list(read_frames(path))
    for start in range(28):
        clip = list(read_frames(path, start_s=start * 0.04, end_s=(start + 2) * 0.04))
        assert [frame[1:3] for frame in clip] == [frame[1:3] for frame in all_frames[start : start + 2]]
        np.testing.assert_array_equal(clip[0].luma, all_frames[start].luma)
    with pytest.raises(InputError, match="no frame from 5 s"):
        next(read_frames(path, start_s=5))


@pytest.mark.parametrize(
    ("name", "codec", "muxer_options"),
    [
        ("a.mp4", "h264", {"movflags": "faststart"}),
        ("a.mp4", "h264", {"movflags": "empty_moov", "frag_duration": "200000"}),
        ("a.mkv", "h264", None),
        ("a.webm", "libvpx", {"live": "1"}),
        ("a.avi", "mpeg4", None),
        ("a.wmv", "wmv2", None),
        ("a.ts", "h264", None),
        ("a.mpg", "mpeg2video", None),
    ],
)
def test_truncated_video_yields_its_frames_and_then_raises(tmp_path, name, codec, muxer_options):
    path = write_video(tmp_path / name, NOISE_IMAGES, codec, muxer_options=muxer_options)
    all_frames = list(read_frames(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 + 1])
    frames = read_until_truncation(path)
    assert 3 < len(frames) < 30
    np.testing.assert_array_equal(frames[2].luma, all_frames[2].luma)
    assert len(list(read_frames(path, end_s=0.08))) == 2


def test_proprietary_mp4_trailer_is_not_truncation(tmp_path):
    path = write_video(tmp_path / "a.mp4", IMAGES)
    path.write_bytes(path.read_bytes() + b"\0\0\x01\x0aImage_UTC_Data1700000000SEFT")
    assert len(list(read_frames(path))) == count_frames(path) == 30


def test_corrupted_files_yield_frames_or_raise_input_error(tmp_path):
    rng = np.random.default_rng(1)
    error_count = 0
    for name, codec in [("a.mp4", "h264"), ("a.webm", "libvpx"), ("a.avi", "mpeg4"), ("a.ts", "h264")]:
        path = write_video(tmp_path / name, IMAGES[:8], codec)
        data = np.frombuffer(path.read_bytes(), np.uint8)
        for _ in range(40):
            damaged = data.copy()
            damaged[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
            path.write_bytes(damaged.tobytes())
            try:
                assert len({frame.luma.shape for frame in read_frames(path)}) == 1
            except InputError as error:
                assert str(error).startswith(str(path))
                error_count += 1
    assert error_count > 20


@pytest.mark.parametrize("content", [None, b"", b"path,subject\n" * 50])
def test_non_video_raises_before_the_first_frame(tmp_path, content):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="no such file|cannot be opened as a video") as caught:
        next(read_frames(tmp_path / "a.mp4"))
    assert not isinstance(caught.value, TruncatedVideoError)
    assert count_frames(tmp_path / "a.mp4") is None


def test_playlists_and_urls_are_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "real.ts", IMAGES)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"127.0.0.1:{server.getsockname()[1]}"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        (tmp_path / "remote.m3u8").write_text(playlist.format(f"http://{address}/a.ts"))
        (tmp_path / "local.m3u8").write_text(playlist.format("real.ts"))
        (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.ts\n")
        for name in ("remote.m3u8", "local.m3u8", "list.mp4", f"http://{address}/a.mp4"):
            with pytest.raises(InputError):
                next(read_frames(Path(name)))
        with pytest.raises(BlockingIOError):
            server.accept()
    (tmp_path / "real.ts").rename("concat:x.ts")
    assert len(list(read_frames(Path("concat:x.ts")))) == 30


def test_frames_above_the_pixel_limit_are_rejected(tmp_path):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W12000 H9000 F25:1 C420\nFRAME\n")
    (tmp_path / "huge.pgm").write_bytes(b"P5 12000 9000 255\n")
    for name in ("huge.y4m", "huge.pgm"):
        with pytest.raises(InputError, match="12000x9000 exceeds the limit"):
            next(read_frames(tmp_path / name))


def test_images_are_upright_and_8_bit(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(IMAGES[0])).save(tmp_path / "phone.JPG", exif=exif, quality=95)
    Image.fromarray(IMAGES[0].astype(np.uint16) * 257).save(tmp_path / "16_bit.png")
    for name in ("phone.JPG", "16_bit.png"):
        (frame,) = read_frames(tmp_path / name)
        assert compute_luma_error(frame, IMAGES[0]) < 1


def test_image_sequence_is_read_in_natural_order(tmp_path):
    for index in range(12):
        Image.fromarray(IMAGES[index]).save(tmp_path / f"f{index}.png")
    for path in (tmp_path, tmp_path / "f%d.png"):
        frames = list(read_frames(path, sequence_fps=10, start_s=0.1))
        np.testing.assert_array_equal([frame.luma for frame in frames], IMAGES[1:12])
        assert frames[-1][1:3] == (12, 1.1)
    (tmp_path / "f5.png").write_bytes(b"")
    with pytest.raises(TruncatedVideoError, match="f5.png"):
        list(read_frames(tmp_path))


def test_video_module_imports_no_slow_library():
    code = (
        "import sys, gazebio.io.video, gazebio.io.paths; print({'torch', 'pandas', 'cv2', 'pyarrow'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_real_recordings_have_their_rotation_and_timestamps(shared_data):
    assert next(read_frames(shared_data / "videos/phone_rotated.mp4")).luma.shape == (848, 480)
    times_s = [frame.timestamp_s for frame in read_frames(shared_data / "videos/browser_no_face.webm")]
    assert min(np.diff(times_s)) == 0

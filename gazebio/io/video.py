"""Reading the frames of a video, an image or an image sequence: upright, with square pixels and true timestamps."""

import math
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from gazebio.errors import InputError, TruncatedVideoError
from gazebio.io.containers import is_truncated
from gazebio.io.images import MAX_FRAME_PIXELS, check_frame_size, list_image_files, read_image
from gazebio.io.video_decoder import VideoDecoder
from gazebio.io.video_pixels import FrameConverter, letterbox_image
lazy from gazebio.io.unsupported import build_undecodable_file_error

DEFAULT_SEQUENCE_FPS = 30.0
#: Subtracted from both ends of a time range, so that rounding cannot move a frame that lies exactly on one.
BOUNDARY_TOLERANCE_S = 5e-7

# Playlist demuxers are excluded, because they would open other files or network connections.
_DEMUXERS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegts,mpegvideo,mxf,dv,nut,ivf,gif,yuv4mpegpipe,h264,hevc,m4v,mjpeg"
_DEMUXER_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": f"{_DEMUXERS},jpeg_pipe"}
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_PIXELS)}


class Frame(NamedTuple):
    #: uint8 (height, width); read-only, since it is often a view of the decoder's memory. Limited-range luma
    #: (16 to 235) is not expanded, because the networks are invariant to brightness and contrast.
    luma: np.ndarray
    #: Counted from 1 at the start of the file, even if a time range is read.
    number: int
    timestamp_s: float
    #: uint8 (height, width, 3), if read with `colour=True`.
    rgb: np.ndarray | None = None


def read_frames(
    path: Path,
    *,
    start_s: float | None = None,
    end_s: float | None = None,
    seek: bool = False,
    thread_count: int = 1,
    colour: bool = False,
    sequence_fps: float = DEFAULT_SEQUENCE_FPS,
    stream: int = 0,
) -> Generator[Frame]:
    """Yield the frames in [`start_s`, `end_s`), in seconds from the start of the file, all with the first one's size.

    `path` is a video, an image, a directory of images, or a pattern such as `frames/%04d.png`. `stream` is the index
    among the file's video streams. Raises `InputError` before the first frame, or `TruncatedVideoError` after the last
    decodable one.

    `seek` jumps to `start_s` using the container's index. That takes constant time, but frame numbers are then
    meaningless, and in some files it lands too late or on frames that decode incorrectly.
    """
    time_range_s = (-math.inf if start_s is None else start_s, math.inf if end_s is None else end_s)
    image_paths = list_image_files(path) if os.path.exists(path.parent) else []
    if image_paths:
        frames = _read_image_frames(image_paths, time_range_s, colour, sequence_fps)
    else:
        frames = _read_video_frames(path, time_range_s, colour, thread_count, seek, stream)

    first_frame = next(frames, None)
    if first_frame is None:
        has_range = start_s is not None or end_s is not None
        range_text = f" from {start_s or 0:g} s to {time_range_s[1]:g} s" if has_range else ""
        raise InputError(f"{path}: no frame{range_text} can be decoded.")
    shape = first_frame.luma.shape
    for frame in chain([first_frame], frames):
        if frame.luma.shape != shape:
            rgb = None if frame.rgb is None else letterbox_image(frame.rgb, shape)
            frame = frame._replace(luma=letterbox_image(frame.luma, shape), rgb=rgb)
        yield frame


def count_frames(path: Path) -> int | None:
    """Return an estimate of the frame count from the header, or None if it has none or cannot be read."""
    image_paths = list_image_files(path)
    if image_paths:
        return len(image_paths)
    try:
        with open_video(path) as (container, stream):
            # Containers other than MP4 may store a placeholder as the count.
            if container.format.name.startswith("mov") and stream.frames:
                return stream.frames
            duration_s = (container.duration or 0) / av.time_base
            return round(duration_s * (stream.average_rate or 0)) or None
    except InputError:
        return None


def read_timeline_s(path: Path) -> tuple[float, float] | None:
    """Return a video's first timestamp and its duration from the header, or None if there is no duration."""
    with suppress(InputError), open_video(path) as (container, _):
        if container.duration:
            return (container.start_time or 0) / av.time_base, container.duration / av.time_base
    return None


def read_stream_sizes(path: Path) -> list[str]:
    """Return the size of each video stream, such as "1280x720"; an empty list if `path` is not a video."""
    with suppress(InputError), open_video(path) as (container, _):
        codecs = [stream.codec_context for stream in _list_video_streams(container)]
        return [f"{codec.width}x{codec.height}" if codec else "unknown" for codec in codecs]
    return []


def _read_image_frames(
    paths: list[Path], time_range_s: tuple[float, float], colour: bool, fps: float
) -> Iterator[Frame]:
    """Yield the readable images in the time range, and then raise the first error, if there was one."""
    start_s, end_s = time_range_s
    indices = [index for index in range(len(paths)) if start_s <= index / fps < end_s]
    errors = []
    for index in indices:
        try:
            luma = read_image(paths[index])
            rgb = read_image(paths[index], colour=True) if colour else None
        except InputError as error:
            errors.append(str(error))
        else:
            yield Frame(luma, index + 1, index / fps, rgb)
    if errors:
        error_type = InputError if len(errors) == len(indices) else TruncatedVideoError
        raise error_type(errors[0])


def _read_video_frames(
    path: Path, time_range_s: tuple[float, float], colour: bool, thread_count: int, seek: bool, stream_index: int
) -> Iterator[Frame]:
    """Yield the decodable frames in the time range, and then raise `TruncatedVideoError` if there was damage."""
    with open_video(path, stream_index) as (container, stream):
        stream.codec_context.options = dict(_DECODER_OPTIONS)
        stream.codec_context.thread_count = thread_count
        stream.codec_context.thread_type = "AUTO"
        origin_s = (container.start_time or 0) / av.time_base
        start_s, end_s = (origin_s + bound_s - BOUNDARY_TOLERANCE_S for bound_s in time_range_s)
        decoder = VideoDecoder(container, stream, fallback_fps=DEFAULT_SEQUENCE_FPS)
        converter = None
        last_timestamp_s = None
        for av_frame, number, timestamp_s in decoder.decode_frames(start_s, seek=seek):
            if timestamp_s >= end_s:
                break
            converter = converter or FrameConverter(path, stream, av_frame)
            rgb = converter.convert_to_rgb(av_frame) if colour else None
            yield Frame(converter.convert_to_luma(av_frame), number, timestamp_s, rgb)
            last_timestamp_s = timestamp_s
        else:
            decoder.is_damaged |= is_truncated(path, container.format.name)
        if decoder.is_damaged and last_timestamp_s is not None:
            raise TruncatedVideoError(
                f"{path}: the video is truncated or damaged; its last decodable frame is at {last_timestamp_s:.2f} s."
            )


@contextmanager
def open_video(path: Path, stream_index: int = 0) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a local video file, and yield it with its video stream `stream_index`. Raises `InputError` if it cannot."""
    if os.path.isdir(path):
        raise InputError(f"{path}: the directory contains no images.")
    if not os.path.isfile(path):
        raise InputError(f"{path}: no such file (only local files are read).")
    try:
        # The prefix keeps FFmpeg from reading a file name such as "rtsp:x.mp4" as a URL.
        container = av.open(f"file:{path}", "r", options=_DEMUXER_OPTIONS | _DECODER_OPTIONS)
    except (av.FFmpegError, OSError) as error:
        raise build_undecodable_file_error(path, error.strerror) from error
    with container:
        streams = _list_video_streams(container)
        if streams and stream_index >= len(streams):
            raise InputError(f"{path}: stream={stream_index} does not exist; choose from 0 to {len(streams) - 1}.")
        if not streams or streams[stream_index].codec_context is None:
            raise InputError(f"{path}: contains no video stream in a supported codec.")
        stream = streams[stream_index]
        check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        yield container, stream


def _list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams of `container`, without cover art."""
    return [stream for stream in container.streams.video if not stream.disposition & av.stream.Disposition.attached_pic]

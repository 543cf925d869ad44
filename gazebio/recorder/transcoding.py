"""Conversion of a clip that browsers cannot play to H.264 and AAC in MP4."""

import heapq
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from gazebio.io.files import write_atomically
from gazebio.io.video import Frame, open_video, read_frames

#: By file suffix: FFmpeg's name for the container, and the video and audio codecs that all major browsers play in it.
_BROWSER_FORMATS = {
    ".mp4": ("mov", ("h264",), ("aac", "mp3")),
    ".webm": ("matroska", ("vp8", "vp9"), ("opus", "vorbis")),
}
# Visually lossless. The conversion from RGB uses BT.601, but players assume BT.709 for untagged HD video.
_ENCODER_OPTIONS = {"preset": "veryfast", "crf": "17", "colorspace": "smpte170m"}
_TIME_BASE = Fraction(1, 90_000)
_AUDIO_RATE_HZ = 48_000


def is_browser_compatible(path: Path) -> bool:
    """Return whether browsers play the video `path` as it is, with its sound."""
    if path.suffix.lower() not in _BROWSER_FORMATS:
        return False
    container_name, video_codecs, audio_codecs = _BROWSER_FORMATS[path.suffix.lower()]
    with open_video(path) as (container, stream):
        audio_decoders = [audio.codec_context for audio in container.streams.audio]
        return (
            container.format.name.startswith(container_name)
            and stream.codec_context.codec.canonical_name in video_codecs
            and (container.start_time or 0) <= 0  # browsers disagree on the time 0 of a later start
            and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and all(decoder and decoder.codec.canonical_name in audio_codecs for decoder in audio_decoders)
        )


def transcode_clip(source: Path, destination: Path) -> None:
    """Write `source` to `destination` deinterlaced, upright and with square pixels, with its first audio stream."""
    frames = read_frames(source, colour=True, thread_count=0)
    first_frame = next(frames)
    origin_s = first_frame.timestamp_s
    with (
        open_video(source) as (input_container, input_stream),
        write_atomically(destination) as temporary_path,
        av.open(f"file:{temporary_path}", "w", format="mp4") as container,
    ):
        video_stream = container.add_stream("h264", input_stream.guessed_rate, options=dict(_ENCODER_OPTIONS))
        height, width = first_frame.luma.shape
        # 4:2:0 chroma subsampling requires an even size.
        video_stream.codec_context.width = width + width % 2
        video_stream.codec_context.height = height + height % 2
        video_stream.codec_context.time_base = _TIME_BASE
        packet_sources = [_encode_video(video_stream, chain([first_frame], frames), origin_s)]
        if input_container.streams.audio:
            audio_stream = container.add_stream("aac", _AUDIO_RATE_HZ, layout="stereo")
            packet_sources.append(_encode_audio(audio_stream, input_container, origin_s))
        for packet in heapq.merge(*packet_sources, key=lambda packet: (packet.dts or 0) * packet.time_base):
            container.mux(packet)


def _encode_video(stream: av.VideoStream, frames: Iterator[Frame], origin_s: float) -> Iterator[av.Packet]:
    pts = -1
    for _, _, timestamp_s, rgb in frames:
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
        pts = max(round((timestamp_s - origin_s) / _TIME_BASE), pts + 1)  # MP4 forbids duplicate timestamps
        frame.pts = pts
        frame.time_base = _TIME_BASE
        yield from stream.encode(frame)
    yield from stream.encode()


def _encode_audio(stream: av.AudioStream, container: InputContainer, origin_s: float) -> Iterator[av.Packet]:
    """Yield the audio of `container` from the timestamp `origin_s` on, which becomes time 0."""
    for frame in container.decode(audio=0):
        if frame.pts is not None:
            frame.pts -= round(origin_s / frame.time_base)
        if frame.pts is None or frame.pts >= 0:
            yield from stream.encode(frame)
    yield from stream.encode()

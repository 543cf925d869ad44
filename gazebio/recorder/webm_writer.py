"""Writing the browser's encoded camera frames to a WebM file as they arrive."""

import os
from fractions import Fraction
from pathlib import Path

import av

from gazebio.errors import InputError
from gazebio.io.files import make_directory

# The muxer buffers one cluster. With a cluster per frame, the file lacks only the latest frame, and is always valid.
_MUXER_OPTIONS = {"cluster_time_limit": "0", "flush_packets": "1"}
_TIME_BASE = Fraction(1, 1000)


class WebmWriter:
    """Writes VP9 frames of `width` x `height` to `path`, which must not exist. The frames are not re-encoded."""

    def __init__(self, path: Path, width: int, height: int) -> None:
        make_directory(path.parent)
        path.touch(0o660, exist_ok=False)
        self.path = path
        #: The timestamp of the latest frame in the file.
        self.written_until_s = 0.0
        self._last_timestamp_ms = -1
        self._valid_size_bytes = 0
        self._is_failed = False
        self._container = av.open(f"file:{path}", "w", format="webm", container_options=dict(_MUXER_OPTIONS))
        self._stream = self._container.add_mux_stream("vp9", width=width, height=height)

    def write_frame(self, timestamp_ms: int, data: bytes, *, is_keyframe: bool) -> None:
        """Append a frame. Timestamps start at 0 and increase."""
        if not data or timestamp_ms <= self._last_timestamp_ms:
            raise InputError(f"{self.path}: the frame at {timestamp_ms} ms is empty or out of order.")
        packet = av.Packet(data)
        packet.stream = self._stream
        packet.time_base = _TIME_BASE
        packet.pts = timestamp_ms
        packet.dts = timestamp_ms
        packet.is_keyframe = is_keyframe
        try:
            self._container.mux(packet)
        except OSError:
            self._is_failed = True
            raise
        self._valid_size_bytes = self.path.stat().st_size
        self.written_until_s = self._last_timestamp_ms / 1000
        self._last_timestamp_ms = timestamp_ms

    def sync(self) -> None:
        """Make the frames up to `written_until_s` durable."""
        with self.path.open("r+b") as file:
            os.fsync(file.fileno())

    def close(self) -> None:
        """Write the duration and the index. If the disk is full, keep only the complete frames.

        A file that ends at its first frame is deleted.
        """
        try:
            self._container.close()
        except OSError:
            self._is_failed = True
        if self._is_failed:
            os.truncate(self.path, self._valid_size_bytes)
        if self.written_until_s <= 0:
            self.path.unlink(missing_ok=True)

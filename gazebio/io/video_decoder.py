"""Decoding a video stream, with frame numbers and non-decreasing timestamps, continuing past damaged packets."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av
from av.container import InputContainer

_CLOCK_RESET_S = 0.5  # a larger step back in time is a restart of the stream's clock
_VP8_SHOW_FRAME_BIT = 0x10  # of a packet's first byte


class VideoDecoder:
    """Decodes `stream`, setting `is_damaged` when it skips damage. `fallback_fps` applies if it has no frame rate."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, *, fallback_fps: float) -> None:
        self.is_damaged = False
        self._container = container
        self._stream = stream
        self._frame_interval_s = 1 / float(stream.guessed_rate or fallback_fps)
        self._demuxed_pts: list[int] = []  # of the visible frames that `_skip_to_keyframe` has read

    def decode_frames(self, start_s: float, *, seek: bool) -> Iterator[tuple[av.VideoFrame, int, float]]:
        """Yield each frame from the timestamp `start_s` on, with its number and its timestamp in seconds.

        Damage before `start_s` is ignored. With `seek`, the numbers are meaningless.
        """
        start_pts = start_s / (self._stream.time_base or 1)
        if seek:
            with suppress(av.FFmpegError):  # decoding from the beginning also gets there
                self._container.seek(int(start_pts), stream=self._stream)
        # In other containers packets do not map one-to-one to frames, so earlier frames are counted by decoding them.
        can_skip = start_s > 0 and not seek and self._container.format.name.startswith(("mov", "matroska"))
        packets = self._skip_to_keyframe(start_pts) if can_skip else self._demux_packets()

        number = 0
        has_started = False
        for frame, timestamp_s in self._assign_timestamps(self._decode_packets(packets)):
            if not has_started and timestamp_s >= start_s:
                has_started = True
                self.is_damaged = False
                if can_skip and frame.pts is not None:
                    number = sum(pts < frame.pts for pts in self._demuxed_pts)
            number += 1
            if has_started:
                self.is_damaged |= frame.is_corrupt
                yield frame, number, timestamp_s

    def _assign_timestamps(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yield non-decreasing timestamps. Where the clock is missing or restarts, they advance at the frame rate."""
        time_base = self._stream.time_base or 1
        interval_s = self._frame_interval_s
        # These containers store only decoding timestamps, which B-frames delay by a constant.
        uses_dts = self._container.format.name in ("avi", "asf")
        offset_s = None if uses_dts else 0.0
        timestamp_s = -interval_s
        for index, frame in enumerate(frames):
            ticks = frame.dts if uses_dts else frame.best_effort_timestamp
            if ticks is None:
                timestamp_s += interval_s
            else:
                stream_time_s = ticks * time_base.numerator / time_base.denominator
                if offset_s is None:
                    offset_s = -min(stream_time_s, self._stream.codec_context.reorder_depth * interval_s)
                previous_s = timestamp_s if index else -math.inf
                if stream_time_s + offset_s < previous_s - _CLOCK_RESET_S:
                    offset_s = previous_s + interval_s - stream_time_s
                timestamp_s = max(stream_time_s + offset_s, previous_s)
            yield frame, timestamp_s

    def _demux_packets(self) -> Iterator[av.Packet]:
        try:
            yield from (packet for packet in self._container.demux(self._stream) if packet.size)
        except av.FFmpegError:
            self.is_damaged = True

    def _skip_to_keyframe(self, start_pts: float) -> Iterator[av.Packet]:
        """Yield the packets from the last keyframe before `start_pts`.

        Demuxing is cheap compared with decoding and, unlike seeking, lets the skipped frames be counted.
        """
        since_keyframe: list[av.Packet] = []
        has_started = False
        for packet in self._demux_packets():
            if packet.pts is not None and self._is_visible(packet):
                self._demuxed_pts.append(packet.pts)
            has_started = has_started or packet.pts is None or packet.pts >= start_pts
            if has_started:
                yield from since_keyframe
                since_keyframe = []
                yield packet
            elif packet.is_keyframe:
                since_keyframe = [packet]
            else:
                since_keyframe.append(packet)

    def _is_visible(self, packet: av.Packet) -> bool:
        """Return whether `packet` produces a frame. Edit lists discard some, and VP8 has hidden reference frames."""
        if packet.is_discard:
            return False
        return self._stream.name != "vp8" or bool(memoryview(packet)[0] & _VP8_SHOW_FRAME_BIT)

    def _decode_packets(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):  # None flushes the decoder
            try:
                self.is_damaged |= packet is not None and packet.is_corrupt
                yield from self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.is_damaged = True

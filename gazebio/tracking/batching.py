"""Grouping decoded frames into batches.

Batch boundaries depend only on the recording, so no setting and no other recording can change a track.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gazebio.errors import TruncatedVideoError
from gazebio.geometry.crops import ImageBatch
from gazebio.io.video import Frame

MAX_BATCH_FRAMES = 64
MAX_BATCH_PIXELS = 2**27
SEGMENT_DURATION_S = 60.0  # no batch crosses a multiple of this, so that segments can be tracked in parallel


class FrameBatch(NamedTuple):
    images: ImageBatch
    frame_numbers: np.ndarray
    timestamps_s: np.ndarray


def get_segment_index(timestamp_s: float) -> int:
    return math.floor(timestamp_s / SEGMENT_DURATION_S)


def batch_frames(
    frames: Iterable[Frame], device: torch.device, *, mirrored: bool, buffer_count: int
) -> Iterator[FrameBatch]:
    """Yield `frames` in batches on `device`, flipped horizontally if `mirrored`.

    Buffers are reused, so only the last `buffer_count` batches are valid at any time.
    If `frames` raises `TruncatedVideoError`, the incomplete batch is yielded first.
    """
    buffers: Iterator[FrameBuffer] | None = None
    frame_numbers: list[int] = []
    timestamps_s: list[float] = []

    def flush_batch() -> Iterator[FrameBatch]:
        if frame_numbers:
            count = len(frame_numbers)
            pixels = buffer.frames[:count] if device.type == "cpu" else buffer.upload(count, device)
            yield FrameBatch(ImageBatch.from_array(pixels), np.array(frame_numbers), np.array(timestamps_s))
            frame_numbers.clear()
            timestamps_s.clear()

    try:
        for frame in frames:
            luma = frame.luma[:, ::-1] if mirrored else frame.luma
            if buffers is None:
                buffers = cycle([FrameBuffer(luma, pinned=device.type == "cuda") for _ in range(buffer_count)])
            if timestamps_s and get_segment_index(frame.timestamp_s) != get_segment_index(timestamps_s[0]):
                yield from flush_batch()
            if not frame_numbers:
                buffer = next(buffers)
            buffer.frames[len(frame_numbers)] = luma
            frame_numbers.append(frame.number)
            timestamps_s.append(frame.timestamp_s)
            if len(frame_numbers) == len(buffer.frames):
                yield from flush_batch()
    except TruncatedVideoError:
        yield from flush_batch()
        raise
    yield from flush_batch()


def prefetch[Item](items: Iterator[Item]) -> Generator[Item]:
    """Yield `items`, producing the next one in a background thread while the current one is in use. None ends them."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


class FrameBuffer:
    """Memory for one batch of frames with the shape and memory layout of `template` (height, width).

    Copying frames here is faster than keeping the decoder's, because the decoder then reuses memory that is in cache.
    `storage` is contiguous and in the decoder's layout. `frames` is its upright view, so that copying a rotated or
    flipped frame into it is a sequential copy.
    """

    def __init__(self, template: np.ndarray, *, pinned: bool) -> None:
        self._is_transposed = abs(template.strides[0]) < abs(template.strides[1])
        self._flipped_axes = tuple(axis + 1 for axis, stride in enumerate(template.strides) if stride < 0)
        capacity = min(MAX_BATCH_FRAMES, _round_down_to_power_of_two(MAX_BATCH_PIXELS // template.size))
        shape = capacity, *(template.T if self._is_transposed else template).shape
        if pinned:
            self.storage = torch.empty(shape, dtype=torch.uint8, pin_memory=True).numpy()
        else:
            self.storage = np.empty(shape, np.uint8)
        self.frames = np.flip(self.storage.mT if self._is_transposed else self.storage, self._flipped_axes)

    def upload(self, count: int, device: torch.device) -> Tensor:
        """Return the first `count` frames on `device`. The transfer is blocking, so the buffer can then be reused."""
        frames = torch.from_numpy(self.storage[:count]).to(device)
        return (frames.mT if self._is_transposed else frames).flip(self._flipped_axes)


def _round_down_to_power_of_two(value: int) -> int:
    """Return the largest power of two that is at most `value`, or 1 for 0."""
    return 1 << max(value.bit_length() - 1, 0)

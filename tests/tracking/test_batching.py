import numpy as np
import pytest
import torch

from gazebio.errors import TruncatedVideoError
from gazebio.io.video import Frame
from gazebio.tracking.batching import FrameBuffer, batch_frames

CPU = torch.device("cpu")


def generate_frames(images, start_s=0.0):
    return (Frame(image, index + 1, start_s + index / 30) for index, image in enumerate(images))


def test_batches_end_when_full_and_at_segment_boundaries():
    frames = generate_frames(np.zeros((200, 4, 6), np.uint8), start_s=57.01)
    batches = batch_frames(frames, CPU, mirrored=False, buffer_count=1)
    extents = [(batch.frame_numbers[0], len(batch.images)) for batch in batches]
    assert extents == [(1, 64), (65, 26), (91, 64), (155, 46)]


def test_last_buffer_count_batches_stay_valid():
    images = np.arange(192, dtype=np.uint8)[:, None, None].repeat(2, 2)
    _, second, third = batch_frames(generate_frames(images), CPU, mirrored=False, buffer_count=2)
    np.testing.assert_array_equal(np.concatenate([second.images.storage, third.images.storage]), images[64:])


def test_incomplete_batch_is_yielded_before_a_truncation_error():
    def generate_truncated_frames():
        yield from generate_frames(np.zeros((3, 4, 6), np.uint8))
        raise TruncatedVideoError("truncated")

    batches = batch_frames(generate_truncated_frames(), CPU, mirrored=False, buffer_count=1)
    assert len(next(batches).images) == 3
    with pytest.raises(TruncatedVideoError):
        next(batches)


@pytest.mark.parametrize("quarter_turns", range(4))
@pytest.mark.parametrize("x_step", [1, -1])
def test_rotated_and_flipped_frames_are_uploaded_upright(quarter_turns, x_step):
    frame = np.rot90(np.arange(24, dtype=np.uint8).reshape(4, 6), quarter_turns)[:, ::x_step]
    buffer = FrameBuffer(frame, pinned=False)
    buffer.frames[0] = frame
    assert buffer.storage[0].ravel().tolist() == list(range(24))
    np.testing.assert_array_equal(buffer.upload(1, CPU), [frame])

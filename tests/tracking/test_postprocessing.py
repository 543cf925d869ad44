import numpy as np
import pytest

from gazebio.errors import TruncatedVideoError
from gazebio.tracking import postprocessing
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.postprocessing import postprocess_rows
from tests.tracking.scenes import list_masked_indices, make_aperture_dip, make_static_measurements


@pytest.mark.parametrize("block_frames", [19, 32, 33, 34, 112])
def test_blink_masking_does_not_depend_on_block_boundaries(monkeypatch, block_frames):
    monkeypatch.setattr(postprocessing, "BLOCK_FRAMES", block_frames)
    monkeypatch.setattr(postprocessing, "CONTEXT_FRAMES", 12)
    measurements = make_aperture_dip([0.8, 0.4, 0.4, 0.7, 0.85])
    batches = (measurements.select(slice(index, index + 1)) for index in range(90))
    processed = FrameMeasurements.concatenate(list(postprocess_rows(batches, refine=False)))
    assert processed.frame.tolist() == measurements.frame.tolist()
    assert list_masked_indices(processed) == [30, 31, 32, 33, 34]


def test_constant_timestamps_do_not_delay_the_output():
    batches = iter([make_static_measurements(100)._replace(timestamp_s=np.zeros(100))] * 100)
    next(postprocess_rows(batches, refine=False))
    assert len(list(batches)) > 50


def test_buffered_rows_are_yielded_before_a_truncation_error():
    def generate_batches():
        yield make_static_measurements(3)
        raise TruncatedVideoError("truncated")

    blocks = postprocess_rows(generate_batches(), refine=True)
    assert next(blocks).frame_count == 3
    with pytest.raises(TruncatedVideoError):
        next(blocks)

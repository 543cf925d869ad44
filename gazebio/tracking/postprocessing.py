"""The stages that need temporal context: repeated frames, identity changes, blink masking and gaze refinement."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from gazebio.errors import TruncatedVideoError
from gazebio.tracking.blinks import mask_blinks
from gazebio.tracking.gaze_refinement import refine_gaze
from gazebio.tracking.identity_change import IdentityChangeDetector
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.repeated_frames import mark_repeated_frames, restore_repeated_frames, select_new_frames

BLOCK_FRAMES = 1800  # post-processed at a time
CONTEXT_FRAMES = 450  # on either side of a block


def postprocess_rows(batches: Iterable[FrameMeasurements], *, refine: bool) -> Iterator[FrameMeasurements]:
    """Yield the rows of `batches`, post-processed in blocks so that memory use is bounded.

    `refine` enables gaze refinement. If `batches` raises `TruncatedVideoError`, the buffered rows are yielded first.
    """
    buffer = _BlockBuffer(refine)
    try:
        for batch in batches:
            buffer.append(batch)
            if buffer.pending_count >= BLOCK_FRAMES + CONTEXT_FRAMES:
                yield buffer.pop_block()
    except TruncatedVideoError:
        if buffer.pending_count:
            yield buffer.process_pending()
        raise
    yield buffer.process_pending()


class _BlockBuffer:
    """The rows that are not yet output, preceded by the context that they need."""

    def __init__(self, refine: bool) -> None:
        self.pending_count = 0  # the last rows of the buffer, which are not yet output
        self._refine = refine
        self._identity_detector = IdentityChangeDetector()
        self._numbered: list[FrameMeasurements] = []  # with `person` assigned
        self._unnumbered: list[FrameMeasurements] = []

    def append(self, batch: FrameMeasurements) -> None:
        self._unnumbered.append(batch)
        self.pending_count += batch.frame_count

    def pop_block(self) -> FrameMeasurements:
        """Return the pending rows, post-processed, except the last CONTEXT_FRAMES, which stay pending."""
        block = self.process_pending().select(slice(-CONTEXT_FRAMES))
        self._numbered = [self._merge_batches().select(slice(-2 * CONTEXT_FRAMES, None))]
        self.pending_count = CONTEXT_FRAMES
        return block

    def process_pending(self) -> FrameMeasurements:
        """Return all pending rows, post-processed."""
        rows = self._merge_batches()
        intervals = map(mask_blinks, _split_by_person(select_new_frames(rows)))
        if self._refine:
            intervals = map(refine_gaze, intervals)
        rows = restore_repeated_frames(rows, FrameMeasurements.concatenate(list(intervals)))
        return rows.select(slice(-self.pending_count, None))

    def _merge_batches(self) -> FrameMeasurements:
        """Return the whole buffer, with `repeated` and `person` assigned."""
        if self._unnumbered:
            rows = mark_repeated_frames(FrameMeasurements.concatenate([*self._numbered, *self._unnumbered]))
            unnumbered = slice(sum(batch.frame_count for batch in self._numbered), None)
            new_rows = rows.select(unnumbered)
            new_frames = self._identity_detector.assign_person_numbers(select_new_frames(new_rows))
            rows.person[unnumbered] = restore_repeated_frames(new_rows, new_frames).person
            self._numbered = [rows]
            self._unnumbered = []
        return self._numbered[0]


def _split_by_person(measurements: FrameMeasurements) -> Iterator[FrameMeasurements]:
    """Yield one interval per `person`, so that nothing fitted on one subject is applied to the next."""
    change_indices = np.flatnonzero(np.diff(np.fmax.accumulate(measurements.person)) > 0) + 1
    for start, stop in pairwise([0, *change_indices, measurements.frame_count]):
        yield measurements.select(slice(start, stop))

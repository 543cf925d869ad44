"""Reporting invalid labels by file and line, either by raising at the first one or by collecting all of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from pydantic import ValidationError

from gazebio.errors import InputError
from gazebio.io.images import read_image_size
from gazebio.training.data.samples import ImageSample

MIN_LANDMARK_EXTENT_PX = 2

_collected_errors: ContextVar[list[str] | None] = ContextVar("collected_label_errors", default=None)


@contextmanager
def collect_label_errors() -> Iterator[list[str]]:
    """Yield a list to which `report_label_errors` appends its messages instead of raising."""
    messages: list[str] = []
    token = _collected_errors.set(messages)
    try:
        yield messages
    finally:
        _collected_errors.reset(token)


@contextmanager
def report_label_errors(location: object) -> Iterator[None]:
    """Report a `ValueError` from the block as an invalid label at `location`.

    The error is raised as an `InputError`, or recorded and suppressed inside `collect_label_errors`. An `InputError`
    already names its location and keeps its message. Any other exception type is a bug in the reader and propagates,
    so readers must validate a label's structure before they index it.
    """
    try:
        yield
    except ValueError as error:
        message = str(error) if isinstance(error, InputError) else f"{location}: {_format_cause(error)}."
        messages = _collected_errors.get()
        if messages is None:
            raise InputError(message) from error
        messages.append(message)


def check_labels_inside_image(sample: ImageSample) -> None:
    """Raise `ValueError` unless the image header is readable and the landmarks and boxes lie inside the image."""
    width, height = read_image_size(sample.image_path)
    size = np.array([width, height])
    outside_text = f"outside the {width}x{height} image, which may have been resized or rotated after labelling"

    if sample.points is not None:
        points = sample.points[~np.isnan(sample.points).any(1)]
        if len(points) < 2 or not np.isfinite(points).all() or np.ptp(points, axis=0).max() < MIN_LANDMARK_EXTENT_PX:
            raise ValueError(
                f"expected at least 2 finite points that are {MIN_LANDMARK_EXTENT_PX} or more pixels apart"
            )
        outside_mask = ((points < -1) | (points > size)).any(1)
        if outside_mask.mean() > 0.5:
            raise ValueError(f"most points lie {outside_text}")

    if ((sample.boxes[:, :2] > size) | (sample.boxes[:, 2:] < -1)).any():
        raise ValueError(f"a box lies {outside_text}")


def _format_cause(error: ValueError) -> str:
    """Return the error's text without a final period; for a pydantic error, only its first invalid field."""
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    details = error.errors()[0]
    field_name = ".".join(map(str, details["loc"])) or "content"
    if details["type"] == "missing":
        return f'the field "{field_name}" is missing'
    return f'the field "{field_name}" is invalid ({details["msg"]})'

"""A source whose samples come from a user's dataset class, named by `data.sources.NAME._target_`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from torch import Tensor

from gazebio.errors import InputError, suggest_choice
from gazebio.io.images import write_png
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource
from gazebio.training.instantiation import (
    call_validated,
    get_target_class,
    instantiate_config,
    select_accepted_arguments,
    validate_arguments,
)

_SOURCE_KEYS = ("share", "folder", "validate", "points")
_SAMPLE_KEYS = ("image", *(entry.name for entry in fields(ImageSample)))
#: The shape of each array label. None is any length.
_LABEL_SHAPES: dict[str, tuple[int | None, ...]] = {
    "points": (None, 2),
    "points_3d": (None, 3),
    "crop_transform": (2, 3),
    "gaze": (3,),
    "head_direction": (3,),
    "iris_center_px": (2,),
    "boxes": (None, 4),
    "ignored_boxes": (None, 4),
}


def build_source(config: Mapping[str, Any], key: str) -> DataSource:
    """Return the source of the config section `key`. A `_target_` takes the place of its `format`."""
    if "_target_" not in config:
        return call_validated(DataSource, config, key)
    settings = {name: config[name] for name in _SOURCE_KEYS if name in config}
    arguments = {name: value for name, value in config.items() if name not in (*_SOURCE_KEYS, "format", "_target_")}
    validate_arguments(get_target_class(config, key), arguments, key, _SOURCE_KEYS)
    return call_validated(
        CustomSource, settings | {"format": config["_target_"], "key": key, "arguments": arguments}, key
    )


@dataclass(frozen=True, kw_only=True)
class CustomSource(DataSource):
    """A map-style or iterable dataset, whose import path is `format`. It is read once, before training.

    An item is an `ImageSample` or a mapping of its fields, in which `image`, a uint8 array, may replace `image_path`.

    Attributes:
        key: The config path of this source.
        arguments: Those of the dataset's constructor. It also gets `root` and `test` if it has these parameters.
    """

    key: str
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def check_format(self) -> None:
        """Accept any `format`: `build_source` has imported it."""

    def read_samples(self, root: Path, *, test: bool = False) -> list[ImageSample]:
        config = {"_target_": self.format, **self.arguments}
        defaults = select_accepted_arguments(get_target_class(config, self.key), root=root / self.folder, test=test)
        if test and "test" not in defaults:
            return []
        dataset = instantiate_config(defaults | config, self.key)
        samples = []
        for index, item in enumerate(_iterate_items(dataset, self.key)):
            location = f"{self.format}, item {index}"
            with report_label_errors(location):
                samples.append(self._convert_item(item, location, f"{'test' if test else 'item'}_{index}.png"))
        return samples

    def create_empty_source_error(self, root: Path, config_key: str) -> InputError:
        return InputError(f"{config_key}._target_={self.format} has no items; check data.root={root}.")

    @cached_property
    def _image_directory(self) -> TemporaryDirectory[str]:
        """A private directory for the images that items hold in memory. It is deleted with this source."""
        return TemporaryDirectory(prefix="gazebio_")

    def _convert_item(self, item: object, location: str, file_name: str) -> ImageSample:
        """Return `item` as a sample with float labels, or raise `ValueError`. An `image` is saved as `file_name`."""
        values = vars(item) if isinstance(item, ImageSample) else item
        if not isinstance(values, Mapping):
            raise ValueError(f'expected a dict with "image" or "image_path", "subject" and labels, not {type(item)}')
        values = {name: value for name, value in values.items() if value is not None}
        for name in values:
            if name not in _SAMPLE_KEYS:
                raise ValueError(f'unknown key "{name}". {suggest_choice(str(name), _SAMPLE_KEYS)}')
        if "subject" not in values:
            raise ValueError('"subject" is missing; the split keeps the items of one subject on one side')
        if ("image" in values) == ("image_path" in values):
            raise ValueError('expected exactly one of "image" and "image_path"')
        if values.keys() & {"gaze", "is_open"} and not values.keys() & {"points", "crop_transform"}:
            raise ValueError('an eye needs "points" or "crop_transform", which locate it in the image')

        for name in values.keys() & _LABEL_SHAPES.keys():
            values[name] = _convert_label(values[name], name)
        if "image" in values:
            values["image_path"] = Path(self._image_directory.name, file_name)
            write_png(values["image_path"], _convert_image(values.pop("image")))
        values["image_path"] = Path(values["image_path"])
        values["subject"] = str(values["subject"])
        values["label_location"] = values.get("label_location") or location
        return ImageSample(**values)


def _iterate_items(dataset: Any, key: str) -> Iterable[object]:
    if isinstance(dataset, Iterable):
        return dataset
    if not hasattr(dataset, "__len__"):
        raise InputError(f"{key}: {type(dataset).__name__} needs __len__ and __getitem__, or __iter__.")
    return (dataset[index] for index in range(len(dataset)))


def _convert_label(label: Any, name: str) -> np.ndarray:
    expected_shape = _LABEL_SHAPES[name]
    array = np.asarray(label).astype(float)
    if name.endswith("boxes") and not array.size:
        return array.reshape(0, 4)
    has_expected_shape = array.ndim == len(expected_shape) and all(
        expected in (None, actual) for expected, actual in zip(expected_shape, array.shape, strict=True)
    )
    if not has_expected_shape:
        raise ValueError(f'"{name}" has shape {array.shape}, not {str(expected_shape).replace("None", "n")}')
    return array


def _convert_image(image: Any) -> np.ndarray:
    """Return a PIL image, an array or a channels-first tensor as an array (height, width) or (height, width, 3)."""
    if isinstance(image, Tensor) and image.ndim == 3:
        image = image.permute(1, 2, 0)
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f'"image" must be uint8, gray or RGB, but is {array.dtype} of shape {array.shape}')
    return array[..., 0] if array.shape[2:] == (1,) else array

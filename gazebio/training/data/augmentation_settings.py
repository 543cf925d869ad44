"""The config section `model.augmentation`."""

import inspect
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from gazebio.errors import InputError, suggest_choice
from gazebio.training.data.image_augmentation import AUGMENTATIONS, CustomAugmentation
from gazebio.training.instantiation import get_target_class, instantiate_config
from gazebio.validation import validate_setting

_Fraction = Annotated[float, Field(ge=0, le=1)]


def build_augmentation(config: Mapping[str, Any] | None) -> dict[str, float | CustomAugmentation]:
    """Return the argument of `augment_crops`. An entry of `config` is a built-in's fraction, or has a `_target_`."""
    augmentation: dict[str, float | CustomAugmentation] = {}
    for name, value in validate_setting(dict[str, Any], config or {}, "model.augmentation").items():
        key = f"model.augmentation.{name}"
        if isinstance(value, Mapping):
            augmentation[name] = _build_custom_augmentation(dict(value), key)
        elif name in AUGMENTATIONS:
            augmentation[name] = validate_setting(_Fraction, value, key)
        else:
            raise InputError(f'Unknown setting "{key}". {suggest_choice(name, AUGMENTATIONS)}')
    return augmentation


def _build_custom_augmentation(config: dict[str, Any], key: str) -> CustomAugmentation:
    fraction = validate_setting(_Fraction, config.pop("fraction", 1.0), f"{key}.fraction")
    config.setdefault("_partial_", inspect.isfunction(get_target_class(config, key)))
    return CustomAugmentation(instantiate_config(config, key), fraction)

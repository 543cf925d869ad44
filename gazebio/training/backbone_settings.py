"""The config section `backbone`."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import NonNegativeFloat

from gazebio.errors import InputError
from gazebio.models.backbone_adapter import BackboneConfig
from gazebio.training.instantiation import get_target_class, validate_arguments
from gazebio.validation import validate_setting

logger = logging.getLogger(__name__)

PRETRAINED_LR_SCALE = 0.25  # the default `backbone.lr_scale` with `backbone.pretrained=true`
_RESERVED_KEYS = ("_target_", "input_scale", "lr_scale")


@dataclass(frozen=True)
class BackboneSettings:
    """The validated section.

    Attributes:
        target: The class's import path. None selects the default backbone, or that of `model.start`.
        arguments: Every key that is not reserved, for the class's constructor.
        input_scale: See `BackboneConfig`. None if the section does not set it.
        lr_scale: The learning rate of the backbone's own layers, relative to that of the others.
    """

    target: str | None
    arguments: Mapping[str, Any]
    input_scale: float | None
    lr_scale: float

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        target = config.get("_target_")
        arguments = {name: value for name, value in config.items() if name not in _RESERVED_KEYS}
        if target:
            arguments = validate_arguments(get_target_class(config, "backbone"), arguments, "backbone", _RESERVED_KEYS)
        elif unused_keys := config.keys() - {"_target_", "lr_scale"}:
            raise InputError(
                f"backbone.{min(unused_keys)} is not a setting of the default backbone; "
                "add backbone=resnet18, backbone=timm or backbone._target_=MODULE.CLASS."
            )
        if '"_target_"' in json.dumps(arguments):
            raise InputError(
                f"backbone._target_={target}: a weights file stores its arguments, so they cannot contain a _target_; "
                "create that object in the class's constructor."
            )
        default_lr_scale = PRETRAINED_LR_SCALE if arguments.get("pretrained") else 1.0
        return cls(
            target,
            arguments,
            validate_setting(float | None, config.get("input_scale"), "backbone.input_scale"),
            validate_setting(NonNegativeFloat, config.get("lr_scale", default_lr_scale), "backbone.lr_scale"),
        )

    def create_config(self) -> BackboneConfig | None:
        """Return the backbone of a new network, or None for the default one."""
        if self.target is None:
            return None
        if self.arguments.get("pretrained") is False:
            logger.info("The backbone starts from random weights; backbone.pretrained=true downloads trained ones.")
        return BackboneConfig(self.target, self.arguments, 1.0 if self.input_scale is None else self.input_scale)

    def check_matches(self, stored: BackboneConfig | None, start_path: Path) -> None:
        """Raise `InputError` if a setting contradicts `stored`, the backbone of the weights at `start_path`."""
        if self.target is None:
            return
        remedy = "omit the backbone settings, or start a new model with model.start=null and without finetune=shipped"
        if stored is None or stored.target != self.target:
            stored_name = stored.target if stored else "default"
            raise InputError(
                f"{start_path}: these weights have the backbone {stored_name}, not {self.target}; {remedy}."
            )
        stored_values = {**stored.arguments, "input_scale": stored.input_scale}
        for name, value in {**self.arguments, "input_scale": self.input_scale or stored.input_scale}.items():
            if name != "pretrained" and value != stored_values.get(name):
                raise InputError(
                    f"{start_path}: this file has backbone.{name}={stored_values.get(name)}, not {value}; {remedy}."
                )

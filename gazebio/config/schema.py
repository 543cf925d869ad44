"""The structured configs that the files in `conf/` fill with values."""

from dataclasses import dataclass, field, fields
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING, OmegaConf


@dataclass
class TrainingConfig:
    """The top-level keys of a training config.

    Each dict is a section of constructor arguments. An override may add a key to it without `+`, because only the
    class that the section's `_target_` names can tell which keys are valid; see `training.instantiation`.
    """

    seed: int = MISSING
    metric: str = MISSING
    patience: int | None = MISSING
    checkpoint_every_s: float = MISSING
    max_drift_deg: Any = MISSING
    log_faces: bool = MISSING
    log_names: bool = MISSING
    log_predictions: bool = MISSING
    log_weights: bool = MISSING

    model: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    backbone: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] = field(default_factory=dict)
    scheduler: dict[str, Any] = field(default_factory=dict)
    callbacks: dict[str, Any] = field(default_factory=dict)
    trainer: dict[str, Any] = field(default_factory=dict)
    logger: dict[str, Any] = field(default_factory=dict)
    screen: dict[str, Any] = field(default_factory=dict)
    camera: dict[str, Any] = field(default_factory=dict)


@dataclass
class RecipeConfig:
    """The section `recipe` of the identity commands, in which `head` may have a `_target_` and any arguments."""

    recipe: dict[str, Any] = field(default_factory=dict)


def register_schemas() -> None:
    """Store the structured configs under the names by which the files in `conf/` include them."""
    for name, config_type in (("training_schema", TrainingConfig), ("recipe_schema", RecipeConfig)):
        schema = OmegaConf.structured(config_type)
        # A file may define further top-level keys. Hydra closes the root before it applies the overrides.
        OmegaConf.set_struct(schema, False)
        for section_name in _list_section_names(config_type):
            OmegaConf.set_struct(schema[section_name], False)
        ConfigStore.instance().store(name, schema)


def _list_section_names(config_type: type) -> list[str]:
    return [entry.name for entry in fields(config_type) if entry.default_factory is dict]


SECTION_NAMES = _list_section_names(TrainingConfig)

"""Settings dataclasses from Hydra overrides.

A dataclass defines its own defaults, and `conf/` has the config groups:

    tracking = load_settings(TrackingSettings, overrides)

    config = compose_config("enroll", overrides, TrackingSettings)  # conf/enroll.yaml and the dataclass's keys
    tracking = build_settings(TrackingSettings, config)

Hydra and pydantic are imported lazily, so a command without overrides does not pay for their import.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

lazy from gazebio.config.composition import compose_job_config, initialize_hydra, resolve_config
lazy from gazebio.validation import validate_setting


def load_settings[Settings](settings_type: type[Settings], overrides: Sequence[str]) -> Settings:
    """Return the default instance of the dataclass `settings_type`, with `overrides` applied."""
    if not overrides:
        return settings_type()
    return build_settings(settings_type, compose_config(None, overrides, settings_type))


def compose_config(config_name: str | None, overrides: Sequence[str], *settings_types: type) -> dict[str, Any]:
    """Merge the defaults of `settings_types`, `conf/<config_name>.yaml` and `overrides` into plain dicts and lists."""
    with initialize_hydra(config_name, get_defaults(*settings_types)) as root_name:
        return resolve_config(compose_job_config(root_name, overrides))


def compose_training_config(overrides: Sequence[str], *settings_types: type) -> dict[str, Any]:
    """Return the composed `conf/train.yaml` with the keys of `settings_types`. Any constructor argument may be set."""
    return compose_config("train", overrides, *settings_types)


def build_settings[Settings](settings_type: type[Settings], config: Mapping[str, Any]) -> Settings:
    """Return the dataclass `settings_type`, validated from its keys in `config`. Other keys are ignored."""
    return validate_setting(settings_type, config)


def get_defaults(*settings_types: type) -> dict[str, Any]:
    """Return the merged defaults of the dataclasses `settings_types`, as JSON-compatible values."""
    defaults: dict[str, Any] = {}
    for settings_type in settings_types:
        defaults |= asdict(settings_type())
    return json.loads(json.dumps(defaults, default=str))

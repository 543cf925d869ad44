"""Hydra's compose API on gazebio's `conf/`, with its errors converted to one-line `InputError`s."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
    ValidationError,
)
from yaml import YAMLError

from gazebio.config.file_source import register_file_source
from gazebio.config.schema import register_schemas
from gazebio.errors import InputError, suggest_choice

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent
# A wheel has `conf/` inside the package, and a checkout has it beside the package.
_IS_WHEEL = (_PACKAGE_DIRECTORY / "conf").is_dir()
CONF_DIRECTORY = (_PACKAGE_DIRECTORY if _IS_WHEEL else _PACKAGE_DIRECTORY.parent) / "conf"

register_schemas()
# `${scale:${model.lr},3}` gives a sweep a range relative to a setting. The rounding makes 0.1 * 3 equal 0.3.
OmegaConf.register_new_resolver("scale", lambda value, factor: float(f"{value * factor:.12g}"), replace=True)


@contextmanager
def initialize_hydra(config_name: str | None, defaults: Mapping[str, Any]) -> Iterator[str]:
    """Initialize Hydra, and yield the name of a root config that merges `conf/<config_name>.yaml` over `defaults`.

    Hydra, OmegaConf and YAML errors within the block are raised as `InputError`.
    """
    defaults_list = ["_self_", config_name] if config_name else ["_self_"]
    register_file_source()
    try:
        # Without `version_base`, Hydra 1.3 warns and changes each job's working directory.
        with hydra.initialize_config_dir(str(CONF_DIRECTORY), job_name=config_name or "gazebio", version_base=None):
            yield _register_config(json.dumps({"defaults": defaults_list, **defaults}))
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise InputError(_describe_error(error)) from error


def compose_job_config(root_name: str, overrides: Sequence[str], *, with_hydra: bool = False) -> DictConfig:
    """Return the config of a single job, including Hydra's own section if `with_hydra`."""
    for override in overrides:
        if is_sweep_override(override):
            raise InputError(f"{override.lstrip('+')} has several values: sweep them with -m, or write a list: [a,b].")
    escaped_overrides = [escape_override(override) for override in overrides]
    try:
        return hydra.compose(root_name, escaped_overrides, return_hydra_config=with_hydra)
    except ValueError as error:  # a file that is not UTF-8, or a config group without a value
        raise InputError(_describe_error(error)) from error


def resolve_config(config: DictConfig) -> dict[str, Any]:
    """Return `config` as dicts and lists, with interpolations resolved. A missing mandatory value raises."""
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore[return-value]


def quote_value(value: object) -> str:
    """Return `value` quoted so that Hydra parses it as a literal string, without interpolation."""
    return QuotedString(str(value).replace("${", r"\${"), Quote.single).with_quotes()


def make_search_path_overrides(config_directory: Path | None) -> list[str]:
    """Return the overrides that add `config_directory`, if any, to Hydra's search path."""
    if config_directory is None:
        return []
    if not config_directory.is_dir():
        raise InputError(f"--config-dir {config_directory}: no such directory.")
    url = f"file://{config_directory.resolve()}"
    return [f"hydra.searchpath=[{quote_value(url)}]"]


def escape_override(override: str) -> str:
    """Quote a value that Hydra's grammar rejects, or an existing path that it would alter.

    Examples are `Zoë, take (2)`, and `2024_01`, which Hydra parses as the integer 202401.
    """
    key, _, value = override.partition("=")
    if value.startswith("~/"):
        # Shells do not expand a tilde after `data.root=`.
        value = os.path.expanduser(value)
    quoted_override = f"{key}={quote_value(value)}"
    try:
        parsed = _parse_override(f"{key}={value}" if value else override)
    except HydraException:
        return quoted_override
    is_scalar = not parsed.is_sweep_override() and isinstance(parsed.value(), str | int | float | None)
    is_parsed_verbatim = is_scalar and str(parsed.value()) == value and "${" not in value
    if not is_parsed_verbatim and os.path.exists(value):
        return quoted_override
    return str(parsed.input_line)


def is_sweep_override(override: str) -> bool:
    """Return whether `override` gives several values, as in `key=1,2` or `key=interval(0,1)`."""
    return _parse_override(escape_override(override)).is_sweep_override()


def select_first_value(override: str) -> str:
    """Return a sweep `override` reduced to its first value, and any other override unchanged."""
    parsed = _parse_override(escape_override(override))
    if not parsed.is_sweep_override():
        return override
    if parsed.is_interval_sweep():
        return f"{parsed.get_key_element()}={parsed.value().start}"  # type: ignore[union-attr]
    return f"{parsed.get_key_element()}={next(parsed.sweep_string_iterator())}"


def _parse_override(override: str) -> Override:
    return OverridesParser.create().parse_override(override)


@cache
def _register_config(config_json: str) -> str:
    """Store a config in Hydra's `ConfigStore` once, and return its unique name. Replacing an entry is deprecated."""
    name = f"gazebio_{uuid4().hex}"
    ConfigStore.instance().store(name, json.loads(config_json))
    return name


def _describe_error(error: BaseException) -> str:
    """Return a one-line message for a Hydra, OmegaConf or YAML error."""
    cause = error.__cause__
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        prefix = str(cause.full_key).removesuffix(str(cause.key))
        valid_keys = [f"{prefix}{key}" for key in cause.parent_node or () if key != "hydra"]
        return f'Unknown setting "{cause.full_key}". {suggest_choice(str(cause.full_key), valid_keys)}'
    if isinstance(cause, ValidationError):
        return f"{cause.full_key}={cause.value}: {str(cause).partition('\n')[0]}."
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is not set; add {error.full_key}=... to the command."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"Unknown option {group}={option}. {suggest_choice(option, error.options)}"
    first_paragraph = (str(error).strip() or str(cause)).partition("\n\n")[0]
    return " ".join(first_paragraph.split())

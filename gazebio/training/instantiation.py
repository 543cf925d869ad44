"""`hydra.utils.instantiate` for the sections of a training config, with one-line errors for invalid arguments."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from lightning_fabric.utilities.exceptions import MisconfigurationException

from gazebio import training
from gazebio.config.schema import SECTION_NAMES
from gazebio.errors import InputError, suggest_choice
from gazebio.targets import import_target
from gazebio.validation import validate_setting

_HYDRA_KEYS = ("_target_", "_partial_", "_args_", "_convert_", "_recursive_")
# These sections take effect only where `data` interpolates them.
_INTERPOLATED_SECTIONS = ("screen", "camera")


def check_sections(config: Mapping[str, Any]) -> None:
    """Raise `InputError` if the composed `conf/train.yaml` lacks a required section, or has one that nothing reads."""
    for name in ("model", "data"):
        if not config[name]:
            raise InputError(
                f'The config has no section "{name}"; base your experiment on a shipped one, as in `defaults: [face]`.'
            )
    data_keys = set(_iterate_keys(config["data"]))
    for name, value in config.items():
        if not isinstance(value, Mapping) or not value or name in data_keys:
            continue
        if name in _INTERPOLATED_SECTIONS:
            raise InputError(f"{name}.{next(iter(value))} has no effect on this experiment; remove it.")
        if name not in (*SECTION_NAMES, "weights"):
            raise InputError(f'Unknown config section "{name}". {suggest_choice(name, SECTION_NAMES)}')


def get_target_class(config: Mapping[str, Any], key: str) -> Any:
    """Import the class that `config["_target_"]` names. `key` is the config's path, for error messages."""
    if not isinstance(config, Mapping) or not config.get("_target_"):
        raise InputError(f"{key}={config} names no class; set {key}._target_=MODULE.CLASS.")
    target = str(config["_target_"])
    package, _, name = target.rpartition(".")
    try:
        return import_target(target, f"{key}._target_")
    except InputError:
        if not package.startswith(training.__name__):
            raise
        raise InputError(
            f"{key}._target_={target}: the built-in classes are gazebio.training.NAME. "
            f"{suggest_choice(name, training.__all__)}"
        ) from None


def instantiate_config(config: Mapping[str, Any], key: str, *args: Any, **objects: Any) -> Any:
    """Call `config["_target_"]` with `args`, the config's other entries and `objects`.

    An entry that has a `_target_` itself, or is a list of such entries, is instantiated first.
    """
    target = get_target_class(config, key)
    node = {name: value for name, value in config.items() if name in _HYDRA_KEYS or _has_target(value)}
    arguments = validate_arguments(target, {name: config[name] for name in config if name not in _HYDRA_KEYS}, key)
    # Plain values bypass OmegaConf, which would resolve a "${" in a path a second time.
    keywords = {name: value for name, value in arguments.items() if name not in node} | objects
    with _convert_errors(key):
        factory = instantiate({"_convert_": "all", **node, "_partial_": True})
        if config.get("_partial_"):
            return partial(factory, *args, **keywords)
        return factory(*args, **keywords)


def call_validated[Instance](target: Callable[..., Instance], arguments: Mapping[str, Any], key: str) -> Instance:
    """Return `target(**arguments)`, for a section that has a fixed type and therefore no `_target_`."""
    validated = validate_arguments(target, arguments, key)
    with _convert_errors(key):
        return target(**validated)


def validate_arguments(
    target: Callable[..., Any], arguments: Mapping[str, Any], key: str, other_names: Iterable[str] = ()
) -> dict[str, Any]:
    """Return `arguments`, each converted to the annotated type of its parameter in `target`.

    An unknown or invalid argument raises an `InputError` that names it as `<key>.<name>`. `other_names` are further
    keys of the section, which that error may suggest.
    """
    parameter_types, accepts_kwargs = _inspect_parameters(target)
    validated = {}
    for name, value in arguments.items():
        if name not in parameter_types and not accepts_kwargs:
            suggestion = suggest_choice(name, [*parameter_types, *other_names])
            raise InputError(f'Unknown setting "{key}.{name}". {suggestion}')
        parameter_type = Any if _has_target(value) else parameter_types.get(name, Any)
        validated[name] = validate_setting(parameter_type, value, f"{key}.{name}")
        # Other libraries use -1 for "unlimited".
        if _is_gazebio_code(target) and parameter_type in (int, float) and validated[name] < 0:
            raise InputError(f"{key}.{name}={value}: must be 0 or greater.")
    return validated


def select_accepted_arguments(target: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
    """Return those of the optional `arguments` for which `target` has a parameter."""
    parameter_types, _ = _inspect_parameters(target)
    return {name: value for name, value in arguments.items() if name in parameter_types}


@contextmanager
def _convert_errors(key: str) -> Iterator[None]:
    """Raise a constructor's rejection of its arguments as an `InputError` that names the section `key`."""
    try:
        yield
    except InputError:
        raise
    except (InstantiationException, MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"{key}: {' '.join(str(error).split())}") from error


def _has_target(value: object) -> bool:
    entries = value if isinstance(value, list) else [value]
    return any(isinstance(entry, Mapping) and "_target_" in entry for entry in entries)


def _iterate_keys(config: Mapping[str, Any]) -> Iterator[str]:
    for name, value in config.items():
        yield name
        if isinstance(value, Mapping):
            yield from _iterate_keys(value)


def _is_gazebio_code(target: object) -> bool:
    return str(getattr(target, "__module__", "")).startswith("gazebio.")


def _inspect_parameters(target: Callable[..., Any]) -> tuple[dict[str, Any], bool]:
    """Return the type of each keyword parameter of `target`, and whether it accepts arbitrary keywords.

    A gazebio class, or a subclass of one, forwards its `**kwargs` to its base class, so the base's parameters are
    included. Of other code's annotations, only `int`, `float` and `bool` are validated.
    """
    owners = getattr(target, "__mro__", [target])
    forwards_kwargs = any(map(_is_gazebio_code, owners))
    parameter_types: dict[str, Any] = {}
    for owner in owners:
        accepts_kwargs = False
        for parameter in inspect.signature(owner).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                accepts_kwargs = True
            elif _is_gazebio_code(owner) or parameter.annotation in (int, float, bool):
                parameter_types.setdefault(parameter.name, parameter.annotation)
            else:
                parameter_types.setdefault(parameter.name, Any)
        if not (accepts_kwargs and forwards_kwargs):
            break
    return parameter_types, accepts_kwargs

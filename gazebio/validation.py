"""Conversion of plain config values to the types that the code declares."""

from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from gazebio.errors import InputError

# YAML parses a directory or subject named 2024 as a number.
_PYDANTIC_CONFIG = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


def validate_setting(expected_type: Any, value: object, key: str = "") -> Any:
    """Return `value` converted to `expected_type`, ignoring mapping keys that are not fields of a dataclass.

    Raises `InputError` for an invalid value. The message names the nested key, prefixed with `key`.
    """
    try:
        # TypeAdapter rejects `config` for a dataclass, but accepts it for a tuple that contains one.
        return TypeAdapter(tuple[expected_type], config=_PYDANTIC_CONFIG).validate_python([value])[0]
    except ValidationError as error:
        details = error.errors()[0]
        cause = details.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            raise cause from None
        nested_keys, invalid_value = _find_nested_value(value, details["loc"][1:])
        keys = [key, *nested_keys] if key else nested_keys
        raise InputError(f"{'.'.join(keys)}={invalid_value}: {details['msg']}.") from None


def _find_nested_value(value: object, location: Sequence[int | str]) -> tuple[list[str], object]:
    """Return the keys and the value at pydantic's error `location`, skipping the names of union members in it."""
    keys = []
    for key in location:
        if isinstance(value, dict) and key in value:
            keys.append(str(key))
            value = value[key]
    return keys, value

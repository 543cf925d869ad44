"""Exceptions for invalid input, which the command line prints as one line without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """An invalid file or setting. The message names the location, the parameter, its value and the remedy."""


class TruncatedVideoError(InputError):
    """A truncated or corrupt recording. It is raised after the last frame that can be decoded."""


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest of `choices` to the invalid `value`, or all if none is close."""
    choices = sorted(set(choices))
    if close_matches := get_close_matches(value, choices, n=1, cutoff=0.7):
        return f'Did you mean "{close_matches[0]}"?'
    return f"Choose from: {', '.join(choices)}."

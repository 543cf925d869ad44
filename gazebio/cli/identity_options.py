"""The settings and the console output that the identity commands share."""

import logging
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from gazebio.config.settings import build_settings
from gazebio.errors import InputError, suggest_choice
from gazebio.identity.settings import RECIPES, DefaultRecipe, PaperRecipe, Policy, Recipe, Selection
from gazebio.io.results import RecordingResult
from gazebio.io.table_format import TableFormat
from gazebio.models.settings import Weights
from gazebio.tracking.settings import TrackingSettings
lazy from gazebio.identity.gallery import Gallery
lazy from gazebio.identity.method import read_recipe_name
lazy from gazebio.io.tensors import resolve_weights_path
lazy from gazebio.study.reader import Reader

logger = logging.getLogger(__name__)

# The `recipe.*` keys of both recipes. Their `weights` field is set by `weights.identity`.
_RECIPE_DEFAULTS = asdict(PaperRecipe()) | asdict(DefaultRecipe())
del _RECIPE_DEFAULTS["weights"]


@dataclass(frozen=True)
class ReaderSettings(Selection, TrackingSettings):
    """The settings of a `Reader`, as one flat set of overrides."""

    table: TableFormat = TableFormat()


@dataclass(frozen=True)
class MatchingSettings(ReaderSettings, Policy):
    """The settings of `identify` and `verify`."""


@dataclass(frozen=True)
class _WeightsWithIdentity(Weights):
    identity: Path | None = None


@dataclass(frozen=True)
class EnrollmentSettings(MatchingSettings):
    """The settings of `enroll`, which `evaluate` extends."""

    weights: _WeightsWithIdentity = _WeightsWithIdentity()
    recipe: dict[str, Any] = field(default_factory=_RECIPE_DEFAULTS.copy)


def add_head_option(parser: ArgumentParser) -> None:
    """Add the option of a command that opens a gallery; its value is the argument `head` of `Gallery.load`."""
    parser.add_argument("--head", metavar="MODULE.CLASS", help="your own head, if the gallery was enrolled with one")


def build_reader(config: Mapping[str, Any]) -> Reader:
    """Return the `Reader` of a config that has the keys of `ReaderSettings`."""
    tracking = build_settings(TrackingSettings, config)
    table_format = build_settings(ReaderSettings, config).table
    selection = build_settings(Selection, config)
    return Reader(tracking, table_format, selection, progress=True)


def build_recipe(config: Mapping[str, Any]) -> Recipe:
    """Return the recipe that `weights.identity` was trained for if that is set, or else the one in `recipe.name`."""
    weights = config["weights"]["identity"]
    weights_path = str(resolve_weights_path(str(weights), "identity")) if weights else None
    name = read_recipe_name(Path(weights_path)) if weights_path else config["recipe"]["name"]
    recipe_type = RECIPES.get(name, DefaultRecipe)
    valid_keys = {recipe_field.name for recipe_field in fields(recipe_type)}
    for key, value in config["recipe"].items():
        if key not in _RECIPE_DEFAULTS:
            suggestion = suggest_choice(f"recipe.{key}", [f"recipe.{name}" for name in _RECIPE_DEFAULTS])
            raise InputError(f'Unknown setting "recipe.{key}". {suggestion}')
        if key not in valid_keys and value != _RECIPE_DEFAULTS.get(key):
            raise InputError(f"recipe.{key} is not a setting of recipe={name}; omit it, or select the other recipe.")
    return build_settings(recipe_type, {**config["recipe"], "name": name, "weights": weights_path})


def report_exclusions(command: str, exclusions: Sequence[RecordingResult[None]]) -> int:
    """Log the reason for each excluded recording, and return the exit status."""
    for result in exclusions:
        if result.failed:
            logger.error("gazebio %s: %s", command, result.error)
        else:
            logger.warning("gazebio %s: left out %s", command, result.warning)
    return int(any(result.failed for result in exclusions))


def print_gallery_summary(path: str | Path, gallery: Gallery) -> None:
    """Print the size of `gallery`, its recipe and its expected error rates."""
    subjects = _format_count(len(gallery.subjects), "subject")
    recordings = _format_count(len(gallery.samples), "recording")
    print(f"{path}: {subjects}, {recordings}, recipe={gallery.method.recipe.name}.")

    false_accept_rate = gallery.policy.false_accept_rate
    if not len(gallery.calibration.impostor_max_scores) and false_accept_rate < 1:
        print("Too few subjects to calibrate a threshold: matches are ranked, but none is accepted.")
        return
    print(f"Expected false accept rate: up to about {100 * false_accept_rate:.3g} % of impostor recordings.")

    genuine_scores = gallery.calibration.genuine_scores
    if not len(genuine_scores):
        print("Expected true accept rate: unknown until some subjects have a second session.")
        return
    accepted_count = (genuine_scores > gallery.compute_threshold(false_accept_rate)).sum()
    print(
        f"Expected true accept rate: about {100 * accepted_count / len(genuine_scores):.0f} % "
        f"({accepted_count} of {len(genuine_scores)} held-out recordings were accepted as the correct subject)."
    )


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"

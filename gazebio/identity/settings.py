"""Settings of recipes, protocols and decisions. `--help` imports this module, so it must not import torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gazebio.errors import InputError, suggest_choice
from gazebio.models.settings import GazeMethod

#: A built-in classifier, or the `_target_` and the arguments of a user's; see `gazebio.models.heads`.
Head = str | dict[str, Any]


def _require(is_valid: bool, key: str, value: object, constraint: str) -> None:
    if not is_valid:
        raise InputError(f"{key}={value}: must be {constraint}.")


@dataclass(frozen=True)
class DefaultRecipe:
    """Matches eye movements by a trained encoder and filter-bank features, and gaze positions by gaze maps."""

    name: Literal["default"] = "default"
    #: The weight of the gaze-map score, relative to the eye-movement score. 0 disables gaze maps.
    crowd_weight: float = 0.4
    #: Whether gaze maps subtract each recording's mean position. None enables this for webcam tracks.
    centre: bool | None = None
    #: The minimum that is added to the diagonal of the standardized covariance.
    shrinkage: float = 0.02
    #: A factor on the weight of the filter-bank features, relative to the embedding. 0 disables them.
    detail_weight: float = 1.0
    #: The classifier, the number of neighbors of k-NN, and the regularization parameter C of the SVM.
    head: Head = "knn"
    k: int = 1
    svm_c: float = 10.0
    #: A trained identity encoder that replaces the shipped one.
    weights: Path | None = None

    def __post_init__(self) -> None:
        _validate_head(self)
        _require(0 <= self.detail_weight < 1e3, "recipe.detail_weight", self.detail_weight, "in [0, 1000)")
        _require(0 <= self.crowd_weight < 1e3, "recipe.crowd_weight", self.crowd_weight, "in [0, 1000)")
        _require(1e-3 <= self.shrinkage < 1e6, "recipe.shrinkage", self.shrinkage, "in [0.001, 1000000)")


@dataclass(frozen=True)
class PaperRecipe:
    """Matches the right eye's trajectory by Savitzky-Golay smoothing, sparse PCA, and k-NN or an SVM."""

    name: Literal["paper"] = "paper"
    #: The gaze method with which videos are tracked.
    gaze: GazeMethod = "paper"
    #: The window length in frames and the polynomial degree of the Savitzky-Golay filter.
    smoothing_length: int = 11
    smoothing_order: int = 3
    #: The sparsity of the loadings. 0 is ordinary PCA.
    alpha: float = 0.02
    #: The number of non-zero loadings per component. Overrides `alpha`.
    cardinality: int | None = None
    #: The fraction to retain of the variance that the first `max_components` components explain.
    variance: float = 0.95
    max_components: int = 100
    #: The number of components to retain. Overrides `variance`.
    components: int | None = None
    #: The classifier, the number of neighbors of k-NN, and the regularization parameter C of the SVM.
    head: Head = "knn"
    k: int = 1
    svm_c: float = 10.0
    #: A trained identity model, whose smoothing and projection are used without refitting.
    weights: Path | None = None

    def __post_init__(self) -> None:
        length = self.smoothing_length
        order = self.smoothing_order
        _require(length % 2 == 1 and 0 < length < 1000, "recipe.smoothing_length", length, "odd and in [1, 999]")
        _require(0 <= order < length, "recipe.smoothing_order", order, "at least 0 and below recipe.smoothing_length")
        _require(0 <= self.alpha <= 0.999, "recipe.alpha", self.alpha, "in [0, 0.999]")
        _require(0 < self.variance <= 1, "recipe.variance", self.variance, "in (0, 1]")
        _validate_head(self)
        for key in ("cardinality", "max_components", "components"):
            value = getattr(self, key)
            _require(value is None or value >= 1, f"recipe.{key}", value, "at least 1")


Recipe = DefaultRecipe | PaperRecipe
RECIPES: dict[str, type[Recipe]] = {"default": DefaultRecipe, "paper": PaperRecipe}


def _validate_head(recipe: Recipe) -> None:
    is_custom = isinstance(recipe.head, dict) and isinstance(recipe.head.get("_target_"), str)
    is_valid = is_custom or recipe.head in ("knn", "svm")
    _require(is_valid, "recipe.head", recipe.head, "knn or svm, or have a _target_=MODULE.CLASS")
    _require(recipe.k >= 1, "recipe.k", recipe.k, "at least 1")
    _require(recipe.svm_c > 0, "recipe.svm_c", recipe.svm_c, "positive")


def resolve_recipe(recipe: Recipe | str) -> Recipe:
    """Return `recipe`, or for a name, that recipe with its default settings."""
    if not isinstance(recipe, str):
        return recipe
    if recipe not in RECIPES:
        raise InputError(f'Unknown recipe "{recipe}". {suggest_choice(recipe, RECIPES)}')
    return RECIPES[recipe]()


@dataclass(frozen=True)
class Protocol:
    """The cross-validation protocol: how recordings are split into enrolled recordings and probes."""

    name: Literal["session", "leave_one_out", "stimulus", "split"] = "session"
    #: Whether each stimulus has a separate gallery.
    per_stimulus: bool = False
    #: "all" fits the paper's projection to every recording, probes included, which biases the results upwards.
    fit: Literal["fold", "all"] = "fold"
    #: For "stimulus": the maximum number of stimulus groups.
    folds: int = 10
    #: For "stimulus": whether other recordings of the probe's session may be enrolled.
    mix_sittings: bool = False
    #: For "split": a manifest column, and its values to enroll and to probe. An empty `probe` means all other values.
    column: str = "session"
    enroll: tuple[str | int, ...] | str | int = ()
    probe: tuple[str | int, ...] | str | int = ()

    def __post_init__(self) -> None:
        names = ("session", "leave_one_out", "stimulus", "split")
        _require(self.name in names, "protocol", self.name, f"one of {', '.join(names)}")
        _require(self.fit in ("fold", "all"), "protocol.fit", self.fit, "fold or all")
        _require(self.folds >= 2, "protocol.folds", self.folds, "at least 2")
        if self.name != "split" and (self.enroll != () or self.probe != ()):
            raise InputError(f"protocol.enroll and protocol.probe require protocol=split, but protocol={self.name}.")


@dataclass(frozen=True)
class Policy:
    """The conditions under which a recording is used and a match is accepted."""

    #: The target fraction of impostor recordings that are accepted. 1 accepts every best match.
    false_accept_rate: float = 0.05
    #: A recording with fewer seconds of valid gaze is neither enrolled nor matched.
    min_gaze_s: float = 2.0
    #: Whether tracks from different trackers or tracking models may be compared.
    mix_trackers: bool = False

    def __post_init__(self) -> None:
        _require(0 < self.false_accept_rate <= 1, "false_accept_rate", self.false_accept_rate, "in (0, 1]")
        _require(self.min_gaze_s >= 0.5, "min_gaze_s", self.min_gaze_s, "at least 0.5")


@dataclass(frozen=True)
class Selection:
    """Filters the recordings of a study, and labels recordings by their paths."""

    #: A regular expression searched in each path; its groups `subject`, `session` and `stimulus` become the labels.
    pattern: str | None = None
    #: The subjects to keep. Empty keeps all.
    subjects: tuple[str | int, ...] = ()

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern or "")
        except re.error as error:
            raise InputError(f"pattern={self.pattern}: not a valid regular expression ({error}).") from error

"""A common interface to both recipes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from torch import Tensor

from gazebio.identity.paper.matcher import PaperMatcher, TrajectoryProjection
from gazebio.identity.recipes.default import DefaultMatcher
from gazebio.identity.samples import BiometricSample
from gazebio.identity.settings import DefaultRecipe, PaperRecipe, Recipe
from gazebio.identity.trained_encoder import ENCODER_MODEL_TYPE, TrainedEncoder
from gazebio.io.tensors import load_tensors, resolve_weights_path

Matcher = DefaultMatcher | PaperMatcher
MatcherFactory = Callable[[Sequence[BiometricSample]], Matcher]


@dataclass(frozen=True)
class IdentityMethod:
    """A recipe and its model: an `encoder` for the default recipe, an optional `projection` for the paper's."""

    recipe: Recipe
    projection: TrajectoryProjection | None = None
    encoder: TrainedEncoder | None = None

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        """Load the model in `recipe.weights`. Without weights, the default recipe uses the shipped encoder."""
        if isinstance(recipe, PaperRecipe):
            projection = (
                TrajectoryProjection.load(resolve_weights_path(recipe.weights, "identity")) if recipe.weights else None
            )
            return cls(recipe, projection)
        return cls(recipe, encoder=TrainedEncoder.from_name(recipe.weights))

    @property
    def model(self) -> TrajectoryProjection | TrainedEncoder | None:
        """The trained model, if there is one."""
        return self.projection or self.encoder

    def get_provenance(self, key: Literal["subjects", "fingerprints", "trackers"]) -> list:
        """Return the subjects, sample fingerprints or trackers of the model's training set; empty without a model."""
        return self.model.provenance.get(key, []) if self.model else []

    def fit(self, samples: Sequence[BiometricSample]) -> Matcher:
        """Return a matcher in which `samples` are enrolled."""
        if isinstance(self.recipe, PaperRecipe):
            return PaperMatcher(self.recipe, samples, self.projection)
        return DefaultMatcher(self.recipe, samples, self.encoder)

    def restore(
        self, samples: Sequence[BiometricSample], tensors: Mapping[str, Tensor], settings: Mapping[str, Any]
    ) -> Matcher:
        """Rebuild the matcher of `samples` from the result of its `get_state()`."""
        if isinstance(self.recipe, PaperRecipe):
            return PaperMatcher(self.recipe, samples, TrajectoryProjection.restore(tensors, settings))
        return DefaultMatcher.restore(self.recipe, samples, self.encoder, tensors, settings)


def read_recipe_name(weights_path: Path) -> str:
    """Return the name of the recipe that the identity model in `weights_path` was trained for."""
    _, settings = load_tensors(weights_path, "identity")
    return DefaultRecipe.name if settings.get("model") == ENCODER_MODEL_TYPE else PaperRecipe.name

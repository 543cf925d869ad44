"""Fine-tuning of the paper's sparse principal components with a metric-learning loss."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.errors import InputError
from gazebio.identity.paper.matcher import TrajectoryProjection
from gazebio.identity.samples import BiometricSample, encode_subjects
from gazebio.identity.settings import PaperRecipe
from gazebio.identity.trained_encoder import build_provenance
from gazebio.models.heads import KnnHead, compute_soft_nearest_neighbor_loss, standardize
from gazebio.training.instantiation import call_validated
from gazebio.training.modules.base import TrainingModule


class ComponentsModule(TrainingModule):
    """Trains the nonzero loadings of the sparse components with the soft nearest-neighbor loss.

    Args:
        projection: The initial components. By default they are fitted by the inverse power method.
        components, alpha, cardinality: The `PaperRecipe` settings of that fit.
        recipe: Any other `PaperRecipe` settings.
        lr: The learning rate, relative to the typical magnitude of a loading.
        temperature: The temperature of the loss.
        dropout: The probability that a training frame is replaced by the mean.
    """

    kind = "identity"
    default_optimizer = {"_target_": "torch.optim.Adam"}
    default_scheduler = {"_target_": "torch.optim.lr_scheduler.ConstantLR", "factor": 1.0}
    projection: TrajectoryProjection

    def __init__(
        self,
        projection: TrajectoryProjection | None = None,
        components: int | None = None,
        alpha: float = PaperRecipe.alpha,
        cardinality: int | None = None,
        recipe: Mapping[str, Any] | None = None,
        lr: float = 0.03,
        temperature: float = 0.25,
        dropout: float = 0.6,
    ) -> None:
        super().__init__(lr)
        if not (lr >= 0 and temperature > 0 and 0 <= dropout < 1):
            raise InputError(
                f"model.lr={lr}, model.temperature={temperature}, model.dropout={dropout}: "
                "expected lr >= 0, temperature > 0 and 0 <= dropout < 1."
            )
        self.save_hyperparameters(ignore="projection", logger=False)
        recipe_settings = {"components": components, "alpha": alpha, "cardinality": cardinality, **(recipe or {})}
        self.recipe = call_validated(PaperRecipe, recipe_settings, "model.recipe")
        self.temperature = temperature
        self.dropout = dropout
        if projection:
            self._set_projection(projection)

    def forward(self, trajectories: Tensor) -> Tensor:
        """Return the embeddings (batch, components) of gaze vector trajectories (batch, 3, frames)."""
        return self.model(trajectories)

    def predict_step(self, batch: Sequence[Tensor] | Tensor, *_: int) -> Tensor:
        """Embed a tensor of trajectories, or the first tensor of a `TensorDataset` batch."""
        return self(batch if isinstance(batch, Tensor) else batch[0])

    def setup(self, stage: str) -> None:
        if stage in ("fit", "validate"):
            datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
            self.set_samples(datamodule.training_samples, datamodule.validation_samples)

    def set_samples(
        self, training_samples: Sequence[BiometricSample], validation_samples: Sequence[BiometricSample] = ()
    ) -> None:
        """Store the samples as tensors, and fit the initial components to `training_samples` if there are none."""
        if not hasattr(self, "model"):
            self._set_projection(TrajectoryProjection.fit(self.recipe, training_samples).prune())
        provenance = build_provenance(training_samples, self.projection.provenance)
        self.projection = replace(self.projection, provenance=provenance)

        samples = [*training_samples, *validation_samples]
        self._training_count = len(training_samples)
        self.trajectories = nn.Buffer(self.projection.build_inputs(samples), persistent=False)
        self.subject_ids = nn.Buffer(torch.from_numpy(encode_subjects(samples)[1]), persistent=False)
        self.session_ids = nn.Buffer(torch.from_numpy(_encode_sessions(training_samples)), persistent=False)

    def compute_loss(self, trajectories: Tensor, subject_ids: Tensor, session_ids: Tensor) -> Tensor:
        """Return the identity loss, which is differentiable with respect to `trajectories` (batch, 3, frames)."""
        return compute_soft_nearest_neighbor_loss(self.model(trajectories), subject_ids, session_ids, self.temperature)

    def training_step(self, indices: Tensor, _: int) -> Tensor:
        trajectories = self.trajectories[indices]
        keep_mask = torch.rand_like(trajectories[:, :1]) >= self.dropout
        trajectories = torch.where(keep_mask, trajectories, self.model.projection.mean.view(3, -1))
        loss = self.compute_loss(trajectories, self.subject_ids[indices], self.session_ids[indices])
        self.log("train/loss", loss)
        return loss

    def validation_step(self, *_: object) -> None:
        """Log the 1-NN error of the held-out recordings against the training recordings.

        Without held-out recordings `val/error` is not logged, so that a sweep cannot rank by the training error.
        """
        training_count = self._training_count
        validation_count = len(self.trajectories) - training_count
        metrics: dict[str, Any] = {
            "val/held_out": float(validation_count),
            "val/density": self.model.projection.support.float().mean(),
        }
        if validation_count:
            embeddings = self.model(self.trajectories)
            embeddings = standardize(embeddings, embeddings[:training_count])
            classifier = KnnHead(embeddings[:training_count], self.subject_ids[:training_count])
            predicted_ids = classifier(embeddings[training_count:]).argmax(1)
            metrics["val/error"] = (predicted_ids != self.subject_ids[training_count:]).float().mean()
        self.log_dict(metrics, batch_size=1, prog_bar=True)

    def get_parameter_groups(self, lr: float) -> list[dict[str, Any]]:
        # Each component has unit norm, so its n nonzero loadings are about 1 / sqrt(n).
        mean_nonzero_count = float(self.model.projection.support.sum(1).float().mean())
        return [{"params": list(self.model.parameters()), "lr": lr * mean_nonzero_count**-0.5}]

    def save(self, path: Path) -> None:
        """Write the components to a safetensors file, for `weights.identity`."""
        self.projection.save(path)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["projection"] = self.projection.get_state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not hasattr(self, "model"):
            self._set_projection(TrajectoryProjection.restore(*checkpoint["projection"]))

    def _set_projection(self, projection: TrajectoryProjection) -> None:
        self.projection = projection
        self.model = projection.model


def _encode_sessions(samples: Sequence[BiometricSample]) -> np.ndarray:
    """Return an integer session ID for each sample.

    The loss ignores pairs from one session, so each recording of a single-session subject gets a unique negative ID.
    """
    sessions_by_subject = defaultdict(set)
    for sample in samples:
        sessions_by_subject[sample.subject].add(sample.session)
    has_several_sessions = [len(sessions_by_subject[sample.subject]) > 1 for sample in samples]
    _, session_ids = np.unique([sample.session for sample in samples], return_inverse=True)
    return np.where(has_several_sessions, session_ids, -1 - np.arange(len(samples)))

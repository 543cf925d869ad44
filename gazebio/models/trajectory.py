"""The paper's identity model: smooth each axis of the gaze vector, concatenate the axes, and apply sparse PCA."""

from collections.abc import Mapping
from typing import Self

from torch import Tensor, nn

from gazebio.models.smoothing import SavitzkyGolay
from gazebio.models.spca import SparsePCA


class TrajectoryModel(nn.Module):
    """Differentiable map from gaze vectors (batch, 3, frames) to embeddings (batch, components)."""

    def __init__(self, smoothing: SavitzkyGolay, projection: SparsePCA) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.projection = projection

    @classmethod
    def restore(cls, state_dict: Mapping[str, Tensor], length: int, order: int) -> Self:
        """Build the model from `state_dict`, with a Savitzky-Golay filter of `length` frames and degree `order`."""
        projection = SparsePCA(
            state_dict["projection.mean"], state_dict["projection.loadings"], state_dict["projection.variance"]
        )
        return cls(SavitzkyGolay(length, order), projection)

    @property
    def frame_count(self) -> int:
        """The required length of the input trajectories."""
        return len(self.projection.mean) // 3

    def forward(self, trajectories: Tensor) -> Tensor:
        return self.projection(self.smoothing(trajectories).flatten(1))

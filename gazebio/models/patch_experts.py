"""Local neural field patch experts (Baltrušaitis et al., 2013), evaluated on one shared feature map.

A cell is one position of that map, and covers `CELL_SIZE_PX` x `CELL_SIZE_PX` pixels of the crop.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gazebio.geometry.arrays import (
    Array,
    append_component,
    concat_last_axis,
    create_identity_matrix,
    dot,
    get_namespace,
)

CELL_SIZE_PX = 8
MEAN_SHIFT_SIGMA_PX = 1.5 * CELL_SIZE_PX
TARGET_SIGMA_PX = 0.6 * CELL_SIZE_PX


class PatchResponses(NamedTuple):
    """Each landmark's response map, and each cell's vote for its position: the cell's center plus a regressed offset.

    Votes are linear in the cell's features. A weighted mean of votes is therefore computed from the weighted mean of
    the features, which is much cheaper than computing every vote.
    """

    maps: Array  # (batch, points, cells)
    features: Array  # (batch, cells, channels); the last three channels are the cell's x, its y, and 1
    vote_weights: Array  # (points, 2, channels), the linear map from a cell's features to its vote

    def compute_votes_px(self) -> Tensor:
        """Return every cell's vote (batch, points, 2, cells), in pixels from the crop's center. For tensors only."""
        return (self.vote_weights.flatten(0, 1) @ self.features.mT).unflatten(1, (-1, 2))

    def compute_mean_shift(self, centers_px: Array | None = None) -> Array:
        """Return each landmark's mean vote (batch, points, 2), weighted by the squared response.

        With `centers_px` (batch, points, 2), cells are also weighted by a Gaussian kernel around each center.
        """
        weights = self.maps.clip(min=1e-4) ** 2
        if centers_px is not None:
            # For a center a and a cell c, |a - c|² = (-2a, |a|², 1) · (c, 1, |c|²): one matrix product for all pairs.
            cells = self.features[0, :, -3:]
            center_terms = append_component(concat_last_axis(-2 * centers_px, dot(centers_px, centers_px)), 1)
            center_terms = center_terms / (-2 * MEAN_SHIFT_SIGMA_PX**2)
            cell_terms = concat_last_axis(cells, dot(cells[:, :2], cells[:, :2]))
            log_kernel = center_terms @ cell_terms.T
            weights = weights * get_namespace(weights).exp(log_kernel.clip(min=-30))
        feature_sums = weights @ self.features  # the last channel is the sum of the weights
        return dot(feature_sums[..., None, :], self.vote_weights)[..., 0] / feature_sums[..., -1:]

    def select(self, batch_slice: slice) -> PatchResponses:
        """Return the responses for a slice of the batch."""
        return PatchResponses(self.maps[batch_slice], self.features[batch_slice], self.vote_weights)


class GaussianRandomField(nn.Module):
    """A Gaussian random field on a grid of cells, with the precision matrix P = 2[αI + Σ βⱼ(Dⱼ − Sⱼ) + γ(D + S)].

    S₁ and S₂ are the adjacency matrices of axial and of diagonal neighbors, and encourage similar responses. S links
    cells three to four apart, and encourages a single peak. Each D is the degree matrix of its S.
    """

    cell_centers_px: Tensor  # (2, cells), from the crop's center
    precision_terms: Tensor  # (4, cells, cells), the matrices that α, β₁, β₂ and γ multiply

    def __init__(self, column_count: int, row_count: int) -> None:
        super().__init__()
        rows, columns = torch.meshgrid(torch.arange(row_count), torch.arange(column_count), indexing="ij")
        cells = torch.stack([columns.flatten() - (column_count - 1) / 2, rows.flatten() - (row_count - 1) / 2])
        squared_distances = (cells[:, :, None] - cells[:, None]).square().sum(0)
        axial = (squared_distances == 1).float()
        diagonal = (squared_distances == 2).float()
        distant = ((squared_distances >= 9) & (squared_distances <= 16)).float()
        terms = [
            torch.eye(row_count * column_count),
            axial.sum(1).diag() - axial,
            diagonal.sum(1).diag() - diagonal,
            distant.sum(1).diag() + distant,
        ]
        self.register_buffer("cell_centers_px", CELL_SIZE_PX * cells, persistent=False)
        self.register_buffer("precision_terms", torch.stack(terms), persistent=False)
        self.log_weights = nn.Parameter(torch.tensor([30.0, 1.0, 0.5, 0.02]).log())  # α, β₁, β₂, γ

    def compute_precision(self) -> Tensor:
        """Return P (cells, cells)."""
        return 2 * (self.log_weights.exp()[:, None, None] * self.precision_terms).sum(0)

    def compute_filter(self) -> Tensor:
        """Return 2αP⁻¹ (cells, cells), which maps the unary activations to the field's mean."""
        return 2 * self.log_weights[0].exp() * torch.linalg.inv_ex(self.compute_precision()).inverse

    def compute_negative_log_likelihood(self, maps: Tensor, points_px: Tensor) -> Tensor:
        """Return the negative log-likelihood per cell (batch, points), up to a constant, of the target maps.

        The field's mean is `maps` (batch, points, cells), and the targets are rendered at `points_px`.
        """
        precision = self.compute_precision()
        residual = self.render_target_maps(points_px) - maps
        squared_mahalanobis_distance = ((residual @ precision) * residual).sum(-1)
        return (squared_mahalanobis_distance - precision.logdet()) / (2 * len(precision))

    def render_target_maps(self, points_px: Tensor) -> Tensor:
        """Return Gaussian maps (batch, points, cells) with a peak of 1 at `points_px` (batch, points, 2)."""
        squared_distances = (points_px[..., None] - self.cell_centers_px).square().sum(-2)
        return (squared_distances / (-2 * TARGET_SIGMA_PX**2)).clamp(min=-30).exp()


class PatchExperts(nn.Module):
    """A sigmoid response and a 2D offset for each landmark and cell. With `edges`, a random field filters the maps."""

    frozen_filter: Tensor | None

    def __init__(self, channel_count: int, point_count: int, column_count: int, row_count: int, *, edges: bool) -> None:
        super().__init__()
        self.edges = edges
        self.unary = nn.Linear(channel_count, point_count)
        self.offsets = nn.Linear(channel_count, 2 * point_count)
        self.field = GaussianRandomField(column_count, row_count)
        self.register_buffer("frozen_filter", None, persistent=False)
        self.frozen_matrices: nn.ParameterList | None = None
        nn.init.constant_(self.unary.bias, -4)  # nearly all cells are far from the landmark
        nn.init.zeros_(self.offsets.weight)

    def forward(self, feature_map: Tensor) -> PatchResponses:
        """Return the responses for `feature_map` (batch, channels, rows, columns)."""
        batch_size = feature_map.shape[0]
        cell_coordinates, unary_weights, vote_weights = self.frozen_matrices or self._build_matrices()
        features = torch.cat([feature_map.flatten(2).mT, cell_coordinates.expand(batch_size, -1, -1)], 2)
        maps = torch.bmm(unary_weights.expand(batch_size, -1, -1), features.mT).sigmoid_()
        if self.edges:
            maps = maps @ (self.field.compute_filter() if self.frozen_filter is None else self.frozen_filter)
        return PatchResponses(maps, features, vote_weights)

    def freeze(self) -> None:
        """Precompute the matrices that depend only on the parameters. The module can no longer be trained."""
        self.frozen_matrices = nn.ParameterList(self._build_matrices())
        self.frozen_filter = self.field.compute_filter().detach()

    def _build_matrices(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each cell's (x, y, 1), and both linear layers as matrices on the features extended by those three."""
        cell_coordinates = append_component(self.field.cell_centers_px.T, 1)
        unary_weights = torch.cat([self.unary.weight, nn.functional.pad(self.unary.bias[:, None], (2, 0))], 1)
        coordinate_weights = create_identity_matrix(2, unary_weights).repeat(len(unary_weights), 1)
        offset_weights_px = CELL_SIZE_PX * self.offsets.weight
        offset_bias_px = CELL_SIZE_PX * self.offsets.bias[:, None]
        vote_weights = torch.cat([offset_weights_px, coordinate_weights, offset_bias_px], 1)
        return cell_coordinates, unary_weights, vote_weights.unflatten(0, (-1, 2))

"""The constrained local neural field (CLNF; Baltrušaitis et al., 2013), for faces, eyes or any landmark scheme."""

import math
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gazebio.geometry.arrays import Array, append_component, get_namespace, normalize_vector, sigmoid
from gazebio.io.migrations import migrate_landmark_settings
from gazebio.models.backbone_adapter import BackboneConfig, build_backbone
from gazebio.models.devices import disable_autocast
from gazebio.models.gaze_head import GazeHead
from gazebio.models.network import SerializableNetwork
from gazebio.models.patch_experts import CELL_SIZE_PX, PatchExperts, PatchResponses
from gazebio.models.scheme import LandmarkScheme
from gazebio.models.settings import BackboneNames
from gazebio.models.shape_model import ShapeModel

GLOBAL_FEATURE_COUNT = 128

#: If set, `CLNF.fit_numpy` and `find_faces` run their networks on batches of exactly this size. Kernels round
#: differently for each batch size, so only then is a result independent, bit for bit, of the number of other images.
FIXED_BATCH_SIZE = ContextVar[int | None]("FIXED_BATCH_SIZE", default=None)


class HeadOutputs(NamedTuple):
    """The outputs of a CLNF's heads, before the shape model is fitted."""

    responses: PatchResponses
    log_error_px: Array  # (batch, points), the logarithm of each point's predicted error
    presence_logit: Array  # (batch,), that the crop contains a face, or an eye
    extras: Array  # (batch, extras)
    features: Array  # (batch, 128), the global features

    def select(self, rows: slice) -> HeadOutputs:
        """Return the outputs for `rows` of the batch."""
        return HeadOutputs(self.responses.select(rows), *(output[rows] for output in self[1:]))


class LandmarkFit(NamedTuple):
    """The output of a CLNF."""

    points_px: Array  # (batch, points, 2), from the crop's center
    confidence: Array  # (batch,), from 0 to 1
    extras: Array  # (batch, extras); see `decode_eye_extras`
    features: Array  # (batch, 128), the global features from which `confidence` and `extras` are regressed


def decode_eye_extras(extras: Array) -> tuple[Array, Array]:
    """Return the unit gaze vector (..., 3) in crop axes and the openness logit (...), from `extras` (..., 3).

    An eye model's extras are the tangents of yaw and pitch, and that logit.
    """
    return normalize_vector(append_component(extras[..., :2], -1)), extras[..., 2]


def apply_log_tone(crops: Array) -> Array:
    """Return float `crops` (..., height, width) on a logarithmic tone curve, which raises the contrast of shadows."""
    xp = get_namespace(crops)
    intensity = crops - xp.amin(crops, (-2, -1))[..., None, None]
    offset = 0.3 * intensity.mean((-2, -1))[..., None, None] + 1
    return 64 * xp.log(intensity + offset)


def compute_landmark_weights(log_error_px: Array) -> Array:
    """Return each point's weight (batch, points) in the shape fit: the inverse of its predicted variance, clipped."""
    return get_namespace(log_error_px).exp(-2 * log_error_px.clip(-2, 4))


class CLNF(SerializableNetwork):
    """Patch experts on a shared backbone, and a shape model that is fitted to their responses.

    The fit is non-uniform regularized landmark mean-shift (NU-RLMS), and is differentiable.

    Args:
        scheme: The fields of a `LandmarkScheme`.
        size: The width and height of the input crops, in pixels.
        widths: The channel counts of the backbone's stages.
        stem_stride: The stride of the backbone's first convolution.
        modes: The number of non-rigid modes of the shape model.
        prior: The weight of the shape prior (r in NU-RLMS).
        tolerance_px: The mean predicted error at which the confidence is halved.
        extras: The number of additional values that are regressed from the whole crop; 3 for an eye model.
        steps: The number of NU-RLMS iterations. With 0, the shape model is not used.
        edges: Whether the random field's edge terms filter the response maps.
        log_tone: Whether the crops pass through `apply_log_tone`.
        gaze_head: Whether an eye model has a `GazeHead`.
        backbone: A replacement for the default backbone. `widths` and `stem_stride` then size its feature pyramid.
    """

    def __init__(
        self,
        scheme: Mapping[str, Any],
        size: Sequence[int],
        widths: Sequence[int],
        stem_stride: int,
        modes: int,
        prior: float,
        tolerance_px: float,
        extras: int = 0,
        steps: int = 2,
        edges: bool = False,
        log_tone: bool = False,
        gaze_head: bool = False,
        backbone: BackboneConfig | None = None,
    ) -> None:
        super().__init__()
        self.settings = {
            "scheme": dict(scheme),
            "size": list(size),
            "widths": list(widths),
            "stem_stride": stem_stride,
            "modes": modes,
            "prior": prior,
            "tolerance_px": tolerance_px,
            "extras": extras,
            "steps": steps,
            "edges": edges,
            "log_tone": log_tone,
        }
        if extras:
            self.settings["gaze_head"] = gaze_head
        if backbone:
            self.settings["backbone"] = backbone.to_settings()
        self.scheme = LandmarkScheme(**scheme)
        self.size = size[0], size[1]
        self.prior = prior
        self.tolerance_px = tolerance_px
        self.steps = steps

        point_count = len(self.scheme)
        column_count, row_count = (side // CELL_SIZE_PX for side in self.size)
        coarsest_stride = stem_stride * 2 ** (len(widths) - 1)
        coarsest_map_area = math.prod(math.ceil(side / coarsest_stride) for side in size)
        self.trunk = build_backbone(
            backbone, widths, stem_stride=stem_stride, refine=True, image_size=(size[1], size[0])
        )
        self.experts = PatchExperts(self.trunk.widths[0], point_count, column_count, row_count, edges=edges)
        # The global head: `summary` reduces the coarsest map to a vector, from which `readout` regresses its outputs.
        self.summary = nn.Sequential(
            nn.Flatten(), nn.Linear(widths[-1] * coarsest_map_area, GLOBAL_FEATURE_COUNT), nn.SiLU()
        )
        self.readout = nn.Linear(GLOBAL_FEATURE_COUNT, point_count + 1 + extras)
        self.shape_model = ShapeModel(point_count, modes)
        self.gaze_head = GazeHead(GLOBAL_FEATURE_COUNT) if extras and gaze_head else None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], backbone_names: BackboneNames = None) -> Self:
        return super().from_settings(migrate_landmark_settings(settings), backbone_names)

    def forward(self, crops: Tensor) -> LandmarkFit:
        """Return the fit for grayscale `crops` (batch, height, width), with values from 0 to 255."""
        responses, readout, features = self._run_network(crops.float())
        with disable_autocast(crops):
            return self._fit_landmarks(responses, readout, features)

    def compute_head_outputs(self, crops: Tensor) -> HeadOutputs:
        """Return the outputs for `crops`, as in `forward`, without fitting the shape model."""
        responses, readout, features = self._run_network(crops.float())
        return HeadOutputs(responses, *self._split_readout(readout), features)

    def predict_gaze(self, fit: LandmarkFit, head_direction: Array, partner_mask: Array) -> Array:
        """Return an eye model's unit gaze vectors (eyes, 3) in crop axes, as the type of the arguments.

        See `GazeHead.forward` for the arguments. A model without a gaze head returns its monocular gaze.
        """
        tangents = fit.extras[:, :2]
        if self.gaze_head is not None:
            weight = self.readout.weight
            inputs = fit.features, fit.points_px, tangents, head_direction, partner_mask
            with disable_autocast(weight):
                tensors = [torch.as_tensor(values).to(weight) for values in inputs]
                is_tensor = isinstance(tangents, Tensor)
                output = self.gaze_head(*tensors) if is_tensor else _call_in_fixed_batches(self.gaze_head, tensors)
            tangents = output if is_tensor else output.numpy(force=True)
        return normalize_vector(append_component(tangents, -1))

    @torch.no_grad()
    def fit_numpy(self, crops: Tensor) -> LandmarkFit:
        """Return the result of `forward` as NumPy arrays. On the CPU, NumPy fits the shape model, which is faster."""
        crops = crops.to(self.readout.weight.device)
        batch_size = FIXED_BATCH_SIZE.get()
        if batch_size and len(crops) != batch_size:
            return self._fit_in_batches(crops, batch_size)
        if not crops.is_cpu:
            return LandmarkFit(*(field.numpy(force=True) for field in self(crops)))
        responses, readout, features = self._run_network(crops.float().numpy())
        responses = PatchResponses(*(field.numpy(force=True) for field in responses))
        return self._fit_landmarks(responses, readout.numpy(), features.numpy())

    def fit_shape(self, responses: PatchResponses, weights: Array) -> Array:
        """Return the points (batch, points, 2) that NU-RLMS fits to `responses`, with `weights` (batch, points).

        The first iteration's targets are the means of the whole response maps, so no initial shape is needed.
        """
        targets = responses.compute_mean_shift()
        if not self.steps:
            return targets
        parameters = self.shape_model.initialize_parameters(targets)
        parameters = self.shape_model.update_parameters(parameters, targets, weights, self.prior)
        for _ in range(self.steps - 1):
            targets = responses.compute_mean_shift(self.shape_model(parameters))
            parameters = self.shape_model.update_parameters(parameters, targets, weights, self.prior)
        return self.shape_model(parameters)

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        self.experts.freeze()
        return super().freeze(dtype)

    def _run_network(self, crops: Array) -> tuple[PatchResponses, Tensor, Tensor]:
        """Return the patch responses, the output of `readout`, and the global features."""
        if self.settings["log_tone"]:
            crops = apply_log_tone(crops)
        finest_map, *_, coarsest_map = self.trunk(torch.as_tensor(crops))
        with disable_autocast(finest_map):
            dtype = self.readout.weight.dtype
            features = self.summary(coarsest_map.to(dtype))
            return self.experts(finest_map.to(dtype)), self.readout(features), features

    def _split_readout(self, readout: Array) -> tuple[Array, Array, Array]:
        """Return `log_error_px`, `presence_logit` and `extras`, as in `HeadOutputs`."""
        point_count = len(self.scheme)
        return readout[:, :point_count], readout[:, point_count], readout[:, point_count + 1 :]

    def _fit_landmarks(self, responses: PatchResponses, readout: Array, features: Array) -> LandmarkFit:
        log_error_px, presence_logit, extras = self._split_readout(readout)
        mean_error_px = get_namespace(readout).exp(log_error_px).mean(1)
        accuracy = 0.5 ** (mean_error_px / self.tolerance_px) ** 2
        points_px = self.fit_shape(responses, compute_landmark_weights(log_error_px))
        return LandmarkFit(points_px, sigmoid(presence_logit) * accuracy, extras, features)

    def _fit_in_batches(self, crops: Tensor, batch_size: int) -> LandmarkFit:
        """Run `fit_numpy` on batches of exactly `batch_size`, padding the last with blank crops."""
        crop_count = len(crops)
        fits = map(self.fit_numpy, _split_padded(crops, batch_size))
        return LandmarkFit(*(np.concatenate(batches)[:crop_count] for batches in zip(*fits, strict=True)))


def _call_in_fixed_batches(module: nn.Module, inputs: list[Tensor]) -> Tensor:
    """Return `module(*inputs)`, computed in zero-padded batches of `FIXED_BATCH_SIZE` rows if that is set."""
    batch_size = FIXED_BATCH_SIZE.get()
    if not batch_size:
        return module(*inputs)
    batches = zip(*(_split_padded(rows, batch_size) for rows in inputs), strict=True)
    return torch.cat([module(*batch) for batch in batches])[: len(inputs[0])]


def _split_padded(rows: Tensor, batch_size: int) -> tuple[Tensor, ...]:
    """Return `rows` in batches of exactly `batch_size`, the last of which is padded with zeros."""
    padding = rows.new_zeros(-len(rows) % batch_size, *rows.shape[1:])
    return torch.cat([rows, padding]).split(batch_size)

"""Loading the gaze model for inference: frozen, on its device, and cached until a weights file changes."""

from functools import lru_cache
from typing import NamedTuple

import torch

from gazebio.io.tensors import compute_file_hash
from gazebio.models.devices import resolve_devices, select_fast_dtype
from gazebio.models.gaze import GazeModel
from gazebio.models.settings import GazeMethod, Weights
from gazebio.tracking.settings import TrackingSettings


class InferenceModel(NamedTuple):
    model: GazeModel
    device: torch.device
    weight_hashes: dict[str, str]  # by "detector", "face" and "eye"


def load_inference_model(settings: TrackingSettings) -> InferenceModel:
    """Return the frozen model of `settings`, on the first device that `settings.device` names."""
    device = resolve_devices(settings.device)[0]
    dtype = select_fast_dtype(device) if settings.precision == "auto" else torch.float32
    paths = settings.weights.resolve_paths().values()
    file_versions = tuple((path.absolute(), path.stat().st_mtime_ns) for path in paths if path.exists())
    return _load_cached(settings.weights, settings.gaze, device, dtype, file_versions)


@lru_cache(4)
def _load_cached(
    weights: Weights, gaze: GazeMethod, device: torch.device, dtype: torch.dtype, file_versions: object
) -> InferenceModel:
    """Load the model. `file_versions` is only part of the cache key."""
    model = GazeModel(weights, gaze=gaze).freeze(dtype).to(device)
    weight_hashes = {kind: compute_file_hash(path) for kind, path in weights.resolve_paths().items()}
    return InferenceModel(model, device, weight_hashes)

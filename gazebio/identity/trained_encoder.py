"""A trained identity encoder with its provenance: loading, saving and embedding samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gazebio.errors import InputError
from gazebio.identity.samples import BiometricSample, cache_per_sample
from gazebio.identity.trackers import collect_trackers
from gazebio.io.tensors import WEIGHTS_DIRECTORY, load_tensors, resolve_weights_path, save_tensors
from gazebio.models.encoder import ENCODER_RATE_HZ, IdentityEncoder, normalise

#: The "model" setting of an identity file that holds an encoder.
ENCODER_MODEL_TYPE = "encoder"
_TENSOR_PREFIX = "encoder."


@dataclass(frozen=True, eq=False)
class TrainedEncoder:
    """An encoder network and a record of its training set, as `build_provenance` returns it."""

    network: IdentityEncoder
    provenance: dict[str, list[Any]] = field(default_factory=dict)

    @staticmethod
    @cache
    def load_shipped() -> TrainedEncoder:
        """Return the encoder that ships with the package. Every call returns the same instance."""
        with torch.random.fork_rng([]):  # a seeded run must not depend on whether this is the first call
            return TrainedEncoder.load(WEIGHTS_DIRECTORY / "identity.safetensors")

    @classmethod
    def from_name(cls, name: str | Path | None) -> TrainedEncoder:
        """Load the encoder at the path `name`, or the shipped one if `name` is None or "shipped"."""
        if name is None or name == "shipped":
            return cls.load_shipped()
        return cls.load(resolve_weights_path(name, "identity"))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load a file written by `gazebio train experiment=identity`."""
        try:
            return cls.restore(*load_tensors(path, "identity"))
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{path}: contains no identity encoder; if it contains the paper's components, set recipe=paper."
            ) from error

    @classmethod
    def restore(cls, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Self:
        """Rebuild the encoder from the result of `get_state()`, ignoring unrelated tensors."""
        state_dict = {
            name.removeprefix(_TENSOR_PREFIX): tensor
            for name, tensor in tensors.items()
            if name.startswith(_TENSOR_PREFIX)
        }
        return cls(IdentityEncoder.restore(state_dict), settings["trained_on"])

    def save(self, path: Path) -> None:
        """Write the encoder with owner-only permissions, because its provenance names the training subjects."""
        save_tensors(path, "identity", *self.get_state(), private=True)

    def get_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the JSON-serializable settings to store."""
        settings = {"model": ENCODER_MODEL_TYPE, "trained_on": self.provenance}
        return self.network.state_dict(prefix=_TENSOR_PREFIX), settings


def build_provenance(samples: Sequence[BiometricSample], previous: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """Return the provenance of a model with the provenance `previous` after further training on `samples`.

    "subjects" and "fingerprints" accumulate; "trackers" describes only `samples`.
    """
    subjects = {sample.subject for sample in samples}
    fingerprints = {sample.fingerprint for sample in samples}
    return {
        "subjects": sorted(subjects.union(previous.get("subjects", []))),
        "fingerprints": sorted(fingerprints.union(previous.get("fingerprints", []))),
        "trackers": collect_trackers(samples),
    }


@cache_per_sample
def compute_encoder_input(sample: BiometricSample) -> tuple[Tensor, Tensor]:
    """Return the encoder's input signal (3, frames) and its scale (2, 1) in degrees."""
    return normalise(torch.from_numpy(sample.resample(sample.gaze_deg, ENCODER_RATE_HZ)))


@cache_per_sample
@torch.no_grad()
def embed_sample(sample: BiometricSample, encoder: TrainedEncoder) -> np.ndarray:
    """Return the embedding (components,) of `sample`."""
    signal, _ = compute_encoder_input(sample)
    return encoder.network(signal[None])[0].numpy()

"""The base class of networks that are stored in weights files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import nn

from gazebio.errors import InputError
from gazebio.io.migrations import migrate_network_settings
from gazebio.io.tensors import load_tensors, save_tensors
from gazebio.models.backbone import Backbone
from gazebio.models.backbone_adapter import BackboneAdapter, BackboneConfig
from gazebio.models.settings import BackboneNames


class SerializableNetwork(nn.Module):
    """A network that is saved as its state dict and `settings`, its constructor arguments as JSON values.

    A subclass's constructor arguments and submodule names, such as `trunk` for the backbone, are therefore part of
    the file format. A new argument needs a default that reproduces the behavior of existing files.
    """

    settings: dict[str, Any]
    trunk: Backbone | BackboneAdapter

    @property
    def backbone_config(self) -> BackboneConfig | None:
        """The constructor's argument `backbone`, which is None for the default backbone."""
        return self.trunk.config if isinstance(self.trunk, BackboneAdapter) else None

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], backbone_names: BackboneNames = None) -> Self:
        """Return an untrained network with stored `settings`. A user's backbone must be among `backbone_names`."""
        arguments = migrate_network_settings(settings)
        if "backbone" in arguments:
            arguments["backbone"] = BackboneConfig.from_settings(arguments["backbone"], backbone_names)
        # The initial weights are about to be replaced. If they consumed random numbers, a seeded run would depend on
        # whether a cache already has the network.
        with torch.random.fork_rng([]):
            return cls(**arguments)

    def save(self, path: str | Path, kind: str) -> None:
        """Write a weights file of the given `kind`: "detector", "face" or "eye"."""
        # Convolution kernels are most of the file, and float16 is more precise than the bfloat16 that they run in.
        tensors = {name: tensor.half() if tensor.ndim == 4 else tensor for name, tensor in self.state_dict().items()}
        save_tensors(Path(path), kind, tensors, self.settings)

    @classmethod
    def load(cls, path: Path, kind: str, backbone_names: BackboneNames = None) -> Self:
        """Return the network at `path` in evaluation mode. Raises `InputError` unless it is a valid file of `kind`."""
        tensors, settings = load_tensors(path, kind)
        try:
            network = cls.from_settings(settings, backbone_names)
            network.load_state_dict(tensors)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (AttributeError, TypeError, KeyError, IndexError, RuntimeError, ValueError) as error:
            raise InputError(
                f"{path}: the tensors do not match the {kind} model that the file's settings describe; "
                "use a weights file written by gazebio train."
            ) from error
        return network.eval()

    def freeze(self, dtype: torch.dtype = torch.float32) -> Self:
        """Optimize for inference, with the backbone in `dtype`. The network can no longer be trained or saved."""
        self.trunk.freeze(dtype)
        return self.eval().requires_grad_(False)

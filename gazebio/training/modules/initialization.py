"""Construction of a run's Lightning module, with a new network or a pretrained one adapted to the data's scheme."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor

from gazebio.errors import InputError
from gazebio.io.tensors import WEIGHTS_DIRECTORY, resolve_weights_path
from gazebio.models.backbone_adapter import BUILT_IN_TARGETS
from gazebio.models.clnf import CLNF
from gazebio.models.settings import Weights, list_backbone_names
from gazebio.models.ssd import SSD
from gazebio.training.backbone_settings import BackboneSettings
from gazebio.training.data.augmentation_settings import build_augmentation
from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
from gazebio.training.instantiation import call_validated, get_target_class, instantiate_config
from gazebio.training.modules.base import OptimizationConfig, TrainingModule
from gazebio.training.modules.shapes import fit_shape_model
from gazebio.training.modules.vision import VisionModule
from gazebio.validation import validate_setting

MIN_SHAPE_SAMPLE_COUNT = 1000  # with fewer labelled samples, the pretrained shape model is better than a refitted one
FINETUNE_DISTILLATION_WEIGHT = 0.6  # the default `model.hold` of a fine-tuned eye model
# The network settings that must equal those of the pretrained weights, with their config sections.
_ARCHITECTURE_SECTIONS = {
    "size": "data",
    "widths": "model.network",
    "stem_stride": "model.network",
    "extras": "model.network",
}


def build_module(config: Mapping[str, Any], datamodule: LightningDataModule) -> Any:
    """Return the Lightning module of the composed `conf/train.yaml`, after `datamodule.prepare_data` has run."""
    module_class = get_target_class(config["model"], "model")
    backbone = BackboneSettings.from_config(config["backbone"])
    if isinstance(module_class, type) and issubclass(module_class, VisionModule):
        module = _build_vision_module(module_class, config, backbone, datamodule)
    else:
        _require_default_section(config, "backbone")
        module = instantiate_config(config["model"], "model")

    if isinstance(module, TrainingModule):
        module.optimization = OptimizationConfig(
            config["optimizer"], config["scheduler"], backbone.lr_scale, config["metric"]
        )
    else:
        _require_default_section(config, "optimizer")
        _require_default_section(config, "scheduler")
    return module


def format_backbone_override(module: object) -> str:
    """Return the suffix with which a command that loads the module's weights names a user's backbone, or ""."""
    backbone = module.network.backbone_config if isinstance(module, VisionModule) else None
    if backbone is None or backbone.target in BUILT_IN_TARGETS:
        return ""
    return f" weights.backbone={backbone.target}"


def _require_default_section(config: Mapping[str, Any], section: str) -> None:
    if any(value is not None for value in config[section].values()):
        raise InputError(f"model._target_={config['model']['_target_']} does not use {section}; omit that setting.")


def _build_vision_module(
    module_class: type[VisionModule],
    config: Mapping[str, Any],
    backbone: BackboneSettings,
    datamodule: LightningDataModule,
) -> VisionModule:
    """Return a module whose network is built from `model.network`, with the weights of `model.start` if that is set."""
    arguments = dict(config["model"])
    kind = arguments.pop("kind", None)
    start_path = _resolve_start_path(arguments.pop("start", None), kind)
    network_settings = dict(arguments.pop("network", None) or {})
    if "backbone" in network_settings:
        raise InputError('Unknown setting "model.network.backbone". Did you mean "backbone"?')
    backbone_names = _collect_backbone_names(config, backbone)

    network = None
    if start_path:
        network = module_class.network_type.load(start_path, str(kind), backbone_names)
        backbone.check_matches(network.backbone_config, start_path)
    network_settings["backbone"] = network.backbone_config if network else backbone.create_config()
    if isinstance(datamodule, LandmarkDataModule) and not isinstance(network, SSD):
        network = _build_landmark_network(datamodule, network_settings, network, start_path)
        if start_path and datamodule.is_eye:
            arguments.setdefault("hold", FINETUNE_DISTILLATION_WEIGHT)
        if datamodule.is_eye and not _count_landmark_samples(datamodule):
            arguments.setdefault("teacher", "shipped")  # tracking needs the landmarks that the data does not label
    elif network is None:
        network = call_validated(module_class.network_type, network_settings, "model.network")

    augmentation = build_augmentation(arguments.pop("augmentation", None))
    module = instantiate_config(
        arguments, "model", network=network, augmentation=augmentation, backbone_names=backbone_names
    )
    if module.kind != kind:
        raise InputError(f'model.kind={kind}, but this config trains a model of kind "{module.kind}".')
    return module


def _collect_backbone_names(config: Mapping[str, Any], backbone: BackboneSettings) -> tuple[str, ...]:
    """Return the classes that the user named, in `weights.backbone` or `backbone._target_`."""
    weights = validate_setting(Weights, config["weights"], "weights")
    return (*list_backbone_names(weights.backbone), *list_backbone_names(backbone.target))


def _resolve_start_path(start: object, kind: str) -> Path | None:
    if start == "shipped":
        return WEIGHTS_DIRECTORY / f"{kind}.safetensors"
    return resolve_weights_path(str(start), kind) if start else None


def _build_landmark_network(
    datamodule: LandmarkDataModule, network_settings: Mapping[str, Any], pretrained: Any, start_path: Path | None
) -> CLNF:
    """Return a CLNF for the data's scheme. A `pretrained` CLNF provides its weights and its default settings."""
    settings = {**(pretrained.settings if pretrained else {}), **network_settings}
    data_settings = {"scheme": asdict(datamodule.scheme), "size": datamodule.size}
    network = call_validated(CLNF, settings | data_settings, "model.network")
    if bool(network.settings["extras"]) != datamodule.is_eye:
        raise InputError(
            f"model.network.extras={network.settings['extras']}: "
            "it must be nonzero for an eye model (data.scheme=eye28), and 0 for any other."
        )

    samples = [sample for source_samples in datamodule.training_samples for sample in source_samples]
    if pretrained is not None:
        _check_architecture(network, pretrained, start_path)
        has_same_scheme = tuple(pretrained.scheme.mirror) == tuple(datamodule.scheme.mirror)
        if has_same_scheme:
            landmark_indices = torch.arange(len(pretrained.scheme))
        else:
            landmark_indices = _find_nearest_landmarks(datamodule.mean_shape, pretrained)
        # Only one of the two networks may have a gaze head.
        network.load_state_dict(_select_landmark_weights(pretrained, landmark_indices), strict=False)

        has_same_modes = settings["modes"] == pretrained.settings["modes"]
        if has_same_scheme and has_same_modes and _count_landmark_samples(datamodule) < MIN_SHAPE_SAMPLE_COUNT:
            network.shape_model = pretrained.shape_model
            return network
    if network.steps or _count_landmark_samples(datamodule):
        network.shape_model = fit_shape_model(
            samples, datamodule.scheme, settings["modes"], mirror=datamodule.jitter.mirror
        )
    return network


def _count_landmark_samples(datamodule: LandmarkDataModule) -> int:
    return sum(sample.points is not None for samples in datamodule.training_samples for sample in samples)


def _check_architecture(network: CLNF, pretrained: CLNF, start_path: Path | None) -> None:
    for key, section in _ARCHITECTURE_SECTIONS.items():
        expected = pretrained.settings[key]
        actual = network.settings[key]
        if actual != expected:
            override = f"{section}.{key}={expected}".replace(" ", "")
            raise InputError(f"{start_path}: these weights have {key}={expected}, not {actual}; add {override}.")


def _find_nearest_landmarks(mean_shape: np.ndarray, pretrained: CLNF) -> Tensor:
    """Return the index of the pretrained landmark nearest to each point of `mean_shape` (points, 2)."""
    points = _normalize_bounding_box(torch.tensor(mean_shape).float())
    pretrained_points = _normalize_bounding_box(pretrained.shape_model.mean[:, :2])
    return torch.cdist(points, pretrained_points).argmin(1)


def _normalize_bounding_box(points: Tensor) -> Tensor:
    """Return `points` (points, 2) with their bounding box centered at the origin and its longer side scaled to 1."""
    minimum, maximum = points.aminmax(dim=0)
    return (points - (minimum + maximum) / 2) / (maximum - minimum).max()


def _select_landmark_weights(pretrained: CLNF, landmark_indices: Tensor) -> dict[str, Tensor]:
    """Return the state dict of `pretrained` without its shape model, and with the outputs for `landmark_indices`."""
    extra_output_indices = torch.arange(len(pretrained.scheme), pretrained.readout.out_features)
    rows_by_layer = {
        "experts.unary": landmark_indices,
        "experts.offsets": (2 * landmark_indices[:, None] + torch.arange(2)).flatten(),
        "readout": torch.cat([landmark_indices, extra_output_indices]),
    }
    state = {}
    for name, tensor in pretrained.state_dict().items():
        if not name.startswith("shape_model"):
            layer = name.rpartition(".")[0]
            state[name] = tensor[rows_by_layer[layer]] if layer in rows_by_layer else tensor
    return state

"""`gazebio test`: from a composed config to metrics, tables and a contact sheet."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gazebio.config.settings import build_settings
from gazebio.errors import InputError
from gazebio.io.files import write_json
from gazebio.io.images import write_png
from gazebio.io.outputs import OutputGuard
from gazebio.io.tables import write_table
from gazebio.io.tensors import compute_file_hash
from gazebio.models.clnf import CLNF
from gazebio.models.devices import disable_tf32, resolve_devices
from gazebio.models.face_search import SearchConfig
from gazebio.models.settings import list_backbone_names
from gazebio.models.ssd import SSD
from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
from gazebio.training.data.samples import ImageSample
from gazebio.training.evaluation.contact_sheet import draw_contact_sheet
from gazebio.training.evaluation.detections import predict_boxes
from gazebio.training.evaluation.eyes import predict_eyes
from gazebio.training.evaluation.faces import predict_from_detections, predict_from_labels
from gazebio.training.evaluation.metrics import group_indices
from gazebio.training.evaluation.predictions import Predictions
from gazebio.training.evaluation.samples import read_scored_samples
from gazebio.training.evaluation.settings import ScoringSettings
from gazebio.training.instantiation import check_sections, get_target_class, instantiate_config

logger = logging.getLogger(__name__)

SUMMARY_FORMAT_VERSION = 1
SUMMARY_FILE = "metrics.json"
SUBJECTS_FILE = "subjects.csv"
SAMPLES_FILE = "samples.csv"
SHEET_FILE = "worst.png"


@dataclass(frozen=True)
class ModelScores:
    """The result of `gazebio test`. An undefined metric is omitted. All fields but `samples` are in `metrics.json`."""

    weights: Path
    sha256: str  # of the weights file
    metrics: dict[str, float]  # over all samples
    sources: dict[str, dict[str, Any]]  # by name: `split`, the count of `samples`, and the metrics
    subjects: dict[str, dict[str, float]]  # by name: the count of `samples`, and the metrics
    skipped: list[str]  # a message for each sample that could not be scored
    samples: list[dict[str, Any]]  # the rows of `samples.csv`

    @property
    def error(self) -> float:
        """The metric `test/error`, or NaN if it is undefined."""
        return self.metrics.get("test/error", math.nan)


def run_scoring(config: dict[str, Any], output_directory: Path | None) -> ModelScores:
    """Score the weights of `conf/train.yaml` composed with `ScoringSettings`. None writes no files."""
    check_sections(config)
    settings = build_settings(ScoringSettings, config)
    if backbone_name := config["backbone"].get("_target_"):  # It names a user's class, as `weights.backbone` does.
        backbone_names = (*list_backbone_names(settings.weights.backbone), backbone_name)
        settings = replace(settings, weights=replace(settings.weights, backbone=backbone_names))
    if not issubclass(get_target_class(config["data"], "data"), ImageDataModule):
        raise InputError(
            "This experiment has no labelled images; choose experiment=detector, face or eye. "
            "`gazebio evaluate` scores an identity model, and `gazebio screen` gaze in recordings with targets."
        )
    kind = config["model"]["kind"]
    if config["model"].get("start") not in (None, "shipped"):
        raise InputError(f"model.start applies only to training; set weights.{kind}={config['model']['start']}.")
    datamodule = instantiate_config(config["data"], "data")

    weights_path = settings.weights.resolve_paths()[kind]
    output_names = (SUMMARY_FILE, SUBJECTS_FILE, SAMPLES_FILE, SHEET_FILE)
    output_paths = [output_directory / name for name in output_names] if output_directory else []
    with OutputGuard().lock_outputs(output_paths, [datamodule.root, weights_path]):
        scores, predictions = _score_weights(kind, datamodule, settings)
        if output_directory:
            _write_outputs(scores, predictions, settings, output_directory)
    return scores


def _score_weights(
    kind: str, datamodule: ImageDataModule, settings: ScoringSettings
) -> tuple[ModelScores, Predictions]:
    device = resolve_devices(settings.device)[0]
    network = _load_network(kind, settings, device)
    if isinstance(datamodule, LandmarkDataModule):
        datamodule.adopt_network_format(network)
    samples_by_source, split_names, skipped = read_scored_samples(datamodule, settings.split)
    samples = [sample for samples in samples_by_source for sample in samples if _has_labels(sample, kind)]
    if not samples:
        raise InputError(f"{datamodule.root}: no sample has labels for a {kind} model; check data.sources.NAME.format.")
    with disable_tf32(device):
        predictions = _predict_samples(kind, network, samples, datamodule, settings)

    source_names = [key.removeprefix("data.sources.") for key in datamodule.source_keys]
    split_by_source = dict(zip(source_names, split_names, strict=True))
    source_by_sample = {
        sample: name for name, samples in zip(source_names, samples_by_source, strict=True) for sample in samples
    }
    sample_sources = [source_by_sample[sample] for sample in predictions.samples]
    source_summaries = _summarize_groups(predictions, sample_sources)
    weights_path = settings.weights.resolve_paths()[kind]
    scores = ModelScores(
        weights=weights_path,
        sha256=compute_file_hash(weights_path),
        metrics=_summarize_samples(predictions, np.arange(len(samples))),
        sources={name: {"split": split_by_source[name], **summary} for name, summary in source_summaries.items()},
        subjects=_summarize_groups(predictions, [sample.subject for sample in predictions.samples]),
        skipped=skipped,
        samples=_tabulate_samples(predictions, sample_sources),
    )
    return scores, predictions


def _load_network(kind: str, settings: ScoringSettings, device: torch.device) -> Any:
    network_type = SSD if kind == "detector" else CLNF
    return (
        network_type.load(settings.weights.resolve_paths()[kind], kind, settings.weights.backbone).freeze().to(device)
    )


def _has_labels(sample: ImageSample, kind: str) -> bool:
    """Return whether a model of this `kind` can be scored on `sample`, which may be a background image."""
    if kind == "eye":
        return any(label is not None for label in (sample.points, sample.gaze, sample.is_open))
    return kind == "detector" or sample.points is not None


def _predict_samples(
    kind: str, network: Any, samples: Sequence[ImageSample], datamodule: ImageDataModule, settings: ScoringSettings
) -> Predictions:
    search_config = SearchConfig(settings.detector_px)
    if kind == "detector":
        return predict_boxes(network, samples, search_config, settings.min_face_px)
    if kind == "eye":
        if network.gaze_head is None:
            logger.warning("This eye model has no gaze head, so its scores are those of tracking with gaze=learned.")
        return predict_eyes(network, datamodule.build_dataset([samples], None))
    if settings.crop == "labels":
        predictions = predict_from_labels(network, samples)
    else:
        detector = _load_network("detector", settings, network.readout.weight.device)
        predictions = predict_from_detections(network, samples, detector, search_config)
    return predictions.remove_offset() if settings.remove_offset else predictions


def _summarize_samples(predictions: Predictions, indices: np.ndarray) -> dict[str, float]:
    return {f"test/{name}": value for name, value in predictions.summarize(indices).items() if math.isfinite(value)}


def _summarize_groups(predictions: Predictions, labels: Sequence[str]) -> dict[str, dict[str, float]]:
    """Return the sample count and the metrics of each distinct value in `labels` (samples,)."""
    return {
        label: {"samples": len(indices), **_summarize_samples(predictions, indices)}
        for label, indices in group_indices(labels).items()
    }


def _tabulate_samples(predictions: Predictions, source_names: Sequence[str]) -> list[dict[str, Any]]:
    columns: Mapping[str, Sequence[Any]] = {
        "path": [sample.image_path for sample in predictions.samples],
        "source": source_names,
        "subject": [sample.subject for sample in predictions.samples],
        **{name: values.tolist() for name, values in predictions.get_columns().items()},
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _write_outputs(scores: ModelScores, predictions: Predictions, settings: ScoringSettings, directory: Path) -> None:
    write_png(directory / SHEET_FILE, draw_contact_sheet(predictions))
    write_table(directory / SAMPLES_FILE, scores.samples)
    write_table(directory / SUBJECTS_FILE, [{"subject": name, **row} for name, row in scores.subjects.items()])
    fields = {name: value for name, value in vars(scores).items() if name != "samples"}
    summary = {"format_version": SUMMARY_FORMAT_VERSION, "settings": asdict(settings), **fields}
    write_json(directory / SUMMARY_FILE, summary)

"""Validating an experiment's labels and images before training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from gazebio.errors import InputError
from gazebio.io.files import write_atomically
from gazebio.io.images import read_image
from gazebio.io.outputs import OutputGuard
from gazebio.training.data.augmentation_settings import build_augmentation
from gazebio.training.data.datamodules.images import ImageDataModule, SamplesBySource
from gazebio.training.data.label_errors import collect_label_errors, report_label_errors
from gazebio.training.data.sample_sheet import draw_sample_sheet
from gazebio.training.instantiation import check_sections, instantiate_config


@dataclass(frozen=True)
class LabelCheck:
    """The result of a label check.

    Attributes:
        usable: The number of valid samples.
        bad: One message per invalid label or image.
        sheet: The path of the sample sheet, or None if no sample is valid.
    """

    usable: int
    bad: list[str]
    sheet: Path | None


def check_experiment_labels(config: dict[str, Any], sheet_path: Path) -> LabelCheck:
    """Read every label and decode every image of the composed `conf/train.yaml`, and write a PNG sample sheet."""
    check_sections(config)
    datamodule = instantiate_config(config["data"], "data")
    if not isinstance(datamodule, ImageDataModule):
        raise InputError("This experiment has no labelled images; choose experiment=detector, face or eye.")

    samples_by_source, label_errors = datamodule.read_samples()
    with collect_label_errors() as image_errors:
        samples_by_source = _drop_undecodable_samples(samples_by_source)
    messages = list(dict.fromkeys([*label_errors, *datamodule.label_warnings, *image_errors]))
    sample_count = sum(map(len, samples_by_source))
    if not sample_count:
        return LabelCheck(sample_count, messages, None)

    with (
        OutputGuard().lock_outputs([sheet_path], [datamodule.root]),
        write_atomically(sheet_path, private=True) as temporary_path,
    ):
        sheet = draw_sample_sheet(
            datamodule, samples_by_source, build_augmentation(config["model"].get("augmentation"))
        )
        Image.fromarray(sheet).save(temporary_path, "PNG")
    return LabelCheck(sample_count, messages, sheet_path)


def _drop_undecodable_samples(samples_by_source: SamplesBySource) -> SamplesBySource:
    """Decode each image once, report those that fail, and return the samples of the others."""
    image_paths = dict.fromkeys(sample.image_path for samples in samples_by_source for sample in samples)
    decoded_paths = set()
    for path in image_paths:
        with report_label_errors(path):
            read_image(path)
            decoded_paths.add(path)
    return [[sample for sample in samples if sample.image_path in decoded_paths] for samples in samples_by_source]

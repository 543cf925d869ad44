"""64 x 64 eye crops of the Columbia Gaze dataset, named like `0003_2m_0P_10V_-15H_L.jpg`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazebio.geometry.crop_transforms import create_crop_transform, mirror_crop_transform
from gazebio.training.data.readers.files import find_files
from gazebio.training.data.readers.layout import is_in_test_directory
from gazebio.training.data.samples import ImageSample


def read_columbia(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield eyes labelled with gaze and head yaw."""
    crop_transform = create_crop_transform(np.array([31.5, 33.0]), 1.12)
    for path in find_files(root, "*_2m_*H_[LR].jpg"):
        if is_in_test_directory(path.relative_to(root)) != test:
            continue
        subject, _, head_text, vertical_text, horizontal_text, side = path.stem.split("_")
        pitch_rad = np.radians(-float(vertical_text[:-1]))
        yaw_rad = np.radians(float(horizontal_text[:-1]))
        gaze = np.array([np.cos(pitch_rad) * np.sin(yaw_rad), np.sin(pitch_rad), -np.cos(pitch_rad) * np.cos(yaw_rad)])
        head_yaw_rad = np.radians(float(head_text[:-1]))
        yield ImageSample(
            path,
            subject,
            crop_transform=mirror_crop_transform(crop_transform) if side == "L" else crop_transform,
            gaze=gaze,
            head_direction=np.array([np.sin(head_yaw_rad), 0, -np.cos(head_yaw_rad)]),
            pair_id=path.stem[:-2],
        )

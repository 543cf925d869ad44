"""24 x 24 eye crops of Closed Eyes in the Wild, in the directories `open` and `closed`."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gazebio.geometry.crop_transforms import create_crop_transform, mirror_crop_transform
from gazebio.training.data.readers.files import find_files
from gazebio.training.data.samples import ImageSample


def read_cew(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield eyes labelled only as open or closed. The two eyes of a photo share a subject."""
    crop_transform = create_crop_transform(np.array([11.5, 11.5]), 0.44)
    for state in ("open", "closed"):
        for path in find_files(root, f"{state}/*_[LR].jpg"):
            if ("val" in path.relative_to(root).parts) != test:
                continue
            photo_name, _, side = path.stem.rpartition("_")
            yield ImageSample(
                path,
                photo_name,
                crop_transform=mirror_crop_transform(crop_transform) if side == "L" else crop_transform,
                is_open=state == "open",
            )

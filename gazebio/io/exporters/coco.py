"""Writer of face landmarks as COCO keypoints, in the directory layout that CVAT imports and training reads."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gazebio.io.files import write_json

#: Relative to the dataset directory.
ANNOTATIONS_PATH = Path("annotations", "person_keypoints_default.json")
IMAGE_DIRECTORY = Path("images", "default")

#: Polylines through the 68 iBUG landmarks: open for the jaw, brows and nose, and closed for the eyes and lips.
FACE_OUTLINES = (
    *(tuple(range(start, stop)) for start, stop in pairwise((0, 17, 22, 27, 31, 36))),
    *((*range(start, stop), start) for start, stop in pairwise((36, 42, 48, 60, 68))),
)
# COCO's visibility flags for a labelled keypoint.
_NOT_VISIBLE = 1
_VISIBLE = 2


class CocoImage(NamedTuple):
    """The image `IMAGE_DIRECTORY / file_name`, with the landmarks (K, 2) of one face."""

    file_name: str
    width: int
    height: int
    #: Stored as "person". Training keeps a subject's images in one split.
    subject: str
    points_px: np.ndarray


def write_coco(directory: Path, images: Sequence[CocoImage]) -> Path:
    """Write the annotation file of `images`, which all have the same number of landmarks, and return its path."""
    document = {
        "info": {"description": "Model-labelled by gazebio; correct the points before training on them."},
        "licenses": [],
        "categories": [_build_category(point_count=len(images[0].points_px))],
        "images": [_build_image_entry(image_id, image) for image_id, image in enumerate(images, 1)],
        "annotations": [_build_annotation(image_id, image) for image_id, image in enumerate(images, 1)],
    }
    path = directory / ANNOTATIONS_PATH
    write_json(path, document, indent=None)
    return path


def _build_category(point_count: int) -> dict[str, Any]:
    outlines = FACE_OUTLINES if point_count == 68 else ()
    skeleton = [[start + 1, end + 1] for outline in outlines for start, end in pairwise(outline)]  # 1-based
    names = [str(index) for index in range(point_count)]
    return {"id": 1, "name": "face", "supercategory": "", "keypoints": names, "skeleton": skeleton}


def _build_image_entry(image_id: int, image: CocoImage) -> dict[str, Any]:
    return {
        "id": image_id,
        "file_name": image.file_name,
        "width": image.width,
        "height": image.height,
        "person": image.subject,
    }


def _build_annotation(image_id: int, image: CocoImage) -> dict[str, Any]:
    points_px = image.points_px.astype(np.float64).round(2)
    max_xy_px = np.array([image.width, image.height]) - 1
    inside_mask = ((points_px >= 0) & (points_px <= max_xy_px)).all(1)
    keypoints = []
    for (x, y), is_inside in zip(points_px.tolist(), inside_mask, strict=True):
        keypoints += [x, y, _VISIBLE if is_inside else _NOT_VISIBLE]
    top_left_px = points_px.min(0).clip(0, max_xy_px)
    size_px = points_px.max(0).clip(0, max_xy_px) - top_left_px
    return {
        "id": image_id,
        "image_id": image_id,
        "category_id": 1,
        "iscrowd": 0,
        "segmentation": [],
        "bbox": [*top_left_px.tolist(), *size_px.round(2).tolist()],
        "area": round(float(np.prod(size_px)), 2),
        "num_keypoints": len(points_px),
        "keypoints": keypoints,
    }

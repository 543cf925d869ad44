"""WIDER FACE: photos with a box around every face."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from gazebio.io.images import IMAGE_SUFFIXES
from gazebio.training.data.label_errors import report_label_errors
from gazebio.training.data.readers.files import find_files, read_label_text
from gazebio.training.data.samples import ImageSample

INVALID_FLAG_COLUMN = 7


def read_wider(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield one sample per photo; boxes flagged as invalid are ignored. `test` selects WIDER's validation split."""
    split = "val" if test else "train"
    if root.resolve().name in ("WIDER_train", "WIDER_val"):  # The labels are beside a split's directory.
        if root.resolve().name != f"WIDER_{split}":
            return
        root = root.resolve().parent
    for path in find_files(root, f"wider_face_{split}_bbx_gt.txt"):
        image_paths = {image_path.name: image_path for image_path in find_files(root, f"WIDER_{split}/images/*/*")}
        with report_label_errors(path):
            # A record is the image's name, the face count, and one line per box.
            lines = [line.strip() for line in read_label_text(path).splitlines()]
            record_starts = [index for index, line in enumerate(lines) if line.lower().endswith(IMAGE_SUFFIXES)]
            for start, end in pairwise([*record_starts, len(lines)]):
                image_name = lines[start]
                location = f"{path}, line {start + 1}"
                with report_label_errors(location):
                    image_path = image_paths.get(Path(image_name).name)
                    if image_path is None:
                        raise ValueError(f'"{image_name}" does not exist under WIDER_{split}/images')
                    boxes, valid_mask = _parse_boxes(lines[start + 1 : end])
                    yield ImageSample(
                        image_path,
                        subject=image_name,
                        boxes=boxes[valid_mask],
                        ignored_boxes=boxes[~valid_mask],
                        is_exhaustive=True,
                        label_location=location,
                    )


def _parse_boxes(lines: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the boxes (faces, 4) and their validity mask from the lines that follow an image's name."""
    rows = [line.split() for line in lines if line]
    if not rows:
        raise ValueError("the face count is missing")
    face_count = int(rows[0][0])
    box_rows = rows[1:]
    # A photo without faces has one placeholder row of zeros.
    if len(box_rows) not in (face_count, face_count or 1) or any(len(row) < 4 for row in box_rows):
        raise ValueError(f'the face count is {face_count}; expected one row "x y width height ..." per face')

    flagged_rows = [[*row[:4], row[INVALID_FLAG_COLUMN] if len(row) > INVALID_FLAG_COLUMN else 0] for row in box_rows]
    values = np.array(flagged_rows, float).reshape(-1, 5)[:face_count]
    top_left, sizes, invalid_flags = values[:, :2], values[:, 2:4], values[:, 4]
    boxes = np.hstack([top_left, top_left + sizes]) - 0.5
    return boxes, (invalid_flags == 0) & (sizes > 0).all(1)

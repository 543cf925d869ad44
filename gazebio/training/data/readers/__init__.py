"""Readers of labelled datasets in their published layouts, one module per format.

A reader takes a root directory, finds its files at any depth below it and yields `ImageSample`s. It skips the
dataset's test split; a reader with a `test` parameter yields only that split for `test=True`.
"""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path

from gazebio.training.data.readers.cew import read_cew
from gazebio.training.data.readers.coco import read_coco_boxes, read_coco_keypoints
from gazebio.training.data.readers.columbia import read_columbia
from gazebio.training.data.readers.gaze_csv import read_gaze_csv
from gazebio.training.data.readers.ibug import read_ibug, read_ibug_boxes, read_ibug_eyes
from gazebio.training.data.readers.layout import is_in_test_directory
from gazebio.training.data.readers.mpiigaze import read_mpiigaze
from gazebio.training.data.readers.rooms import read_rooms
from gazebio.training.data.readers.syntheseyes import read_syntheseyes
from gazebio.training.data.readers.unityeyes import read_unityeyes
from gazebio.training.data.readers.ut_multiview import read_ut_multiview
from gazebio.training.data.readers.wider import read_wider
from gazebio.training.data.samples import ImageSample

#: The reader for each value of `data.sources.NAME.format`.
READERS: dict[str, Callable[..., Iterable[ImageSample]]] = {
    "ibug": read_ibug,
    "coco": read_coco_keypoints,
    "syntheseyes": read_syntheseyes,
    "unityeyes": read_unityeyes,
    "wider": read_wider,
    "coco_boxes": read_coco_boxes,
    "ibug_eyes": read_ibug_eyes,
    "ibug_boxes": read_ibug_boxes,
    "rooms": read_rooms,
    "columbia": read_columbia,
    "mpiigaze": read_mpiigaze,
    "gaze_csv": read_gaze_csv,
    "cew": read_cew,
    "ut_multiview": read_ut_multiview,
}
#: Formats of synthetic eyes, whose gaze label is the optical axis and not the visual axis.
RENDERED_EYE_FORMATS = ("syntheseyes", "unityeyes")


def read_split(reader: Callable[..., Iterable[ImageSample]], root: Path, *, test: bool) -> list[ImageSample]:
    """Return the test split below `root` if `test`, and else all other samples.

    Where the format defines no test split, it consists of the images in directories such as `test/`.
    """
    if "test" in inspect.signature(reader).parameters:
        return list(reader(root, test=test))
    return [sample for sample in reader(root) if is_in_test_directory(sample.image_path.relative_to(root)) == test]

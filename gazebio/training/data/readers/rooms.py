"""Photos of rooms without faces, named like `rooms/12_kitchen.jpg`."""

from collections.abc import Iterator
from pathlib import Path

from gazebio.training.data.readers.files import find_files
from gazebio.training.data.samples import ImageSample

LAST_TRAINING_NUMBER = 160


def read_rooms(root: Path, *, test: bool = False) -> Iterator[ImageSample]:
    """Yield each photo as a background sample, whose subject is the number in its file name."""
    for path in find_files(root, "[0-9]*_*.jpg" if root.resolve().name == "rooms" else "rooms/*.jpg"):
        room_number = path.stem.split("_")[0]
        is_in_test_split = int(room_number) > LAST_TRAINING_NUMBER
        if is_in_test_split == test:
            yield ImageSample(path, room_number, is_exhaustive=True)

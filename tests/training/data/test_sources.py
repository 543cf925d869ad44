import json
from pathlib import Path

import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.training.data.datamodules.images import ImageDataModule
from gazebio.training.data.samples import ImageSample
from gazebio.training.data.sources import DataSource
from tests.training.synthetic_datasets import write_image, write_pts, write_syntheseyes

POINTS = np.array([[1, 1], [7, 1], [4, 7]])
BLANK_IMAGE = np.zeros((9, 9), np.uint8)


def write_ibug_labels(root, image_names):
    for image_name in image_names:
        write_image(root / image_name, BLANK_IMAGE)
        write_pts((root / image_name).with_suffix(".pts"), POINTS)


def write_coco_labels(json_path, image_names):
    """Write `json_path`, and the images, whose names are relative to its directory."""
    keypoints = np.pad(POINTS, ((0, 0), (0, 1)), constant_values=2).ravel().tolist()
    document = {"images": [], "annotations": []}
    for index, image_name in enumerate(image_names):
        write_image(json_path.parent / image_name, BLANK_IMAGE)
        document["images"].append({"id": index, "file_name": image_name})
        document["annotations"].append({"image_id": index, "keypoints": keypoints, "bbox": [1, 1, 6, 6]})
    json_path.write_text(json.dumps(document))


def write_one_coco_file(root, image_names):
    write_coco_labels(root / "labels.json", image_names)


def write_coco_file_per_directory(root, image_names):
    paths = [root / image_name for image_name in image_names]
    for directory in {path.parent for path in paths}:
        write_coco_labels(
            directory / "_annotations.coco.json", [path.name for path in paths if path.parent == directory]
        )


def list_image_names(samples, root):
    return sorted(sample.image_path.relative_to(root).as_posix() for sample in samples)


parametrize_formats = pytest.mark.parametrize(
    ("format_name", "write_labels"),
    [
        ("ibug", write_ibug_labels),
        ("coco", write_one_coco_file),
        ("coco", write_coco_file_per_directory),
        ("coco_boxes", write_coco_file_per_directory),
    ],
)


@parametrize_formats
@pytest.mark.parametrize(
    "expected_groups",
    [
        [["p01/0001.png", "p01/0002.png"], ["p02/0001.png", "p02/0002.png"]],
        [["lab/p01/left/a.png", "lab/p01/right/b.png"], ["lab/p02/left/a.png"]],
        [["train/p01/a.png", "val/p01/b.png"], ["train/p02/a.png"]],
        [["session1/p01/a.png", "session2/p01/b.png"], ["session1/p02/a.png", "session2/p02/b.png"]],
        [["afw/a.png"], ["afw/b.png"], ["helen/trainset/c.png"], ["lfpw/trainset/d.png"]],
        [["train/a_png.rf.0f3a.jpg", "train/a_png.rf.77b1.jpg", "valid/a_png.rf.c2d4.jpg"], ["train/b_jpg.rf.91.jpg"]],
        [["train/ann_mp4-0001_jpg.rf.0f.jpg", "valid/ann_mp4-0002_jpg.rf.77.jpg"], ["train/bob_mp4-0001_jpg.rf.9.jpg"]],
    ],
)
def test_images_of_one_subject_or_photo_form_one_group(tmp_path, format_name, write_labels, expected_groups):
    write_labels(tmp_path, [*group for group in expected_groups])
    samples = DataSource(format_name).read_samples(tmp_path)
    groups = [
        list_image_names([sample for sample in samples if sample.subject == subject], tmp_path)
        for subject in {sample.subject for sample in samples}
    ]
    assert sorted(groups) == expected_groups


@parametrize_formats
def test_test_directory_is_read_only_as_the_test_split(tmp_path, format_name, write_labels):
    root = tmp_path / "test"  # only directories below the root count
    write_labels(root, ["train/a.png", "contest/b.png", "test/c.png", "Test_Set/p01/d.png"])
    source = DataSource(format_name)
    assert list_image_names(source.read_samples(root), root) == ["contest/b.png", "train/a.png"]
    assert list_image_names(source.read_samples(root, test=True), root) == ["Test_Set/p01/d.png", "test/c.png"]


def test_format_without_its_own_test_split_skips_test_directories(tmp_path):
    write_syntheseyes(tmp_path / "train", 3)
    write_syntheseyes(tmp_path / "test", 2)
    assert len(DataSource("syntheseyes").read_samples(tmp_path)) == 3
    assert len(DataSource("syntheseyes").read_samples(tmp_path, test=True)) == 2


@pytest.mark.parametrize("options", [{}, {"person": "image"}])
def test_split_by_image_keeps_augmented_copies_together(tmp_path, options):
    image_names = [f"00000{photo}_person-ann_png.rf.{copy}.jpg" for photo in range(5) for copy in "abc"]
    write_coco_file_per_directory(tmp_path / "train", image_names)
    datamodule = ImageDataModule(tmp_path, {"faces": {"format": "coco", **options}}, batch_size=2)
    datamodule.setup("fit")
    [validation_samples] = datamodule.validation_samples
    assert len(validation_samples) == 3
    assert len({sample.image_path.name[:6] for sample in validation_samples}) == 1


def select_subjects(source, subjects):
    return source.select_validation_subjects([ImageSample(Path(), subject) for subject in subjects], "data.sources.x")


@pytest.mark.parametrize("names", [["p01", "p2"], ["p2"]])
def test_unknown_validation_subject_raises(names):
    with pytest.raises(InputError, match=r'data.sources.x.validate names "p2", .* similar: p02'):
        select_subjects(DataSource("ibug", validate=names), ["p01", "p02", "p03"])


def test_default_validation_subjects_depend_on_the_format(caplog):
    assert select_subjects(DataSource("syntheseyes"), ["f01", "f05", "m01", "m05"]) == {"f05", "m05"}
    assert len(select_subjects(DataSource("syntheseyes"), ["f01", "f02", "m01"])) == 1
    assert len(select_subjects(DataSource("unityeyes"), [f"skin{index}" for index in range(40)])) == 2
    assert not caplog.records


def test_validation_set_far_above_its_fraction_is_reported(caplog):
    select_subjects(DataSource("ibug"), ["indoor", "outdoor"] * 50)
    assert "validation takes 50 of its 100 samples" in caplog.text

import cv2
import numpy as np
import pytest
import torch

from gazebio.errors import InputError
from gazebio.geometry.crops import warp_crop
from gazebio.models.scheme import FACE_68
from gazebio.training.data.datamodules.landmarks import LandmarkDataModule
from tests.training.synthetic_datasets import render_face, write_coco, write_ibug, write_image, write_pts

EYE_INDICES = list(range(36, 48))
CROP_SIZE = (96, 96)


def build_datamodule(root, *sources, **options):
    named_sources = {f"set{index}": source for index, source in enumerate(sources or [{"format": "ibug"}])}
    jitter = {"shift": 0.04, "mirror": True}
    datamodule = LandmarkDataModule(
        "face68", CROP_SIZE, jitter, root=root, sources=named_sources, batch_size=8, **options
    )
    datamodule.setup("fit")
    return datamodule


def load_epoch_crops(loader):
    torch.manual_seed(0)
    return torch.cat([batch["crops"] for batch in loader])


def test_validation_subject_is_excluded_from_every_training_source(tmp_path):
    write_ibug(tmp_path / "a")
    write_coco(tmp_path / "b")
    ibug_source = {"format": "ibug", "folder": "a", "person": "folder", "validate": ["p1", "p4"]}
    datamodule = build_datamodule(tmp_path, ibug_source, {"format": "coco", "validate": 0})
    training_subjects = [{sample.subject for sample in samples} for samples in datamodule.training_samples]
    assert training_subjects == [{"p0", "p2", "p3", "p5"}] * 2
    assert [len(samples) for samples in datamodule.validation_samples] == [4, 0]


def test_single_subject_is_split_by_image_with_warning(tmp_path, caplog):
    datamodule = build_datamodule(write_ibug(tmp_path, 2), {"format": "ibug", "person": r"p(\d+)/"})
    assert len(datamodule.training_samples[0]) == len(datamodule.validation_samples[0]) == 1
    assert "optimistic" in caplog.text


def test_partially_labelled_source_gets_whole_face_crops_and_its_sampling_weight(tmp_path):
    write_ibug(tmp_path / "a")
    write_coco(tmp_path / "b", keep=EYE_INDICES)
    eye_source = {"format": "coco", "points": EYE_INDICES, "share": 3, "validate": 0}
    datamodule = build_datamodule(tmp_path, {"format": "ibug"}, eye_source)
    expected_transform = FACE_68.compute_crop_transform(render_face(0)[1], CROP_SIZE)
    np.testing.assert_allclose(datamodule.training_samples[1][0].crop_transform, expected_transform, atol=4, rtol=0.1)

    torch.manual_seed(0)
    points = torch.cat([batch["points"] for _ in range(12) for batch in datamodule.train_dataloader()])
    labelled_counts = points[..., 0].isfinite().sum(1)
    assert set(labelled_counts.tolist()) <= {0, 12, 68}
    assert (labelled_counts == 12).sum() / (labelled_counts > 0).sum() == pytest.approx(0.75, abs=0.08)


def test_cache_capacity_does_not_change_crops(tmp_path):
    write_ibug(tmp_path)
    large_loader = build_datamodule(tmp_path, cache_gb=1).train_dataloader()
    small_loader = build_datamodule(tmp_path, cache_gb=40_000 / 2**30).train_dataloader()
    assert torch.equal(load_epoch_crops(large_loader), load_epoch_crops(small_loader))
    assert len(small_loader.dataset.image_cache.images) == 2 < len(large_loader.dataset.image_cache.images)


def test_large_image_is_cached_downsampled_and_gives_same_crop(tmp_path):
    image, points = render_face(0)
    gray_image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    large_image = cv2.resize(gray_image, None, fx=11, fy=11, interpolation=cv2.INTER_CUBIC)
    for name in "ab":
        write_image(tmp_path / f"{name}.png", large_image)
        write_pts(tmp_path / f"{name}.pts", 11 * points + 5)
    datamodule = build_datamodule(tmp_path)
    loader = datamodule.val_dataloader()

    [batch] = loader

    expected_crop = warp_crop(large_image, datamodule.validation_samples[0][0].crop_transform, CROP_SIZE)
    assert np.abs(batch["crops"][0].numpy() - expected_crop).mean() < 1.5
    cached_bytes = sum(cached_image.nbytes for cached_image, _ in loader.dataset.image_cache.images.values())
    assert cached_bytes < large_image.nbytes / 10


@pytest.mark.parametrize(
    ("corrupt_points", "message"),
    [
        (lambda points: points[:67], "67 points, but the scheme has 68"),
        (lambda points: points * 5, "outside the 120x140 image"),
        (lambda points: points * 0 + 9, "2 or more pixels apart"),
        (lambda points: points[list(FACE_68.mirror)], "left and right are swapped"),
    ],
)
def test_invalid_label_raises_unless_skip_bad(tmp_path, corrupt_points, message):
    write_ibug(tmp_path, 8)
    write_pts(tmp_path / "p1/face3.pts", corrupt_points(render_face(3)[1]))
    with pytest.raises(InputError, match=rf"face3\.pts: .*{message}.*skip_bad"):
        build_datamodule(tmp_path)
    datamodule = build_datamodule(tmp_path, skip_bad=True)
    assert len(datamodule.training_samples[0]) + len(datamodule.validation_samples[0]) == 7

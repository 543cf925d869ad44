from dataclasses import replace

import numpy as np
import pytest
import torch

from gazebio.demo.portrait import EYE_SOCKETS, PortraitRenderer
from gazebio.geometry.crop_transforms import estimate_face_transform, map_points_to_image
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF
from gazebio.models.scheme import IRIS
from gazebio.training.data.eye_pair_dataset import EyePairDataset
from gazebio.training.data.eyes import add_eye_crop_transform, extract_eyes
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.samples import ImageSample
from gazebio.training.distillation.pseudo_labels import add_pseudo_labels
from tests.training.synthetic_datasets import write_image

FACE_BOX = np.array([175.0, 110, 355, 335])
BACKGROUND_BOX = np.array([0.0, 0, 90, 110])


def label_samples(samples, kind, teacher_weight=0.0):
    """Return the pseudo-labelled batch of `samples`, and its landmarks in image pixels."""
    teacher = CLNF.load(WEIGHTS_DIRECTORY / f"{kind}.safetensors", kind)
    batch = EyePairDataset([samples], None, 2, teacher.scheme, teacher.size, CropJitter())[0]
    batch = add_pseudo_labels(batch, teacher, teacher_weight)
    crop_transforms = np.stack([sample.crop_transform for sample in samples])
    return batch, map_points_to_image(batch["points"].numpy(), crop_transforms)


@pytest.fixture
def boxed_faces(tmp_path):
    write_image(tmp_path / "a.png", PortraitRenderer().render(np.array([15.0, 0]))[..., ::-1])
    crop_transforms = estimate_face_transform(np.stack([FACE_BOX, BACKGROUND_BOX]), (96, 96))
    return [ImageSample(tmp_path / "a.png", "a", crop_transform=transform) for transform in crop_transforms]


def test_teacher_labels_a_boxed_face_and_ignores_a_wrong_box(boxed_faces):
    batch, points_px = label_samples(boxed_faces, "face")
    eye_centers_px = points_px[0, 36:48].reshape(2, 6, 2).mean(1)
    np.testing.assert_allclose(eye_centers_px, [(socket.x, socket.y) for socket in EYE_SOCKETS], atol=5)
    assert np.isnan(points_px[1]).all()
    torch.testing.assert_close(batch["is_present"], torch.tensor([1, torch.nan]), equal_nan=True)


def test_teacher_adds_irises_and_keeps_labelled_lids(boxed_faces):
    face = replace(boxed_faces[0], points=label_samples(boxed_faces, "face")[1][0])
    eyes = [add_eye_crop_transform(eye, (64, 48)) for eye in extract_eyes(face)]
    _, points_px = label_samples(eyes, "eye")
    expected_px = [(socket.x + 3.6, socket.y) for socket in EYE_SOCKETS]
    np.testing.assert_allclose(points_px[:, IRIS].mean(1), expected_px, atol=1.5)
    np.testing.assert_allclose(points_px[:, 8:20:2], [eye.points[8:20:2] for eye in eyes], atol=1e-3)

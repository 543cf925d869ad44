import numpy as np

from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.scheme import FACE_68
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.landmark_dataset import LandmarkDataset
from gazebio.training.data.samples import ImageSample
from gazebio.training.distillation.hard_negatives import mine_hard_negatives
from tests.tracking.scenes import render_background, render_face
from tests.training.synthetic_datasets import write_image


def test_detection_in_background_photo_becomes_negative_sample(tmp_path):
    write_image(tmp_path / "poster.png", render_face())
    write_image(tmp_path / "wall.png", render_background())
    photos = [ImageSample(path, "room") for path in tmp_path.iterdir()]

    negatives = list(mine_hard_negatives(WEIGHTS_DIRECTORY / "face.safetensors", photos))

    assert {sample.image_path.name for sample in negatives} == {"poster.png"}
    assert min(np.linalg.norm(sample.crop_transform[:, 2] - (240, 195)) for sample in negatives) < 20
    batch = LandmarkDataset([negatives], None, 8, FACE_68, (96, 96), CropJitter())[0]
    assert not batch["is_present"].any()
    assert batch["points"].isnan().all()

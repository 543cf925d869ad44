from dataclasses import replace

import numpy as np
import pytest
import torch

from gazebio.errors import InputError
from gazebio.models.scheme import EYE_28
from gazebio.training.data.eye_pair_dataset import EyePairDataset
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.readers.mpiigaze import read_mpiigaze
from tests.training.synthetic_mpiigaze import PUPILS_PX, write_mpiigaze


@pytest.fixture
def root(tmp_path):
    write_mpiigaze(tmp_path)
    return tmp_path


def create_dataset(sources, weights, batch_size):
    return EyePairDataset(sources, weights, batch_size, EYE_28, (64, 48), CropJitter(), miss_probability=0)


def test_mpiigaze_keeps_test_subjects_apart_and_gaze_relative_to_the_camera_ray(root):
    eyes = list(read_mpiigaze(root))
    assert {eye.subject for eye in eyes} == {"p00", "p01"}
    assert [(eye.subject, eye.image_path.name) for eye in read_mpiigaze(root, test=True)] == [("p04", "0001.jpg")] * 2

    # From the image-left eye at x = -30 mm, the camera is 30 mm to the right and the target 120 mm to the left.
    expected_yaw_rad = -np.arctan(30 / 600) - np.arctan(120 / 600)
    assert np.arcsin(eyes[0].gaze[0]) == pytest.approx(expected_yaw_rad, abs=1e-6)
    assert eyes[0].head_direction[0] < -0.2
    np.testing.assert_allclose([eyes[0].iris_center_px, eyes[1].iris_center_px], PUPILS_PX)
    assert eyes[2].iris_center_px is None


def test_mpiigaze_names_the_line_of_a_short_row(root):
    path = root / "Data/Original/p01/day01/annotation.txt"
    path.write_text(path.read_text() + "1 2 3\n")
    with pytest.raises(InputError, match="line 3: 3 columns"):
        list(read_mpiigaze(root))


def test_crops_repeat_the_edge_of_the_unmasked_region(root):
    eyes = list(read_mpiigaze(root))
    crops = create_dataset([eyes], None, 8)[0]["crops"]
    unmodified_crops = create_dataset([[replace(eye, has_black_border=False) for eye in eyes]], None, 8)[0]["crops"]
    assert unmodified_crops[:, 0].mean() < 3 < 30 < crops[:, 0].mean()
    torch.testing.assert_close(crops[:, 20:28], unmodified_crops[:, 20:28], atol=0.05, rtol=0)


def test_training_batches_pair_the_eyes_of_a_frame_and_keep_source_weights(root):
    eyes = list(read_mpiigaze(root))
    single_eyes = [replace(eye, pair_id="", gaze=None) for eye in eyes]
    torch.manual_seed(0)
    batch = create_dataset([eyes, single_eyes], [3, 1], 401)[0]
    assert len(batch["crops"]) == 400
    assert torch.equal(batch["has_partner"], batch["gaze"].isfinite().all(1))
    assert batch["has_partner"].float().mean() == pytest.approx(0.75, abs=0.08)
    # One crop of each pair is mirrored, so the two yaws have opposite signs.
    assert (batch["gaze"][batch["has_partner"], 0].view(-1, 2).prod(1) < 0).all()


def test_validation_batches_have_each_eye_once_with_pairs_aligned(root):
    eyes = list(read_mpiigaze(root))[1:]
    dataset = create_dataset([eyes], None, 4)
    has_partner = torch.cat([dataset[index]["has_partner"] for index in range(len(dataset))])
    assert has_partner.tolist() == [True] * 6 + [False]

import numpy as np
import pytest

from gazebio.training.data.sources import DataSource
from tests.training.synthetic_datasets import write_image
from tests.training.synthetic_mpiigaze import write_mpiigaze


def write_splits(root, data_format, split_names):
    """Write one sample of `data_format` into each split."""
    image_names = {
        "columbia": "0001_2m_0P_10V_-15H_L.jpg",
        "cew": "open/face_L.jpg",
        "ut_multiview": "s0/001_left_0.jpg",
        "wider": "images/event/photo.jpg",
    }
    for name in split_names:
        image_path = root / name / image_names[data_format]
        write_image(image_path, np.zeros((64, 64), np.uint8))
        image_path.with_name("targets.csv").write_text("target,x_mm,y_mm\n1,0,0\n")
        (root / f"wider_face_{name.removeprefix('WIDER_')}_bbx_gt.txt").write_text("event/photo.jpg\n1\n1 1 30 30\n")


@pytest.mark.parametrize(
    ("data_format", "training_name", "test_name"),
    [
        ("columbia", "train", "test"),
        ("cew", "train", "val"),
        ("ut_multiview", "train", "test"),
        ("wider", "WIDER_train", "WIDER_val"),
    ],
)
def test_folder_may_be_the_directory_of_a_split(tmp_path, data_format, training_name, test_name):
    write_splits(tmp_path, data_format, [training_name, test_name])

    def list_split_names(folder, *test_flags):
        source = DataSource(data_format, folder=folder)
        samples = [sample for test in test_flags for sample in source.read_samples(tmp_path, test=test)]
        return {sample.image_path.relative_to(tmp_path).parts[0] for sample in samples}

    assert list_split_names(".", False) == list_split_names(training_name, False) == {training_name}
    assert list_split_names(".", True) == list_split_names(test_name, False, True) == {test_name}


def test_folder_may_be_the_rooms_directory(tmp_path):
    write_image(tmp_path / "rooms/12_kitchen.jpg", np.zeros((8, 8), np.uint8))
    assert len(DataSource("rooms", folder="rooms").read_samples(tmp_path)) == 1


def test_marked_points_are_found_from_inside_mpiigaze(tmp_path):
    write_mpiigaze(tmp_path, ["p04"])
    assert len(DataSource("mpiigaze", folder="Data/Original/p04").read_samples(tmp_path, test=True)) == 2

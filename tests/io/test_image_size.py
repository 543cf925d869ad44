import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from gazebio.io.images import read_image, read_image_size
from tests.training.synthetic_datasets import IMAGE_SIZE, render_face


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_size_and_pixels_follow_exif_orientation(tmp_path, suffix):
    upright_image = cv2.cvtColor(render_face(0)[0], cv2.COLOR_BGR2GRAY)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.rot90(upright_image)).save(path, exif=exif, quality=98)
    assert read_image_size(path) == IMAGE_SIZE
    assert np.abs(read_image(path).astype(int) - upright_image).mean() < 2

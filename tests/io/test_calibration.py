import json

import cv2
import numpy as np
import pytest
import yaml

from gazebio.errors import InputError
from gazebio.io.calibration import read_camera_calibration

MATRIX = np.array([[657.5, 0, 319.25], [0, 658.0, 241.0], [0, 0, 1]])
DISTORTION = np.array([-0.1, 0.02, 1e-3, -2e-5, 0.0])
FILE_STORAGE_SUFFIXES = [".yml", ".xml", ".json"]


def write_file_storage(path, fields, comment=None):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    if comment:
        storage.writeComment(comment)
    for name, value in fields.items():
        storage.write(name, value)
    storage.release()
    return path


def assert_expected_calibration(path, expected_size):
    calibration = read_camera_calibration(path)
    np.testing.assert_allclose(calibration.matrix, MATRIX)
    np.testing.assert_allclose(calibration.distortion, DISTORTION)
    assert calibration.size == expected_size


@pytest.mark.parametrize("suffix", FILE_STORAGE_SUFFIXES)
def test_opencv_file_storage_is_read(tmp_path, suffix):
    fields = {
        "calibration_time": "Mon 10:00",
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": MATRIX,
        "distortion_coefficients": DISTORTION,
    }
    assert_expected_calibration(write_file_storage(tmp_path / f"camera{suffix}", fields), (640, 480))


@pytest.mark.parametrize("suffix", FILE_STORAGE_SUFFIXES)
def test_comments_are_skipped(tmp_path, suffix):
    fields = {"note": "a // b", "K": MATRIX, "D": DISTORTION}
    path = write_file_storage(tmp_path / f"camera{suffix}", fields, comment='flags: +fix_k4 "x')
    assert_expected_calibration(path, None)


def test_npz_and_plain_json_and_yaml_are_read(tmp_path):
    np.savez(tmp_path / "a.npz", mtx=MATRIX, dist=DISTORTION[None, :4])
    (tmp_path / "a.json").write_text(json.dumps({"K": MATRIX.tolist(), "D": DISTORTION.tolist()}))
    (tmp_path / "a.yaml").write_text(yaml.dump({"cameraMatrix": MATRIX.tolist(), "dist_coeff": [DISTORTION.tolist()]}))
    for path in tmp_path.iterdir():
        assert_expected_calibration(path, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("just words", "not a calibration file"),
        ("a: &a [1]\nK: [*a, *a]", "not a calibration file"),
        (f"K: {MATRIX.T.tolist()}", "requires a camera_matrix"),
        (f"K: {MATRIX.tolist()}\nD: [1, 2, 3]", "not 3"),
        (f"K: {MATRIX.tolist()}\ndistortion_model: equidistant", "fisheye"),
    ],
)
def test_invalid_calibration_is_rejected(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_camera_calibration(tmp_path / "a.yaml")


@pytest.mark.parametrize("suffix", FILE_STORAGE_SUFFIXES)
def test_fisheye_coefficients_are_rejected(tmp_path, suffix):
    fields = {"K": MATRIX, "D": np.array([[-0.04], [0.003], [-0.003], [0.0003]])}
    with pytest.raises(InputError, match="cv2.fisheye"):
        read_camera_calibration(write_file_storage(tmp_path / f"camera{suffix}", fields))


@pytest.mark.parametrize("suffix", FILE_STORAGE_SUFFIXES)
@pytest.mark.parametrize("key", ["distortion_coeffs", "distCoefficients", "distortion_params"])
def test_row_of_four_pinhole_coefficients_is_read_under_common_keys(tmp_path, suffix, key):
    path = write_file_storage(tmp_path / f"camera{suffix}", {"K": MATRIX, key: DISTORTION[None, :4]})
    assert_expected_calibration(path, None)


def test_separate_coefficients_are_read(tmp_path):
    fields = {"K": MATRIX} | dict(zip(["k1", "k2", "p1", "p2"], DISTORTION[:4], strict=True))
    calibration = read_camera_calibration(write_file_storage(tmp_path / "camera.xml", fields))
    np.testing.assert_allclose(calibration.distortion, [*DISTORTION, 0, 0, 0])


def test_unrecognized_distortion_key_is_rejected(tmp_path):
    path = write_file_storage(tmp_path / "camera.yml", {"K": MATRIX, "RadialDistortion": DISTORTION[:2]})
    with pytest.raises(InputError, match='"radialdistortion" seems to hold lens distortion'):
        read_camera_calibration(path)

"""Camera calibration files, as written by OpenCV, ROS and user scripts.

`cv2.FileStorage` does not fit: it rejects the block lists of `yaml.dump`, and JSON that contains NaN.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile
lazy from xml.etree import ElementTree

import numpy as np
lazy import yaml

from gazebio.errors import InputError

MAX_CALIBRATION_BYTES = 16 * 2**20

# The accepted keys of each field, in lower case without punctuation, in order of precedence.
_MATRIX_KEYS = ("cameramatrix", "k", "mtx", "intrinsicmatrix", "intrinsics")
_DISTORTION_KEYS = (
    *(
        prefix + noun + plural
        for prefix in ("distortion", "dist")
        for noun in ("coefficient", "coeff", "coef", "parameter", "param", "vector", "matrix", "")
        for plural in ("s", "")
    ),
    "d",
)
#: The keys of distortion coefficients that are stored one by one, in OpenCV's order.
_COEFFICIENT_KEYS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
#: Matches the other keys that may hold distortion coefficients.
_DISTORTION_HINT_PATTERN = re.compile(r"(?<!un)dist(?!ance)|coef|^radial|^tangential|^kc$")
_MODEL_KEYS = ("distortionmodel", "cameramodel", "lensmodel", "modeltype", "model")
_SIZE_KEYS = ("imagesize", "cameraresolution", "resolution", "size")
#: A pinhole camera's tangential coefficients p1 and p2 are at most this large.
_MAX_TANGENTIAL_DISTORTION = 0.01
#: Matches a JSON string (group 1) or a comment, so that "//" inside a string is preserved.
_JSON_STRING_OR_COMMENT_PATTERN = re.compile(r'("(?:[^"\\]|\\.)*+")|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')


class CameraCalibration(NamedTuple):
    """Pinhole intrinsics with OpenCV's distortion model."""

    #: The camera matrix (3, 3), in pixels.
    matrix: np.ndarray
    #: k1, k2, p1, p2, k3, and up to nine more for OpenCV's extended models. Zeros if the file has none.
    distortion: np.ndarray
    #: The width and height of the calibration images, if the file has them.
    size: tuple[int, int] | None


def read_camera_calibration(path: Path) -> CameraCalibration:
    """Read `cv2.FileStorage`'s YAML, XML or JSON, ROS's camera YAML, plain YAML or JSON, or NumPy's `.npz`."""
    if not path.is_file():
        raise InputError(f"{path}: no such calibration file.")
    if path.stat().st_size > MAX_CALIBRATION_BYTES:
        raise InputError(f"{path}: exceeds the limit of {MAX_CALIBRATION_BYTES // 2**20} MiB for a calibration file.")
    try:
        fields = {re.sub(r"[\W_]", "", key.lower()): value for key, value in _parse_fields(path).items()}
        matrix = _get_array(fields, _MATRIX_KEYS)
        distortion = _get_distortion(fields)
        size = _get_image_size(fields)
        fisheye_error = _diagnose_fisheye(fields)
    except (ValueError, TypeError, KeyError, AttributeError, SyntaxError, OSError, BadZipFile, RecursionError) as error:
        raise InputError(f"{path}: not a calibration file in OpenCV's YAML, XML or JSON, or NumPy's npz.") from error

    if fisheye_error:
        raise InputError(f"{path}: {fisheye_error}")
    if not _is_camera_matrix(matrix):
        raise InputError(f"{path}: requires a camera_matrix of the form [fx 0 cx; 0 fy cy; 0 0 1].")
    unread_keys = [key for key in fields if _DISTORTION_HINT_PATTERN.search(key) and key not in _MODEL_KEYS]
    if not distortion.size and set(unread_keys).difference(_DISTORTION_KEYS):
        raise InputError(
            f'{path}: the key "{unread_keys[0]}" seems to hold lens distortion, but is not recognized; '
            "store k1, k2, p1, p2 and k3 under distortion_coefficients."
        )
    if distortion.size not in (0, 4, 5, 8, 12, 14) or not np.isfinite(distortion).all():
        raise InputError(f"{path}: requires 4, 5, 8, 12 or 14 finite distortion_coefficients, not {distortion.size}.")
    if size.size not in (0, 2) or not (np.isfinite(size) & (size >= 1)).all():
        raise InputError(f"{path}: requires a positive image_width and image_height, or neither.")
    distortion = np.pad(distortion, (0, max(5 - distortion.size, 0)))
    return CameraCalibration(matrix.reshape(3, 3), distortion, (int(size[0]), int(size[1])) if size.size else None)


def _parse_fields(path: Path) -> Mapping[str, Any]:
    """Return the top-level fields of the file, parsed according to its suffix; the default is YAML."""
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return np.load(path, allow_pickle=False)
    text = path.read_text(encoding="utf-8-sig")
    if suffix == ".xml":
        return {node.tag: _parse_xml_node(node) for node in ElementTree.fromstring(text)}
    if suffix == ".json":
        # cv2.FileStorage writes comments, which are not valid JSON.
        return json.loads(_JSON_STRING_OR_COMMENT_PATTERN.sub(r"\1", text))
    return _parse_yaml(text)


def _parse_xml_node(node: ElementTree.Element) -> Any:
    """Return the words of `node`, or for an OpenCV matrix its "rows" and "data", as in YAML."""
    data = node.findtext("data")
    if data is None:
        return "".join(node.itertext()).split()
    return {"rows": node.findtext("rows", "").strip(), "data": data.split()}


def _parse_yaml(text: str) -> Mapping[str, Any]:
    # OpenCV's "%YAML:1.0" line is not valid YAML. BaseLoader ignores its matrix tag, and constructs no objects.
    text = re.sub(r"\A%YAML.*", "", text)
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader)):
            raise ValueError("YAML aliases can expand without bound")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _get_field(fields: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields[key] for key in keys if key in fields), [])


def _get_array(fields: Mapping[str, Any], keys: tuple[str, ...]) -> np.ndarray:
    """Return the value of the first of `keys` in `fields` as a flat float array, which is empty if there is none."""
    value = _get_field(fields, keys)
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()


def _get_distortion(fields: Mapping[str, Any]) -> np.ndarray:
    """Return the coefficients from one array, or else from a key each; empty if there are none."""
    distortion = _get_array(fields, _DISTORTION_KEYS)
    if distortion.size or "k1" not in fields:
        return distortion
    return np.array([_get_array(fields, (key,)).item() if key in fields else 0.0 for key in _COEFFICIENT_KEYS])


def _get_image_size(fields: Mapping[str, Any]) -> np.ndarray:
    size = _get_array(fields, _SIZE_KEYS)
    if size.size:
        return size
    return np.concatenate([_get_array(fields, ("imagewidth", "width")), _get_array(fields, ("imageheight", "height"))])


def _is_camera_matrix(values: np.ndarray) -> bool:
    if values.size != 9 or not np.isfinite(values).all():
        return False
    matrix = values.reshape(3, 3)
    return matrix[0, 0] > 0 and matrix[1, 1] > 0 and matrix[2].tolist() == [0, 0, 1]


def _diagnose_fisheye(fields: Mapping[str, Any]) -> str | None:
    """Return an error message if `fields` declare a fisheye model, or may come from `cv2.fisheye`."""
    model_name = " ".join(str(fields[key]).lower() for key in _MODEL_KEYS if key in fields)
    if _get_array(fields, ("fisheyemodel",)).any() or re.search("fisheye|equi|kannala|kb4", model_name):
        return "the fisheye lens model is not supported; calibrate with cv2.calibrateCamera."
    declares_pinhole = "fisheyemodel" in fields or re.search("plumb|radtan|brown", model_name)
    if not declares_pinhole and _has_fisheye_coefficients(fields):
        return (
            "four distortion coefficients suggest cv2.fisheye, whose model is not supported; "
            "calibrate with cv2.calibrateCamera. If they are k1, k2, p1 and p2, add a fifth, 0."
        )
    return None


def _has_fisheye_coefficients(fields: Mapping[str, Any]) -> bool:
    """OpenCV writes four fisheye coefficients as a column, and four pinhole ones as a row with small p1 and p2."""
    coefficients = _get_array(fields, _DISTORTION_KEYS)
    if coefficients.size != 4 or not coefficients.any():
        return False
    field = _get_field(fields, _DISTORTION_KEYS)
    is_row = str(field.get("rows")) == "1" if isinstance(field, dict) else np.shape(field) == (1, 4)
    return not is_row or np.abs(coefficients[2:]).max() > _MAX_TANGENTIAL_DISTORTION

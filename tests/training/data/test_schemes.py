import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.models.scheme import FACE_68, WFLW_98, WFLW_INDICES_OF_68
from gazebio.training.data.procrustes import compute_mean_shape, impute_missing_points, is_reflected
from gazebio.training.data.schemes import build_scheme, infer_mirror_indices, load_scheme_config
from tests.training.synthetic_datasets import render_face


@pytest.fixture(scope="module")
def shapes():
    return np.stack([render_face(seed)[1] for seed in range(10)])


def test_permuted_scheme_is_inferred_from_incomplete_labels(shapes):
    rng = np.random.default_rng(0)
    permutation = rng.permutation(68)
    points = np.where(rng.random((10, 68, 1)) < 0.3, np.nan, shapes[:, permutation])
    corners = permutation.argsort()[list(FACE_68.corners)].tolist()

    scheme = build_scheme(load_scheme_config({"corners": corners}), compute_mean_shape(points), mirror=True)

    assert permutation[list(scheme.mirror)].tolist() == [FACE_68.mirror[index] for index in permutation]
    assert len(scheme.head) >= 15
    assert all(permutation[scheme_index] == head_index for scheme_index, head_index in scheme.head)


def test_missing_points_are_imputed_from_mean_shape(shapes):
    points = shapes[0].copy()
    points[:36] = np.nan
    np.testing.assert_allclose(impute_missing_points(points, compute_mean_shape(shapes[1:])), shapes[0], atol=0.01)


def test_reflected_labels_are_detected(shapes):
    mean_shape = compute_mean_shape(shapes)
    assert not is_reflected(shapes[0], mean_shape)
    assert is_reflected(shapes[0][list(FACE_68.mirror)], mean_shape)


def test_asymmetric_scheme_requires_explicit_mirror_pairs(shapes):
    mean_shape = compute_mean_shape(shapes[:, [8, 30, 36, 39, 45, 48]])
    with pytest.raises(InputError, match="not symmetric"):
        infer_mirror_indices(mean_shape)
    assert build_scheme(load_scheme_config({"mirror": [[2, 4]]}), mean_shape, mirror=True).mirror == (0, 1, 4, 3, 2, 5)
    assert build_scheme(load_scheme_config("auto"), mean_shape, mirror=False).mirror == (0, 1, 2, 3, 4, 5)


def test_wflw_mirror_indices_match_face_68():
    expected = [WFLW_INDICES_OF_68[index] for index in FACE_68.mirror]
    assert [WFLW_98.mirror[index] for index in WFLW_INDICES_OF_68] == expected
    assert [WFLW_98.mirror[index] for index in WFLW_98.mirror] == list(range(98))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("face86", 'Did you mean "face68"'),
        ({"corner": [1, 2, 3, 4]}, "corner: Extra inputs"),
        ({"corners": [36, 39, 42, 68]}, "names point 68"),
        ({"corners": [45, 42, 39, 36]}, "from left to right"),
        ({"head": [[0, 68]]}, "head point 68"),
        ({"mirror": [[0, 1], [1, 2]]}, "at most one mirror pair"),
    ],
)
def test_invalid_scheme_config_is_rejected(shapes, setting, message):
    with pytest.raises(InputError, match=message):
        build_scheme(load_scheme_config(setting), compute_mean_shape(shapes), mirror=True)

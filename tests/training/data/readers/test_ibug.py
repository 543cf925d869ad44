import numpy as np
import pytest

from gazebio.errors import InputError
from gazebio.training.data.readers.ibug import read_ibug
from tests.training.synthetic_datasets import render_face, write_ibug, write_image, write_pts


def test_reads_files_with_bom_crlf_tabs_and_macos_metadata(tmp_path):
    write_ibug(tmp_path, 1)
    path = tmp_path / "p0/face0.pts"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n").replace(b" ", b"\t"))
    path.with_suffix(".jpg").rename(path.with_suffix(".JPG"))
    path.with_name("._face0.pts").write_bytes(b"\0\5")
    [sample] = read_ibug(tmp_path)
    np.testing.assert_allclose(sample.points, render_face(0)[1], atol=1e-3)


def test_skips_test_splits_and_follows_symlinks(tmp_path):
    root = tmp_path / "all"
    write_ibug(root / "testset", 2)
    write_ibug(root / "300W/01_Indoor", 1)
    image, points = render_face(0)
    write_image(root / "ibug/image_003_1.jpg", image)
    write_pts(root / "ibug/image_003_1.pts", points)
    (root / "ibug/linked").symlink_to(write_ibug(tmp_path / "elsewhere", 3))
    assert len(list(read_ibug(root))) == 3
    assert len(list(read_ibug(root, test=True))) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\nn_points: 2\n{\n1 2\n3,5 4,5\n}", r'a\.pts, line 5: "3,5 4,5" is not two numbers'),
        ("n_points: 3\n{\n1 2\n3 4\n}", "n_points is 3, but 2 points follow"),
        ("n_points: 3\n{\n1 2\n3", "may be truncated"),
    ],
)
def test_malformed_pts_error_names_location_and_cause(tmp_path, text, message):
    write_image(tmp_path / "a.png", np.zeros((9, 9), np.uint8))
    (tmp_path / "a.pts").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_ibug(tmp_path))


def test_sentinel_coordinates_become_nan(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((9, 9), np.uint8))
    write_pts(tmp_path / "a.pts", np.array([(-1, -1), (-2, -2), (np.nan, np.nan), (3, 4)]))
    [sample] = read_ibug(tmp_path)
    assert np.isnan(sample.points[:, 0]).tolist() == [True, True, True, False]

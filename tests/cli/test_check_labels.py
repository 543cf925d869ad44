import numpy as np
import pytest
from PIL import Image

import gazebio
from gazebio.cli.main import main
from tests.training.synthetic_datasets import render_face, write_ibug, write_pts

LANDMARK_COLOR = (255, 215, 0)


def test_invalid_labels_are_listed_and_valid_ones_drawn(tmp_path, capsys):
    root = write_ibug(tmp_path / "set", 6)
    (root / "p0/face0.pts").write_text("{\n1 2\nthree 4\n}")
    (root / "p0/face1.jpg").unlink()
    (root / "p1/face2.jpg").write_text("not an image")
    sheet_path = tmp_path / "sheet.png"

    assert main(["check-labels", "experiment=face", f"data.root={root}", "-o", str(sheet_path)]) == 1

    output = capsys.readouterr().out
    assert "face0.pts, line 3:" in output
    assert "face1.pts: no image" in output
    assert "face2.jpg: cannot be read as an image" in output
    assert "Usable samples: 3" in output
    assert LANDMARK_COLOR in {color for _, color in Image.open(sheet_path).getcolors(2**24)}


def test_sheet_replaces_only_an_earlier_sheet(tmp_path):
    root = write_ibug(tmp_path / "set", 6)
    sheet_path = tmp_path / "sheet.png"
    argv = ["check-labels", "experiment=face", f"data.root={root}", "-o", str(sheet_path)]
    sheet_path.write_bytes(b"user data")
    assert main(argv) == 1
    assert sheet_path.read_bytes() == b"user data"
    sheet_path.unlink()
    assert main(argv) == 0
    assert main(argv) == 0


def test_custom_experiment_file_is_applied_whatever_precedes_its_package_header(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ibug(tmp_path / "Zoë", 4)
    experiment_path = tmp_path / "my conf/experiment/custom.yaml"
    experiment_path.parent.mkdir(parents=True)
    text = "# @package _global_\r\ndefaults: [face]\r\ndata: {root: Zoë}\r\n"
    argv = ["check-labels", "--config-dir", "my conf", "experiment=custom"]
    experiment_path.write_bytes(text.encode())
    assert main(argv) == 0
    for prefix in ("---\n", "\N{BYTE ORDER MARK}", "# A comment\n"):
        experiment_path.write_bytes((prefix + text).encode())
        assert main(argv) == 0


@pytest.mark.parametrize("scheme", ["face68", "{corners: [36, 39, 42, 45]}"])
@pytest.mark.parametrize(
    ("point_range", "permutation"),
    [(np.s_[48:68], np.r_[67:47:-1]), (np.s_[48:60], np.r_[51:60, 48:51]), (np.s_[36:48], np.r_[42:48, 36:42])],
    ids=["lips reversed", "lips rotated", "eyes swapped"],
)
def test_permuted_landmarks_in_one_of_four_faces_are_reported(tmp_path, scheme, point_range, permutation):
    root = write_ibug(tmp_path / "set", 4)
    _, points = render_face(2)
    points[point_range] = points[permutation]
    write_pts(root / "p1/face2.pts", points)
    overrides = "experiment=face", f"data.root={root}", f"data.scheme={scheme}", "data.jitter.mirror=false"
    [message] = gazebio.check_labels(*overrides, sheet=tmp_path / "sheet.png").bad
    assert "face2.pts: points [" in message
    assert "out of order" in message


@pytest.mark.parametrize("override", ["data.sources.faces.format=voc", "seed=0"])
def test_unsupported_format_error_lists_the_supported_ones(tmp_path, override):
    (tmp_path / "annotations.xml").write_text("<annotations/>")
    with pytest.raises(gazebio.InputError, match="Supported formats: ibug, coco, "):
        gazebio.check_labels("experiment=face", f"data.root={tmp_path}", override, sheet=tmp_path / "sheet.png")

import subprocess
import sys

import numpy as np
import pytest

from gazebio.cli.main import main
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import read_track
from tests.analysis.tracks import SCREEN_OVERRIDES, make_track
from tests.io.clips import make_test_image, write_video


def write_constant_track(path, gaze_deg=0):
    write_track(path, [make_track(np.full((30, 2), gaze_deg), eyes_mm=[0, 0, 600]).columns], {})


def read_visible_files(directory):
    return {path: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.mark.parametrize(
    ("command", "overrides", "expected_file"),
    [
        ("events", ["events.min_saccade_deg=2"], "p1/a.events.csv"),
        ("screen", SCREEN_OVERRIDES, "p1/a.screen.csv"),
        ("screen", [], "p1/a.screen.csv"),
        ("heatmap", [*SCREEN_OVERRIDES, "heatmap.box_px=[0,0,500,300]"], "p1/a.scanpath.png"),
        ("quality", [], "quality.html"),
        ("export", ["format=bids", "rate_hz=10"], "sub-p1/beh/sub-p1_task-a_recording-eye3_physio.json"),
    ],
)
def test_command_continues_after_an_unreadable_file(tmp_path, monkeypatch, capsys, command, overrides, expected_file):
    monkeypatch.chdir(tmp_path)
    write_constant_track(tmp_path / "p1/a.csv")
    (tmp_path / "p1/0.csv").write_text("nothing\n")
    assert main(["manifest", ".", "--pattern", "{subject}/{stimulus}.csv", "-o", "study.csv"]) == 0

    assert main([command, "study.csv", "-o", "out", *overrides]) == 1
    assert (tmp_path / "out" / expected_file).is_file()
    assert capsys.readouterr().err.startswith("p1/0.csv: no header with")

    (tmp_path / "p1/0.csv").write_bytes((tmp_path / "p1/a.csv").read_bytes())
    assert main([command, "study.csv", "-o", "repaired", *overrides]) == 0


def test_analysis_commands_do_not_import_torch():
    modules = ", ".join(f"gazebio.commands.{name}" for name in ("summarise", "export", "overlay", "heatmap"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_override_modifies_a_table_preset(tmp_path):
    (tmp_path / "g.csv").write_text("n,x,y,val\n0,1,2,0\n1,1,2,4\n")
    argv = ["export", str(tmp_path / "g.csv"), "-o", str(tmp_path / "out"), "format=plain"]
    assert main([*argv, "table=gazebase", "table.flip_x=false"]) == 0
    np.testing.assert_allclose(read_track(tmp_path / "out/g.csv").gaze_deg, [[1, -2], [np.nan, np.nan]])


def test_video_input_is_tracked_and_overlays_are_not_inputs(tmp_path, capsys):
    video_path = write_video(tmp_path / "wall.mp4", [make_test_image(0)] * 3)
    assert main(["overlay", str(video_path), "-o", str(tmp_path)]) == 0
    assert "wall.mp4: no face was found" in capsys.readouterr().err
    assert main(["overlay", str(tmp_path), "-o", str(tmp_path)]) == 0
    assert [path.name for path in tmp_path.glob("*.overlay.*")] == ["wall.overlay.mp4"]


@pytest.mark.parametrize("command", ["events", "screen", "heatmap", "quality", "summarise"])
def test_output_is_replaced_only_from_the_same_source(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    write_constant_track(tmp_path / "p1/rec.csv", gaze_deg=1)
    write_constant_track(tmp_path / "p2/rec.csv", gaze_deg=2)
    options = ["-o", "out"] if command == "quality" else ["-o", "out", *SCREEN_OVERRIDES]
    assert main([command, "p1/rec.csv", *options]) == 0
    assert main([command, "p1/rec.csv", *options]) == 0
    expected_files = read_visible_files(tmp_path / "out")

    assert main([command, "p2/rec.csv", *options]) == 1
    assert "was made from another source" in capsys.readouterr().err
    assert read_visible_files(tmp_path / "out") == expected_files
    assert not [path for path in tmp_path.glob("out/**") if path.stat().st_mode & 0o007]


def test_manifest_is_not_replaced_by_an_output_of_the_same_name(tmp_path, capsys):
    manifest_path = tmp_path / "quality.csv"
    manifest_path.write_text("path\na.csv\n")
    assert main(["quality", str(manifest_path), "-o", str(tmp_path)]) == 1
    assert "is an input" in capsys.readouterr().err
    assert manifest_path.read_text() == "path\na.csv\n"


@pytest.mark.parametrize("command", ["events", "infer", "enroll"])
@pytest.mark.parametrize(
    ("file_name", "encoding", "message"),
    [
        ("m.csv", "cp1252", "not UTF-8"),
        ("m.txt", "utf-16", "not UTF-8"),
        ("m.csv", "utf-16-le", "not UTF-8"),
        ("m.xlsx", "utf-8", "spreadsheets are not supported"),
    ],
)
def test_manifest_that_is_not_utf8_text_is_rejected(tmp_path, capsys, command, file_name, encoding, message):
    (tmp_path / file_name).write_text("path,subject\na.mp4,Zoë\n", encoding=encoding)
    assert main([command, str(tmp_path / file_name), "-o", str(tmp_path / "out")]) == 1
    assert message in "".join(capsys.readouterr())


def test_pixel_table_inherits_the_screen_geometry(tmp_path):
    (tmp_path / "g.tsv").write_text("Recording timestamp\tGaze point X\tGaze point Y\n0\t200\t400\n20\t200\t400\n")
    argv = ["screen", str(tmp_path / "g.tsv"), "-o", str(tmp_path), "table=tobii", "table.distance_mm=600"]
    assert main([*argv, *SCREEN_OVERRIDES]) == 0
    assert (tmp_path / "g.screen.csv").read_text().splitlines()[1].startswith("1,0.000000,200.000,400.000")

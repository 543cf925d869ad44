from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest

import gazebio
from gazebio.cli.main import main
from gazebio.commands.demo import read_true_and_tracked_gaze_deg, run_demo
from tests.guides import read_code_blocks, run_guide_commands

VIDEO_SECONDS = 6


class DemoRun(NamedTuple):
    directory: Path
    stdout: str


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    with patch.dict(run_demo.__kwdefaults__, seconds=VIDEO_SECONDS), redirect_stdout(StringIO()) as stdout:
        assert main(["demo", "-o", str(directory)]) == 0
    return DemoRun(directory, stdout.getvalue())


def test_tracked_gaze_correlates_with_the_rendered_gaze(demo):
    true_deg, tracked_deg = read_true_and_tracked_gaze_deg(demo.directory)
    frame_count = 20 * VIDEO_SECONDS * 30
    assert len(true_deg) > 0.9 * frame_count
    assert (np.corrcoef(true_deg.T, tracked_deg.T).diagonal(2) > (0.95, 0.8)).all()


def test_most_probes_are_identified(demo):
    rows = [line.split(",") for line in (demo.directory / "matches.csv").read_text().splitlines()[1:]]
    correct_count = sum(subject == match for _, subject, match, _ in rows)
    assert len(rows) == 10
    assert correct_count >= 7  # p < 0.001 by chance
    for text in ("simulated", f"{correct_count} of 10", str(demo.directory)):
        assert text in demo.stdout


def test_api_guide_example_runs(demo, monkeypatch, capsys):
    monkeypatch.chdir(demo.directory)
    exec(read_code_blocks("api.md", "python")[0], {"__name__": "__main__"})
    assert capsys.readouterr().out.splitlines()[0] == "(60,) (60, 2)"


def test_study_guide_commands_run(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "videos").mkdir()
    for name in (f"{viewer}_{session}.mp4" for viewer in ("skimmer", "darter", "climber") for session in "14"):
        (tmp_path / "videos" / name).hardlink_to(demo.directory / "videos" / name)
    run_guide_commands("study.md")
    assert "darter_4.mp4,darter" in (tmp_path / "matches.csv").read_text()
    assert (tmp_path / "report/report.html").is_file()
    assert sorted(gazebio.Gallery.load(tmp_path / "study.gallery").subjects) == ["darter", "skimmer"]


def test_directory_with_other_files_is_not_modified(tmp_path):
    (tmp_path / "viewers.gallery").write_text("user data")
    with pytest.raises(gazebio.InputError, match="is not empty"):
        run_demo(tmp_path)
    assert (tmp_path / "viewers.gallery").read_text() == "user data"

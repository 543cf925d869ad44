import os
import subprocess
import sys

import pytest

from gazebio.cli.main import main

HELP_SCRIPT = """
import contextlib, sys
from gazebio.cli.main import COMMANDS, main
for command in ("--help", *COMMANDS):
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
    assert not {"torch", "hydra", "matplotlib", "sklearn"} & set(sys.modules), command
"""


def test_help_imports_no_slow_library():
    process = subprocess.run([sys.executable, "-c", HELP_SCRIPT], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "usage: gazebio train" in process.stdout


@pytest.mark.parametrize("argv", [["--help"], ["screen", "--help"]])
def test_help_explains_calibration(capsys, argv):
    with pytest.raises(SystemExit):
        main(argv)
    help_text = capsys.readouterr().out
    assert "calibration" in help_text
    assert "--targets" in help_text


def test_file_name_that_stdout_cannot_encode_is_escaped(tmp_path):
    (tmp_path / "試験.mp4").touch()
    command = [sys.executable, "-m", "gazebio", "infer", tmp_path / "試験.mp4", "-o", tmp_path / "tracks"]
    process = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert rb"\u8a66\u9a13.mp4" in process.stdout

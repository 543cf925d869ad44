import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import gazebio
from tests.guides import DOCS

ROOT = DOCS.parent


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    assert len(gazebio.__all__) > 30
    for name in gazebio.__all__:
        assert getattr(gazebio, name).__name__ == name
        assert re.search(rf"`{name}\b", page), name


def test_wheel_contains_every_file_and_finds_its_configs(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for name in ("gazebio", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    files = [path.relative_to(source) for path in source.rglob("*.*")]
    expected_paths = {path if path.parts[0] == "gazebio" else Path("gazebio", path) for path in files}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(installed)
    assert {path.relative_to(installed) for path in (installed / "gazebio").rglob("*.*")} == expected_paths

    (installed / "gazebio/conf/experiment/eye.yaml").rename(installed / "gazebio/conf/experiment/packed.yaml")
    command = [sys.executable, "-m", "gazebio", "train", "experiment=packed", "--show-config"]
    shown = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(installed)}, text=True)
    assert "syntheseyes" in shown

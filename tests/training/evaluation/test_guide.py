import json
import shutil
from pathlib import Path

from gazebio.io.tensors import WEIGHTS_DIRECTORY
from tests.guides import run_guide_commands
from tests.training.synthetic_datasets import write_coco, write_ibug
from tests.training.synthetic_mpiigaze import write_mpiigaze


def test_testing_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_ibug(Path("faces"), 1)
    write_coco(Path("boxes"), 1)
    write_mpiigaze(Path("MPIIGaze"), ["p04"])
    Path("runs/eye").mkdir(parents=True)
    shutil.copy(WEIGHTS_DIRECTORY / "eye.safetensors", "runs/eye")

    run_guide_commands("testing.md")

    assert Path(json.loads(Path("scores/eye/metrics.json").read_text())["weights"]) == Path("runs/eye/eye.safetensors")

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import gazebio
from gazebio.cli.main import main
from gazebio.io.tensors import WEIGHTS_DIRECTORY
from gazebio.models.clnf import CLNF
from tests.tracking.scenes import render_face


def write_small_face_model(path, step_count):
    """Return the shipped face model with a smaller shape fit, whose graph is faster to export."""
    face = CLNF.load(WEIGHTS_DIRECTORY / "face.safetensors", "face")
    face.settings |= {"steps": step_count, "modes": 2}
    face.shape_model.modes = face.shape_model.modes[:2].clone()
    face.save(path, "face")
    return gazebio.Weights(face=path)


def test_program_needs_only_pytorch_and_matches_the_eager_model_at_another_batch_size(tmp_path, monkeypatch):
    # Loading takes seconds, so the test uses the program that the command loads for its own check.
    programs = []
    load_program = torch.export.load
    monkeypatch.setattr("torch.export.load", lambda file: programs.append(load_program(file)) or programs[0])
    weights = write_small_face_model(tmp_path / "face.safetensors", step_count=0)
    overrides = ["width=320", "height=240", f"weights.face={weights.face}"]

    assert main(["export-model", "-o", str(tmp_path / "model.pt2"), *overrides]) == 0

    [program] = programs
    namespaces = {node.target.namespace for node in program.graph.nodes if hasattr(node.target, "namespace")}
    assert namespaces == {"aten"}
    frames = torch.from_numpy(render_face((12, -4), zoom=0.6)[40:280, 80:400]).repeat(1, 3, 1, 1)
    output = program.module()(frames)
    assert type(output) is dict
    expected = gazebio.GazeModel(weights)(frames)
    torch.testing.assert_close(output, expected._asdict(), atol=0.05, rtol=1e-3)


def test_onnx_networks_match_the_eager_networks_at_another_batch_size(tmp_path):
    weights = write_small_face_model(tmp_path / "face.safetensors", step_count=1)
    paths = gazebio.export_model(tmp_path, gazebio.ModelExportSettings(weights, format="onnx", width=320, height=240))

    assert {"detector.onnx", "face.onnx", "eye.onnx"} <= {path.name for path in paths}
    crops = render_face(zoom=0.4)[None, 125:221, 192:288].astype(np.float32)
    with np.errstate(all="ignore"):
        [points_px] = ReferenceEvaluator(str(tmp_path / "face.onnx")).run(["points_px"], {"crops": crops})
    expected = gazebio.GazeModel(weights).face.fit_numpy(torch.tensor(crops))
    np.testing.assert_allclose(points_px, expected.points_px, atol=0.02)


@pytest.mark.parametrize("corrupt", [lambda values: values + 1, lambda values: values * torch.nan])
def test_export_that_differs_from_the_eager_model_is_not_written(tmp_path, monkeypatch, corrupt):
    def write_corrupt_program(target, path):
        path.write_bytes(b"program")
        outputs = target.run_eagerly()
        return outputs | {"gaze": corrupt(outputs["gaze"])}

    monkeypatch.setattr("gazebio.commands.model_export.write_program", write_corrupt_program)
    with pytest.raises(gazebio.InputError, match="outputs gaze differ"):
        gazebio.export_model(tmp_path / "model.pt2", gazebio.ModelExportSettings(width=160, height=120))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "file_format", "message"),
    [("model.pt", "pt2", "end in .pt2"), ("model.onnx", "onnx", "a directory"), ("old.pt2", "pt2", "overwrite=true")],
)
def test_invalid_output_is_rejected(tmp_path, name, file_format, message):
    (tmp_path / "old.pt2").write_text("earlier export")
    with pytest.raises(gazebio.InputError, match=message):
        gazebio.export_model(tmp_path / name, gazebio.ModelExportSettings(format=file_format))
    assert (tmp_path / "old.pt2").read_text() == "earlier export"

"""Exporting `GazeModel` as a PyTorch program, and each of its networks as ONNX. Neither needs gazebio to run."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
lazy from onnx.reference import ReferenceEvaluator
lazy from onnxscript import ir, opset18

from gazebio.models.gaze import GazeModel

type NamedTensors = dict[str, Tensor]

#: The tolerance of an exported value is this fraction of the largest magnitude in its output, which is at least 1.
RELATIVE_TOLERANCE = 0.01


class ExportTarget(NamedTuple):
    """A module to export, with inputs of at least three rows on which the result is checked."""

    module: nn.Module
    inputs: NamedTensors  # by parameter name, in order

    def run_eagerly(self) -> NamedTensors:
        with torch.no_grad():
            return NamedOutputs(self.module)(*self.inputs.values())


class NamedOutputs(nn.Module):
    """Returns the output of `module` as a dict, because a program with a named tuple needs its class to load."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> NamedTensors:
        output = self.module(*inputs)
        return {"output": output} if isinstance(output, Tensor) else output._asdict()


def write_program(target: ExportTarget, path: Path) -> NamedTensors:
    """Write `target` to `path` as a PyTorch program, and return the outputs of the saved file for its inputs."""
    for tensor in (*target.module.parameters(), *target.module.buffers()):
        tensor.data = tensor.clone(memory_format=torch.contiguous_format)  # `torch.export.save` expects no views
    program = _capture_program(target)
    program.example_inputs = None  # they would be most of the file
    with path.open("wb") as file:
        torch.export.save(program, file)
    with path.open("rb") as file, torch.no_grad():
        return torch.export.load(file).module()(*target.inputs.values())


def write_onnx(target: ExportTarget, path: Path) -> NamedTensors:
    """Write `target` to `path` as ONNX, and return the outputs of the saved file for its inputs."""
    output_names = list(target.run_eagerly())
    translations: Any = {torch.ops.aten.linalg_solve_ex.default: _translate_linear_solver}
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        onnx_program: Any = torch.onnx.export(
            _capture_program(target),
            input_names=list(target.inputs),
            output_names=output_names,
            custom_translation_table=translations,
            verbose=False,
        )
    path.write_bytes(onnx_program.model_proto.SerializeToString())
    feeds = {name: values.numpy() for name, values in target.inputs.items()}
    with np.errstate(all="ignore"):  # the evaluator's sigmoid computes both of its branches
        outputs = ReferenceEvaluator(path.read_bytes()).run(None, feeds)
    return {name: torch.tensor(values) for name, values in zip(output_names, outputs, strict=True)}


def find_mismatches(actual: NamedTensors, expected: NamedTensors) -> list[str]:
    """Return the names of the outputs that differ by more than `RELATIVE_TOLERANCE`, in shape, or in their NaNs."""
    mismatches = []
    for name, values in expected.items():
        tolerance = RELATIVE_TOLERANCE * max([1.0, *values.nan_to_num().abs().flatten().tolist()])
        has_same_shape = actual[name].shape == values.shape
        if not (has_same_shape and torch.allclose(actual[name], values, rtol=0, atol=tolerance, equal_nan=True)):
            mismatches.append(name)
    return mismatches


def collect_networks(model: GazeModel, frames: Tensor) -> dict[str, ExportTarget]:
    """Return each network of `model` by name, with the inputs that it receives when `model` runs on `frames`."""
    input_names = {
        "detector": ["images"],
        "face": ["crops"],
        "eye": ["crops"],
        "gaze_head": ["features", "points_px", "tangents", "head_direction", "partner_mask"],
    }
    networks = {"detector": model.detector, "face": model.face, "eye": model.eye, "gaze_head": model.eye.gaze_head}
    names: dict[nn.Module, str] = {network: name for name, network in networks.items() if network is not None}
    targets: dict[str, ExportTarget] = {}

    def record_inputs(network: nn.Module, inputs: Sequence[Tensor]) -> None:
        name = names[network]
        targets.setdefault(name, ExportTarget(network, dict(zip(input_names[name], inputs, strict=True))))

    handles = [network.register_forward_pre_hook(record_inputs) for network in names]
    with torch.no_grad():
        model(frames)
    for handle in handles:
        handle.remove()
    return targets


def _capture_program(target: ExportTarget) -> torch.export.ExportedProgram:
    """Trace `target` with a dynamic batch size. It is traced at another size than it is checked at."""
    inputs = tuple(values[:2].clone() for values in target.inputs.values())
    batch_dimension = {0: torch.export.Dim("batch")}
    with torch.no_grad():
        return torch.export.export(
            NamedOutputs(target.module), inputs, dynamic_shapes=((batch_dimension,) * len(inputs),)
        )


def _translate_linear_solver(matrix: Any, right_hand_side: Any, **_: bool) -> tuple[Any, Any]:
    """Return the ONNX values of `torch.linalg.solve_ex`, for which ONNX has no operator, by Gauss-Jordan elimination.

    `matrix` (..., n, n) must be positive definite, as there is no pivoting.
    """
    op: Any = opset18
    size = matrix.shape[-1]
    augmented = op.Concat(matrix, right_hand_side, axis=-1)
    for index, unit_column in enumerate(np.eye(size, dtype=np.float32)[..., None]):
        indices = op.Constant(value_ints=[index])
        column = op.Gather(augmented, indices, axis=-1)
        pivot_row = op.Div(op.Gather(augmented, indices, axis=-2), op.Gather(column, indices, axis=-2))
        factors = op.Sub(column, op.Constant(value=ir.tensor(unit_column)))
        augmented = op.Sub(augmented, op.Mul(factors, pivot_row))
    solution_indices = op.Constant(value_ints=list(range(size, size + right_hand_side.shape[-1])))
    return op.Gather(augmented, solution_indices, axis=-1), op.Constant(value_int=0)

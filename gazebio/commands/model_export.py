"""`export_model`: the models as files that run without gazebio."""

import logging
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gazebio.demo.portrait import PortraitRenderer
from gazebio.errors import InputError
from gazebio.io.files import write_atomically
from gazebio.io.outputs import OutputGuard
from gazebio.io.video_pixels import letterbox_image
from gazebio.models.export import ExportTarget, collect_networks, find_mismatches, write_onnx, write_program
from gazebio.models.gaze import GazeModel
from gazebio.models.settings import ModelExportSettings

logger = logging.getLogger(__name__)

CHECK_GAZES_DEG = ((10, 0), (-10, 5), (0, -5))


def export_model(output: str | Path, settings: ModelExportSettings = ModelExportSettings()) -> list[Path]:
    """Write `GazeModel` to the `.pt2` file `output` or, for `format="onnx"`, its networks to the directory `output`.

    Returns the files. Each is loaded again and compared with the eager model; if one differs, none is written.
    """
    output = Path(output)
    _check_output(output, settings)
    model = GazeModel(settings.weights, settings.camera, settings.gaze).freeze()
    frames = _render_check_frames(settings)
    if settings.format == "pt2":
        write_target = write_program
        targets = {output: ExportTarget(model, {"frames": frames})}
    else:
        write_target = write_onnx
        targets = {output / f"{name}.onnx": target for name, target in collect_networks(model, frames).items()}

    input_paths = [*settings.weights.resolve_paths().values(), settings.camera.calibration]
    guard = OutputGuard(input_paths, overwrite=settings.overwrite, remedy="choose another path, or set overwrite=true")
    for path in targets:
        guard.require_replaceable(path)
    if not model(frames).confidence.any():
        logger.warning("These weights find no face in the check frames, so the check covers only that case.")
    with ExitStack() as stack:
        for path, target in targets.items():
            exported_outputs = write_target(target, stack.enter_context(write_atomically(path)))
            if mismatches := find_mismatches(exported_outputs, target.run_eagerly()):
                raise InputError(
                    f"{path}: not written, because its outputs {', '.join(mismatches)} differ from the eager model's. "
                    "A custom backbone must be deterministic, and must not branch on its input's values."
                )
    return list(targets)


def _check_output(output: Path, settings: ModelExportSettings) -> None:
    if settings.format == "pt2" and (output.suffix != ".pt2" or output.is_dir()):
        raise InputError(f"{output}: format=pt2 writes one file, whose name must end in .pt2; or set format=onnx.")
    if settings.format == "onnx" and (output.suffix in (".pt2", ".onnx") or output.is_file()):
        raise InputError(f"{output}: format=onnx writes one file per network, so the output must be a directory.")
    if settings.format == "onnx" and not find_spec("onnxscript"):
        raise InputError("format=onnx needs the onnx extra: pip install 'gazebio[onnx]'.")


def _render_check_frames(settings: ModelExportSettings) -> Tensor:
    """Return RGB frames (batch, 3, height, width) of a face with each of `CHECK_GAZES_DEG`, and a black frame."""
    renderer = PortraitRenderer()
    shape = settings.height, settings.width
    images = [letterbox_image(renderer.render(np.array(gaze_deg)), shape) for gaze_deg in CHECK_GAZES_DEG]
    images.append(np.zeros_like(images[0]))
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()

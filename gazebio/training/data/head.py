"""Build the shipped 3D head shape model: python -m gazebio.training.data.head ict_face_shape.npz"""

import sys
from pathlib import Path

import numpy as np
import torch

from gazebio.io.tensors import save_tensors
from gazebio.models.head_shape import HEAD_SHAPE_PATH
from gazebio.models.shape_model import ShapeModel

POINT_COUNT = 68
MODE_COUNT = 40
EXPRESSION_SCALE = 0.25  # A blend shape is a full expression, and most faces show a fraction of one.


def build_head_shape(archive_path: Path, output_path: Path) -> None:
    """Save the principal modes of the identity and expression blend shapes in the `.npz` at `archive_path`."""
    with np.load(archive_path) as arrays:
        mean = torch.from_numpy(arrays["mean"][..., :POINT_COUNT, :])
        identity_offsets = torch.from_numpy(arrays["identity"][..., :POINT_COUNT, :])
        expression_offsets = torch.from_numpy(arrays["expression"][..., :POINT_COUNT, :])
    offsets = torch.cat([identity_offsets, EXPRESSION_SCALE * expression_offsets])
    shape_model = ShapeModel.from_offsets(mean - mean.mean(0), offsets, MODE_COUNT)
    save_tensors(output_path, "head", shape_model.state_dict(), {"points": POINT_COUNT, "modes": MODE_COUNT})


if __name__ == "__main__":
    build_head_shape(Path(sys.argv[1]), HEAD_SHAPE_PATH)

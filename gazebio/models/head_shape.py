"""The shipped 3D head model, derived from ICT-FaceKit."""

from gazebio.io.tensors import WEIGHTS_DIRECTORY, load_tensors
from gazebio.models.shape_model import ShapeModel

HEAD_SHAPE_PATH = WEIGHTS_DIRECTORY / "head.safetensors"


def load_head_shape() -> ShapeModel:
    """Return the shape model of the 68 face landmarks, in millimeters and camera axes, centered on their mean."""
    tensors, settings = load_tensors(HEAD_SHAPE_PATH, "head")
    shape_model = ShapeModel(**settings)
    shape_model.load_state_dict(tensors)
    return shape_model

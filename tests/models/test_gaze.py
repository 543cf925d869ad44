import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import gazebio
from gazebio.errors import InputError
from tests.fake_cuda import use_fake_cuda
from tests.tracking.scenes import render_background, render_face, write_image_sequence

FACE_BOX = [165.0, 70.0, 315.0, 275.0]
MISSING_BOX = [torch.nan] * 4


@pytest.fixture(scope="module")
def model():
    return gazebio.GazeModel()


def stack_frames(*images):
    return torch.from_numpy(np.stack(images))[:, None]


def test_gaze_matches_the_tracker_and_is_nan_without_a_face(model, tmp_path):
    images = render_face((12, -5)), render_background(), render_face((-8, 6), x=150)
    settings = gazebio.TrackingSettings(precision="float32")
    expected_deg = [
        gazebio.track_video(write_image_sequence(tmp_path / str(index), [image]), settings).gaze_deg[0]
        for index, image in enumerate(images)
    ]
    output = model(stack_frames(*images))
    np.testing.assert_allclose(output.gaze_deg.detach(), expected_deg, atol=0.7)
    assert output.confidence[1] == 0
    assert all(field[1].isnan().all() for field in output[:-1])


def test_float_rgb_with_boxes_matches_grayscale_with_detection(model):
    frames = stack_frames(render_face((10, 0)), render_face((10, 0)))
    gaze_deg = model(frames.expand(-1, 3, -1, -1).float(), torch.tensor([FACE_BOX, MISSING_BOX])).gaze_deg
    torch.testing.assert_close(gaze_deg[0], model(frames).gaze_deg[0], atol=0.7, rtol=0)
    assert gaze_deg[1].isnan().all()


@pytest.mark.parametrize("gaze_method", ["combined", "learned", "eyeball", "paper"])
def test_both_landmark_models_get_finite_gradients_despite_a_frame_without_a_face(gaze_method):
    model = gazebio.GazeModel(gaze=gaze_method)
    output = model(stack_frames(render_face((10, 5)), render_background()), torch.tensor([FACE_BOX, MISSING_BOX]))
    output.gaze_deg.square().nanmean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)
    assert all(network.trunk.stem.conv.weight.grad.any() for network in (model.face, model.eye))


def assert_outputs_match(actual, expected, atol=0.05):
    torch.testing.assert_close(tuple(actual), tuple(expected), atol=atol, rtol=1e-3, equal_nan=True)


def assert_gradients_are_finite(model, output):
    model.zero_grad()
    output.gaze_deg.square().nanmean().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)
    assert model.face.trunk.stem.conv.weight.grad.any()


@torch.no_grad()
def test_compiles_to_one_graph_that_matches_eager_mode(tmp_path):
    """The graph has fixed shapes and warps with PyTorch, whereas eager mode skips masked rows and warps with OpenCV."""
    calibration_path = tmp_path / "camera.json"
    calibration = {"camera_matrix": [[450, 0, 240], [0, 450, 180], [0, 0, 1]], "dist_coeffs": [0.2, -0.1, 0, 0, 0]}
    calibration_path.write_text(json.dumps(calibration))
    model = gazebio.GazeModel(camera=gazebio.CameraSettings(calibration=calibration_path))
    two_faces = render_face(x=130, zoom=0.4) | render_face(x=350, zoom=0.7)
    frames = stack_frames(render_face((15, 0)), render_background(), two_faces).repeat(1, 3, 1, 1)

    output = torch.compile(model, fullgraph=True, backend="eager")(frames)

    assert output.face_px[:, 30, 0].tolist() == pytest.approx([240, torch.nan, 350], abs=10, nan_ok=True)
    assert_outputs_match(output, model(frames))


def test_constructor_resolves_the_lazy_imports_that_compilation_needs():
    """It takes a new process, because earlier tests have already resolved them in this one."""
    script = """
import types, gazebio
from gazebio.geometry import arrays
from gazebio.models import settings
gazebio.GazeModel()
assert type(vars(arrays)["torch"]) is types.ModuleType
assert type(vars(settings)["Camera"]) is type
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@torch.no_grad()
def test_frame_in_a_batch_matches_the_frame_alone(model):
    frames = stack_frames(render_background(), render_face((5, 5), x=150), render_face((-9, 0), zoom=0.5))
    assert_outputs_match([field[2:] for field in model(frames)], model(frames[2:]), atol=0.01)


def test_invalid_boxes_give_no_face_and_finite_gradients(model):
    invalid_boxes = [[0, 0, 0, 0], [9, 9, 9.001, 9.001], [315, 70, 165, 275], [0, 0, torch.inf, 9], [0, 0, 1e30, 1e30]]
    boxes = [FACE_BOX, *invalid_boxes, [5000, 5000, 5004, 5004]]
    output = model(stack_frames(*[render_face()] * len(boxes)), boxes)
    assert (output.confidence > 0).tolist() == [True] + [False] * 6
    assert_gradients_are_finite(model, output)


@pytest.mark.parametrize("boxes", [None, [FACE_BOX] * 3])
def test_non_finite_frames_give_no_face_and_finite_gradients(model, boxes):
    frames = stack_frames(*[render_face()] * 3).float()
    frames[1] = torch.nan
    frames[2, 0, 180, 240] = torch.inf
    output = model(frames, boxes)
    assert (output.confidence > 0).tolist() == [True, False, False]
    assert_gradients_are_finite(model, output)


@torch.no_grad()
def test_frames_from_0_to_1_match_frames_from_0_to_255(model):
    frames = stack_frames(render_face((10, 0)))
    expected = model(frames)
    assert expected.confidence > 0.6
    assert_outputs_match(model(frames / 255), expected, atol=0.1)


def test_empty_batch_gives_empty_fields(model):
    output = model(torch.zeros(0, 3, 48, 64), [])
    assert output.face_px.shape == (0, 68, 2)
    assert all(len(field) == 0 for field in output)


def test_empty_batch_leaves_statistics_unchanged_in_training_mode():
    model = gazebio.GazeModel().train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model(torch.zeros(0, 3, 48, 64))
    torch.testing.assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert model.face.training


def test_gradients_reach_only_the_frames_with_a_face(model):
    frames = stack_frames(render_face((10, 0)), render_background()).float().requires_grad_()
    [gradients] = torch.autograd.grad(model(frames).gaze_deg.nansum(), frames)
    assert gradients.isfinite().all()
    assert gradients.flatten(1).any(1).tolist() == [True, False]


def test_training_mode_updates_statistics_once_and_leaves_the_detector_unchanged():
    model = gazebio.GazeModel().train()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    model(stack_frames(render_face(), render_face(x=200)))
    after = model.state_dict()
    assert all(torch.equal(before[name], after[name]) for name in before if name.startswith("detector."))
    counter_name = "face.trunk.stem.norm.num_batches_tracked"
    assert after[counter_name] == before[counter_name] + 1


@torch.no_grad()
def test_autocast_gives_the_same_gaze(model):
    frames = stack_frames(render_face((10, 0)))
    with torch.autocast("cpu", torch.bfloat16):
        gaze_deg = model(frames).gaze_deg
    torch.testing.assert_close(gaze_deg, model(frames).gaze_deg, atol=0.5, rtol=0)


def test_half_precision_model_is_rejected_with_the_alternative():
    with pytest.raises(InputError, match=r"torch.float16.*torch.autocast"):
        gazebio.GazeModel().half()(stack_frames(render_face()))


@pytest.mark.parametrize("boxes", [FACE_BOX, [FACE_BOX, None], [FACE_BOX], [FACE_BOX, [1, 2]]])
def test_malformed_boxes_are_rejected_with_the_expected_shape(model, boxes):
    with pytest.raises(InputError, match=r"shape \(batch, 4\)"):
        model(torch.zeros(2, 1, 48, 64), boxes)


@pytest.mark.parametrize("has_boxes", [False, True])
def test_forward_stays_on_the_gpu_and_reads_nothing_to_the_host(has_boxes):
    model = gazebio.GazeModel()
    frames = torch.zeros(2, 3, 90, 120, dtype=torch.float32 if has_boxes else torch.uint8)
    boxes = torch.zeros(2, 4)
    with use_fake_cuda(model) as move_tensor:
        output = model(move_tensor(frames), move_tensor(boxes) if has_boxes else None)
    assert all(field.is_cuda for field in output)


def test_channels_last_frames_are_rejected_with_the_expected_shape(model):
    with pytest.raises(InputError, match=r"\(batch, 3 or 1, height, width\)"):
        model(torch.zeros(2, 48, 64, 3))


def test_track_video_rejects_an_array_and_names_the_live_tracker():
    with pytest.raises(InputError, match="LiveTracker"):
        gazebio.track_video(render_face())

from unittest.mock import Mock

import cv2
import pytest
import torch

import gazebio
from gazebio.training import DetectorModule, GazeModule, prediction_log
from tests.training.synthetic_datasets import IMAGE_SIZE, render_face


@torch.no_grad()
def log_predictions(module, batch, monkeypatch):
    """Return the labels and the predictions that the callback draws for `batch`."""
    draw_sheet = Mock(wraps=prediction_log.draw_prediction_sheet)
    monkeypatch.setattr(prediction_log, "draw_prediction_sheet", draw_sheet)
    trainer = Mock()
    prediction_log.PredictionLog().on_validation_batch_end(trainer, module.eval(), None, batch, 0)
    trainer.logger.log_image.assert_called_once()
    return draw_sheet.call_args.args


def test_detected_box_is_centered_on_the_face_in_crop_coordinates(monkeypatch):
    image, points = render_face(0)
    crops = torch.from_numpy(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))[None]
    _, predictions = log_predictions(DetectorModule(gazebio.GazeModel().detector), {"crops": crops}, monkeypatch)
    [box] = predictions["boxes"][predictions["is_face"]]
    expected_center_px = points.mean(0) - [IMAGE_SIZE[0] / 2, IMAGE_SIZE[1] / 2]
    assert box.view(2, 2).mean(0).tolist() == pytest.approx(expected_center_px, abs=20)


def test_both_eyes_of_a_frame_get_landmarks(monkeypatch):
    batch = {"crops": torch.zeros(3, 2, 48, 64, dtype=torch.uint8), "gaze": torch.zeros(3, 3)}
    labels, predictions = log_predictions(GazeModule(gazebio.GazeModel().eye), batch, monkeypatch)
    assert list(labels) == ["crops"]
    assert predictions["points"].shape == (6, 28, 2)

import numpy as np

from gazebio.geometry.crop_transforms import create_crop_transform
from gazebio.geometry.crops import ImageBatch
from gazebio.models.face_search import FaceFits
from gazebio.tracking.keyframes import KeyframeInterpolator
from tests.tracking.scenes import render_face


def test_interpolated_landmarks_match_fitting_every_frame(track_frames, monkeypatch):
    frames = [render_face(x=240 + 3 * np.sin(index / 3), zoom=0.8 + 0.01 * np.sin(index / 7)) for index in range(60)]
    keyframe_indices = []
    interpolate = KeyframeInterpolator.interpolate

    def interpolate_and_record_keyframes(self, images, fit_frames, is_reliable):
        def fit_and_record(indices):
            keyframe_indices.extend(indices)
            return fit_frames(indices)

        return interpolate(self, images, fit_and_record, is_reliable)

    monkeypatch.setattr(KeyframeInterpolator, "interpolate", interpolate_and_record_keyframes)
    interpolated_px = track_frames(frames).landmarks_px()
    monkeypatch.setattr(KeyframeInterpolator, "interpolate", lambda *_: None)
    expected_px = track_frames(frames).landmarks_px()

    assert 0 < len(keyframe_indices) < 30
    interocular_px = np.linalg.norm(expected_px[0, 36] - expected_px[0, 45])
    assert np.linalg.norm(interpolated_px - expected_px, axis=-1).mean(1).max() < 0.005 * interocular_px


def test_interpolation_is_continuous_with_the_previous_frame():
    """The face is static at the batch boundary, where a new crop shifts every fit by one pixel."""
    positions_px = np.array([240, 240, 240.1, 241, 242, 243, 239, 238])
    images = ImageBatch.from_array(np.stack([render_face(x=x) for x in positions_px]))

    def make_fits(x_px):
        return FaceFits.create_missing(len(x_px), 1)._replace(points_px=np.tile(x_px[:, None, None], 2))

    crop_transform = create_crop_transform(np.array([240.0, 190]), 2.0)
    interpolator = KeyframeInterpolator(crop_transform, (96, 96), images[:1], make_fits(positions_px[:1]))
    fits = interpolator.interpolate(images[1:], lambda indices: make_fits(positions_px[1:][indices] + 1), bool)
    shifts_px = fits.points_px[:, 0, 0] - positions_px[1:]
    assert shifts_px[0] < 0.6
    assert shifts_px[4] > 0.9

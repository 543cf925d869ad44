import numpy as np
import pytest

from gazebio.tracking.gaze_refinement import refine_gaze
from gazebio.tracking.measurements import FrameMeasurements
from gazebio.tracking.postprocessing import postprocess_rows
from tests.tracking.scenes import make_static_measurements, render_face


def simulate_subject(seed, frame_count=300, noise_rad=0.015):
    """Return measurements with noisy gaze and an appearance that is linear in the true gaze, and that gaze."""
    rng = np.random.default_rng(seed)
    measurements = make_static_measurements(frame_count)
    appearance, gaze = measurements.appearance, measurements.gaze
    true_gaze = rng.uniform(-0.15, 0.15, (frame_count // 10, 2)).repeat(10, 0)
    appearance[:] = np.tensordot(true_gaze, rng.normal(size=(2, *appearance.shape[1:])), 1)
    appearance += rng.normal(0, 0.03, appearance.shape)
    gaze[..., :2] = true_gaze[:, None] + rng.normal(0, noise_rad, (frame_count, 2, 2))
    gaze[..., 2] = -np.sqrt(1 - np.square(gaze[..., :2]).sum(-1))
    return measurements, true_gaze


def compute_mean_error(measurements, true_gaze):
    return np.abs(measurements.gaze[..., :2].mean(1) - true_gaze).mean()


def test_refinement_reduces_noise_at_unit_gain():
    measurements, true_gaze = simulate_subject(0)
    refined = refine_gaze(measurements)
    assert compute_mean_error(refined, true_gaze) < compute_mean_error(measurements, true_gaze) / 3
    assert np.polyfit(true_gaze[:, 1], refined.gaze[:, 0, 1], 1)[0] == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("repeat_count", [2, 3])
def test_duplicate_frames_do_not_change_the_result(repeat_count):
    measurements, _ = simulate_subject(0, 100)
    repeated = refine_gaze(measurements.select(np.arange(100).repeat(repeat_count)))
    np.testing.assert_allclose(repeated.gaze[::repeat_count], refine_gaze(measurements).gaze, atol=1e-4)


def test_large_saccade_that_appearance_does_not_explain_is_kept():
    measurements, _ = simulate_subject(0)
    measurements.gaze[100:103] = 0.6, 0, -0.8
    assert (refine_gaze(measurements).gaze[100:103, :, 0] > 0.54).all()


def test_slow_gaze_component_does_not_depend_on_the_rest_of_the_recording():
    measurements, _ = simulate_subject(0, noise_rad=0.002)
    measurements.gaze[150:, :, 0] += 0.04  # a drift that appearance does not explain
    in_context = refine_gaze(measurements).gaze[:120]
    alone = refine_gaze(measurements.select(slice(120))).gaze
    assert np.degrees(np.abs(in_context - alone).mean()) < 0.2


def test_short_interval_is_unchanged():
    measurements, _ = simulate_subject(0, 30)
    np.testing.assert_array_equal(refine_gaze(measurements).gaze, measurements.gaze)


def test_each_person_is_refined_separately():
    first, _ = simulate_subject(0)
    second, _ = simulate_subject(1)
    second = second._replace(timestamp_s=second.timestamp_s + 10, thumbnails=second.thumbnails[:, ::-1])
    processed = FrameMeasurements.concatenate(list(postprocess_rows([first, second], refine=True)))
    assert processed.person[[299, 300]].tolist() == [1, 2]
    np.testing.assert_allclose(processed.gaze[300:], refine_gaze(second).gaze, atol=1e-6)


def test_refinement_keeps_saccade_amplitude_and_reduces_fixation_noise_under_head_motion(track_frames, monkeypatch):
    rng = np.random.default_rng(0)
    true_gaze_deg = rng.uniform(-10, 10, (20, 2)).repeat(5, 0)
    frames = []
    for index, gaze_deg in enumerate(true_gaze_deg):
        frame = render_face(gaze_deg, x=240 + 40 * np.sin(index / 15), zoom=0.6 + 0.04 * np.sin(index / 9))
        frames.append((frame + rng.normal(0, 6, frame.shape)).clip(0, 255).astype(np.uint8))

    refined_steps = np.diff(track_frames(frames).gaze_deg, axis=0)
    monkeypatch.setattr("gazebio.tracking.postprocessing.refine_gaze", lambda measurements: measurements)
    raw_steps = np.diff(track_frames(frames).gaze_deg, axis=0)

    true_steps = np.diff(true_gaze_deg, axis=0)
    fixation_mask = ~true_steps.any(1)
    np.testing.assert_allclose((refined_steps * true_steps).sum(0), (raw_steps * true_steps).sum(0), rtol=0.1)
    assert np.abs(refined_steps[fixation_mask]).mean() < np.abs(raw_steps[fixation_mask]).mean()

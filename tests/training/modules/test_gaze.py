import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader

import gazebio
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import encode_video, render_frames
from gazebio.errors import InputError
from gazebio.io.tables import write_table
from gazebio.tracking import inference_model
from gazebio.training import GazeModule, GazeTargetDataModule
from gazebio.training.data.datamodules.gaze_targets import TargetFrames

SCREEN = {"width_px": 1920, "height_px": 1080, "diagonal_in": 15}
OVERRIDES = "experiment=gaze", *(f"screen.{key}={value}" for key, value in SCREEN.items()), "logger=csv"
FRAME_COUNT = 90


def simulate_pursuit(phase):
    """Return gaze (deg) along a Lissajous curve, and its targets (px). The viewer's right is the image's left."""
    curve = np.sin(np.arange(FRAME_COUNT)[:, None] * (0.21, 0.13) + phase)
    gaze_deg = curve * (15, 9) + (0, 4)
    targets_px = (curve * (-0.4, 0.4) + 0.5) * (1920, 1080)
    return gaze_deg, targets_px


def render_gaze(gaze_deg, seed):
    return render_frames(PortraitRenderer(), gaze_deg, np.zeros(len(gaze_deg)), np.random.default_rng(seed))


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Three pursuit videos, N.mp4, each with its targets in N.csv."""
    directory = tmp_path_factory.mktemp("study")
    for index in range(3):
        gaze_deg, targets_px = simulate_pursuit(index)
        encode_video(directory / f"{index}.mp4", render_gaze(gaze_deg, index))
        rows = [{"timestamp": frame / 30, "x_px": x, "y_px": y} for frame, (x, y) in enumerate(targets_px)]
        write_table(directory / f"{index}.csv", rows)
    return directory


@pytest.fixture(scope="module")
def manifest_path(study_directory):
    """A manifest of the first two videos."""
    rows = [
        {"path": "0.mp4", "subject": "ann", "targets": "0.csv"},
        {"path": "1.mp4", "subject": "bob", "targets": "1.csv"},
    ]
    write_table(study_directory / "study.csv", rows)
    return study_directory / "study.csv"


def test_adaptation_halves_the_error_on_a_held_out_recording(study_directory, manifest_path, tmp_path):
    overrides = "trainer.max_steps=60", "data.batch_size=8", "trainer.precision=32-true"
    result = gazebio.train(*OVERRIDES, f"data.root={manifest_path}", *overrides, folder=tmp_path)
    assert result.error < result.before["val/error"] / 2

    gaze_deg, targets_px = simulate_pursuit(2)
    screen = gazebio.Screen(**SCREEN)
    adapted_weights = gazebio.Weights(eye=result.weights)
    shipped_track = gazebio.track_video(study_directory / "2.mp4")
    adapted_track = gazebio.track_video(study_directory / "2.mp4", gazebio.TrackingSettings(adapted_weights))
    shipped_error_px = np.abs(compute_screen_points_px(shipped_track, screen) - targets_px).mean()
    adapted_error_px = np.abs(compute_screen_points_px(adapted_track, screen) - targets_px).mean()
    assert adapted_error_px < shipped_error_px / 2
    assert np.abs(shipped_track.landmarks_px("eye_lmk_") - adapted_track.landmarks_px("eye_lmk_")).mean() < 1

    module = GazeModule.load_from_checkpoint(tmp_path / "checkpoints/last.ckpt", weights_only=True)
    frames = torch.from_numpy(np.stack(list(render_gaze(gaze_deg[:2], 2)))).permute(0, 3, 1, 2)
    [prediction] = Trainer(logger=False, accelerator="cpu").predict(module, DataLoader(frames, 2))
    expected = gazebio.GazeModel(adapted_weights)(frames)
    torch.testing.assert_close(prediction.gaze_deg, expected.gaze_deg, atol=0.1, rtol=0)


def test_weights_of_a_seed_do_not_depend_on_earlier_tracking(study_directory, tmp_path):
    rows = [{"path": f"{index}.mp4", "subject": index, "targets": f"{index}.csv", "end_s": 0.5} for index in (0, 1)]
    write_table(study_directory / "short.csv", rows)
    overrides = *OVERRIDES, f"data.root={study_directory / 'short.csv'}", "trainer.max_steps=2", "data.batch_size=4"
    inference_model._load_cached.cache_clear()  # as in a new process; the first run's tracking fills the cache
    first, second = (gazebio.train(*overrides, folder=tmp_path / name) for name in ("first", "second"))
    assert first.sha256 == second.sha256


def test_subject_split_shares_no_frame(manifest_path):
    datamodule = GazeTargetDataModule(manifest_path, SCREEN, validate=["Bob"], frames=30)
    datamodule.prepare_data()
    assert len(datamodule.training_frames["crops"]) == len(datamodule.validation_frames["crops"]) == 30
    training_transforms = datamodule.training_frames["crop_transforms"].flatten(1)
    validation_transforms = datamodule.validation_frames["crop_transforms"].flatten(1)
    assert torch.cdist(training_transforms, validation_transforms).min() > 0


def test_time_split_leaves_a_margin_around_validation_intervals():
    times_s = 7 + np.arange(900) / 30
    datamodule = GazeTargetDataModule("study.csv", SCREEN)
    training_mask, validation_mask = datamodule.compute_split_masks(TargetFrames("ann", times_s, None, None), None)
    assert validation_mask.mean() == pytest.approx(0.2, abs=0.01)
    assert training_mask.mean() > 0.65
    assert np.abs(times_s[training_mask, None] - times_s[validation_mask]).min() > 0.5
    assert training_mask[[0, -1]].all()


def test_jitter_moves_crop_transforms_with_the_pixels():
    # Each pixel's value is its x coordinate in the frame.
    ramp_crops = torch.arange(64, dtype=torch.uint8).expand(3, 2, 48, 64) * 4
    transforms = torch.tensor([[4.0, 0, 126], [0, 4, 0]]).expand(3, 2, 2, 3)
    datamodule = GazeTargetDataModule("study.csv", SCREEN, jitter={"shift": 0.05, "log_scale": 0.1})
    jittered = datamodule.apply_jitter(
        {"crops": ramp_crops, "crop_transforms": transforms, "ray_transforms": transforms}
    )
    center_x_px = jittered["crop_transforms"][..., 0, 2]
    assert center_x_px.std() > 1
    torch.testing.assert_close(jittered["crops"][..., 24, 31:33].mean(-1), center_x_px, atol=0.5, rtol=0)


@pytest.mark.parametrize(
    ("manifest_text", "override", "message"),
    [
        ("path\n0.mp4", "seed=0", 'in a column "targets"'),
        ("path,targets\n0.mp4,0.csv", "screen.diagonal_in=null", "describe the screen with"),
        ("path,targets\n0.mp4,0.csv", "screen.widht_px=3", 'Did you mean "width_px"'),
        ("path,targets\n0.mp4,late.csv", "seed=0", "line 2: no face was tracked while a target"),
        (
            "path,targets,subject\n0.mp4,0.csv,a\n1.mp4,1.csv,b",
            "data.validate=[c]",
            "proper subset of the subjects: a, b",
        ),
    ],
)
def test_invalid_study_raises(study_directory, tmp_path, manifest_text, override, message):
    (study_directory / "late.csv").write_text("start,end,x_px,y_px\n100,101,5,5\n")
    (study_directory / "invalid.csv").write_text(manifest_text)
    with pytest.raises(InputError, match=message):
        gazebio.train(*OVERRIDES, f"data.root={study_directory / 'invalid.csv'}", override, folder=tmp_path)


def test_targets_outside_the_intervals_of_rows_are_used_once(study_directory):
    (study_directory / "dots.csv").write_text("timestamp,x_px,y_px\n0,100,100\n0.98,900,500\n")
    rows = [
        {"path": "0.mp4", "subject": "ann", "start": 1.5, "end": 2, "targets": "dots.csv"},
        {"path": "0.mp4", "subject": "ann", "start": 2, "end": 2.5, "targets": "dots.csv"},
        {"path": "1.mp4", "subject": "bob", "start": 0.5, "end": 2.5, "targets": "dots.csv"},
    ]
    write_table(study_directory / "trials.csv", rows)
    datamodule = GazeTargetDataModule(study_directory / "trials.csv", SCREEN, validate=["bob"])
    datamodule.prepare_data()
    assert len(datamodule.training_frames["crops"]) == len(datamodule.validation_frames["crops"]) == 30

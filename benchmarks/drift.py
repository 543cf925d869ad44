"""The change of gaze in real recordings after fine-tuning the eye model on synthetic eyes.

    python benchmarks/drift.py DATA VIDEOS [key=value ...]

DATA contains the unpacked syntheseyes/, and VIDEOS contains pursuit_*.mp4. `model.hold=0` disables self-distillation
and `max_drift_deg`, which limit this drift. For UnityEyes, override `data.root` and `data.sources.eyes.format`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import gazebio


def track_pursuit_gaze_deg(video_directory: Path, eye_weights: Path | None) -> np.ndarray:
    """Return the gaze (frames, 2) of all pursuit videos; `eye_weights=None` uses the shipped model."""
    settings = gazebio.TrackingSettings(gazebio.Weights(eye=eye_weights))
    paths = sorted(video_directory.glob("pursuit_*.mp4"))
    return np.vstack([gazebio.track_video(path, settings).gaze_deg for path in paths])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("videos", type=Path)
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    overrides = ["experiment=eye", f"data.root={args.data / 'syntheseyes'}", "finetune=shipped"]
    overrides += ["trainer.max_steps=150", "logger=csv", *args.overrides]
    with tempfile.TemporaryDirectory() as directory:
        run = gazebio.train(*overrides, folder=directory)
        drift_deg = track_pursuit_gaze_deg(args.videos, run.weights) - track_pursuit_gaze_deg(args.videos, None)
    for name, value in run.metrics.items():
        print(f"{name}: {run.before[name]:.2f} before, {value:.2f} after")
    for name, value in run.drift.items():
        print(f"{name}: {value:.2f}")
    print(f"Mean gaze drift in real recordings: {np.nanmean(np.linalg.norm(drift_deg, axis=1)):.2f} deg")


if __name__ == "__main__":
    main()

"""On-screen gaze error on a held-out clip, before and after fine-tuning with `experiment=gaze`.

    python benchmarks/adapting.py DATA [--only vertical] [key=value ...]

DATA contains videos/pursuit_*.mp4. Each clip is tracked with a model fine-tuned on the other two. It is scored without
calibration, and with a calibration fitted to those two clips, which is the baseline that needs no training.
"""

import argparse
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
from screen import CAMERA, CLIPS, SCREEN, compute_errors, concatenate_tracks, fit_whole_path, load_clip

import gazebio
from gazebio.analysis.projection import compute_screen_points_px
from gazebio.io.tables import write_table

type TracksByClip = dict[str, gazebio.Track]


def finetune_eye_model(video_directory: Path, tracks: TracksByClip, work_directory: Path, overrides: list[str]) -> Path:
    """Train on the clips in `tracks`, and return the path of the weights."""
    manifest_rows = []
    for clip, track in tracks.items():
        targets = track.stack_columns(["timestamp", "GameX", "GameY"]).tolist()
        target_rows = [{"timestamp": time_s, "x_px": x_px, "y_px": y_px} for time_s, x_px, y_px in targets]
        write_table(work_directory / f"{clip}.csv", target_rows)
        manifest_rows.append({"path": str(video_directory.resolve() / f"pursuit_{clip}.mp4"), "targets": f"{clip}.csv"})
    manifest_path = work_directory / "study.csv"
    write_table(manifest_path, manifest_rows)

    settings = [f"screen.{key}={value}" for key, value in asdict(SCREEN).items() if value is not None]
    settings += [f"camera.fov_deg={CAMERA.fov_deg}", f"data.root={manifest_path}", "logger=csv"]
    return gazebio.train("experiment=gaze", *settings, *overrides, folder=work_directory / "run").weights


def track_clips(video_directory: Path, eye_weights_path: Path, output_directory: Path) -> TracksByClip:
    settings = gazebio.TrackingSettings(gazebio.Weights(eye=eye_weights_path), CAMERA)
    gazebio.infer([video_directory / f"pursuit_{clip}.mp4" for clip in CLIPS], output_directory, settings)
    return {clip: load_clip(video_directory, clip, output_directory) for clip in CLIPS}


def print_error_row(test_clip: str, model_name: str, tracks: TracksByClip) -> None:
    """Print the mean errors on `test_clip`, without calibration and with one fitted to the other clips."""
    track = tracks[test_clip]
    correction = fit_whole_path(concatenate_tracks([tracks[clip] for clip in CLIPS if clip != test_clip]))
    cells = [test_clip, model_name]
    for scored_track in (track, correction.apply(track)):
        frame_errors = compute_errors(track, compute_screen_points_px(scored_track, SCREEN))
        error_deg, _, horizontal_mm, vertical_mm = np.nanmean(frame_errors, 0)
        cells += [f"{error_deg:.2f}", f"{horizontal_mm:.0f}", f"{vertical_mm:.0f}"]
    cells.append(str(np.isfinite(track.gaze_deg[:, 0]).sum()))
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--only", choices=CLIPS, action="append")
    args = parser.parse_intermixed_args()
    video_directory = args.data / "videos"
    shipped_tracks = {clip: load_clip(video_directory, clip, None) for clip in CLIPS}

    millimetre_columns = "Horizontal mm | Vertical mm"
    print(f"| Held out | Model | ° | {millimetre_columns} | Calibrated ° | {millimetre_columns} | Frames with gaze |")
    for test_clip in args.only or CLIPS:
        training_tracks = {clip: track for clip, track in shipped_tracks.items() if clip != test_clip}
        with tempfile.TemporaryDirectory() as directory_name:
            work_directory = Path(directory_name)
            start_cpu_s = time.process_time()
            weights_path = finetune_eye_model(video_directory, training_tracks, work_directory, args.overrides)
            training_cpu_s = time.process_time() - start_cpu_s
            finetuned_tracks = track_clips(video_directory, weights_path, work_directory / "tracks")
        print_error_row(test_clip, "shipped", shipped_tracks)
        print_error_row(test_clip, f"fine-tuned in {training_cpu_s:.0f} CPU s", finetuned_tracks)


if __name__ == "__main__":
    main()

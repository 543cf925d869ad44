"""Run times of the analysis commands and their functions on simulated data: one trial, a study, and a one-hour track.

    python -m benchmarks.analysis [--subjects 10] [--only COMMAND ...] [--keep DIR]

Each subject has one track with landmark columns: nine calibration targets, then 40 trials of 5 s. The overlay is timed
in `speed.py`. A function's time for one trial includes its imports.
"""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gazebio
from benchmarks.timing import TABLE_HEADER, print_timing_row
from gazebio.analysis.projection import compute_target_gaze_deg
from gazebio.analysis.settings import Screen
from gazebio.io.files import make_directory
from gazebio.io.tables import write_table
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, POSE_COLUMNS, Track

RATE_HZ = 30
TRIAL_COUNT = 40
TRIAL_S = 5
TARGET_S = 2
TARGETS_PX = np.array([(x, y) for x in (192, 960, 1728) for y in (108, 540, 972)])
AREAS_PX = {"target": (100, 240, 860, 840), "distractor": (1060, 240, 1820, 840)}
SCREEN = Screen(width_px=1920, height_px=1080, diagonal_in=24)
SCREEN_OVERRIDES = ["screen.width_px=1920", "screen.height_px=1080", "screen.diagonal_in=24"]


class Benchmark(NamedTuple):
    """A command's extra arguments, the equivalent function, and the stem of its multi-trial manifest."""

    arguments: list[str]
    function: Callable[..., object]
    manifest_stem: str


def make_exporter(format_name: str) -> Callable[..., object]:
    return partial(gazebio.export, settings=gazebio.ExportSettings(format=format_name), screen=SCREEN, overwrite=True)


#: Commands with large outputs per trial run on one subject instead of the whole study.
BENCHMARKS = {
    "summarise": Benchmark(
        ["--areas", "boxes.csv", "--by", "condition", *SCREEN_OVERRIDES],
        partial(gazebio.summarise, screen=SCREEN, areas="boxes.csv", by="condition"),
        "study",
    ),
    "events": Benchmark(SCREEN_OVERRIDES, partial(gazebio.write_events, screen=SCREEN), "study"),
    "screen": Benchmark(SCREEN_OVERRIDES, partial(gazebio.map_to_screen, screen=SCREEN), "study"),
    "heatmap": Benchmark(SCREEN_OVERRIDES, partial(gazebio.draw_heatmaps, screen=SCREEN), "subject"),
    "quality": Benchmark([], gazebio.report_quality, "subject"),
    "export format=bids": Benchmark(["--overwrite", *SCREEN_OVERRIDES], make_exporter("bids"), "study"),
    "export format=parquet": Benchmark(["--overwrite"], make_exporter("parquet"), "subject"),
}


def simulate_trial_px(is_easy: bool, rng: np.random.Generator) -> np.ndarray:
    """Return gaze points (N, 2) of fixations that converge on the target area, faster if `is_easy`."""
    frame_count = TRIAL_S * RATE_HZ
    start_frames = np.r_[0, np.cumsum(rng.integers(6, 18, frame_count))]
    target_probabilities = 0.9 - 0.4 * np.exp(-start_frames / (20 if is_easy else 90))
    on_target = rng.random(len(start_frames)) < target_probabilities
    fixations_px = np.where(on_target[:, None], [480, 540], [1440, 540]) + rng.normal(0, 130, (len(start_frames), 2))
    return fixations_px[np.searchsorted(start_frames, np.arange(frame_count), side="right") - 1]


def simulate_track_columns(trial_count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Return a track of the calibration targets and `trial_count` trials, with gain error, offset, noise and blinks."""
    trials_px = [simulate_trial_px(index % 2 == 0, rng) for index in range(trial_count)]
    points_px = np.vstack([TARGETS_PX.repeat(TARGET_S * RATE_HZ, 0), *trials_px])
    row_count = len(points_px)
    rows = np.arange(row_count)
    columns = {"frame": rows + 1, "timestamp": rows / RATE_HZ, "success": np.ones(row_count)}
    columns |= zip(POSE_COLUMNS, np.tile([0.0, 90, 600, 0, 0, 0], (row_count, 1)).T, strict=True)

    gaze_deg = compute_target_gaze_deg(Track(columns), points_px, SCREEN) * [0.9, 0.7] + rng.normal(0, 2, 2)
    blink_mask = np.convolve(rng.random(row_count) < 0.008, np.ones(5), "same") > 0
    gaze_deg = np.where(blink_mask[:, None], np.nan, gaze_deg + rng.normal(0, 0.5, gaze_deg.shape))
    columns |= zip(GAZE_ANGLE_COLUMNS, np.radians(gaze_deg).T, strict=True)
    columns["openness_0"] = 1.0 - blink_mask

    # Arbitrary landmarks, which give the file a realistic size.
    landmark_offsets_px = rng.uniform(100, 600, row_count)
    for prefix, landmark_count in (("", 68), ("eye_lmk_", 56)):
        for axis in "xy":
            columns |= {f"{prefix}{axis}_{index}": landmark_offsets_px + index for index in range(landmark_count)}
    return columns


def write_study(subject_count: int) -> None:
    """Write the tracks, the manifests, and the target and area tables to the working directory."""
    rng = np.random.default_rng(0)
    rows = []
    for subject in range(subject_count):
        track_name = f"tracks/p{subject}.csv"
        write_track(Path(track_name), [simulate_track_columns(TRIAL_COUNT, rng)], {})
        for index in range(TRIAL_COUNT):
            start_s = len(TARGETS_PX) * TARGET_S + index * TRIAL_S
            labels = {"subject": subject, "stimulus": f"s{index}", "condition": "hard" if index % 2 else "easy"}
            times = {"start": start_s, "end": start_s + TRIAL_S}
            rows.append({"path": track_name, **labels, **times, "targets": "dots.csv"})
    write_table(Path("study.csv"), rows)
    write_table(Path("subject.csv"), rows[:TRIAL_COUNT])
    write_table(Path("trial.csv"), rows[:1])

    write_track(Path("long.parquet"), [simulate_track_columns(3600 // TRIAL_S, rng)], {})
    write_table(Path("hour.csv"), [{"path": "long.parquet", "subject": 1, "condition": "easy", "targets": "dots.csv"}])

    target_rows = [
        {"start": index * TARGET_S, "end": (index + 1) * TARGET_S, "x_px": x, "y_px": y}
        for index, (x, y) in enumerate(TARGETS_PX)
    ]
    write_table(Path("dots.csv"), target_rows)
    edge_columns = ("left_px", "top_px", "right_px", "bottom_px")
    area_rows = [{"area": name, **dict(zip(edge_columns, box_px, strict=True))} for name, box_px in AREAS_PX.items()]
    write_table(Path("boxes.csv"), area_rows)


def time_command(name: str, subject_count: int) -> None:
    benchmark = BENCHMARKS[name]
    size_labels = {
        "trial": "1 trial",
        "subject": f"{TRIAL_COUNT} trials",
        "study": f"{subject_count * TRIAL_COUNT} trials",
        "hour": "1 hour",
    }
    for stem in ("trial", benchmark.manifest_stem, "hour"):
        arguments = [f"{stem}.csv", "-o", f"command/{name}/{stem}", *benchmark.arguments]
        call = partial(benchmark.function, f"{stem}.csv", f"python/{name}/{stem}")
        print_timing_row(name, size_labels[stem], arguments, call)


def time_manifest(file_count: int) -> None:
    root = str(file_count)
    for index in range(file_count):
        (make_directory(Path(root, f"p{index // 50}")) / f"{index % 2}_{index % 50}.mp4").touch()
    pattern = "{subject}/{session}_{stimulus}.mp4"
    with tempfile.TemporaryDirectory(dir=".") as directory:
        arguments = [root, "--pattern", pattern, "-o", f"{directory}/a.csv"]
        call = partial(gazebio.make_manifest, root, pattern, Path(directory, "b.csv"))
        print_timing_row("manifest", f"{file_count:,} files", arguments, call)


def main() -> None:
    names = [*BENCHMARKS, "manifest"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--subjects", type=int, default=10)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the study and the results in this directory")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, chdir(make_directory(args.keep or Path(directory))):
        if not Path("boxes.csv").exists():
            write_study(args.subjects)
        print(TABLE_HEADER)
        for name in BENCHMARKS:
            if name in args.only:
                time_command(name, args.subjects)
        if "manifest" in args.only:
            time_manifest(10)
            time_manifest(10_000)


if __name__ == "__main__":
    main()

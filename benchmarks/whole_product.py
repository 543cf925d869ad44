"""End-to-end identification accuracy: real gaze is rendered on a face, encoded, tracked and identified.

    python -m benchmarks.whole_product DATA [--people 20] [--seconds 30]

All of BioEye's subjects are rendered on the demo's portrait, so appearance carries no identity. Session 1 is enrolled,
and session 2 is the probe.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from gazebio import Reader, TableFormat, enroll, identify
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import encode_video, render_frames
from gazebio.identity.samples import BiometricSample, group_by_subject
from gazebio.io.tables import write_table
from gazebio.study.samples import load_samples

SENSOR_NOISE_STD = 3  # in gray levels
NOISE_FRAME_COUNT = 31  # noise frames are drawn from a pool, which is faster than generating each


def load_test_subjects(data_directory: Path, subject_count: int) -> list[list[BiometricSample]]:
    """Return the reading samples of sessions 1 and 2, by subject."""
    results = load_samples(Reader(table=TableFormat(rate_hz=30)), data_directory / "tracks" / "bioeye.parquet")
    samples = [result.value for result in results if result.value is not None]
    by_subject = group_by_subject([sample for sample in samples if sample.stimulus == "TEX" and sample.session != "3"])
    # Every third subject was used to tune the settings.
    return [subject_samples for index, subject_samples in enumerate(by_subject.values()) if index % 3][:subject_count]


def write_track_and_video(sample: BiometricSample, stem: Path, rng: np.random.Generator) -> None:
    """Write `sample` to `stem`.csv, and render it to `stem`.mp4 with closed eyes where its gaze is missing."""
    rows = np.column_stack([sample.time_s, sample.gaze_deg]).tolist()
    write_table(stem.with_suffix(".csv"), [{"timestamp": time_s, "x_deg": x, "y_deg": y} for time_s, x, y in rows])

    valid_mask = sample.valid_mask
    valid_time_s = sample.time_s[valid_mask]
    gaze_deg = np.column_stack([np.interp(sample.time_s, valid_time_s, axis[valid_mask]) for axis in sample.gaze_deg.T])
    closure = np.maximum(~valid_mask, uniform_filter1d((~valid_mask).astype(float), 3))
    frames = render_frames(PortraitRenderer(), gaze_deg.clip(-25, 25), closure, rng)
    height, width = next(frames).shape[:2]
    noise = rng.normal(0, SENSOR_NOISE_STD, (NOISE_FRAME_COUNT, height, width, 1)).round().astype(np.int16)
    noisy_frames = ((rgb + noise[rng.integers(len(noise))]).clip(0, 255).astype(np.uint8) for rgb in frames)
    encode_video(stem.with_suffix(".mp4"), noisy_frames)


def write_manifest(directory: Path, subjects: list[str], session: str, file_format: str) -> Path:
    path = directory / f"{file_format}{session}.csv"
    write_table(path, [{"path": f"{subject}_{session}.{file_format}", "subject": subject} for subject in subjects])
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--people", type=int, default=20, help="the number of subjects")
    parser.add_argument("--seconds", type=float, default=30, help="the duration of each recording")
    args = parser.parse_args()
    samples_by_subject = load_test_subjects(args.data, args.people)
    subjects = [subject_samples[0].subject for subject_samples in samples_by_subject]
    rng = np.random.default_rng(0)

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for subject_samples in samples_by_subject:
            for sample in subject_samples:
                stem = directory / f"{sample.subject}_{sample.session}"
                write_track_and_video(sample.truncate(args.seconds), stem, rng)
        galleries = {}
        for file_format in ("csv", "mp4"):
            manifest_path = write_manifest(directory, subjects, "1", file_format)
            galleries[file_format] = enroll(manifest_path, directory / f"{file_format}.gallery").gallery

        print(f"| Enrolled | Probe | Rank-1 of {len(subjects)} |")
        for enrolled_format, probe_format in (("csv", "csv"), ("mp4", "mp4"), ("mp4", "csv")):
            matches = identify(write_manifest(directory, subjects, "2", probe_format), galleries[enrolled_format])
            rank1 = np.mean([match.match == match.recording.subject for match in matches])
            print(f"| {enrolled_format} | {probe_format} | {rank1:.2f} |", flush=True)


if __name__ == "__main__":
    main()

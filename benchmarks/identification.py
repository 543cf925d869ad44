"""Rank-1 accuracy and EER on the public gaze datasets, through `enroll` and `identify`, one probe at a time.

    python -m benchmarks.identification DATA [--recipe default paper] [--noise 0 1] [--only paired webgazer]

DATA contains the tables under tracks/. Noise is added only to the laboratory datasets. In those, every third subject in
sorted order, starting with the first, is a development subject; the last column reports the remaining subjects.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks.identity_data import ManifestRows, write_tracks
from gazebio import Match, enroll, identify
from gazebio.identity.evaluation.metrics import ScoreMatrix, compute_eer
from gazebio.io.tables import write_table

LABORATORY_DATASETS = ("gazecom_repeated", "bioeye")
WEBCAM_DATASETS = ("paired", "webgazer", "webgazer_alike")
DATASETS = WEBCAM_DATASETS + LABORATORY_DATASETS
#: A dataset name with this suffix is resampled to `UNIFORM_RATE_HZ`.
UNIFORM_SUFFIX = "_alike"
UNIFORM_RATE_HZ = 10
#: The impostor and genuine scores that make a failed probe rank last.
FAILED_IMPOSTOR_SCORE = -1e8
FAILED_GENUINE_SCORE = -1e9


def write_test_split(dataset: str, data_directory: Path, output_directory: Path, noise_deg: float = 0) -> ManifestRows:
    """Write the tracks of `dataset`, and return the manifest rows of its test subjects."""
    table_path = data_directory / "tracks" / f"{dataset.removesuffix(UNIFORM_SUFFIX)}.parquet"
    rows = [row for row in write_tracks(table_path, output_directory, noise_deg) if row.get("split") != "train"]
    if dataset.endswith(UNIFORM_SUFFIX):
        for row in rows:
            resample_track_file(output_directory / row["path"])
    return rows


def resample_track_file(path: Path) -> None:
    """Interpolate the track in `path` linearly at `UNIFORM_RATE_HZ`, in place and across gaps."""
    columns = {name: np.array(values) for name, values in parquet.read_table(path).to_pydict().items()}
    time_s = columns["timestamp"]
    grid_s = np.arange(time_s[0], time_s[-1], 1 / UNIFORM_RATE_HZ)
    resampled = {name: np.interp(grid_s, time_s, values) for name, values in columns.items()}
    parquet.write_table(pa.table(resampled), path)


def select_rows(rows: ManifestRows, **labels: object) -> ManifestRows:
    return [row for row in rows if all(row[name] == value for name, value in labels.items())]


def generate_splits(dataset: str, rows: ManifestRows) -> Iterator[tuple[ManifestRows, dict[str, ManifestRows]]]:
    """Yield the rows to enroll, and by benchmark name, the rows to probe against that gallery."""
    if dataset == "gazecom_repeated":
        yield [row for row in rows if row["session"] <= 5], {"GazeCom": [row for row in rows if row["session"] > 5]}
    elif dataset == "bioeye":
        for stimulus, task in (("TEX", "reading"), ("RAN", "dot")):
            first, second, third = (select_rows(rows, stimulus=stimulus, session=session) for session in (1, 2, 3))
            yield first, {f"BioEye {task}": second, "BioEye, a year later": third}
    elif dataset == "paired":
        devices = ("camera", "lab")
        for gallery_device in devices:
            probes = {
                f"{gallery_device} to {device}": select_rows(rows, device=device, session=2) for device in devices
            }
            yield select_rows(rows, device=gallery_device, session=1), probes
    else:
        rows = [row | {"stimulus": ""} for row in rows]
        for session in sorted({row["session"] for row in rows}):
            yield [row for row in rows if row["session"] != session], {dataset: select_rows(rows, session=session)}


def build_score_matrix(matches: list[Match], true_subjects: list[str], subjects: list[str]) -> ScoreMatrix:
    """Return the scores of `matches`. A probe without a match, or whose subject is not enrolled, ranks last."""
    candidates = [dict(match.candidates) for match in matches]
    scores = np.array([[by_subject.get(subject, np.nan) for subject in subjects] for by_subject in candidates])
    probe_indices = np.arange(len(scores))
    true_classes = np.searchsorted(subjects, true_subjects)
    genuine_scores = scores[probe_indices, true_classes]
    scores[np.isnan(scores).all(1)] = FAILED_IMPOSTOR_SCORE
    scores[probe_indices, true_classes] = np.nan_to_num(genuine_scores, nan=FAILED_GENUINE_SCORE)
    return ScoreMatrix(probe_indices, true_classes, scores)


def score_benchmarks(dataset: str, rows: ManifestRows, directory: Path, recipe: str) -> dict[str, ScoreMatrix]:
    """Return the scores of each benchmark of `dataset`, whose tracks are in `directory`."""
    subjects = sorted({row["subject"] for row in rows})
    matrices = defaultdict(list)
    for split_index, (enrolled_rows, probe_sets) in enumerate(generate_splits(dataset, rows)):
        write_table(directory / "enrolled.csv", enrolled_rows)
        gallery = enroll(directory / "enrolled.csv", directory / f"{recipe}{split_index}.gallery", recipe).gallery
        for benchmark, probe_rows in probe_sets.items():
            unlabeled_rows = [{"path": row["path"], "stimulus": row.get("stimulus")} for row in probe_rows]
            write_table(directory / "probes.csv", unlabeled_rows)
            matches = identify(directory / "probes.csv", gallery)
            matrices[benchmark].append(build_score_matrix(matches, [row["subject"] for row in probe_rows], subjects))
    return {benchmark: ScoreMatrix.concatenate(parts) for benchmark, parts in matrices.items()}


def print_dataset_results(dataset: str, data_directory: Path, recipes: list[str], noise_deg: float) -> None:
    with tempfile.TemporaryDirectory() as directory:
        rows = write_test_split(dataset, data_directory, Path(directory), noise_deg)
        for recipe in recipes:
            for benchmark, matrix in score_benchmarks(dataset, rows, Path(directory), recipe).items():
                low, high = matrix.compute_rank1_interval()
                held_out_rank1 = matrix.select(matrix.true_classes % 3 > 0).rank1
                cells = [
                    benchmark,
                    recipe,
                    f"{noise_deg:g}°",
                    str(matrix.probe_count),
                    f"{matrix.rank1:.3f}",
                    f"{low:.2f}-{high:.2f}",
                    f"{compute_eer(matrix.compute_det_curve()):.3f}",
                    f"{held_out_rank1:.3f}" if dataset in LABORATORY_DATASETS else "",
                ]
                print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", nargs="+", default=["default"])
    parser.add_argument("--noise", nargs="+", type=float, default=[0, 1], metavar="DEG")
    parser.add_argument("--only", nargs="+", choices=DATASETS, default=DATASETS)
    args = parser.parse_args()
    print("| Benchmark | Recipe | Noise | Probes | Rank-1 | 95 % interval | EER | Held-out rank-1 |")
    for dataset in args.only:
        noise_levels_deg = args.noise if dataset in LABORATORY_DATASETS else [0]
        for noise_deg in noise_levels_deg:
            print_dataset_results(dataset, args.data, args.recipe, noise_deg)


if __name__ == "__main__":
    main()

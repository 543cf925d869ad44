"""Run times of the identity commands, of their Python functions, and of sparse PCA.

    python -m benchmarks.identification_speed DATA [--only gallery report paper spca] [--keep DIR]

DATA contains tracks/gazecom_natural.parquet. The reports use synthetic session and stimulus labels, so their accuracy
is meaningless. The first call of a function includes its imports. Two parts take minutes and run only with --only:
`paper`, that recipe's report at the paper's size of 17 subjects x 5 clips x 3 sessions, and `spca`.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
lazy import torch
lazy from sklearn import decomposition, exceptions

import gazebio
from benchmarks.identity_data import ManifestRows, write_tracks
from benchmarks.timing import TABLE_HEADER, measure_seconds, print_timing_row
from gazebio.io.files import make_directory
from gazebio.io.tables import write_table
lazy from gazebio.models.spca import SparsePCA

PARTS = ("gallery", "report", "paper", "spca")
DEFAULT_PARTS = ("gallery", "report")
PAPER_SUBJECT_COUNT = 17
#: Larger studies are timed only as a command.
MAX_FUNCTION_RECORDINGS = 49


def select_clips(rows: ManifestRows, subject_count: int, clip_count: int) -> list[ManifestRows]:
    """Return the first `clip_count` rows of each of the `subject_count` subjects with the most rows."""
    subjects = [subject for subject, _ in Counter(row["subject"] for row in rows).most_common(subject_count)]
    return [[row for row in rows if row["subject"] == subject][:clip_count] for subject in subjects]


def write_manifest(name: str, rows: ManifestRows) -> str:
    write_table(Path(name), rows)
    return name


def time_gallery_commands(rows: ManifestRows, subject_count: int, clip_count: int, *, include_edits: bool) -> None:
    """Enroll `clip_count` clips per subject and probe one more. The command and the function use separate galleries."""
    *subject_clips, new_subject_clips = select_clips(rows, subject_count + 1, clip_count + 1)
    enrolled = write_manifest("enrolled.csv", [row for clips in subject_clips for row in clips[:-1]])
    probes = write_manifest("probes.csv", [clips[-1] for clips in subject_clips])
    added = write_manifest("added.csv", new_subject_clips)
    probe_path = subject_clips[0][-1]["path"]
    subject = subject_clips[0][-1]["subject"]
    size = f"{subject_count} subjects x {clip_count}"
    with tempfile.TemporaryDirectory() as directory:
        cli_gallery = f"{directory}/cli.gallery"
        api_gallery = f"{directory}/api.gallery"
        print_timing_row("enroll", size, [enrolled, "-o", cli_gallery], partial(gazebio.enroll, enrolled, api_gallery))
        identify_call = partial(gazebio.identify, probes, api_gallery)
        print_timing_row("identify", f"{size}, all", [probes, "--gallery", cli_gallery], identify_call)
        verify_call = partial(gazebio.verify, probe_path, api_gallery, subject)
        verify_arguments = [probe_path, "--gallery", cli_gallery, "--subject", subject]
        print_timing_row("verify", f"{size}, one", verify_arguments, verify_call)
        if not include_edits:
            return
        print_timing_row("gallery list", size, [cli_gallery], lambda: gazebio.Gallery.load(api_gallery).people())
        print_timing_row("gallery add", size, [cli_gallery, added], partial(gazebio.add_to_gallery, api_gallery, added))
        print_timing_row("gallery forget", size, [cli_gallery, subject], partial(gazebio.forget, api_gallery, subject))


def time_evaluation(rows: ManifestRows, recipe: str, stimulus_count: int, session_count: int) -> None:
    study_rows = [
        row | {"session": index // stimulus_count + 1, "stimulus": index % stimulus_count + 1}
        for clips in select_clips(rows, PAPER_SUBJECT_COUNT, stimulus_count * session_count)
        for index, row in enumerate(clips)
    ]
    recording_count = len(study_rows)
    manifest = write_manifest(f"study{recording_count}.csv", study_rows)
    output_directory = f"{recipe}{recording_count}"
    call = None
    if recording_count <= MAX_FUNCTION_RECORDINGS:
        call = partial(gazebio.evaluate, manifest, f"{output_directory}_python", recipe)
    arguments = [manifest, "-o", output_directory]
    print_timing_row(f"evaluate recipe={recipe}", f"{recording_count} recordings", arguments, call)


def time_sparse_pca() -> None:
    """Compare with scikit-learn's SparsePCA on random walks of the paper's size.

    scikit-learn's alpha is searched for a similar density. It stops after three iterations, because convergence takes
    minutes, so the printed ratio is a lower bound.
    """
    warnings.simplefilter("ignore", exceptions.ConvergenceWarning)
    random_walks = np.random.default_rng(0).normal(size=(88, 3, 18_103)).cumsum(2)
    features = random_walks.reshape(88, -1).astype(np.float32) / 300
    layers = []
    elapsed_s = measure_seconds(lambda: layers.append(SparsePCA.fit(torch.tensor(features), 20, alpha=0.02)))
    print(f"\nSparse PCA of 88 x 54,309 to 20: {elapsed_s:.2f} s")
    density = float(layers[0].support.float().mean())
    alpha = 0.5
    for _ in range(4):
        reference = decomposition.SparsePCA(20, alpha=alpha, method="cd", max_iter=3, random_state=0)
        time_ratio = measure_seconds(partial(reference.fit, features)) / elapsed_s
        reference_density = (reference.components_ != 0).mean()
        print(f"scikit-learn, density {reference_density:.2f} vs. {density:.2f}: at least {time_ratio:.0f}x slower")
        if abs(reference_density - density) < 0.1:
            break
        alpha *= (reference_density / density) ** 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=DEFAULT_PARTS)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the tracks and the reports in this directory")
    args = parser.parse_args()
    table_path = args.data.resolve() / "tracks" / "gazecom_natural.parquet"
    with tempfile.TemporaryDirectory() as directory, chdir(make_directory(args.keep or Path(directory))):
        rows = write_tracks(table_path, Path())
        print(TABLE_HEADER)
        if "gallery" in args.only:
            time_gallery_commands(rows, subject_count=5, clip_count=2, include_edits=False)
            time_gallery_commands(rows, subject_count=50, clip_count=3, include_edits=True)
        if "report" in args.only:
            time_evaluation(rows, "default", stimulus_count=1, session_count=2)
            time_evaluation(rows, "default", stimulus_count=5, session_count=3)
            time_evaluation(rows, "paper", stimulus_count=1, session_count=3)
        if "paper" in args.only:
            time_evaluation(rows, "paper", stimulus_count=5, session_count=3)
    if "spca" in args.only:
        time_sparse_pca()


if __name__ == "__main__":
    main()

"""Calibration error on MPIIGaze's sessions: python benchmarks/calibration.py DIRECTORY [--subjects ...] [--eye FILE]

A session is one subject's day. Each trial calibrates on random frames of a session, as targets of one frame each, and
scores its other frames. Also scored is an offset without targets, which moves the session's median gaze toward the
middle of the screen, both for the whole session and for a viewer who looks at one side throughout.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from gazebio.analysis.regression import fit_bayesian_correction
from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_angles_deg
from gazebio.models.clnf import CLNF
from gazebio.models.settings import Weights
from gazebio.training.data.eye_pair_dataset import EyePairDataset
from gazebio.training.data.jitter import CropJitter
from gazebio.training.data.readers.mpiigaze import TEST_SUBJECTS, read_mpiigaze
from gazebio.training.evaluation.eyes import predict_eyes

TARGET_COUNTS = (1, 2, 3, 5, 9)
TRIALS_PER_SESSION = 8
MIN_SESSION_FRAMES = 20
CENTERING_FRACTIONS = (0.25, 0.5, 1.0)


def predict_sessions(root, subjects, eye_path):
    """Return the subject, and the predicted and true angles (frames, 2), of each session that is long enough."""
    eyes = [eye for test in (False, True) for eye in read_mpiigaze(root, test=test) if eye.subject in subjects]
    network = CLNF.load(eye_path, "eye").freeze()
    predictions = predict_eyes(network, EyePairDataset([eyes], None, 128, network.scheme, network.size, CropJitter()))
    predicted_deg = compute_gaze_angles_deg(predictions.gaze)
    true_deg = compute_gaze_angles_deg(predictions.true_gaze)
    rows_by_session = defaultdict(list)
    for row in range(0, len(eyes), 2):
        eye = predictions.samples[row]
        rows_by_session[eye.subject, eye.image_path.parent].append(row)
    return [
        (subject, predicted_deg[rows], true_deg[rows])
        for (subject, _), rows in rows_by_session.items()
        if len(rows) >= MIN_SESSION_FRAMES
    ]


def compute_mean_error_deg(predicted_deg, true_deg):
    return np.linalg.norm(predicted_deg - true_deg, axis=1).mean()


def report_targets(sessions):
    rng = np.random.default_rng(0)
    for target_count in TARGET_COUNTS:
        errors_deg = []
        for _, predicted_deg, true_deg in sessions * TRIALS_PER_SESSION:
            targets, others = np.split(rng.permutation(len(true_deg)), [target_count])
            try:
                correction = fit_bayesian_correction(predicted_deg[targets], true_deg[targets], np.arange(target_count))
            except InputError:  # rejected as mirrored, so the gaze stays uncalibrated
                calibrated_deg = predicted_deg[others]
            else:
                calibrated_deg = correction.predict(predicted_deg[others])
            estimates_deg = predicted_deg[others], calibrated_deg
            errors_deg.append([compute_mean_error_deg(estimate, true_deg[others]) for estimate in estimates_deg])
        before_deg, after_deg = np.transpose(errors_deg)
        worse_fraction = np.mean(after_deg > before_deg + 1e-6)
        print(
            f"{target_count} targets: {before_deg.mean():.2f} to {after_deg.mean():.2f} deg, {worse_fraction:.0%} worse"
        )


def report_centering(sessions):
    screen_middle_deg = {
        name: np.median(np.concatenate([true_deg for subject, _, true_deg in sessions if subject == name]), axis=0)
        for name, _, _ in sessions
    }
    for fraction in (0, *CENTERING_FRACTIONS):
        errors_deg = defaultdict(list)
        for subject, predicted_deg, true_deg in sessions:
            middle_deg = screen_middle_deg[subject]
            for viewer, rows in {"whole screen": slice(None), "one side": true_deg[:, 0] > middle_deg[0]}.items():
                offset_deg = fraction * (middle_deg - np.median(predicted_deg[rows], axis=0))
                errors_deg[viewer].append(compute_mean_error_deg(predicted_deg[rows] + offset_deg, true_deg[rows]))
        cells = ", ".join(f"{viewer} {np.nanmean(errors):.2f} deg" for viewer, errors in errors_deg.items())
        print(f"centered by {fraction}: {cells}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="the extracted MPIIGaze dataset")
    parser.add_argument("--subjects", nargs="+", default=TEST_SUBJECTS, help="ones that the model was not trained on")
    parser.add_argument("--eye", type=Path, help="the eye model's weights")
    args = parser.parse_args()
    sessions = predict_sessions(args.directory, args.subjects, Weights(eye=args.eye).resolve_paths()["eye"])
    print(f"{len(sessions)} sessions")
    report_targets(sessions)
    report_centering(sessions)


if __name__ == "__main__":
    main()

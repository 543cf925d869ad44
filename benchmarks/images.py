"""Accuracy on the test splits of the image datasets: python benchmarks/images.py DATA [--only NAME ...] [key=value ...]

DATA contains each dataset as a directory or as NAME.tar.xz. NME is the normalized mean error of landmarks.
"""

import sys
import tarfile
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import gazebio
from gazebio.cli.arguments import CommandParser
from gazebio.config.composition import quote_value
from gazebio.config.settings import load_settings
from gazebio.geometry.crop_transforms import compute_segment_length_px, map_points_to_crop
from gazebio.geometry.crops import warp_crop
from gazebio.io.images import read_image
from gazebio.models.clnf import CLNF
from gazebio.models.scheme import IRIS
from gazebio.tracking.recording import track_video
from gazebio.tracking.settings import TrackingSettings
from gazebio.training.data import readers
from gazebio.training.data.image_augmentation import augment_crops
from gazebio.training.evaluation.faces import FacePredictions

#: The face model's `edges` and `steps` for each column of the ablation.
ABLATIONS = {"patch experts": (False, 0), "edge terms": (True, 0), "1 step": (False, 1), "2 steps": (False, 2)}
SOURCE_NAMES = {"detector": "scenes", "face": "faces", "eye": "eyes"}


def score_dataset(kind, data_format, root, settings, *overrides):
    """Return the result of `gazebio test` for the model of this `kind`, with the weights and device of `settings`."""
    weights = [f"weights.{name}={quote_value(path)}" for name, path in settings.weights.resolve_paths().items()]
    return gazebio.test_model(
        f"experiment={kind}",
        f"data.root={quote_value(root)}",
        f"data.sources.{SOURCE_NAMES[kind]}.format={data_format}",
        f"device={quote_value(settings.device)}",
        f"detector_px={settings.detector_px}",
        *weights,
        *overrides,
    )


def evaluate_300w(root, settings):
    """Face landmarks, starting from the detector's boxes, on the common subset."""
    common_subset = [
        "data.sources.faces.folder=helen",
        "data.sources.lfpw.format=ibug",
        "data.sources.lfpw.folder=lfpw",
    ]
    scores = score_dataset("face", "ibug", root, settings, *common_subset, "crop=detector", "remove_offset=true")
    detected = [(row["confidence"], row["nme"]) for row in scores.samples if np.isfinite(row["nme"])]
    return {
        "faces": len(scores.samples),
        "missed": len(scores.samples) - len(detected),
        "mean NME %": scores.metrics["test/nme"],
        "median NME %": scores.metrics["test/median_nme"],
        "correlation of confidence and NME": np.corrcoef(np.transpose(detected))[0, 1],
    }


@torch.inference_mode()
def evaluate_ablation(root, settings):
    """The face model's stages on ground-truth crops of 300-W: unmodified, occluded, and truncated."""
    face_model = CLNF.load(settings.weights.resolve_paths()["face"], "face")
    samples = [sample for name in ("helen", "lfpw") for sample in readers.read_ibug(root / name, test=True)]
    transforms = np.stack(
        [face_model.scheme.compute_crop_transform(sample.points, face_model.size) for sample in samples]
    )
    crops = [
        warp_crop(read_image(sample.image_path), transform, face_model.size)
        for sample, transform in zip(samples, transforms, strict=True)
    ]
    labels_px = map_points_to_crop(np.stack([sample.points for sample in samples]), transforms)
    crop_samples = [replace(sample, points=points) for sample, points in zip(samples, labels_px, strict=True)]
    metrics = {}
    for augmentation in ("none", "occlude", "trim"):
        torch.manual_seed(0)
        augmented_crops = augment_crops(torch.tensor(np.stack(crops)), {augmentation: 1})
        for name, (edges, step_count) in ABLATIONS.items():
            face_model.experts.edges = edges
            face_model.steps = step_count
            points_px = torch.cat([face_model(batch).points_px for batch in augmented_crops.split(64)]).numpy()
            predictions = FacePredictions(face_model, crop_samples, points_px, confidence=np.ones(len(samples)))
            metrics[f"{augmentation}, {name}: NME %"] = predictions.remove_offset().nme_percent.mean()
    return metrics


def evaluate_wflw(root, settings):
    """The failure rate of face landmarks on difficult faces."""
    metrics = score_dataset("face", "coco", root, settings, "crop=detector").metrics
    return {
        "% missed": 100 * metrics["test/miss_rate"],
        "% missed or with NME over 10 %": 100 * metrics["test/failure_rate"],
    }


def evaluate_bioid(root, settings):
    """The larger error of the two iris centers, relative to the interpupillary distance.

    The median offset over the whole dataset is subtracted first, as it is for the baselines.
    """
    predictions_px, labels_px = [], []
    for label_path in sorted(root.glob("*.eye")):
        eyes_px = track_video(label_path.with_suffix(".jpg"), settings).landmarks_px("eye_lmk_").reshape(2, -1, 2)
        predictions_px.append(eyes_px[:, IRIS].mean(1))
        labels_px.append(np.loadtxt(label_path).reshape(2, 2)[::-1])
    pupil_distances_px = compute_segment_length_px(np.stack(labels_px))
    offsets_px = np.array(predictions_px) - np.array(labels_px)
    distances_px = np.linalg.norm(offsets_px - np.nanmedian(offsets_px, (0, 1)), axis=-1)
    max_errors = 100 * distances_px.max(1) / pupil_distances_px
    metrics = {"missed": np.isnan(max_errors).sum()}
    for threshold in (5, 2.5):
        metrics[f"% within {threshold} %"] = 100 * (max_errors <= threshold).mean()
    return metrics


def evaluate_mpiigaze(root, settings):
    """The angular error and the gain of both eyes' mean gaze, for each test subject and averaged over them."""
    subjects = score_dataset("eye", "mpiigaze", root, settings).subjects
    metrics = {}
    for name in ("gaze_deg", "gaze_without_offset_deg", "gain_x", "gain_y"):
        values = {subject: row[f"test/{name}"] for subject, row in subjects.items()}
        values["mean"] = np.mean(list(values.values()))
        metrics |= {f"{subject}: {name}": value for subject, value in values.items()}
    return metrics


def evaluate_ut_multiview(root, settings):
    """The pitch of both eyes' mean gaze, for each camera. Each metric is the minimum over the subjects."""
    pitches_deg = defaultdict(lambda: defaultdict(list))
    for row in score_dataset("eye", "ut_multiview", root, settings).samples:
        camera = row["path"].stem.rpartition("_")[2]
        pitches_deg[camera][row["subject"]].append((row["true_pitch_deg"], row["predicted_pitch_deg"]))
    metrics = {}
    for camera, pitches_by_subject in pitches_deg.items():
        subject_pairs = [np.transpose(pairs) for pairs in pitches_by_subject.values()]
        metrics[f"camera {camera}: correlation"] = min(np.corrcoef(*pair)[0, 1] for pair in subject_pairs)
        metrics[f"camera {camera}: gain"] = min(np.polyfit(*pair, 1)[0] for pair in subject_pairs)
    return metrics


def evaluate_columbia(root, settings):
    """The angular error of both eyes' mean gaze in each photograph."""
    metrics = score_dataset("eye", "columbia", root, settings).metrics
    return {
        "mean angular error, deg": metrics["test/gaze_deg"],
        "median angular error, deg": metrics["test/median_gaze_deg"],
    }


def evaluate_cew(root, settings):
    """The classification of eyes as open or closed."""
    return {"accuracy %": 100 * (1 - score_dataset("eye", "cew", root, settings).metrics["test/open_error"])}


def evaluate_wider(root, settings):
    """The detector's average precision."""
    return {"AP": score_dataset("detector", "wider", root, settings).metrics["test/ap"]}


def evaluate_rooms(root, settings):
    """False positives in photographs without a face."""
    samples = readers.read_rooms(root.parent, test=True)
    has_face = [track_video(sample.image_path, settings).columns["success"][0] for sample in samples]
    return {"images": len(has_face), "% with a face": 100 * np.mean(has_face)}


BENCHMARKS = {
    "300w": evaluate_300w,
    "ablation": evaluate_ablation,
    "wflw": evaluate_wflw,
    "bioid": evaluate_bioid,
    "mpiigaze": evaluate_mpiigaze,
    "columbia": evaluate_columbia,
    "ut_multiview": evaluate_ut_multiview,
    "cew": evaluate_cew,
    "wider": evaluate_wider,
    "rooms": evaluate_rooms,
}
DIRECTORY_NAMES = {"ablation": "300w", "mpiigaze": "MPIIGaze"}


@contextmanager
def open_dataset(directory):
    """Yield `directory` or, if it does not exist, a temporary extraction of the .tar.xz archive of the same name."""
    if directory.is_dir():
        yield directory
        return
    with tempfile.TemporaryDirectory() as temporary_directory:
        with tarfile.open(directory.with_name(f"{directory.name.lower()}.tar.xz")) as archive:
            archive.extractall(temporary_directory, filter="data")
        yield Path(temporary_directory, directory.name)


def main():
    parser = CommandParser("images benchmark", __doc__, paths="DATA")
    parser.add_argument("--only", action="append", choices=BENCHMARKS)
    args = parser.parse_command_line(sys.argv[1:])
    settings = load_settings(TrackingSettings, args.overrides)
    for name in args.only or BENCHMARKS:
        with open_dataset(Path(args.paths[0], DIRECTORY_NAMES.get(name, name))) as root:
            for metric, value in BENCHMARKS[name](root, settings).items():
                print(f"{name:12} {metric:40} {value:.4g}", flush=True)


if __name__ == "__main__":
    main()

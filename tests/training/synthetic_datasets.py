"""Small labelled datasets in the public formats, rendered from the demo's portrait."""

import json
import pickle
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.viewers import FRAME_RATE_HZ, VIEWERS, simulate_gaze
from gazebio.io.tables import write_table
from gazebio.training.data.schemes import load_frontal_head_shape

IMAGE_SIZE = (120, 140)
FIFTEEN_POINTS = [0, 8, 16, 19, 24, 27, 30, 31, 35, 36, 39, 42, 45, 48, 54]
FAST_CPU_OVERRIDES = ("logger=csv", "trainer.precision=32-true", "trainer.accelerator=cpu", "data.batch_size=4")
SMALL_NETWORK = "model.network.widths=[8,8,8,8]"
PORTRAIT_FACE_CENTER_PX = (264, 230)


@cache
def render_portrait() -> tuple[np.ndarray, np.ndarray]:
    """Return the BGR portrait, and the 3D head's 68 points aligned to its eyes and chin."""
    head_points = load_frontal_head_shape()
    head_anchors = np.float32([head_points[36:42].mean(0), head_points[42:48].mean(0), head_points[8]])
    portrait_anchors = np.float32([(221, 190), (305, 187), (268, 332)])
    transform = cv2.getAffineTransform(head_anchors, portrait_anchors)
    image = PortraitRenderer().render(np.zeros(2))[..., ::-1].copy()
    return image, head_points @ transform[:, :2].T + transform[:, 2]


def render_face(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a randomly rotated, scaled and shifted BGR face of `IMAGE_SIZE`, and its 68 points."""
    rng = np.random.default_rng(seed)
    image, points = render_portrait()
    transform = cv2.getRotationMatrix2D(PORTRAIT_FACE_CENTER_PX, rng.uniform(-12, 12), rng.uniform(0.38, 0.46))
    transform[:, 2] += np.array(IMAGE_SIZE) / 2 - PORTRAIT_FACE_CENTER_PX + rng.uniform(-5, 5, 2)
    warped_image = cv2.warpAffine(cv2.blur(image, (2, 2)), transform, IMAGE_SIZE)
    return warped_image, points @ transform[:, :2].T + transform[:, 2]


def write_image(path: Path, image: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image)[1])


def write_pts(path: Path, points: np.ndarray) -> None:
    rows = "".join(f"{x + 1:.3f} {y + 1:.3f}\n" for x, y in points)
    path.write_text(f"version: 1\nn_points: {len(points)}\n{{\n{rows}}}\n")


def write_ibug(root: Path, count: int = 12) -> Path:
    """Write `count` faces, two per subject directory, and return `root`."""
    for seed in range(count):
        image, points = render_face(seed)
        image_path = root / f"p{seed // 2}" / f"face{seed}.jpg"
        write_image(image_path, image)
        write_pts(image_path.with_suffix(".pts"), points)
    return root


def write_coco(root: Path, count: int = 12, keep: slice | list[int] = slice(None)) -> Path:
    """Write `count` faces in CVAT's layout with the landmark indices `keep`, and return the JSON's path."""
    images = []
    annotations = []
    for seed in range(count):
        image, points = render_face(seed)
        file_name = f"p{seed // 2}/face{seed}.png"
        write_image(root / "images" / "default" / file_name, image)
        images.append({"id": seed + 1, "file_name": file_name, "width": IMAGE_SIZE[0], "height": IMAGE_SIZE[1]})
        annotation = {"id": seed + 1, "image_id": seed + 1, "category_id": 1, "iscrowd": 0}
        keypoints = np.pad(points[keep].round(2), ((0, 0), (0, 1)), constant_values=2).ravel().tolist()
        bbox = np.concatenate([points.min(0), np.ptp(points, axis=0)]).round(2).tolist()
        annotations.append({**annotation, "bbox": bbox, "keypoints": keypoints})
    category = {"id": 1, "name": "face", "keypoints": [str(index + 1) for index in range(len(points[keep]))]}
    path = root / "annotations" / "person_keypoints_default.json"
    path.parent.mkdir()
    path.write_text(json.dumps({"categories": [category], "images": images, "annotations": annotations}, indent=1))
    return path


def write_syntheseyes(root: Path, count: int = 12) -> Path:
    """Write `count` schematic eyes of three subjects with pickled labels, and return `root`."""
    rng = np.random.default_rng(0)
    eye_center = np.array([60, 40])
    for index in range(count):
        gaze = np.append(rng.uniform(-0.3, 0.3, 2), -1)
        iris_center = eye_center + 24 * gaze[:2]
        contours = {
            "iris": compute_ellipse_points(180, 45, (13, 13), iris_center),
            "lids": compute_ellipse_points(180, 30, (28, rng.uniform(9, 13)), eye_center),
            "pupil": compute_ellipse_points(135, -45, (5, 5), iris_center),
        }
        image = np.full((80, 120), 150, np.uint8)
        for name, intensity in (("lids", 230), ("iris", 80), ("pupil", 10)):
            cv2.fillPoly(image, [contours[name].round().astype(np.int32)], intensity)

        landmarks = {}
        for name, points in contours.items():
            landmarks[f"ldmks_{name}_2d"] = points.tolist()
            landmarks[f"ldmks_{name}_3d"] = [[-x / 240, 0, -y / 240] for x, y in points.tolist()]
        labels = {"look_vec": (gaze / np.linalg.norm(gaze)).tolist(), "ldmks": landmarks}

        subject = ("f01", "m02", "f05")[index % 3]
        image_path = root / subject / f"{subject}_{index}.png"
        write_image(image_path, image)
        image_path.with_suffix(".pkl").write_bytes(pickle.dumps(labels, 2))
    return root


def write_simulated_study(session_count: int) -> None:
    """Write `study.csv`, with a track of 4 s for each session of three subjects, in the current directory."""
    rng = np.random.default_rng(0)
    manifest_rows = []
    for subject in list(VIEWERS)[:3]:
        for session in range(1, session_count + 1):
            path = Path(f"{subject}{session}.csv")
            gaze_deg, _ = simulate_gaze(VIEWERS[subject], 4, rng)
            rows = [
                {"timestamp": index / FRAME_RATE_HZ, "x_deg": x, "y_deg": y} for index, (x, y) in enumerate(gaze_deg)
            ]
            write_table(path, rows)
            manifest_rows.append({"path": path.name, "subject": subject, "session": session})
    write_table(Path("study.csv"), manifest_rows)


def compute_ellipse_points(start_deg: int, step_deg: int, radii: tuple[float, float], center: np.ndarray) -> np.ndarray:
    angles_rad = np.radians(start_deg + step_deg * np.arange(360 // abs(step_deg)))
    return center + radii * np.stack([np.cos(angles_rad), np.sin(angles_rad)], 1)

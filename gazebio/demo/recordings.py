"""The files of the simulated study: videos, their ground-truth gaze, and two manifests."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from tqdm import tqdm

from gazebio.demo.portrait import EYE_SOCKETS, PortraitRenderer
from gazebio.demo.viewers import FRAME_RATE_HZ, VIEWERS, simulate_gaze
from gazebio.io.files import make_directory, write_atomically
from gazebio.io.tables import write_table

FRAME_SIZE = (352, 320)
SESSIONS = {"enroll": ("1", "2"), "probe": ("3", "4")}  # by manifest name
_HEAD_SWAY_RAD_PER_S = np.array([0.9, 0.6, 0.5, 0.3])  # the angular frequencies of x, y, roll and zoom


def write_simulated_study(output_directory: Path, *, seconds: float, seed: int, show_progress: bool) -> None:
    """Write videos of `seconds` each, `enroll.csv` and `probe.csv` to `videos/`, and the ground truth to `drawn/`."""
    rng = np.random.default_rng(seed)
    renderer = PortraitRenderer()
    video_directory = make_directory(output_directory / "videos")
    manifests = {name: _create_manifest_rows(sessions) for name, sessions in SESSIONS.items()}
    all_rows = [row for rows in manifests.values() for row in rows]
    for row in tqdm(all_rows, "Rendering", unit="video", disable=None if show_progress else True):
        video_path = video_directory / row["path"]
        gaze_deg, closure = simulate_gaze(VIEWERS[row["subject"]], seconds, rng)
        encode_video(video_path, render_frames(renderer, gaze_deg, closure, rng))
        _write_ground_truth(output_directory / "drawn" / f"{video_path.stem}.csv", gaze_deg, closure)
    for name, rows in manifests.items():
        write_table(video_directory / f"{name}.csv", rows)


def render_frames(
    renderer: PortraitRenderer, gaze_deg: np.ndarray, closure: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield RGB frames of `FRAME_SIZE` for `gaze_deg` (N, 2) and eyelid `closure` (N,).

    Head position and sway are random for each call, so that they do not identify the viewer.
    """
    eye_midpoint_px = np.mean([(socket.x, socket.y) for socket in EYE_SOCKETS], axis=0)
    rest_pose = rng.uniform(-1, 1, 4)
    phases_rad = rng.uniform(0, 2 * np.pi, 4)
    for index, (frame_gaze_deg, frame_closure) in enumerate(zip(gaze_deg, closure, strict=True)):
        x, y, roll_deg, zoom = rest_pose + 0.4 * np.sin(phases_rad + _HEAD_SWAY_RAD_PER_S * index / FRAME_RATE_HZ)
        transform = cv2.getRotationMatrix2D(tuple(eye_midpoint_px), roll_deg, 0.95 + 0.03 * zoom)
        transform[:, 2] += np.array(FRAME_SIZE) / 2 - eye_midpoint_px + (6 * x, 4 * y - 10)
        portrait = renderer.render(frame_gaze_deg, float(frame_closure))
        yield cv2.warpAffine(portrait, transform, FRAME_SIZE, borderMode=cv2.BORDER_REFLECT)


def encode_video(path: Path, frames: Iterable[np.ndarray]) -> None:
    """Write RGB `frames` of `FRAME_SIZE` to `path` as H.264 in MP4."""
    with write_atomically(path) as temporary_path, av.open(str(temporary_path), "w", "mp4") as container:
        stream = container.add_stream("h264", FRAME_RATE_HZ, options={"preset": "ultrafast", "crf": "23"})
        stream.codec_context.width, stream.codec_context.height = FRAME_SIZE
        for rgb in frames:
            yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420).view(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(yuv, format="yuv420p")))
        container.mux(stream.encode())


def _create_manifest_rows(sessions: tuple[str, ...]) -> list[dict[str, str]]:
    return [
        {"path": f"{viewer}_{session}.mp4", "subject": viewer, "session": session}
        for viewer in VIEWERS
        for session in sessions
    ]


def _write_ground_truth(path: Path, gaze_deg: np.ndarray, closure: np.ndarray) -> None:
    """Write `gaze_deg` as a track, with missing values during blinks."""
    masked_gaze_deg = np.where(closure[:, None] > 0, np.nan, gaze_deg).round(3).tolist()
    rows = [
        {"timestamp": index / FRAME_RATE_HZ, "x_deg": x_deg, "y_deg": y_deg}
        for index, (x_deg, y_deg) in enumerate(masked_gaze_deg)
    ]
    write_table(path, rows)

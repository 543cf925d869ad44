"""Tracking accuracy on real videos.

python benchmarks/videos.py DATA [--mediapipe TRACKS] [--only NAME ...] [key=value ...]

DATA contains `videos/`, and DATA/../peers/openface/ contains OpenFace's tracks. TRACKS is a directory of MediaPipe's.
"""

import csv
import json
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from scipy.ndimage import median_filter
from scipy.signal import welch

from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import load_settings
from gazebio.io.tracks import GAZE_ANGLE_COLUMNS, POSE_COLUMNS, Track, read_track
from gazebio.io.video import read_frames
from gazebio.tracking.batching import MAX_BATCH_FRAMES
from gazebio.tracking.keyframes import KeyframeInterpolator
from gazebio.tracking.recording import track_video
from gazebio.tracking.settings import TrackingSettings

# The screen of the pursuit videos.
SCREEN_CENTER_PX = (1280, 720)
SCREEN_CM_PER_PX = np.array([61.3 / 2560, 36.6 / 1440])
SCREEN_DISTANCE_CM = 88
MIN_SPIKE_DEG = 5

track_video_cached = cache(track_video)


@dataclass(frozen=True)
class VideoSet:
    """The test videos, and their tracks by gazebio and the other trackers."""

    data_directory: Path
    mediapipe_directory: Path | None
    settings: TrackingSettings

    def get_path(self, name: str) -> Path:
        return self.data_directory / "videos" / name

    def get_track(self, name: str, **overrides: str) -> Track:
        return track_video_cached(self.get_path(name), replace(self.settings, **overrides))

    def read_openface_table(self, name: str) -> np.ndarray:
        return read_csv(self.data_directory / ".." / "peers" / "openface" / f"{Path(name).stem}.csv.gz")

    def collect_gaze_deg(self, name: str) -> dict[str, np.ndarray]:
        """Return the gaze (frames, 2) by each of gazebio's methods and each other tracker."""
        methods = "combined", "learned", "eyeball", "paper"
        gaze_deg = {method: self.get_track(name, gaze=method).gaze_deg for method in methods}
        gaze_deg["OpenFace"] = extract_gaze_deg(self.read_openface_table(name))
        if self.mediapipe_directory:
            gaze_deg["MediaPipe"] = extract_gaze_deg(read_csv(self.mediapipe_directory / f"{Path(name).stem}.csv"))
        return gaze_deg


def read_csv(path: Path) -> np.ndarray:
    return np.genfromtxt(path, delimiter=",", names=True)


def extract_gaze_deg(table: np.ndarray) -> np.ndarray:
    return np.degrees(np.column_stack([table[name] for name in GAZE_ANGLE_COLUMNS]))


def compute_interocular_px(landmarks_px: np.ndarray) -> np.ndarray:
    """Return the distance (frames,) between the outer eye corners."""
    return np.linalg.norm(landmarks_px[:, 36] - landmarks_px[:, 45], axis=-1)


def report_success_agreement(videos: VideoSet) -> None:
    """Per-frame agreement of `success` with OpenFace's."""
    for path in sorted((videos.data_directory / "videos").iterdir()):
        if path.suffix not in (".mp4", ".mov", ".webm"):
            continue
        track = videos.get_track(path.name)
        success = track.columns["success"]
        openface_success = videos.read_openface_table(path.name)["success"]
        row_count = min(len(success), len(openface_success))
        agreement = np.mean(success[:row_count] == openface_success[:row_count])
        transition_frames = (np.flatnonzero(np.diff(success)) + 2).tolist()
        print(
            f"{path.name:28} {len(track):5} rows ({len(openface_success)} by OpenFace), {success.mean():4.0%} tracked, "
            f"{np.isfinite(track.gaze_deg[:, 0]).mean():4.0%} with gaze, "
            f"agreement {agreement:6.1%}, transitions at {transition_frames[:8]}"
        )


def report_interview(videos: VideoSet) -> None:
    """Landmarks, pose and gaze against OpenFace's published output for one video."""
    track = videos.get_track("interview.mp4")
    reference = read_track(videos.get_path("interview.openface.csv.gz"))
    interocular_px = compute_interocular_px(reference.landmarks_px())[:, None]
    for name, prefix in (("face", ""), ("eye", "eye_lmk_")):
        errors_px = np.linalg.norm(track.landmarks_px(prefix) - reference.landmarks_px(prefix), axis=-1)
        print(f"{name} landmarks: NME {np.nanmean(errors_px / interocular_px):.1%} against OpenFace")
    row_count = min(len(track), len(reference))
    for name in (*POSE_COLUMNS, *GAZE_ANGLE_COLUMNS):
        values = np.ma.masked_invalid(track.columns[name][:row_count])
        reference_values = np.ma.masked_invalid(reference.columns[name][:row_count])
        correlation = np.ma.corrcoef(values, reference_values)[0, 1]
        means = f"mean {values.mean():8.3f}, OpenFace {reference_values.mean():8.3f}"
        print(f"{name:13} {means}, correlation {correlation:5.2f}")


def read_pursuit_target_deg(path: Path) -> np.ndarray:
    """Return the target's direction (frames, 2), with the signs of gaze in the camera's image."""
    table = read_csv(path)
    target_cm = (np.column_stack([table["GameX"], table["GameY"]]) - SCREEN_CENTER_PX) * SCREEN_CM_PER_PX
    return np.degrees(np.arctan(target_cm / SCREEN_DISTANCE_CM)) * (-1, 1)


def report_pursuit(videos: VideoSet) -> None:
    """Correlation and gain against a moving target, on the frames in which every tracker has a gaze."""
    for direction, axes in (("horizontal", [0]), ("vertical", [1]), ("both", [0, 1])):
        target_deg = read_pursuit_target_deg(videos.get_path(f"pursuit_{direction}.target.csv"))
        gaze_by_tracker = videos.collect_gaze_deg(f"pursuit_{direction}.mp4")
        signals = [target_deg, *gaze_by_tracker.values()]
        frame_count = min(map(len, signals))
        valid_mask = np.isfinite(np.stack([signal[:frame_count] for signal in signals])).all((0, 2))
        print(f"{direction}: {valid_mask.mean():.1%} of the frames")
        for name, gaze_deg in gaze_by_tracker.items():
            for axis in axes:
                expected = target_deg[:frame_count][valid_mask, axis]
                measured = gaze_deg[:frame_count][valid_mask, axis]
                spike_mask = np.abs(measured - median_filter(measured, 31)) > MIN_SPIKE_DEG
                spike_count = (np.diff(spike_mask.astype(int), prepend=0) > 0).sum()
                print(
                    f"{direction:10} {'xy'[axis]} {name:9} correlation {np.corrcoef(expected, measured)[0, 1]:5.3f}, "
                    f"gain {np.polyfit(expected, measured, 1)[0]:5.2f}, {spike_count} spikes over {MIN_SPIKE_DEG} deg"
                )


def report_jitter(videos: VideoSet) -> None:
    """The mean frame-to-frame step during a fixation, relative to the amplitude of a sideways gaze shift."""
    time_s = videos.get_track("phone_rotated.mp4").timestamp_s
    center_mask = (time_s >= 1) & (time_s < 4)
    side_mask = (time_s >= 6.5) & (time_s < 9.5)
    for name, gaze_deg in videos.collect_gaze_deg("phone_rotated.mp4").items():
        center_deg = gaze_deg[: len(time_s)][center_mask]
        side_deg = gaze_deg[: len(time_s)][side_mask]
        step_deg = np.nanmean(np.linalg.norm(np.diff(center_deg, axis=0), axis=1))
        shift_deg = np.nanmedian(side_deg, 0) - np.nanmedian(center_deg, 0)
        ratio = step_deg / np.linalg.norm(shift_deg)
        print(f"{name:9} step {step_deg:.3f} deg, gaze shift {shift_deg[0]:6.1f} deg, ratio {ratio:.2%}")


def report_blinks(videos: VideoSet) -> None:
    """Precision and recall. A closed-eye interval is correct if it contains a model-labelled frame of `blinks.json`."""
    interval_count = correct_count = label_count = recalled_count = 0
    for name, blink_frames in json.loads(Path(__file__).with_name("blinks.json").read_bytes()).items():
        intervals = find_closed_intervals(videos.get_track(name))
        contains = (intervals[:, :1] <= blink_frames) & (blink_frames < intervals[:, 1:])  # (intervals, labels)
        correct_mask = contains.any(1)
        recalled_mask = contains.any(0)
        interval_count += len(intervals)
        correct_count += correct_mask.sum()
        label_count += len(blink_frames)
        recalled_count += recalled_mask.sum()
        print(f"{name:24} missed {np.array(blink_frames)[~recalled_mask]}, false {intervals[~correct_mask].tolist()}")
    print(f"precision {correct_count}/{interval_count}, recall {recalled_count}/{label_count}")


def report_zju_blinks(videos: VideoSet) -> None:
    """Precision and recall against ZJU Eyeblink's published intervals, in DATA/zju.

    The published frame numbers lag those of the files by up to a fifth, so each interval's end is extended by that.
    """
    directory = videos.get_path("").parent / "zju"
    with open(directory / "blinks.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    correct_masks, recalled_masks = [], []
    for path in sorted(directory.glob("*.mp4")):
        labels = np.array([(row["first_frame"], row["last_frame"]) for row in rows if row["clip"] == path.stem], int)
        first_labels, last_labels = labels.reshape(-1, 2).T
        intervals = find_closed_intervals(track_video(path, videos.settings))
        overlaps = (intervals[:, :1] <= 1.2 * last_labels + 1) & (intervals[:, 1:] > first_labels - 1)
        correct_masks.append(overlaps.any(1))
        recalled_masks.append(overlaps.any(0))
    print(f"precision {np.concatenate(correct_masks).mean():.3f}, recall {np.concatenate(recalled_masks).mean():.3f}")


def find_closed_intervals(track: Track) -> np.ndarray:
    """Return the half-open intervals (intervals, 2) of the frame numbers in which both eyes are closed."""
    closed_mask = track.stack_columns(["openness_0", "openness_1"]).max(1) < 0.5
    return np.flatnonzero(np.diff(closed_mask, prepend=False, append=False)).reshape(-1, 2) + 1


def report_keyframes(videos: VideoSet) -> None:
    """The NME, in %, of interpolated landmarks against fitting every frame."""
    for name in ("interview.mp4", "webcam_1080p.mp4", "webcam_small.mp4", "glasses_blinks.mp4", "hand_over_eyes.mp4"):
        with patch.object(KeyframeInterpolator, "interpolate", return_value=None):
            expected_px = track_video(videos.get_path(name), videos.settings).landmarks_px()
        errors_px = np.linalg.norm(videos.get_track(name).landmarks_px() - expected_px, axis=-1).mean(1)
        nme = 100 * errors_px / compute_interocular_px(expected_px)
        print(f"{name:20} mean {np.nanmean(nme):.2f}, 95th percentile {np.nanpercentile(nme, 95):.2f}")


def report_invariance(videos: VideoSet) -> None:
    """The change of gaze with the precision, and under transforms of the image that should not affect it."""
    transforms = {
        "mirrored": lambda image: image[:, ::-1],
        "first 160 frames": lambda image: image,
        "75 % resolution": lambda image: cv2.resize(image, None, fx=0.75, fy=0.75, interpolation=cv2.INTER_AREA),
        "half resolution": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
        "half brightness": lambda image: image // 2,
    }
    for name in ("interview.mp4", "phone_rotated.mp4"):
        gaze_by_condition = {"float32": videos.get_track(name, precision="float32").gaze_deg}
        for condition, transform in transforms.items():
            with tempfile.TemporaryDirectory() as directory:
                for frame in islice(read_frames(videos.get_path(name)), 160):
                    cv2.imwrite(f"{directory}/{frame.number}.pgm", transform(frame.luma))
                signs = (-1, 1) if condition == "mirrored" else (1, 1)
                gaze_by_condition[condition] = track_video(directory, videos.settings).gaze_deg * signs
        expected_deg = videos.get_track(name).gaze_deg
        for condition, gaze_deg in gaze_by_condition.items():
            changes_deg = np.linalg.norm(gaze_deg - expected_deg[: len(gaze_deg)], axis=1)
            mean_deg, percentile_deg = np.nanmean(changes_deg), np.nanpercentile(changes_deg, 95)
            print(f"{name:18} {condition:20} mean {mean_deg:.2f} deg, 95th percentile {percentile_deg:.2f} deg")


def report_batch_periodicity(videos: VideoSet) -> None:
    """Gaze power at the harmonics of the batch period, and the step at batch boundaries. 1 means no artifact."""
    for name in ("webcam_small.mp4", "glasses_blinks.mp4", "pursuit_both.mp4"):
        steps_deg = np.diff(videos.get_track(name).gaze_deg, axis=0)
        # With 8 batches per window, every 8th bin is a harmonic. It is compared with the bins 3 below and 3 above.
        power = welch(np.nan_to_num(steps_deg), nperseg=8 * MAX_BATCH_FRAMES, axis=0)[1].sum(1)
        power_ratio = np.mean(2 * power[8:-8:8] / (power[5:-11:8] + power[11:-5:8]))
        step_sizes = np.linalg.norm(steps_deg, axis=1)
        step_ratio = np.nanmedian(step_sizes[MAX_BATCH_FRAMES - 1 :: MAX_BATCH_FRAMES]) / np.nanmedian(step_sizes)
        print(f"{name:20} power ratio at the harmonics {power_ratio:.2f}, step ratio at boundaries {step_ratio:.2f}")


def report_batch_boundaries(videos: VideoSet) -> None:
    """The geometric mean of the relative step at batch boundaries, and at the other positions in a batch."""
    stems = ["webcam_small", "glasses_blinks", "phone_rotated", "hand_over_eyes", "portrait_720p", "webcam_1080p"]
    stems += ["pursuit_both", "pursuit_vertical", "pursuit_horizontal"]
    tracks = [videos.get_track(f"{stem}.mp4") for stem in stems]
    signals_by_name = {
        "gaze": [track.gaze_deg for track in tracks],
        "eye corners": [track.landmarks_px()[:, 36:46:3].reshape(len(track), -1) for track in tracks],
    }
    for name, signals in signals_by_name.items():
        batches = []
        for signal in signals:
            log_steps = np.log(np.linalg.norm(np.diff(signal, axis=0), axis=1) + 1e-6)
            log_steps -= np.nanmedian(log_steps)
            whole_batch_length = len(log_steps) // MAX_BATCH_FRAMES * MAX_BATCH_FRAMES
            batches.append(log_steps[:whole_batch_length].reshape(-1, MAX_BATCH_FRAMES))
        *interior, boundary = np.exp(np.nanmean(np.concatenate(batches), 0))
        print(f"{name}: {boundary:.2f} at boundaries, {np.mean(interior):.2f} ± {np.std(interior):.2f} elsewhere")


def report_two_people(videos: VideoSet) -> None:
    """The largest jump of the tracked face in a video of two people; a switch of viewer would exceed a face width."""
    track = videos.get_track("two_people.mp4")
    landmarks_px = track.landmarks_px()[track.columns["success"] > 0]
    jumps = np.linalg.norm(np.diff(landmarks_px.mean(1), axis=0), axis=1) / np.ptp(landmarks_px[1:, :, 0], axis=1)
    print(f"largest jump {jumps.max():.2f} face widths; up to {np.nanmax(track.columns['faces_seen']):.0f} faces seen")


REPORTS = {
    "agreement": report_success_agreement,
    "interview": report_interview,
    "pursuit": report_pursuit,
    "jitter": report_jitter,
    "blinks": report_blinks,
    "zju_blinks": report_zju_blinks,
    "keyframes": report_keyframes,
    "invariance": report_invariance,
    "batch_periodicity": report_batch_periodicity,
    "batch_boundaries": report_batch_boundaries,
    "two_people": report_two_people,
}


def main() -> None:
    parser = CommandParser("videos benchmark", __doc__, paths="DATA")
    parser.add_argument("--mediapipe", type=Path)
    parser.add_argument("--only", action="append", choices=REPORTS)
    args = parser.parse_command_line(None)
    videos = VideoSet(Path(args.paths[0]), args.mediapipe, load_settings(TrackingSettings, args.overrides))
    for name in args.only or REPORTS:
        print(f"\n{name}", flush=True)
        REPORTS[name](videos)


if __name__ == "__main__":
    main()

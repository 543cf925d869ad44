"""`gazebio export`: tracks in the formats of other tools."""

import logging
from pathlib import Path
from urllib.parse import quote

import numpy as np

from gazebio.analysis.projection import compute_screen_geometry, compute_screen_points_px
from gazebio.analysis.settings import ExportSettings, Screen
from gazebio.analysis.validity import is_gaze_only
from gazebio.errors import InputError
from gazebio.geometry.angles import compute_gaze_angles_deg
from gazebio.io.exporters import bids, coco
from gazebio.io.files import lock_path, write_atomically
from gazebio.io.images import write_png
from gazebio.io.numeric_writer import ColumnChunk, write_csv
from gazebio.io.outputs import OutputGuard, find_directory_conflict
from gazebio.io.paths import Paths, append_suffix
from gazebio.io.results import RecordingResult
from gazebio.io.track_writer import write_track
from gazebio.io.tracks import GAZE_VECTOR_COLUMNS, POSE_COLUMNS, Track
from gazebio.signals.resampling import resample_linear
from gazebio.signals.sampling import estimate_sampling_rate_hz
from gazebio.study.runner import AnalysisInput, AnalysisRunner
from gazebio.study.settings import SourceSettings
from gazebio.study.source_video import find_source_video, read_track_frames

logger = logging.getLogger(__name__)

type ExportResults = list[RecordingResult[list[Path]]]

_UNCALIBRATED_FORMATS = ("csv", "parquet", "coco")
_RESAMPLED_FORMATS = ("pymovements", "bids")
#: pymovements requires whole milliseconds that divide its minimum fixation duration, by default 100 ms.
_PYMOVEMENTS_INTERVALS_MS = (1, 2, 4, 5, 10, 20, 25, 50)
#: Eye 0 is on the left of an unmirrored image, so it is the subject's right eye.
_EYE_VECTOR_COLUMNS = {"right": GAZE_VECTOR_COLUMNS[:3], "left": GAZE_VECTOR_COLUMNS[3:]}


def export(
    paths: Paths,
    output: str | Path,
    settings: ExportSettings = ExportSettings(),
    screen: Screen = Screen(),
    *,
    targets: str | Path | None = None,
    fit_on: str | Path | None = None,
    video: str | Path | None = None,
    overwrite: bool = False,
    sources: SourceSettings = SourceSettings(),
) -> ExportResults:
    """Write each recording's track in `settings.format` to the directory `output`, and return the written paths.

    With a `screen`, "pymovements" and "bids" contain gaze in pixels. `targets` and `fit_on` are as in `map_to_screen`.
    `video` overrides a track's source video for "coco". `output` must be new or empty, unless `overwrite` is set.
    """
    calibrates = settings.format not in _UNCALIBRATED_FORMATS
    if targets and not calibrates:
        raise InputError(f"format={settings.format} is never calibrated; omit --targets, or use format=plain.")
    runner = AnalysisRunner(paths, output, sources, screen if calibrates else None, targets, fit_on, [video])
    if any(runner.calibrations) and not calibrates:
        logger.warning("format=%s is never calibrated, so the manifest's `targets` are not applied.", settings.format)
    if settings.rate_hz and settings.format not in _RESAMPLED_FORMATS:
        logger.warning("format=%s is never resampled, so rate_hz=%g is not applied.", settings.format, settings.rate_hz)
    # Invalid labels fail here, before the output directory is created.
    bids_stems = bids.build_bids_stems(runner.recordings) if settings.format == "bids" else []

    guard = OutputGuard(overwrite=overwrite, remedy="choose a new directory, or pass --overwrite")
    with lock_path(runner.output_directory / "export"):
        guard.require_replaceable(runner.output_directory, find_directory_conflict)
        match settings.format:
            case "csv" | "parquet":
                return _export_tracks(runner, f".{settings.format}")
            case "bids":
                return _export_bids(runner, bids_stems, settings.rate_hz)
            case "coco":
                return _export_coco(runner, settings.every_s, Path(video) if video else None)
            case _:
                return _export_gaze_tables(runner, settings)


def _export_tracks(runner: AnalysisRunner, suffix: str) -> ExportResults:
    """Write all columns of each track, with its metadata."""

    def export_recording(item: AnalysisInput) -> list[Path]:
        path = append_suffix(item.output_stem, suffix)
        runner.output_guard.require_not_input(path)
        metadata = {"source": item.recording.path.absolute()} | item.track.meta
        return [write_track(path, [item.track.columns], metadata)]

    return runner.map_recordings(export_recording)


def _export_gaze_tables(runner: AnalysisRunner, settings: ExportSettings) -> ExportResults:
    """Write a CSV file of times and gaze for each track, in the format "plain" or "pymovements"."""

    def export_recording(item: AnalysisInput) -> list[Path]:
        path = append_suffix(item.output_stem, ".csv")
        runner.output_guard.require_not_input(path)
        track = item.track.select_samples()
        if settings.format == "plain":
            columns = _build_plain_table(track)
        else:
            columns = _build_pymovements_table(track, runner.screen, settings.rate_hz)
        with write_atomically(path) as temporary_path:
            write_csv(temporary_path, [columns])
        return [path]

    return runner.map_recordings(export_recording, POSE_COLUMNS)


def _build_plain_table(track: Track) -> ColumnChunk:
    x_deg, y_deg = track.gaze_deg.T
    return {"timestamp": track.timestamp_s, "x_deg": x_deg, "y_deg": y_deg}


def _build_pymovements_table(track: Track, screen: Screen, rate_hz: float | None) -> ColumnChunk:
    """Return uniformly sampled `time_ms`, `x_deg` and `y_deg`, and with a `screen` also `x_px` and `y_px`.

    Without `rate_hz`, the interval is the longest that pymovements accepts and that does not exceed the track's.
    """
    values = np.hstack([track.gaze_deg, compute_screen_points_px(track, screen)]) if screen else track.gaze_deg
    max_interval_ms = 1.01 * (1000 / _estimate_rounded_rate_hz(track))
    intervals_ms = [interval_ms for interval_ms in _PYMOVEMENTS_INTERVALS_MS if interval_ms <= max_interval_ms]
    interval_ms = 1000 / rate_hz if rate_hz else max(intervals_ms, default=1)
    resampled = resample_linear(track.timestamp_s, values, 1000 / interval_ms)
    times_ms = np.arange(len(resampled)) * (int(interval_ms) if interval_ms.is_integer() else interval_ms)
    return {"time_ms": times_ms} | dict(zip(("x_deg", "y_deg", "x_px", "y_px"), resampled.T, strict=False))


def _estimate_rounded_rate_hz(track: Track) -> float:
    """Return the sampling rate of `track` to four significant digits."""
    rate_hz = estimate_sampling_rate_hz(track.timestamp_s)
    if np.isnan(rate_hz):
        raise InputError("the track has a single timestamp, so it cannot be resampled; use format=csv.")
    return float(f"{rate_hz:.4g}")


def _export_bids(runner: AnalysisRunner, stems: list[Path], rate_hz: float | None) -> ExportResults:
    """Write a BIDS dataset. `stems` has one relative path for each of `runner.recordings`."""
    # Keyed by identity, because duplicate manifest rows compare equal but are separate runs.
    stems_by_id = dict(zip(map(id, runner.recordings), stems, strict=True))

    def export_recording(item: AnalysisInput) -> list[Path]:
        track = item.track.select_samples()
        stem = runner.output_directory / stems_by_id[id(item.recording)]
        output_rate_hz = rate_hz or _estimate_rounded_rate_hz(track)
        if runner.screen:
            gaze_by_eye, fields = _build_bids_screen_gaze(track, runner.screen)
            presentation = _describe_bids_screen(track, runner.screen)
            bids.write_stimulus_presentation(stem, np.ptp(track.timestamp_s), presentation)
        else:
            gaze_by_eye, fields = _build_bids_gaze_angles(track)
        if item.recording.stimulus:
            fields["TaskDescription"] = item.recording.stimulus
        paths = []
        for eye, gaze in gaze_by_eye.items():
            samples = resample_linear(track.timestamp_s, gaze, output_rate_hz)
            paths.append(bids.write_eye_samples(stem, eye, samples, output_rate_hz, fields))
        bids.write_dataset_description(runner.output_directory)
        return paths

    return runner.map_recordings(export_recording, (*GAZE_VECTOR_COLUMNS, *POSE_COLUMNS))


def _build_bids_gaze_angles(track: Track) -> tuple[dict[str, np.ndarray], dict[str, object]]:
    """Return the gaze angles (N, 2) by BIDS eye name, and the sidecar fields that describe them."""
    gaze_by_eye = {
        eye: compute_gaze_angles_deg(track.stack_columns(columns))
        for eye, columns in _EYE_VECTOR_COLUMNS.items()
        if columns[0] in track.columns
    }
    gaze_by_eye[track.meta.get("eye", "cyclopean")] = track.gaze_deg
    origin = "straight ahead" if is_gaze_only(track) else "the camera's axis"
    return gaze_by_eye, {
        "SampleCoordinateSystem": "eye-in-head" if track.meta.get("relative_to_head") else "gaze-in-world",
        "x_coordinate": {"Description": f"Angle from {origin}, positive to the subject's left.", "Units": "deg"},
        "y_coordinate": {"Description": f"Angle from {origin}, positive downwards.", "Units": "deg"},
    }


def _build_bids_screen_gaze(track: Track, screen: Screen) -> tuple[dict[str, np.ndarray], dict[str, object]]:
    """Return the gaze in screen pixels (N, 2) by BIDS eye name, and the sidecar fields that describe it."""
    gaze_by_eye = {track.meta.get("eye", "cyclopean"): compute_screen_points_px(track, screen)}
    return gaze_by_eye, {
        "SampleCoordinateSystem": "gaze-on-screen",
        "x_coordinate": {"Description": "Distance from the screen's left edge.", "Units": "pixel"},
        "y_coordinate": {"Description": "Distance from the screen's top edge.", "Units": "pixel"},
    }


def _describe_bids_screen(track: Track, screen: Screen) -> dict[str, object]:
    """Return the `StimulusPresentation` fields, with lengths in metres."""
    distances_mm = compute_screen_geometry(track, screen).eyes_mm[:, 2]
    distance_mm = np.nanmedian(distances_mm) if np.isfinite(distances_mm).any() else screen.distance_mm
    if distance_mm is None:
        raise InputError("BIDS requires the viewing distance, but no face was found; set screen.distance_mm.")
    return {
        "ScreenDistance": round(distance_mm / 1000, 3),
        "ScreenOrigin": ["top", "left"],
        "ScreenResolution": screen.size_px,
        "ScreenSize": [side_mm / 1000 for side_mm in screen.size_mm],
    }


def _export_coco(runner: AnalysisRunner, interval_s: float, video_path: Path | None) -> ExportResults:
    """Write one frame per `interval_s` of each recording, and one annotation file with all their landmarks."""
    images: list[coco.CocoImage] = []
    image_directory = runner.output_directory / coco.IMAGE_DIRECTORY

    def export_recording(item: AnalysisInput) -> list[Path]:
        landmark_count = item.track.landmarks_px().shape[1]
        if not landmark_count:
            raise InputError("the track has no face landmarks; track its video again.")
        if images and landmark_count != len(images[0].points_px):
            raise InputError(
                f"the track has {landmark_count} face landmarks, but the previous tracks have "
                f"{len(images[0].points_px)}; track all videos with the same face model."
            )
        subdirectory = item.output_stem.relative_to(runner.output_directory)
        new_images = _write_coco_frames(item, image_directory, subdirectory, interval_s, video_path)
        images.extend(new_images)
        return [image_directory / image.file_name for image in new_images]

    results = runner.map_recordings(export_recording)
    if images:
        coco.write_coco(runner.output_directory, images)
    return results


def _write_coco_frames(
    item: AnalysisInput, image_directory: Path, subdirectory: Path, interval_s: float, video_path: Path | None
) -> list[coco.CocoImage]:
    """Write the first frame with a face in each `interval_s` to `image_directory / subdirectory`."""
    recording, track = item.recording, item.track
    landmarks_px = track.landmarks_px()
    face_rows = np.flatnonzero(np.isfinite(landmarks_px).all((1, 2)))
    if not len(face_rows):
        return []
    _, first_indices = np.unique((track.timestamp_s[face_rows] + 1e-6) // interval_s, return_index=True)
    rows = face_rows[first_indices]

    subject = recording.subject or subdirectory.as_posix()
    # CVAT preserves an image's file name but drops its `person` field.
    subject_tag = f"_person-{quote(recording.subject, safe='')}" if recording.subject else ""
    images = []
    for index, rgb in read_track_frames(track.select_rows(rows), find_source_video(recording, track, video_path)):
        row = rows[index]
        file_name = (subdirectory / f"{track.columns['frame'][row]:06}{subject_tag}.png").as_posix()
        write_png(image_directory / file_name, rgb)
        height, width = rgb.shape[:2]
        images.append(coco.CocoImage(file_name, width, height, subject, landmarks_px[row]))
    return images

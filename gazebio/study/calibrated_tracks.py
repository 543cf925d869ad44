"""Loading tracks together with their calibration recordings, and correcting their gaze."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gazebio.analysis.appearance import APPEARANCE_COLUMNS, has_appearance
from gazebio.analysis.calibration import fit_correction
from gazebio.analysis.correction import GazeCorrection
from gazebio.analysis.settings import Screen
from gazebio.analysis.validity import LID_COLUMNS
from gazebio.errors import InputError
from gazebio.io.manifest import Recording
from gazebio.io.paths import is_track_path
from gazebio.io.results import RecordingResult
from gazebio.io.targets import TargetSchedule
from gazebio.io.tracks import POSE_COLUMNS, Track
from gazebio.study.calibration import CalibrationSource
from gazebio.study.discovery import StudyEntry
from gazebio.study.reader import Reader


class CalibratedTrack(NamedTuple):
    """A track, and the correction that was applied to its gaze."""

    track: Track
    correction: GazeCorrection


class _FittedCorrection(NamedTuple):
    correction: GazeCorrection
    #: The hashes of the models that tracked the calibration recording.
    models: object = None


def load_calibrated_tracks(
    reader: Reader,
    entries: Sequence[StudyEntry],
    calibrations: Sequence[CalibrationSource | None],
    screen: Screen,
    read_targets: Callable[[Path], TargetSchedule],
    columns: Collection[str] | None,
) -> Iterator[RecordingResult[CalibratedTrack]]:
    """Yield each entry's track, corrected with its item of `calibrations`. Each distinct calibration is fitted once."""
    # A calibration recording is loaded directly before its first use, so that clips of it share one tracking pass.
    load_order = []
    keys = []
    scheduled_keys = set()
    for entry, calibration in zip(entries, calibrations, strict=True):
        key = None
        if calibration:
            calibration_entry = _get_calibration_entry(entry, calibration)
            key = (calibration.targets_path, calibration_entry.recording)
            if key not in scheduled_keys:
                scheduled_keys.add(key)
                load_order.append(calibration_entry)
        keys.append(key)
        load_order.append(entry)
    if scheduled_keys and columns is not None:
        columns = (*columns, *POSE_COLUMNS, *LID_COLUMNS, *APPEARANCE_COLUMNS)

    results = reader.load_tracks(load_order, columns)
    fits: dict[object, RecordingResult[_FittedCorrection]] = {}
    for key in keys:
        if key and key not in fits:
            targets_path, recording = key
            fits[key] = RecordingResult.capture(recording, _fit, next(results), targets_path, screen, read_targets)
        result = next(results)
        yield RecordingResult.capture(result.recording, _apply_correction, result, fits.get(key))


def _get_calibration_entry(entry: StudyEntry, calibration: CalibrationSource) -> StudyEntry:
    """Return the whole recording in which the targets were shown. In a study table, that is `entry` itself."""
    path = calibration.recording_path
    if entry.value is not None and path == entry.recording.path:
        return entry
    region = None if is_track_path(path) else entry.recording.region
    return RecordingResult(Recording(path, str(path), trial=calibration.trial, region=region))


def _fit(
    result: RecordingResult[Track],
    targets_path: Path | None,
    screen: Screen,
    read_targets: Callable[[Path], TargetSchedule],
) -> _FittedCorrection:
    path = result.recording.path
    if targets_path is None:
        raise InputError(f"fit_on is {path}, but targets is not set; pass its table of targets.")
    track = result.unwrap()
    try:
        correction = fit_correction(track, read_targets(targets_path), screen)
    except InputError as error:
        raise InputError(f"{error} (Fitting {path.name} to {targets_path.name}.)") from error
    return _FittedCorrection(correction, track.meta.get("models"))


def _apply_correction(
    result: RecordingResult[Track], fit: RecordingResult[_FittedCorrection] | None
) -> CalibratedTrack:
    track = result.unwrap()
    name = result.recording.display_name
    if fit and fit.failed:
        raise InputError(f"{name}: {fit.error}")
    correction, models = fit.unwrap() if fit else _FittedCorrection(GazeCorrection())
    if correction.appearance_deg and (not has_appearance(track) or models != track.meta.get("models")):
        raise InputError(
            f"{name}: its calibration recording was tracked with other models; track both with the same weights."
        )
    return CalibratedTrack(correction.apply(track), correction)

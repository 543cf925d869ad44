"""Selection of the target table and the calibration recording for each recording of a study."""

from pathlib import Path
from typing import NamedTuple

from gazebio.errors import InputError
from gazebio.io.manifest import Recording, resolve_manifest_path
from gazebio.io.paths import VIDEO_SUFFIXES, is_track_path


class CalibrationSource(NamedTuple):
    """A target table, and the uncut recording in which the targets were shown."""

    targets_path: Path | None
    recording_path: Path
    trial: int | None = None


def get_calibration_source(recording: Recording, targets: Path | None, fit_on: Path | None) -> CalibrationSource | None:
    """Return the calibration source of `recording`, or None if it has none.

    The manifest's `targets` and `fit_on` columns override the study-wide `targets` and `fit_on`. A row with `targets`
    but no `fit_on` is calibrated on its own recording.
    """
    root_directory = recording.root_directory or Path()
    if row_targets := recording.extra.get("targets"):
        targets = resolve_manifest_path(root_directory, row_targets)
        fit_on = None
    if row_fit_on := recording.extra.get("fit_on"):
        fit_on = resolve_manifest_path(root_directory, row_fit_on)
    elif targets:
        _reject_calibration_column(recording)
    if fit_on:
        return CalibrationSource(targets, fit_on)
    return CalibrationSource(targets, recording.path, recording.trial) if targets else None


def _reject_calibration_column(recording: Recording) -> None:
    """Raise `InputError` if a `calibration` column names a recording, since the fit would silently use another one."""
    for column, cell in recording.extra.items():
        path = Path(cell)
        is_recording = path.suffix.lower() in VIDEO_SUFFIXES or (is_track_path(path) and path.suffix != ".json")
        if column.casefold() == "calibration" and is_recording:
            raise InputError(
                f'{recording.location or recording.name}: column "{column}" names the file "{cell}", but does not '
                'affect the fit; rename it to "fit_on" if the targets were shown in that file, and to any other name '
                "if not."
            )

"""Running one analysis on every recording of a study."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazebio.analysis.correction import GazeCorrection
from gazebio.analysis.settings import INCOMPLETE_SCREEN_MESSAGE, Screen
from gazebio.errors import InputError
from gazebio.io.files import write_json
from gazebio.io.manifest import Recording
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import Paths, append_suffix, build_output_stems, list_paths
from gazebio.io.results import RecordingResult
from gazebio.io.targets import read_targets
from gazebio.io.tracks import NO_FACE_MESSAGE, Track
from gazebio.study.calibrated_tracks import load_calibrated_tracks
from gazebio.study.calibration import CalibrationSource, get_calibration_source
from gazebio.study.metadata import resolve_screen
from gazebio.study.reader import Reader
from gazebio.study.settings import SourceSettings
from gazebio.study.tables import build_file_tag

_NO_GAZE_MESSAGE = "no gaze was measured: the eyes are closed, occluded or too small, or were never detected."
#: The kinds of track in which `success` means that gaze was measured, and not that a face was found.
_GAZE_ONLY_KINDS = ("plain", "table", "userwgaze")


class AnalysisInput(NamedTuple):
    """A recording, its track with `correction` applied, and the path of its output files without their suffix."""

    recording: Recording
    track: Track
    correction: GazeCorrection
    output_stem: Path


class AnalysisRunner:
    """Loads and calibrates the recordings in `paths`, and guards their output files in the directory `output`.

    Gaze is calibrated on `targets`, as shown in the recording `fit_on` or else in each recording. A manifest's columns
    of those names take precedence. That requires the dimensions of `screen`, which is None for a command that never
    calibrates. A recorded study supplies them if they are unset. `extra_inputs` are further files that are never
    replaced.
    """

    def __init__(
        self,
        paths: Paths,
        output: str | Path,
        sources: SourceSettings,
        screen: Screen | None = None,
        targets: str | Path | None = None,
        fit_on: str | Path | None = None,
        extra_inputs: Iterable[str | Path | None] = (),
    ) -> None:
        self.paths = list_paths(paths)
        self.output_directory = Path(output)
        self._reader = Reader(sources, sources.table, progress=True)
        self._read_targets = cache(read_targets)

        self.entries = self._reader.list_recordings(self.paths, strict=True, prefer_tracks=True)
        self.recordings = [entry.recording for entry in self.entries]
        self.screen = Screen() if screen is None else resolve_screen(screen, self.recordings)
        self.output_stems = build_output_stems(self.recordings, [build_file_tag(entry) for entry in self.entries])

        targets_path = Path(targets) if targets else None
        fit_on_path = Path(fit_on) if fit_on else None
        if targets_path:
            self.screen.require_dimensions()
            self._read_targets(targets_path)  # an invalid table fails once, before any tracking
        elif fit_on_path:
            raise InputError(f"fit_on is {fit_on}, but targets is not set; pass its table of targets.")
        self.calibrations = [
            get_calibration_source(recording, targets_path, fit_on_path) for recording in self.recordings
        ]
        if screen is not None and not self.screen:
            _reject_manifest_targets(self.recordings, self.calibrations)

        inputs = {*self.paths, *extra_inputs, *(recording.path for recording in self.recordings)}
        for calibration in filter(None, self.calibrations):
            inputs |= {calibration.targets_path, calibration.recording_path}
        self.output_guard = OutputGuard(inputs)

    def lock_outputs(self, *names: str | Path) -> AbstractContextManager[None]:
        """Lock the files `names` in the output directory, whose source is the whole study."""
        return self.output_guard.lock_outputs([self.output_directory / name for name in names], self.paths)

    def map_recordings[Value](
        self,
        job: Callable[[AnalysisInput], Value],
        columns: Collection[str] | None = None,
        suffixes: Sequence[str] = (),
        correction_suffix: str = "",
    ) -> list[RecordingResult[Value]]:
        """Return the result of `job` for each recording. An `InputError` fails only that recording.

        Tracks have `columns`, or all if None. `job` writes the files `output_stem` + each of `suffixes`, which are
        locked meanwhile. A fitted correction is saved as JSON with `correction_suffix`, if that is set.
        """
        calibrations = self.calibrations if self.screen else [None] * len(self.entries)
        loaded = load_calibrated_tracks(
            self._reader, self.entries, calibrations, self.screen, self._read_targets, columns
        )
        results: list[RecordingResult[Value]] = []
        for result, stem in zip(loaded, self.output_stems, strict=True):
            recording = result.recording
            if result.failed:
                results.append(RecordingResult(recording, error=result.error))
                continue
            track, correction = result.unwrap()
            job_input = AnalysisInput(recording, track, correction, self.output_directory / stem)
            try:
                value = self._run_job(job, job_input, suffixes, correction_suffix)
            except InputError as error:
                results.append(RecordingResult(recording, error=f"{recording.display_name}: {error}"))
            else:
                results.append(RecordingResult(recording, value, warning=_describe_missing_gaze(track)))
        return results

    def _run_job[Value](
        self,
        job: Callable[[AnalysisInput], Value],
        job_input: AnalysisInput,
        suffixes: Sequence[str],
        correction_suffix: str,
    ) -> Value:
        files = [append_suffix(job_input.output_stem, suffix) for suffix in suffixes]
        correction_path = append_suffix(job_input.output_stem, correction_suffix)
        is_calibrated = job_input.correction.targets > 0
        updates_correction = bool(correction_suffix) and (is_calibrated or correction_path.exists())
        if updates_correction:
            files.append(correction_path)

        with self.output_guard.lock_outputs(files, [job_input.recording.path]):
            value = job(job_input)
            if updates_correction and is_calibrated:
                write_json(correction_path, job_input.correction.to_json())
            elif updates_correction:
                correction_path.unlink()  # it describes an earlier, calibrated run
        return value


def _reject_manifest_targets(recordings: Sequence[Recording], calibrations: Sequence[CalibrationSource | None]) -> None:
    """Raise `InputError` for the first recording that has a calibration, which cannot be fitted without a screen."""
    for recording, calibration in zip(recordings, calibrations, strict=True):
        if calibration:
            raise InputError(
                f"{recording.location or recording.name}: `targets` or `fit_on` is set, but calibration requires the "
                f"screen; delete those columns for uncalibrated gaze, or {INCOMPLETE_SCREEN_MESSAGE}"
            )


def _describe_missing_gaze(track: Track) -> str:
    """Return the warning for a track without any gaze, or "" if it has some."""
    if np.isfinite(track.gaze_deg).any():
        return ""
    has_no_face = track.meta.get("kind") not in _GAZE_ONLY_KINDS and not track.columns["success"].any()
    return NO_FACE_MESSAGE if has_no_face else _NO_GAZE_MESSAGE

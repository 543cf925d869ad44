"""Writer of eye-tracking data in the Brain Imaging Data Structure (BIDS), version 1.11."""

import gzip
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from gazebio import __version__
from gazebio.errors import InputError
from gazebio.io.files import write_atomically, write_json, write_text
from gazebio.io.labels import extract_stimulus_name, unify_spellings
from gazebio.io.manifest import Recording
from gazebio.io.paths import append_suffix

#: The standard's `recording` entity for each of the subject's eyes.
_RECORDING_ENTITIES = {"left": "eye1", "right": "eye2", "cyclopean": "eye3"}
#: Keeps a file name within the 255 bytes that file systems allow.
_MAX_TASK_CHARS = 100
_README = """\
Gaze exported by gazebio, resampled to a regular rate by linear interpolation. Gaps are n/a, and are never bridged.
The JSON file beside each table gives its axes and units. Gaze can identify people: share it only with their consent.
"""


def build_bids_stems(recordings: Sequence[Recording]) -> list[Path]:
    """Return each recording's path relative to the dataset, up to but excluding the `recording` entity.

    Recordings with the same subject, session and stimulus get a `run` entity.
    """
    for recording in recordings:
        if not recording.subject:
            location = recording.location or recording.name
            raise InputError(f"{location}: BIDS requires a subject; export from a manifest with a `subject` column.")
    subjects = _build_entity_labels(recordings, "subject")
    sessions = _build_entity_labels(recordings, "session")
    tasks = _build_task_labels(recordings)
    if any(sessions) and not all(sessions):
        location = recordings[sessions.index("")].location
        raise InputError(f"{location}: `session` is empty, but BIDS requires a session in every row or in none.")

    stems = []
    for subject, session, task in zip(subjects, sessions, tasks, strict=True):
        entities = [f"sub-{subject}", f"ses-{session}"] if session else [f"sub-{subject}"]
        file_name = "_".join([*entities, f"task-{task or 'viewing'}"])
        stems.append(Path(*entities, "beh", file_name))
    return _number_runs(stems)


def write_dataset_description(directory: Path) -> None:
    """Write the mandatory description and README. Existing ones are kept: users add authors and a licence to them."""
    description_path = directory / "dataset_description.json"
    if not description_path.exists():
        description = {
            "Name": directory.resolve().name,
            "BIDSVersion": "1.11.0",
            "DatasetType": "raw",
            "GeneratedBy": [{"Name": "gazebio", "Version": __version__}],
        }
        write_json(description_path, description)
    if not any(directory.glob("README*")):
        write_text(directory / "README", _README)


def write_eye_samples(stem: Path, eye: str, samples: np.ndarray, rate_hz: float, fields: Mapping[str, Any]) -> Path:
    """Write one eye's `samples` (N, 2), uniform at `rate_hz` from time zero, and return the table's path.

    `fields` are added to its JSON sidecar.
    """
    physio_stem = append_suffix(stem, f"_recording-{_RECORDING_ENTITIES[eye]}_physio")
    table_path = append_suffix(physio_stem, ".tsv.gz")
    rows = np.column_stack([np.arange(len(samples)) / rate_hz, samples])
    template = "%.6f\t%.4f\t%.4f\n" * len(rows)
    text = (template % tuple(rows.ravel().tolist())).replace("nan", "n/a")
    with write_atomically(table_path) as temporary_path:
        temporary_path.write_bytes(gzip.compress(text.encode(), compresslevel=6, mtime=0))
    sidecar = {
        "TaskName": re.findall(r"_task-([^_]+)", stem.name)[0],
        "PhysioType": "eyetrack",
        "RecordedEye": eye,
        "SamplingFrequency": rate_hz,
        "StartTime": 0,
        "Columns": ["timestamp", "x_coordinate", "y_coordinate"],
        "timestamp": {"Description": "Time since the first sample.", "Units": "s"},
    }
    write_json(append_suffix(physio_stem, ".json"), sidecar | dict(fields))
    return table_path


def write_stimulus_presentation(stem: Path, duration_s: float, screen: Mapping[str, Any]) -> None:
    """Write `screen` to the sidecar of the events table, as BIDS requires for gaze in screen coordinates.

    If there is no events table, one is created with a single event that spans the recording.
    """
    events_path = append_suffix(stem, "_events.tsv")
    if not events_path.exists():
        write_text(events_path, f"onset\tduration\n0\t{duration_s:.6f}\n")
    write_json(events_path.with_suffix(".json"), {"StimulusPresentation": screen})


def _build_entity_labels(recordings: Sequence[Recording], column: str) -> list[str]:
    """Return each recording's `column` as a BIDS label, which allows only ASCII letters and digits.

    Raises InputError if two different values give the same label, ignoring case.
    """
    value_by_label: dict[str, str] = {}
    labels = []
    for value in unify_spellings([getattr(recording, column) for recording in recordings]):
        label = _reduce_to_label(value)
        if value and not label:
            raise InputError(f'{column} "{value}" has no Latin letter or digit, which BIDS requires; rename it.')
        first_value = value_by_label.setdefault(label.lower(), value)
        if first_value != value:
            raise InputError(
                f'the {column} labels "{first_value}" and "{value}" are both "{label}" in BIDS; rename one.'
            )
        labels.append(label)
    return labels


def _build_task_labels(recordings: Sequence[Recording]) -> list[str]:
    """Return each recording's stimulus as a BIDS label.

    An experiment's stimulus can be any text, such as HTML or "+". If its letters and digits do not identify it within
    `_MAX_TASK_CHARS`, the label is the start of its name and a hash.
    """
    stimuli = unify_spellings([recording.stimulus for recording in recordings])
    labels = {stimulus: _reduce_to_label(stimulus) for stimulus in stimuli}
    label_counts = Counter(label.lower() for label in labels.values())
    for stimulus, label in labels.items():
        is_identifying = 0 < len(label) <= _MAX_TASK_CHARS and label_counts[label.lower()] == 1
        if stimulus and not is_identifying:
            digest = sha256(stimulus.encode(errors="replace")).hexdigest()
            labels[stimulus] = _reduce_to_label(extract_stimulus_name(stimulus))[:24] + digest[:8]
    return [labels[stimulus] for stimulus in stimuli]


def _reduce_to_label(value: str) -> str:
    return re.sub(r"\A(sub|ses|task)-|[^0-9A-Za-z]", "", unicodedata.normalize("NFKD", value))


def _number_runs(stems: list[Path]) -> list[Path]:
    """Append `_run-1`, `_run-2`, ... to the stems that occur more than once."""
    total_counts = Counter(stems)
    run_numbers = Counter[Path]()
    numbered_stems = []
    for stem in stems:
        run_numbers[stem] += 1
        numbered_stems.append(append_suffix(stem, f"_run-{run_numbers[stem]}") if total_counts[stem] > 1 else stem)
    return numbered_stems

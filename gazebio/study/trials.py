"""The recordings in a third-party file that contains several trials: jsPsych's data, or BeGaze's export."""

from dataclasses import replace
from typing import Any

from gazebio.errors import InputError
from gazebio.io.importers.begaze import is_begaze_export, list_begaze_trials
from gazebio.io.importers.jspsych import TRIAL_INDEX_COLUMN, list_trials
from gazebio.io.labels import normalize_label
from gazebio.io.manifest import LABEL_COLUMNS, Recording
from gazebio.io.table_format import TableFormat

#: The cells of each trial by column, by the trial's index.
type _Trials = dict[int, dict[str, str]]


def list_trial_recordings(recording: Recording, table: TableFormat) -> list[Recording]:
    """Return a recording for each trial with gaze, or for those that the manifest or `table.trial` selects.

    A file without trials is one recording.
    """
    if table.layout == "jspsych":
        recording.check_file_exists()
        trials = {index: row.cells for index, row in list_trials(recording.path).items()}
    elif recording.path.is_file() and is_begaze_export(recording.path, table):
        trials = list_begaze_trials(recording.path)
        if len(trials) == 1:
            return [_build_trial_recording(recording, None, trials[1])]
        trials = _select_by_labels(recording, trials)
    else:
        return [recording]
    trials = _select_by_index(recording, trials, table)
    return [_build_trial_recording(recording, index, cells) for index, cells in trials.items()]


def _select_by_index(recording: Recording, trials: _Trials, table: TableFormat) -> _Trials:
    selected_index = recording.extra.get(TRIAL_INDEX_COLUMN) or ("" if table.trial is None else str(table.trial))
    if selected_index:
        trials = {index: cells for index, cells in trials.items() if str(index) == selected_index}
    if not trials:
        location = recording.location or recording.name
        raise InputError(f"{location}: no trial with gaze has the {TRIAL_INDEX_COLUMN} {selected_index}.")
    return trials


def _select_by_labels(recording: Recording, trials: _Trials) -> _Trials:
    """Return the trials with the manifest's subject and stimulus, where the file has several, which must not merge."""
    for column in ("subject", "stimulus"):
        label = getattr(recording, column)
        file_labels = {index: cells.get(column, "") for index, cells in trials.items()}
        choices = list(dict.fromkeys(file_labels.values()))
        if not label or len(choices) == 1:
            continue
        trials = {
            index: trials[index] for index in trials if normalize_label(file_labels[index]) == normalize_label(label)
        }
        if not trials:
            raise InputError(
                f'{recording.location}: no trial of "{recording.name}" has the {column} "{label}"; '
                f"leave the cell empty, or choose from: {', '.join(choices[:10])}."
            )
    return trials


def _build_trial_recording(recording: Recording, trial: int | None, cells: dict[str, str]) -> Recording:
    """Return `recording` with the trial's `cells` as labels and extra columns. Non-empty manifest cells override."""
    trial_cells = {name: cell.strip() for name, cell in cells.items() if not name.startswith("webgazer_")}
    labels: dict[str, Any] = {name: getattr(recording, name) or trial_cells.get(name, "") for name in LABEL_COLUMNS}
    trial_extra = {name: cell for name, cell in trial_cells.items() if name not in LABEL_COLUMNS}
    manifest_extra = {name: cell for name, cell in recording.extra.items() if cell}
    return replace(recording, **labels, extra=recording.extra | trial_extra | manifest_extra, trial=trial)

import numpy as np
import pytest

from gazebio import Reader
from gazebio.errors import InputError
from gazebio.io.tracks import read_track
from tests.io.importers.test_third_party import assert_expected_events, get_gaze_px, load_preset, write_tsv

SMI = load_preset("smi")


def write_export(path, trials, eyes=("Left", "Right")):
    """Write 3 s for each (participant, stimulus), after a separator row. Gaze is wrong, not missing, in the blink.

    The header of a monocular export is in upper case.
    """
    header = ["RecordingTime [ms]", "Participant", "Stimulus", "Category Group"]
    for eye in eyes:
        header += [f"Category {eye}", f"Point of Regard {eye} X [px]", f"Point of Regard {eye} Y [px]"]
    rows = [header if len(eyes) > 1 else [name.upper() for name in header]]
    for index, labels in enumerate(trials):
        start_ms = 9000 * (index % 2)
        rows.append([start_ms, *labels, "Information", *["Separator", "-", "-"] * len(eyes)])
        for time_ms in range(0, 3000, 4):
            cells = ["Blink", 900, 1000] if 2000 <= time_ms < 2150 else ["Fixation", *get_gaze_px(time_ms)]
            rows.append([start_ms + time_ms, *labels, "Eye", *cells * len(eyes)])
    return write_tsv(path, rows)


@pytest.mark.parametrize(
    ("eyes", "expected_eye"), [(["Left", "Right"], "cyclopean"), (["Right"], "right"), (["Binocular"], "cyclopean")]
)
def test_smi_preset_reads_a_begaze_export(tmp_path, eyes, expected_eye):
    track = read_track(write_export(tmp_path / "a.txt", [("p1", "cats.jpg")], eyes), table=SMI)
    assert len(track) == 750
    assert track.meta["eye"] == expected_eye
    assert_expected_events(track)


def test_each_trial_of_each_participant_is_a_recording(tmp_path):
    trials = [("p1", "cats.jpg"), ("p1", "dogs.jpg"), ("p2", "cats.jpg")]
    path = write_export(tmp_path / "a.txt", trials)
    reader = Reader(table=SMI)
    results = list(reader.load_tracks(reader.list_recordings(tmp_path)))
    assert [(result.recording.subject, result.recording.stimulus) for result in results] == trials
    for result in results:
        np.testing.assert_allclose(result.unwrap().timestamp_s, np.arange(750) * 0.004)
    with pytest.raises(InputError, match="trials 1 to 3"):
        read_track(path, table=SMI)


def test_manifest_labels_select_trials_instead_of_relabelling_them(tmp_path):
    write_export(tmp_path / "a.txt", [("p1", "cats.jpg"), ("p2", "dogs.jpg")])
    manifest = write_tsv(tmp_path / "study.tsv", [["path", "subject"], ["a.txt", "P2"], ["a.txt", "p3"]])
    selected, absent = Reader(table=SMI).list_recordings(manifest)
    assert (selected.recording.trial, selected.recording.stimulus) == (2, "dogs.jpg")
    assert "choose from: p1, p2" in absent.error


def test_export_that_is_read_without_a_preset_names_the_preset(tmp_path):
    with pytest.raises(InputError, match="table=smi"):
        read_track(write_export(tmp_path / "a.txt", [("p1", "cats.jpg")]))

import csv
import gzip
import json

import pytest

from gazebio import ExportSettings, Reader, SourceSettings, export, make_manifest
from gazebio.errors import InputError
from gazebio.io.importers.jspsych_rows import read_rows
from gazebio.io.tracks import read_track
from tests.io.importers.test_third_party import assert_expected_events, get_gaze_px, load_preset

JSPSYCH = load_preset("jspsych")
SAMPLES = [dict(zip("txy", (time_ms, *get_gaze_px(time_ms)), strict=True)) for time_ms in range(0, 3000, 10)]
TRIALS = [{"trial_index": 0, "response": None}, {"trial_index": 1, "subject": 7, "webgazer_data": SAMPLES}]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.mark.parametrize(("name", "data"), [("a.json", TRIALS), ("a.txt", {"trials": TRIALS}), ("a.json.gz", TRIALS)])
def test_json_is_found_in_a_directory_and_read(tmp_path, name, data):
    content = json.dumps(data, indent=2).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    (tmp_path / "settings.json").write_text('{"volume": 3}')
    reader = Reader(table=JSPSYCH)
    (result,) = reader.load_tracks(reader.list_recordings(tmp_path))
    assert (result.recording.subject, result.recording.trial) == ("7", 1)
    assert_expected_events(result.unwrap(), has_blink=False)


def test_generated_manifest_lists_jspsych_json_but_not_metadata(tmp_path):
    (tmp_path / "p1.json").write_text(json.dumps(TRIALS))
    (tmp_path / "p2.json").write_text('{"format_version": 1}')
    rows, _ = make_manifest(tmp_path, "{subject}.*", tmp_path / "study.csv")
    assert rows == [{"path": "p1.json", "subject": "p1"}]


@pytest.mark.parametrize(("content", "message"), [("[{}]\n[{}]", "line 2: invalid JSON"), ("[1]", "list of trials")])
def test_invalid_json_is_rejected(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=message):
        read_track(tmp_path / "a.json", table=JSPSYCH)


def test_only_an_unused_column_may_occur_twice(tmp_path):
    cells = [3, "a", json.dumps(SAMPLES), "b"]
    unused = write_csv(tmp_path / "a.csv", [["trial_index", "agent", "webgazer_data", "agent"], cells])
    assert_expected_events(read_track(unused, table=JSPSYCH), has_blink=False)
    used = write_csv(tmp_path / "b.csv", [["trial_index", "agent", "webgazer_data", "trial_index"], cells])
    with pytest.raises(InputError, match='two columns are named "trial_index"'):
        read_track(used, table=JSPSYCH)


def test_bids_export_gives_each_html_or_symbol_stimulus_its_own_task(tmp_path):
    prompt = "<p>" + "Look at the picture. " * 20
    stimuli = [prompt + "A</p>", prompt + "B</p>", "+", "<<><<", "A+", "A-", "cats"]
    rows = [[index, "p1", stimulus, json.dumps(SAMPLES[:10])] for index, stimulus in enumerate(stimuli)]
    path = write_csv(tmp_path / "a.csv", [["trial_index", "subject", "stimulus", "webgazer_data"], *rows])
    export(path, tmp_path / "bids", ExportSettings("bids"), sources=SourceSettings(table=JSPSYCH))
    sidecars = [json.loads(file.read_text()) for file in tmp_path.glob("bids/sub-p1/beh/*_physio.json")]
    tasks = {sidecar["TaskDescription"]: sidecar["TaskName"] for sidecar in sidecars}
    assert tasks.keys() == set(stimuli)
    assert len(set(tasks.values())) == len(stimuli)
    assert all(task.isalnum() for task in tasks.values())
    assert tasks["cats"] == "cats"
    assert tasks[stimuli[0]].startswith("Lookatthepicture")


def test_json_with_too_many_cells_is_rejected(tmp_path):
    path = tmp_path / "data.json"
    path.write_text(json.dumps([{f"key{index}": 0} for index in range(4097)]))  # 4097² exceeds 2²⁴
    with pytest.raises(InputError, match="16,777,216 cells"):
        read_rows(path, [])

"""Sessions through `record_session`, driven by a scripted page."""

import json
import shutil
import webbrowser
from types import SimpleNamespace

import numpy as np
import pytest

import gazebio
from gazebio import InputError, RecordSettings, Screen, record_session
from gazebio.cli.main import main
from gazebio.demo.portrait import PortraitRenderer
from gazebio.demo.recordings import render_frames
from gazebio.demo.viewers import VIEWERS, simulate_gaze
from gazebio.io.images import read_image, write_png
from gazebio.io.manifest import read_manifest
from gazebio.io.tables import read_table, write_table
from gazebio.io.video import read_frames
from gazebio.recorder.session import Session, Stimulus
from gazebio.recorder.stimuli import find_stimuli
from gazebio.recorder.study_directory import StudyDirectory
from tests.recorder.client import TIMEOUT_S, ScriptedPage, serve_session, start_thread
from tests.recorder.media import render_face

STIMULUS_RGB = (0, 90, 0)


def record_first_clip(url):
    with ScriptedPage(url) as page:
        page.request("consent")
        page.start_take()
        page.show_dots("calibration")
        assert page.show_clip(0) == {}


def render_viewer(name, seed):
    rng = np.random.default_rng(seed)
    gaze_deg, closure = simulate_gaze(VIEWERS[name], 2.4, rng)
    return list(render_frames(PortraitRenderer(), gaze_deg, np.zeros_like(closure), rng))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A recorded study of two subjects with two sessions each, beside its stimulus `green.png`."""
    directory = tmp_path_factory.mktemp("recorded")
    write_png(directory / "green.png", np.full((9, 16, 3), STIMULUS_RGB, np.uint8))
    for seed, (subject, session) in enumerate([("darter", 1), ("darter", 2), ("dweller", 1), ("dweller", 2)]):
        with (
            serve_session(directory / "green.png", directory / "study", subject, session) as (url, _),
            ScriptedPage(url) as page,
        ):
            page.complete_take(render_viewer(subject, seed))
    return directory / "study"


def test_heatmap_finds_the_screen_and_the_stimulus(study, tmp_path):
    assert main(["heatmap", str(study), "-o", str(tmp_path)]) == 0
    red, green, blue = np.median(read_image(tmp_path / "green.pooled.png", colour=True)[:720], axis=(0, 1))
    assert green > max(red, blue)


def test_track_manifest_is_calibrated_and_evaluated_without_settings(study, tmp_path):
    results = gazebio.summarise(study / "tracked.csv", tmp_path / "tables")
    assert [result.unwrap()["calibration_targets"] for result in results] == [9] * 4
    assert len(gazebio.evaluate(study / "tracked.csv", tmp_path / "report").probes) == 4


def test_csv_export_stays_uncalibrated(study, tmp_path):
    exported = gazebio.export(study / "tracked.csv", tmp_path)[0]
    recording = exported.recording
    track = gazebio.read_track(recording.path).select_time_range(recording.start_s, recording.end_s, recording.path)
    [path] = exported.unwrap()
    np.testing.assert_allclose(gazebio.read_track(path).gaze_deg, track.gaze_deg, atol=0.01)


def test_gallery_names_the_viewer_and_ignores_the_subject_label(study, tmp_path):
    gazebio.enroll(study, tmp_path / "viewers.gallery")
    arguments = (study.parent / "green.png", tmp_path / "probe", "darter")
    with serve_session(*arguments, gallery=tmp_path / "viewers.gallery") as (url, result), ScriptedPage(url) as page:
        report = page.complete_take(render_viewer("dweller", 3))
    assert result.result(TIMEOUT_S).match.match == "dweller"
    assert "dweller" in report["results"]["Viewer"]


def test_existing_session_is_not_overwritten(study):
    with pytest.raises(InputError, match='already has session "1" of subject "Darter"'):
        record_session(study.parent / "green.png", study, "Darter", "1")
    with pytest.raises(InputError, match="is complete"):
        record_session(study.parent / "green.png", study, "darter", "1", resume=True)


def test_presented_stimulus_and_screen_cannot_change(study, tmp_path):
    write_png(tmp_path / "green.png", np.zeros((9, 16), np.uint8))
    with pytest.raises(InputError, match='showed another stimulus as "green"'):
        record_session(tmp_path / "green.png", study, "new")
    with pytest.raises(InputError, match=r"other screen\.\* settings"):
        record_session(study.parent / "green.png", study, "new", screen=Screen(1600, 900, diagonal_in=27))
    with serve_session(study / "presented", study, "new") as (url, _), ScriptedPage(url) as page:
        assert page.request("describe")["has_screen"]
        page.request("consent")
        assert "the study's has 1600 × 900" in page.start_take(screen_width_px=1200)["error"]


def test_foreign_manifest_is_not_replaced(stimuli, tmp_path):
    (tmp_path / "study.csv").write_text("path\nmine.mp4\n")
    with pytest.raises(InputError, match="was not written by `gazebio record`"):
        record_session(stimuli, tmp_path, "p01")


def test_foreign_file_among_the_presented_stimuli_is_not_replaced(stimuli, tmp_path):
    study = StudyDirectory(tmp_path / "study")
    study.store_screen(Screen())
    study.stimulus_directory.mkdir()
    (study.stimulus_directory / "first.png").write_bytes(b"original")
    with pytest.raises(InputError, match=r"first\.png was not written by `gazebio record`"):
        study.store_stimulus(*find_stimuli(stimuli / "first.png", []))
    assert (study.stimulus_directory / "first.png").read_bytes() == b"original"


def test_keyboard_interrupt_keeps_the_clip_and_resume_presents_the_rest(stimuli, tmp_path):
    study = tmp_path / "study"
    page = None

    def record_and_interrupt(url):
        nonlocal page
        page = ScriptedPage(url).__enter__()
        page.request("consent")
        page.start_take()
        page.show_clip(0)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record_session(stimuli, study, "p01", "1", open_url=record_and_interrupt)
    page.__exit__()
    [first_row] = read_manifest(study / "study.csv")
    assert len(list(read_frames(first_row.path))) == 6
    write_table(study / "study.csv", [first_row.manifest_row | {"notes": "wore glasses"}])

    with serve_session(stimuli, study, "p01", "1", resume=True) as (url, _), ScriptedPage(url) as page:
        assert page.complete_take()["results"]["Clips saved"] == "2"
    rows = read_manifest(study / "study.csv")
    assert [row.path.name for row in rows] == ["p01_1_take1.webm", "p01_1_take2.webm"]
    assert {row.stimulus for row in rows} == {"first", "second"}
    assert [row.extra["notes"] for row in rows] == ["wore glasses", ""]
    assert all(row.path.is_file() for row in read_manifest(study / "tracked.csv"))


def test_repeat_supersedes_rows_and_keeps_the_first_video(stimuli, tmp_path):
    study = tmp_path / "study"
    with serve_session(stimuli, study, "p01", "1") as (url, _):
        with ScriptedPage(url) as page:
            page.complete_take()
            page.request("repeat")
        record_first_clip(url)
    assert [row.path.name for row in read_manifest(study / "study.csv")] == ["p01_1_take1.webm", "p01_1_take2.webm"]
    [superseded] = read_manifest(study / "superseded.csv")
    assert superseded.path.name == "p01_1_take1.webm"
    assert float(superseded.extra["validation_deg"]) < 4


def test_second_tab_cannot_disturb_a_take(stimuli, tmp_path):
    with serve_session(stimuli, tmp_path / "study", "p01") as (url, _), ScriptedPage(url) as page:
        page.request("consent")
        page.start_take()
        for send_request in (ScriptedPage.start_take, lambda other: other.request("finish")):
            with ScriptedPage(url) as other_page:
                assert "another tab" in send_request(other_page)["error"]
        assert page.show_clip(0) == {}


def test_row_is_not_written_before_its_frames(stimuli, tmp_path):
    with serve_session(stimuli, tmp_path / "study", "p01") as (url, _), ScriptedPage(url) as page:
        page.request("consent")
        page.start_take()
        page.send_frames([render_face()] * 3)
        reply = page.request("clip", index=0, start_s=0, end_s=5, left_fullscreen=False, tab_hidden=False)
    assert "before end_s=5" in reply["error"]
    assert not (tmp_path / "study/study.csv").exists()


def test_full_disk_is_reported_before_the_take(stimuli, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with serve_session(stimuli, tmp_path / "study", "p01") as (url, _), ScriptedPage(url) as page:
        page.request("consent")
        error = page.start_take()["error"]
    assert "is full" in error
    assert "needs 3 MB" in error  # 33 s at 6 bits a second for each of 352 x 320 pixels


def test_order_depends_only_on_seed_subject_and_session(tmp_path):
    stimuli = [Stimulus(label, tmp_path) for label in "abcdefghij"]

    def get_order(subject="p01", session="1", seed=0, stimuli=stimuli):
        state = Session(StudyDirectory(tmp_path), subject, session, stimuli, RecordSettings(seed=seed), "")
        return "".join(stimulus.label for stimulus in state.stimuli)

    assert get_order() == get_order(stimuli=stimuli[::-1])
    assert len({get_order(), get_order(subject="p02"), get_order(session="2"), get_order(seed=1)}) == 4


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"subject": " "}, "non-empty label"),
        ({"session": "a\nb"}, "control characters"),
        ({"port": 70_000}, "port=70000"),
        ({"consent": "missing.txt"}, "missing.txt"),
        ({"gallery": "missing.gallery"}, "missing.gallery"),
    ],
)
def test_invalid_argument_creates_nothing(stimuli, tmp_path, options, expected):
    with pytest.raises(InputError, match=expected):
        record_session(stimuli, tmp_path / "study", **({"subject": "p01"} | options))
    assert not (tmp_path / "study").exists()


def test_command_without_arguments_records_the_generated_clip(tmp_path, monkeypatch, capsys):
    def complete_session(url):
        with ScriptedPage(url) as page:
            page.complete_take()

    urls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(webbrowser, "open", lambda url: (urls.append(url), start_thread(lambda: complete_session(url))))
    assert main(["record"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [*urls, "Clips saved: 1"]
    assert lines[2].startswith("Validation error: ")

    study = tmp_path / "gazebio-study"
    [row] = read_table(study / "study.csv").rows
    assert (row.cells["subject"], row.cells["stimulus"]) == ("guest", "example")
    first_frame, last_frame = (next(read_frames(study / "presented/example.mp4", start_s=time_s)) for time_s in (0, 19))
    assert (first_frame.luma != last_frame.luma).any()
    [log_path] = study.glob("recordings/*.take.json")
    assert "Your webcam" in json.loads(log_path.read_text())["consent_text"]

"""End-to-end tests of the page, in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from gazebio import RecordSettings, Screen, summarise, track_video
from gazebio.demo.recordings import FRAME_SIZE
from gazebio.io.images import write_png
from gazebio.io.manifest import read_manifest
from gazebio.io.targets import read_targets
from gazebio.io.video import read_frames
from gazebio.study.metadata import read_study_metadata
from tests.recorder.browser import (
    STRIP_HEIGHT_PX,
    VIEWPORT,
    give_consent,
    install_canvas_camera,
    launch_chromium,
    start_take,
    wait_for_section,
)
from tests.recorder.client import TIMEOUT_S, serve_session
from tests.recorder.media import RATE_HZ, read_binary_code, render_face, write_numbered_clip

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH; .ci/run installs it")

FAST_SETTINGS = RecordSettings(dot_s=0.02, image_s=0.5, cross_s=0.02)
SCREEN = Screen(VIEWPORT["width"], VIEWPORT["height"], diagonal_in=15.6)
MARKUP = '<img src="x" onerror="document.title = 1"><b>text</b>'
#: Stops the clip with `holdIndex` at its first frame, so that a test acts during it however slow the machine is.
HOLD_CLIP_SCRIPT = """
const play = HTMLMediaElement.prototype.play;
HTMLMediaElement.prototype.play = function () {
  if (this.src.endsWith(`/stimuli/${window.holdIndex}`)) this.playbackRate = 0;
  return play.call(this);
};
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (constraints) => (window.cameraStream = await getUserMedia(constraints));
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with sync_playwright() as playwright:
        yield launch_chromium(playwright, CHROMIUM, tmp_path_factory.mktemp("camera"))


def open_page(browser, permissions=("camera",)):
    context = browser.new_context(viewport=VIEWPORT, permissions=permissions)
    context.set_default_timeout(1000 * TIMEOUT_S)
    return context.new_page()


@pytest.fixture
def page(browser):
    page = open_page(browser)
    page.add_init_script(HOLD_CLIP_SCRIPT)
    yield page
    page.context.close()


@pytest.fixture
def clips(tmp_path):
    (tmp_path / "clips").mkdir()
    return [write_numbered_clip(tmp_path / "clips" / f"{name}.mp4", 0.3, "h264") for name in "ab"]


def run_until_clip(page, url, clip_index):
    page.goto(url)
    page.evaluate(f"window.holdIndex = {clip_index}")
    give_consent(page)
    start_take(page)
    page.wait_for_selector(f"video[src='stimuli/{clip_index}'], #failure:visible")


@pytest.fixture(scope="module")
def completed(browser, tmp_path_factory):
    """The observations of one complete session, with an MPEG-2 clip and an image."""
    directory = tmp_path_factory.mktemp("completed")
    write_png(directory / "stimuli/portrait.png", render_face())
    write_numbered_clip(directory / "stimuli/numbers.mpg", 2, audio_codec="mp2")
    (directory / "consent.txt").write_text(MARKUP)
    study = directory / "study"
    settings = RecordSettings(dot_s=0.2, image_s=1, cross_s=0.1)
    observed = {"study": study, "request_urls": []}

    page = open_page(browser)
    install_canvas_camera(page)
    page.on("request", lambda request: observed["request_urls"].append(request.url))
    with serve_session(directory / "stimuli", study, MARKUP, "1", settings, consent=directory / "consent.txt") as (
        url,
        result,
    ):
        page.goto(url)
        observed["consent_text"] = wait_for_section(page, "consent")
        give_consent(page)
        observed["checks"] = start_take(page, diagonal_in=15.6)
        observed["result_text"] = wait_for_section(page, "result")
        observed["image_onsets_ms"] = page.evaluate("imageOnsetsMs")
        page.keyboard.press("Enter")
        wait_for_section(page, "closed")
        page.context.close()
        return observed | {"url": url, "result": result.result(TIMEOUT_S)}


def test_session_writes_manifest_targets_and_screen(completed):
    study = completed["study"]
    rows = read_manifest(study / "study.csv")
    assert sorted(row.stimulus for row in rows) == ["numbers", "portrait"]
    assert {(row.subject, row.session, row.extra["left_fullscreen"], row.extra["tab_hidden"]) for row in rows} == {
        (MARKUP, "1", "0", "0")
    }
    targets = read_targets(study / rows[0].extra["targets"])
    assert set(map(tuple, targets.points_px)) == {(x, y) for x in (80, 400, 720) for y in (45, 225, 405)}
    assert targets.end_s.max() < rows[0].start_s < rows[0].end_s < rows[1].start_s
    assert read_study_metadata(study).screen == SCREEN
    assert completed["checks"] == ["Face found", "Eyes large enough", "Eyes well lit"]


def test_validation_error_is_small_for_a_face_that_follows_the_dots(completed):
    error_deg = completed["result"].validation_deg
    assert error_deg < 4  # gaze that stays at the centre is off by more than 10 degrees
    assert f"{error_deg:.1f}°" in completed["result_text"]


def read_filmed_clocks(study, stimulus):
    """Return the row of `stimulus`, and each frame's timestamp, filmed page clock and filmed clip frame number."""
    [row] = [row for row in read_manifest(study / "study.csv") if row.stimulus == stimulus]
    clock_top = FRAME_SIZE[1]
    clip_top = clock_top + STRIP_HEIGHT_PX
    readings = [
        (frame.timestamp_s, read_binary_code(frame.luma[clock_top:clip_top]), read_binary_code(frame.luma[clip_top:]))
        for frame in read_frames(row.path)
    ]
    return row, *np.array(readings).T


def test_image_start_is_within_two_frames_of_the_filmed_clock(completed):
    row, times_s, clock_ms, _ = read_filmed_clocks(completed["study"], "portrait")
    video_origin_s = np.median(clock_ms / 1000 - times_s)
    [onset_ms] = completed["image_onsets_ms"]
    error_s = row.start_s - (onset_ms / 1000 - video_origin_s)
    print(f"Start error of the image: {1000 * error_s:.0f} ms")
    assert abs(error_s) < 2 / RATE_HZ


def test_clip_start_is_within_two_frames_of_the_filmed_clock(completed):
    row, times_s, _, frame_numbers = read_filmed_clocks(completed["study"], "numbers")
    playing_mask = (frame_numbers > 1) & (frame_numbers < 2 * RATE_HZ)
    shown_count = len(set(frame_numbers[playing_mask]))
    assert shown_count, "the clip did not play"
    if shown_count < RATE_HZ:
        pytest.skip(f"the machine showed {shown_count} of 58 frames; below half, they are too stale to time the clip")
    # The clip's frame n is on the screen from (n - 1) / RATE_HZ to n / RATE_HZ.
    error_s = row.start_s - np.median((times_s - (frame_numbers - 0.5) / RATE_HZ)[playing_mask])
    print(f"Start error of the clip: {1000 * error_s:.0f} ms")
    assert abs(error_s) < 2 / RATE_HZ


def test_names_and_consent_stay_text_and_nothing_else_is_loaded(completed):
    assert completed["consent_text"].count(MARKUP) == 2
    assert len(completed["request_urls"]) > 5
    assert all(url.startswith(completed["url"]) for url in completed["request_urls"])


def test_recorded_directory_is_summarised_without_settings(completed, tmp_path):
    results = summarise(completed["study"], tmp_path)
    assert [result.unwrap()["calibration_targets"] for result in results] == [9, 9]


@pytest.mark.parametrize("interruption", ["reload", "unplug"])
def test_interruption_keeps_finished_clip_and_leaves_the_other_pending(page, clips, tmp_path, interruption):
    with serve_session(clips, tmp_path / "study", "p01", "1", FAST_SETTINGS, screen=SCREEN) as (url, _):
        run_until_clip(page, url, 1)
        assert not page.is_visible("#preview")
        if interruption == "reload":
            page.reload()
        else:
            page.evaluate("cameraStream.getVideoTracks()[0].dispatchEvent(new Event('ended'))")
            assert "camera was disconnected" in wait_for_section(page, "failure")
            page.keyboard.press("Enter")
        page.wait_for_selector("#camera-continue:focus").press("Enter")
        assert "1 remaining clip" in wait_for_section(page, "instructions")

    [row] = read_manifest(tmp_path / "study/study.csv")
    track = track_video(row.path)
    assert track.timestamp_s[-1] > row.end_s
    assert track.columns["success"].mean() > 0.9


def test_leaving_full_screen_and_hiding_the_tab_are_recorded_on_the_row(page, clips, tmp_path):
    page.add_init_script("delete window.MediaStreamTrackProcessor")  # the capture path of Firefox and Safari
    with serve_session(clips, tmp_path / "study", "p01", "1", FAST_SETTINGS, screen=SCREEN) as (url, _):
        run_until_clip(page, url, 0)
        # Headless Chromium never hides a tab.
        page.evaluate("""async () => {
          await document.exitFullscreen();
          Object.defineProperty(document, "hidden", { value: true, configurable: true });
          document.dispatchEvent(new Event("visibilitychange"));
          delete document.hidden;
          document.querySelector(".stimulus").playbackRate = 1;
        }""")
        wait_for_section(page, "paused")
        page.keyboard.press("Enter")
        assert "during 1 of 2 clips" in wait_for_section(page, "result")

        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.wait_for_selector("#camera-continue:focus").press("Enter")
        assert "Watch 2 clips" in wait_for_section(page, "instructions")

    rows = read_manifest(tmp_path / "study/study.csv")
    assert [(row.extra["left_fullscreen"], row.extra["tab_hidden"]) for row in rows] == [("1", "1"), ("0", "0")]


def test_denied_camera_is_explained(browser, stimuli, tmp_path):
    page = open_page(browser, permissions=())
    with serve_session(stimuli, tmp_path / "study", "p01") as (url, _):
        page.goto(url)
        give_consent(page)
        assert "Camera access was denied" in wait_for_section(page, "failure")
    page.context.close()


def test_unplayable_clip_is_reported_before_consent(page, clips, tmp_path):
    with serve_session(clips, tmp_path / "study", "p01") as (url, _):
        (tmp_path / "study/presented/b.mp4").write_bytes(b"not a video")
        page.goto(url)
        assert 'cannot play the stimulus "b"' in wait_for_section(page, "failure")


def test_declining_never_opens_the_camera(page, stimuli, tmp_path):
    with serve_session(stimuli, tmp_path / "study", "p01") as (url, result):
        page.goto(url)
        wait_for_section(page, "consent")
        for key in ("Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        wait_for_section(page, "closed")
        assert "declined" in result.result(TIMEOUT_S).problems[0]
    assert page.evaluate("window.cameraStream") is None
    assert not (tmp_path / "study/recordings").exists()

"""Driving the page of `gazebio record` in headless Chromium, by keyboard."""

import base64
import io
import json
from itertools import product
from pathlib import Path

import av
from PIL import Image

from gazebio.demo.recordings import FRAME_SIZE
from tests.recorder.media import CODE_BITS, RATE_HZ, render_face

VIEWPORT = {"width": 800, "height": 450}
STRIP_HEIGHT_PX = 16


def launch_chromium(playwright, executable, camera_directory):
    """Return a browser whose camera device plays a drawn face."""
    camera_path = camera_directory / "camera.y4m"
    with av.open(camera_path, "w") as container:
        stream = container.add_stream("wrapped_avframe", RATE_HZ, width=FRAME_SIZE[0], height=FRAME_SIZE[1])
        container.mux(stream.encode(av.VideoFrame.from_ndarray(render_face(), format="rgb24")))
    arguments = [
        "--disable-gpu",
        "--disable-quic",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_path}",
    ]
    return playwright.chromium.launch(executable_path=executable, args=arguments)


def install_canvas_camera(page):
    """Replace the camera of `page` with fake_camera.js."""
    faces = {}
    for x, y in [*product((10, 50, 90), repeat=2), *product((25, 75), repeat=2)]:
        jpeg = io.BytesIO()
        Image.fromarray(render_face(x / 100, y / 100)).save(jpeg, "JPEG", quality=95)
        faces[f"{x},{y}"] = base64.b64encode(jpeg.getvalue()).decode()
    width, height = FRAME_SIZE
    options = {
        "faces": faces,
        "width": width,
        "faceHeight": height,
        "stripHeight": STRIP_HEIGHT_PX,
        "clockBits": CODE_BITS,
    }
    page.add_init_script(f"({Path(__file__).with_name('fake_camera.js').read_text()})({json.dumps(options)})")


def wait_for_section(page, section_id):
    """Wait until the section `section_id` is shown, and return its text. An unexpected failure section raises."""
    section = page.wait_for_selector(f"#{section_id}:visible, #failure:visible")
    assert section.get_attribute("id") == section_id, section.inner_text()
    return section.inner_text()


def give_consent(page):
    wait_for_section(page, "consent")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")


def start_take(page, diagonal_in=None):
    """Go from the camera check to full screen, and return the check's lines."""
    wait_for_section(page, "camera-check")
    page.wait_for_selector("#camera-continue:focus, #failure:visible")
    checks = page.locator("#checks li").all_inner_texts()
    page.keyboard.press("Enter")
    if diagonal_in:
        wait_for_section(page, "screen-size")
        page.keyboard.type(str(diagonal_in))
        page.keyboard.press("Enter")
    wait_for_section(page, "instructions")
    page.keyboard.press("Enter")
    return checks

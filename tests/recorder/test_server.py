import io
import socket
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import aiohttp
import pytest
from PIL import Image

from gazebio import InputError, record_session
from gazebio.io.images import write_png
from gazebio.recorder.connection import BINARY_HEADER, JPEG_STILL, KEYFRAME
from gazebio.recorder.server import MAX_MESSAGE_BYTES
from tests.recorder.client import ScriptedPage, serve_session
from tests.recorder.media import render_face

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    write_png(directory / "face.png", render_face())
    with serve_session(directory / "face.png", directory / "study", "p01") as (url, _):
        yield url


def send_request(url, path, headers=None, method="GET"):
    """Return the response to `path`, in which "{token}" is replaced, from the server of `url`."""
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.hostname, parts.port)) as connection:
        connection.request(method, path.format(token=parts.path.strip("/")), headers=headers or {})
        return connection.getresponse()


def test_page_is_served_on_loopback_with_a_restrictive_policy(url):
    assert urlsplit(url).hostname == "127.0.0.1"
    response = send_request(url, "/{token}/")
    assert response.status == 200
    assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    assert send_request(url, "/{token}/stimuli/0").headers["Content-Type"] == "image/png"


@pytest.mark.parametrize("path", ["/", "/main.js", "/wrong/", "/wrong/stimuli/0", "/{token}x/", "/%C3%A9/"])
def test_request_without_the_token_is_forbidden(url, path):
    assert send_request(url, path).status == 403


@pytest.mark.parametrize(
    "headers", [{"Host": "other.invalid"}, {"Origin": "http://other.invalid"}, {"Origin": "null"}], ids=str
)
def test_foreign_host_or_origin_is_forbidden(url, headers):
    assert send_request(url, "/{token}/", headers).status == 403
    assert send_request(url, "/{token}/socket", WEBSOCKET_HEADERS | headers).status == 403
    assert send_request(url, "/{token}/socket", WEBSOCKET_HEADERS).status == 101


@pytest.mark.parametrize(
    "path", ["stimuli/1", "stimuli/-1", "stimuli/../../study.gazebio.json", "..", "../server.py", "..%2Fserver.py"]
)
def test_only_page_files_and_stimuli_are_served(url, path):
    assert send_request(url, "/{token}/" + path).status == 404


def test_no_route_accepts_a_body(url):
    assert send_request(url, "/{token}/", method="POST").status == 405


def test_oversized_message_closes_the_socket(url):
    with ScriptedPage(url) as page:
        page.send_bytes(bytes(MAX_MESSAGE_BYTES + 1))
        assert page.receive().type is not aiohttp.WSMsgType.TEXT


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (b"\0", "without data"),
        (BINARY_HEADER.pack(JPEG_STILL, 0) + b"text", "not a valid JPEG"),
        (BINARY_HEADER.pack(KEYFRAME, 0) + b"frame", "has not started a take"),
    ],
)
def test_invalid_binary_message_is_rejected(url, message, expected):
    with ScriptedPage(url) as page:
        page.send_bytes(message)
        assert expected in page.receive().json()["error"]


def test_invalid_request_is_rejected(url):
    with ScriptedPage(url) as page:
        assert "invalid request" in page.start_take(screen_width_px=-1)["error"]


def test_take_requires_consent(url):
    with ScriptedPage(url) as page:
        assert "requires the subject's consent" in page.start_take()["error"]


def test_still_image_is_checked(url):
    jpeg = io.BytesIO()
    Image.fromarray(render_face()).save(jpeg, "JPEG")
    with ScriptedPage(url) as page:
        page.send_bytes(BINARY_HEADER.pack(JPEG_STILL, 0) + jpeg.getvalue())
        assert [check["passed"] for check in page.receive().json()["checks"]] == [True] * 3


def test_used_port_is_reported(stimuli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(InputError, match="is not available"):
        record_session(stimuli, tmp_path / "study", "p01", port=listener.getsockname()[1])

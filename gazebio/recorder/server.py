"""The HTTP server of one session. It listens on loopback, and serves only the page, the stimuli and the WebSocket."""

import asyncio
import secrets
import socket
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, Self

from aiohttp import WSCloseCode, web
from aiohttp.typedefs import Handler

from gazebio.errors import InputError
from gazebio.recorder.camera_check import CameraChecker
from gazebio.recorder.connection import PageConnection, Reply
from gazebio.recorder.session import Session

#: The limit of a WebSocket message, far above the size of a keyframe. No HTTP route reads a body.
MAX_MESSAGE_BYTES = 4 * 2**20

_LOOPBACK_ADDRESS = "127.0.0.1"
_PAGE_DIRECTORY = Path(__file__).with_name("page")
#: Windows takes MIME types from its registry, where that of JavaScript is often wrong.
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SHUTDOWN_TIMEOUT_S = 1.0
#: Windows delivers Ctrl-C only between waits.
_POLL_INTERVAL_S = 0.5


class SessionServer:
    """A context manager that serves `session` at `url`. A `port` of 0 selects a free one.

    Its event loop has its own thread, so the caller may have a running loop, as a notebook does, and Ctrl-C interrupts
    the caller and never a write.
    """

    def __init__(self, session: Session, camera_checker: CameraChecker, port: int = 0) -> None:
        try:
            self._listener = socket.create_server((_LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise InputError(f"port={port} is not available ({error.strerror}); choose another, or omit it.") from error
        port = self._listener.getsockname()[1]
        self._hosts = (f"{_LOOPBACK_ADDRESS}:{port}", f"localhost:{port}")
        self._token = secrets.token_urlsafe(24)
        self.url = f"http://{self._hosts[0]}/{self._token}/"

        self._session = session
        self._camera_checker = camera_checker
        self._sockets: set[web.WebSocketResponse] = set()
        #: A future to resolve with the final report, or None once the session has ended.
        self._events: SimpleQueue[Future[Reply] | None] = SimpleQueue()
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="gazebio-record", daemon=True)
        self._runner = web.AppRunner(self._build_application(), access_log=None, shutdown_timeout=_SHUTDOWN_TIMEOUT_S)

    def __enter__(self) -> Self:
        self._thread.start()
        self._run_in_loop(self._start())
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._run_in_loop(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._session.end_take()

    def wait_until_ended(self, build_report: Callable[[], Reply]) -> None:
        """Block until the subject ends the session. Each time that it is finished, call `build_report` for the page."""
        while True:
            with suppress(Empty):
                report_future = self._events.get(timeout=_POLL_INTERVAL_S)
                if report_future is None:
                    return
                report_future.set_result(build_report())

    def _run_in_loop(self, coroutine: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

    async def _stop(self) -> None:
        # Closing first lets the handlers finish. The runner would stop reading, and wait for them until its timeout.
        for page_socket in list(self._sockets):
            await page_socket.close(code=WSCloseCode.GOING_AWAY)
        await self._runner.cleanup()

    def _build_application(self) -> web.Application:
        application = web.Application(middlewares=[self._authorize_request], client_max_size=MAX_MESSAGE_BYTES)
        application.on_response_prepare.append(_add_response_headers)
        application.add_routes(
            [
                web.get("/{token}/socket", self._handle_socket),
                web.get("/{token}/stimuli/{index:[0-9]{1,6}}", self._get_stimulus),
                web.get("/{token}/{name:[a-z_.]*}", _get_page_file),
            ]
        )
        return application

    @web.middleware
    async def _authorize_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Reject DNS rebinding by `Host`, other sites by `Origin`, and other local users by the token."""
        host = request.headers.get("Host")
        token = request.raw_path.removeprefix("/").partition("/")[0]
        if (
            host not in self._hosts
            or request.headers.get("Origin") not in (None, f"http://{host}")
            or not (token.isascii() and secrets.compare_digest(token, self._token))
        ):
            raise web.HTTPForbidden(text="Open the URL that `gazebio record` printed.")
        return await handler(request)

    async def _get_stimulus(self, request: web.Request) -> web.StreamResponse:
        index = int(request.match_info["index"])
        if index >= len(self._session.stimuli):
            raise web.HTTPNotFound
        return web.FileResponse(self._session.stimuli[index].path)

    async def _handle_socket(self, request: web.Request) -> web.StreamResponse:
        page_socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False, timeout=_SHUTDOWN_TIMEOUT_S)
        await page_socket.prepare(request)
        connection = PageConnection(page_socket, self._session, self._camera_checker, self._request_report)
        self._sockets.add(page_socket)
        try:
            await connection.run()
        finally:
            self._sockets.discard(page_socket)
            if connection.ends_session:
                self._events.put(None)
        return page_socket

    def _request_report(self) -> Future[Reply]:
        future: Future[Reply] = Future()
        self._events.put(future)
        return future


async def _get_page_file(request: web.Request) -> web.StreamResponse:
    path = _PAGE_DIRECTORY / (request.match_info["name"] or "index.html")
    if path.suffix not in _CONTENT_TYPES or not path.is_file():
        raise web.HTTPNotFound
    return web.Response(body=path.read_bytes(), content_type=_CONTENT_TYPES[path.suffix], charset="utf-8")


async def _add_response_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_RESPONSE_HEADERS)

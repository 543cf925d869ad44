"""The WebSocket of one page.

Each JSON request, and each still image of the camera check, gets one JSON reply, in order. Video frames get none. A
reply with `error` ends the take and the connection; the page then offers a reload.
"""

import asyncio
import errno
import logging
import struct
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from aiohttp import WSMsgType, web
from PIL import Image
from pydantic import ValidationError

from gazebio.errors import InputError
from gazebio.recorder.camera_check import CameraChecker
from gazebio.recorder.messages import REQUEST_ADAPTER, Command, ReportFailure, Request, SaveClip, SaveDots, StartTake
from gazebio.recorder.session import Session

logger = logging.getLogger(__name__)

type Reply = dict[str, Any]

#: A binary message starts with its kind and a timestamp in milliseconds.
BINARY_HEADER = struct.Struct("<BI")
JPEG_STILL = 0
KEYFRAME = 1
DELTA_FRAME = 2
_MAX_STILL_PIXELS = 4096 * 4096


class PageConnection:
    """Applies the requests on `socket` to `session`. `request_report()` returns the future of the final report."""

    def __init__(
        self,
        socket: web.WebSocketResponse,
        session: Session,
        camera_checker: CameraChecker,
        request_report: Callable[[], Future[Reply]],
    ) -> None:
        #: Whether the command should exit once this connection is closed.
        self.ends_session = False
        self._socket = socket
        self._session = session
        self._camera_checker = camera_checker
        self._request_report = request_report
        self._is_recording = False

    async def run(self) -> None:
        """Handle requests until the page closes or one fails."""
        try:
            async for message in self._socket:
                if message.type is WSMsgType.BINARY:
                    reply = self._handle_binary(message.data)
                elif message.type is WSMsgType.TEXT:
                    reply = await self._handle_request(REQUEST_ADAPTER.validate_json(message.data))
                else:
                    raise InputError(f"The connection to the page failed ({message.data}).")
                if reply is not None:
                    await self._send_reply(reply)
        except (InputError, OSError, ValidationError) as error:
            description = self._describe_error(error)
            logger.error(description)
            await self._send_reply({"error": description})
        finally:
            if self._is_recording:
                self._end_take()
                logger.warning(
                    "The take ended early; finished clips are saved. Reopen the URL, or rerun with --resume."
                )

    async def _send_reply(self, reply: Reply) -> None:
        # The requests that a closed page had already sent must still be handled.
        with suppress(ConnectionError):
            await self._socket.send_json(reply)

    def _handle_binary(self, message: bytes) -> Reply | None:
        if len(message) <= BINARY_HEADER.size:
            raise InputError("The page sent a binary message without data.")
        kind, timestamp_ms = BINARY_HEADER.unpack_from(message)
        data = message[BINARY_HEADER.size :]
        if kind == JPEG_STILL:
            checks = self._camera_checker.check_frame(_decode_jpeg_luma(data))
            return {"checks": [check._asdict() for check in checks]}
        self._require_recording()
        self._session.write_frame(timestamp_ms, data, is_keyframe=kind == KEYFRAME)
        return None

    async def _handle_request(self, request: Request) -> Reply:
        match request:
            case Command(type="describe"):
                return self._session.describe()
            case Command(type="consent"):
                self._session.record_consent()
            case StartTake():
                bitrate = self._session.start_take(request)
                self._is_recording = True
                return {"bitrate": bitrate}
            case SaveDots():
                self._require_recording()
                self._session.save_dots(request)
            case SaveClip():
                self._require_recording()
                self._session.save_clip(request)
            case Command(type="finish"):
                self._end_take()
                self._session.require_no_take()
                self.ends_session = True
                return await asyncio.wrap_future(self._request_report())
            case Command(type="repeat"):
                self.ends_session = False
                self._session.restart()
            case Command(type="decline" | "close"):
                self._session.require_no_take()
                self.ends_session = True
            case ReportFailure():
                logger.error("The page reports: %s", "".join(filter(str.isprintable, request.text)))
        return {}

    def _require_recording(self) -> None:
        if not self._is_recording:
            raise InputError("This page has not started a take.")

    def _end_take(self) -> None:
        if self._is_recording:
            self._is_recording = False
            self._session.end_take()

    def _describe_error(self, error: Exception) -> str:
        directory = self._session.study.path
        if isinstance(error, ValidationError):
            return f"The page sent an invalid request ({error.errors()[0]['msg']})."
        if not isinstance(error, OSError):
            return str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"The disk of {directory} is full ({error.strerror}). Free some space, and try again."
        return f"Cannot write to {directory} ({error.strerror or error}). Fix that, and try again."


def _decode_jpeg_luma(data: bytes) -> np.ndarray:
    try:
        with Image.open(BytesIO(data), formats=["JPEG"]) as image:
            if image.width * image.height > _MAX_STILL_PIXELS:
                raise InputError(f"The camera image exceeds the limit of {_MAX_STILL_PIXELS:,} pixels.")
            return np.asarray(image.convert("L"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError("The page sent a camera image that is not a valid JPEG.") from error

"""The state of one subject's session, which outlives the page: a reload continues it in a new take."""

import errno
import math
import os
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from itertools import product
from pathlib import Path
from typing import Any

from gazebio import __version__
from gazebio.errors import InputError
from gazebio.io.files import write_json
from gazebio.io.images import is_image_file
from gazebio.io.labels import normalize_label
from gazebio.io.tables import write_table
from gazebio.io.video import read_timeline_s
from gazebio.recorder.messages import SaveClip, SaveDots, StartTake
from gazebio.recorder.settings import RecordSettings
from gazebio.recorder.study_directory import StudyDirectory, Take
from gazebio.recorder.webm_writer import WebmWriter
from gazebio.study.metadata import METADATA_NAME

#: x and y as fractions of the screen. No validation dot shares a coordinate with a calibration dot.
_CALIBRATION_DOTS = tuple(product((0.1, 0.5, 0.9), repeat=2))
_VALIDATION_DOTS = tuple(product((0.25, 0.75), repeat=2))
#: The encoder's bitrate is this times the pixels of a frame: 5.5 Mbit/s at 1280x720.
_BITS_PER_PIXEL_AND_SECOND = 6
#: Browser zoom rounds the measured resolution.
_RESOLUTION_TOLERANCE = 0.01


@dataclass(frozen=True)
class Stimulus:
    """A stimulus, and its file in the study's stimulus directory."""

    label: str
    path: Path


class Session:
    """Presents `stimuli` to `subject`, except those whose labels are in `completed_labels`."""

    def __init__(
        self,
        study: StudyDirectory,
        subject: str,
        label: str,
        stimuli: Sequence[Stimulus],
        settings: RecordSettings,
        consent_text: str,
        completed_labels: Sequence[str] = (),
    ) -> None:
        self.study = study
        self.subject = subject
        self.label = label
        self.settings = settings
        self.consent_text = consent_text
        self.consent_time: datetime | None = None
        #: The takes that were started in this run.
        self.takes: list[Take] = []

        rng = random.Random(f"{settings.seed}/{normalize_label(subject)}/{normalize_label(label)}")
        self.stimuli = sorted(stimuli, key=lambda stimulus: normalize_label(stimulus.label))
        rng.shuffle(self.stimuli)
        self._calibration_dots = rng.sample(_CALIBRATION_DOTS, len(_CALIBRATION_DOTS))
        self._validation_dots = rng.sample(_VALIDATION_DOTS, len(_VALIDATION_DOTS))
        self._completed_keys = set(map(normalize_label, completed_labels))
        self._writer: WebmWriter | None = None

    @property
    def pending_indices(self) -> list[int]:
        """The indices in `stimuli` of those that remain to be presented."""
        keys = [normalize_label(stimulus.label) for stimulus in self.stimuli]
        return [index for index, key in enumerate(keys) if key not in self._completed_keys]

    def describe(self) -> dict[str, Any]:
        """Return what the page needs before a take."""
        stimuli = [
            {"index": index, "label": self.stimuli[index].label, "is_image": is_image_file(self.stimuli[index].path)}
            for index in self.pending_indices
        ]
        return {
            "subject": self.subject,
            "session": self.label,
            "consent_text": None if self.consent_time else self.consent_text,
            "has_screen": bool(self.study.read_screen()),
            "stimuli": stimuli,
            "stimulus_count": len(self.stimuli),
            "calibration_dots": self._calibration_dots,
            "validation_dots": self._validation_dots,
            "settings": asdict(self.settings),
        }

    def record_consent(self) -> None:
        self.consent_time = datetime.now().astimezone()

    def restart(self) -> None:
        """Make all stimuli pending again. Their rows remain until new ones supersede them."""
        self._completed_keys.clear()

    def require_no_take(self) -> None:
        """Raise `InputError` if a take is being recorded, so that a second tab cannot disturb it."""
        if self._writer:
            raise InputError("This session is being recorded in another tab. Close this one.")

    def start_take(self, request: StartTake) -> int:
        """Open a new video, and return the bitrate at which to encode it."""
        if self.consent_time is None:
            raise InputError("Recording requires the subject's consent.")
        self.require_no_take()
        bitrate = _BITS_PER_PIXEL_AND_SECOND * request.frame_width_px * request.frame_height_px
        self._require_free_space(bitrate)
        self._require_study_screen(request)

        take = self.study.find_unused_take(self.subject, self.label)
        self._writer = WebmWriter(self.study.path / take.video_name, request.frame_width_px, request.frame_height_px)
        self.takes.append(take)
        try:
            write_json(self.study.path / take.log_name, self._build_take_log(request))
        except OSError:
            self.end_take()
            raise
        return bitrate

    def write_frame(self, timestamp_ms: int, data: bytes, *, is_keyframe: bool) -> None:
        self._get_writer().write_frame(timestamp_ms, data, is_keyframe=is_keyframe)

    def save_dots(self, request: SaveDots) -> None:
        """Write the target table of the current take's calibration or validation."""
        self._sync_video(max(dot.end_s for dot in request.dots))
        width_px, height_px = self.study.read_screen().size_px
        rows = [
            _format_interval(dot.start_s, dot.end_s)
            | {"x_px": round(dot.x * width_px, 1), "y_px": round(dot.y * height_px, 1)}
            for dot in request.dots
        ]
        write_table(self.study.path / self.takes[-1].get_targets_name(request.phase), rows)

    def save_clip(self, request: SaveClip) -> None:
        """Add the clip's row to the manifest, once its frames are on disk."""
        if request.index not in self.pending_indices:
            raise InputError(f"index={request.index} is not a pending stimulus.")
        self._sync_video(request.end_s)
        take = self.takes[-1]
        stimulus = self.stimuli[request.index]
        self.study.add_row(
            {"path": take.video_name, "subject": self.subject, "session": self.label, "stimulus": stimulus.label}
            | _format_interval(request.start_s, request.end_s)
            | {
                "targets": take.get_targets_name("calibration"),
                "order": request.index + 1,
                "left_fullscreen": int(request.left_fullscreen),
                "tab_hidden": int(request.tab_hidden),
                "validation_deg": None,
            }
        )
        self._completed_keys.add(normalize_label(stimulus.label))

    def end_take(self) -> None:
        """Close the current video, if there is one."""
        writer = self._writer
        self._writer = None
        if writer:
            writer.close()

    def _get_writer(self) -> WebmWriter:
        if self._writer is None:
            raise InputError("No take is being recorded.")
        return self._writer

    def _sync_video(self, end_s: float) -> None:
        writer = self._get_writer()
        if end_s > writer.written_until_s:
            raise InputError(f"{writer.path} ends at {writer.written_until_s:g} s, before end_s={end_s:g}.")
        writer.sync()

    def _require_free_space(self, bitrate: int) -> None:
        """Raise the `OSError` of a full disk now, if the take is not expected to fit."""
        duration_s = self.settings.dot_s * (len(_CALIBRATION_DOTS) + len(_VALIDATION_DOTS))
        for index in self.pending_indices:
            path = self.stimuli[index].path
            timeline_s = None if is_image_file(path) else read_timeline_s(path)
            duration_s += self.settings.cross_s + (timeline_s[1] if timeline_s else self.settings.image_s)
        required_bytes = duration_s * bitrate / 8
        if shutil.disk_usage(self.study.path).free < required_bytes:
            description = f"{os.strerror(errno.ENOSPC)}; the session needs {math.ceil(required_bytes / 1e6)} MB"
            raise OSError(errno.ENOSPC, description)

    def _require_study_screen(self, request: StartTake) -> None:
        """Store the study's first screen. Raises `InputError` if a later one has another resolution."""
        stored = self.study.read_screen()
        size_px = (request.screen_width_px, request.screen_height_px)
        if not stored:
            screen = replace(stored, width_px=size_px[0], height_px=size_px[1], diagonal_in=request.diagonal_in)
            self.study.store_screen(screen)
        elif math.dist(size_px, stored.size_px) > _RESOLUTION_TOLERANCE * math.hypot(*size_px):
            raise InputError(
                "This screen has {} × {} pixels, but the study's has {} × {}. ".format(*size_px, *stored.size_px)
                + f"Use the study's screen, record into another directory, or correct {METADATA_NAME}."
            )

    def _build_take_log(self, request: StartTake) -> Mapping[str, object]:
        return {
            "gazebio": __version__,
            "subject": self.subject,
            "session": self.label,
            "start_time": datetime.now().astimezone(),
            "consent_time": self.consent_time,
            "consent_text": self.consent_text,
            "camera": request.camera,
            "browser": request.browser,
            "settings": asdict(self.settings),
        }


def _format_interval(start_s: float, end_s: float) -> dict[str, Any]:
    interval = {"start": round(start_s, 3), "end": round(end_s, 3)}
    if interval["start"] >= interval["end"]:
        raise InputError(f"start_s={start_s:g} must be before end_s={end_s:g}.")
    return interval

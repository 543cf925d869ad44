"""`gazebio record`: one subject's session in the browser, from consent to the validation error."""

import math
import re
import webbrowser
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from tqdm import tqdm

from gazebio.analysis.settings import Screen
from gazebio.commands.inference import infer
from gazebio.commands.matching import Match, identify
from gazebio.errors import InputError
from gazebio.identity.gallery import Gallery
from gazebio.identity.settings import Selection
from gazebio.io.labels import normalize_label
from gazebio.io.paths import Paths
from gazebio.io.targets import read_targets
from gazebio.io.tracks import NO_FACE_MESSAGE, read_track
from gazebio.recorder.camera_check import CameraChecker
from gazebio.recorder.connection import Reply
from gazebio.recorder.server import SessionServer
from gazebio.recorder.session import Session, Stimulus
from gazebio.recorder.settings import RecordSettings
from gazebio.recorder.stimuli import find_stimuli
from gazebio.recorder.study_directory import TRACK_DIRECTORY_NAME, VIDEO_DIRECTORY_NAME, StudyDirectory
from gazebio.recorder.validation_error import compute_validation_error_deg
from gazebio.study.reader import Reader
from gazebio.tracking.settings import TrackingSettings

_DEFAULT_CONSENT_TEXT = (
    "Your webcam will record video of your face, without sound, while you watch this screen.\n\n"
    "The video and your eye movements are saved on this computer. Both can identify you. Nothing is uploaded.\n\n"
    "You can stop at any time by closing this tab, and you can ask the researcher to delete what was recorded."
)
_MAX_CONSENT_BYTES = 2**20


@dataclass(frozen=True)
class SessionResult:
    """The outcome of `record_session`."""

    manifest: Path
    #: The number of the session's rows in the manifest; 0 if the subject declined.
    clip_count: int = 0
    #: The mean error on the validation dots of the last take, or NaN if `problems` explains why there is none.
    validation_deg: float = math.nan
    #: With a gallery, the decision on all the session's clips together.
    match: Match | None = None
    problems: tuple[str, ...] = ()

    def describe(self) -> dict[str, str]:
        """Return the results as text, by their heading."""
        lines = {"Clips saved": str(self.clip_count)}
        if math.isfinite(self.validation_deg):
            lines["Validation error"] = f"{self.validation_deg:.1f}°"
        if self.match and self.match.accepted:
            lines["Viewer"] = f"{self.match.match}"
        elif self.match:
            lines["Viewer"] = f"not confirmed; closest to {self.match.match} ({self.match.reason})"
        return lines


def record_session(
    stimuli: Paths | None,
    output: str | Path,
    subject: str,
    session: str | None = None,
    settings: RecordSettings = RecordSettings(),
    *,
    consent: str | Path | None = None,
    gallery: Gallery | str | Path | None = None,
    screen: Screen = Screen(),
    tracking: TrackingSettings = TrackingSettings(),
    port: int = 0,
    resume: bool = False,
    open_url: Callable[[str], object] = webbrowser.open,
    progress: bool = False,
) -> SessionResult:
    """Record `subject` watching `stimuli` into the study directory `output`, and return when the session has ended.

    Args:
        stimuli: Clips, images or directories of them. None presents a generated clip.
        session: The session's label; by default today's date.
        consent: A UTF-8 text file that replaces the default consent text.
        gallery: Identifies the viewer at the end.
        screen: Is stored with the study. Without a size, the page asks for it in the study's first session.
        port: The loopback port; 0 selects a free one.
        resume: Presents the stimuli that an existing session lacks. Without it, an existing session is an error.
        open_url: Is called with the page's URL once the server is listening.
    """
    subject = _validate_label("subject", subject)
    session = _validate_label("session", date.today().isoformat() if session is None else session)
    if port and not 1024 <= port <= 65535:
        raise InputError(f"port={port}: expected a port from 1024 to 65535.")
    consent_text = _read_consent_text(Path(consent)) if consent else _DEFAULT_CONSENT_TEXT
    if isinstance(gallery, str | Path):
        gallery = Gallery.load(gallery)
    camera_checker = CameraChecker(tracking)

    study = StudyDirectory(Path(output))
    completed_labels = [row["stimulus"] for row in study.read_session_rows(subject, session)]
    if completed_labels and not resume:
        raise InputError(
            f'{study.manifest_path} already has session "{session}" of subject "{subject}"; '
            "choose another --session, or pass --resume to present the stimuli that it lacks."
        )
    stored_stimuli = _prepare_study(study, stimuli, screen, progress)
    state = Session(study, subject, session, stored_stimuli, settings, consent_text, completed_labels)
    if not state.pending_indices:
        raise InputError(f'Session "{session}" of subject "{subject}" is complete; choose another --session.')

    result = SessionResult(study.manifest_path, len(completed_labels))

    def build_report() -> Reply:
        nonlocal result
        result = _assess_session(state, gallery, tracking, progress)
        return {"results": result.describe(), "problems": result.problems}

    with SessionServer(state, camera_checker, port) as server:
        open_url(server.url)
        server.wait_until_ended(build_report)
    return result if state.consent_time else replace(result, problems=("The subject declined; nothing was recorded.",))


def _validate_label(name: str, value: object) -> str:
    label = str(value).strip()
    if not normalize_label(label) or re.search(r"[\0-\x1f\ud800-\udfff]", label):
        raise InputError(f"{name}={label!r}: expected a non-empty label without control characters.")
    return label


def _read_consent_text(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > _MAX_CONSENT_BYTES:
        raise InputError(f"{path}: expected the consent as a text file of at most {_MAX_CONSENT_BYTES // 2**20} MiB.")
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: the consent is not UTF-8 text; save it as plain text in UTF-8.") from error
    if not text:
        raise InputError(f"{path}: the consent text is empty.")
    return text


def _prepare_study(study: StudyDirectory, stimuli: Paths | None, screen: Screen, progress: bool) -> list[Stimulus]:
    """Store the screen and the stimuli in `study`, and return the stimuli."""
    generated_directories = [study.path, study.stimulus_directory, study.path / VIDEO_DIRECTORY_NAME]
    sources = find_stimuli(stimuli, generated_directories)
    study.store_screen(screen)
    progress_bar = tqdm(sources, "Preparing stimuli", unit="file", leave=False, disable=None if progress else True)
    return [Stimulus(source.label, study.store_stimulus(source)) for source in progress_bar]


def _assess_session(
    session: Session, gallery: Gallery | None, tracking: TrackingSettings, progress: bool
) -> SessionResult:
    """Track the session's videos, validate its calibration and identify its viewer. A failure becomes a problem."""
    study = session.study
    rows = study.read_session_rows(session.subject, session.label)
    video_names = list(dict.fromkeys(row["path"] for row in rows))
    result = SessionResult(study.manifest_path, len(rows))
    problems = []
    try:
        result = replace(result, validation_deg=_track_and_validate(session, video_names, tracking, progress))
    except (InputError, OSError) as error:
        problems.append(f"No validation error: {error}")
    if gallery is not None and rows:
        try:
            result = replace(result, match=_identify_viewer(study, video_names, gallery, tracking))
        except (InputError, OSError) as error:
            problems.append(f"No identification: {error}")
    interrupted_count = sum("1" in (row.get("left_fullscreen"), row.get("tab_hidden")) for row in rows)
    if interrupted_count:
        problems.append(f"The page was hidden or not in full screen during {interrupted_count} of {len(rows)} clips.")
    return replace(result, problems=tuple(problems))


def _track_and_validate(session: Session, video_names: list[str], tracking: TrackingSettings, progress: bool) -> float:
    """Save the tracks of `video_names`, and store and return the validation error of the last take."""
    study = session.study
    video_paths = [study.path / name for name in video_names]
    results = infer(video_paths, study.path / TRACK_DIRECTORY_NAME, tracking, progress=progress)
    take = session.takes[-1] if session.takes else None
    if (
        not take
        or take.video_name not in video_names
        or not (study.path / take.get_targets_name("validation")).exists()
    ):
        raise InputError("the session was interrupted before the last validation dot.")

    result = results[video_names.index(take.video_name)]
    track = read_track(result.unwrap())
    if not result.frames_tracked:
        raise InputError(NO_FACE_MESSAGE)
    calibration = read_targets(study.path / take.get_targets_name("calibration"))
    validation = read_targets(study.path / take.get_targets_name("validation"))
    error_deg = compute_validation_error_deg(track, calibration, validation, study.read_screen())
    study.store_validation_error(take, error_deg)
    return error_deg


def _identify_viewer(
    study: StudyDirectory, video_names: list[str], gallery: Gallery, tracking: TrackingSettings
) -> Match:
    """Return the fused match of the clips in `video_names`, which are tracked with the gallery's gaze method."""
    selection = Selection(pattern="|".join(map(re.escape, video_names)))
    matches = identify(study.manifest_path, gallery, fuse=True, reader=Reader(tracking, selection=selection))
    scored_matches = [match for match in matches if match.match]
    if not scored_matches:
        raise InputError(matches[0].reason)
    return scored_matches[0]

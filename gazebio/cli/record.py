"""Record a subject's session in the browser: consent, camera check, calibration, stimuli and validation.

  gazebio record clips -o study --subject p01 --session 1 --consent consent.txt
  gazebio record                      # try it on a generated clip

STIMULI are clips, images or directories of them. The first line of output is the page's URL.
"""

import logging
import webbrowser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gazebio.analysis.settings import Screen
from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import load_settings
from gazebio.recorder.settings import RecordSettings
from gazebio.tracking.settings import TrackingSettings
lazy from gazebio.commands.record import record_session

logger = logging.getLogger(__name__)

_EXAMPLE_SUBJECT = "guest"


@dataclass(frozen=True)
class RecordCommandSettings(TrackingSettings):
    record: RecordSettings = RecordSettings()
    screen: Screen = Screen()


def main(argv: Sequence[str]) -> int:
    parser = _build_parser()
    args = parser.parse_command_line(argv)
    if args.paths and args.subject is None:
        parser.error("--subject is required with STIMULI")
    settings = load_settings(RecordCommandSettings, args.overrides)

    def open_url(url: str) -> None:
        print(url, flush=True)
        logger.info("The session runs at this URL. Ctrl-C stops it, and keeps every finished clip.")
        if not args.no_browser:
            webbrowser.open(url)

    result = record_session(
        args.paths or None,
        args.output,
        _EXAMPLE_SUBJECT if args.subject is None else args.subject,
        args.session,
        settings.record,
        consent=args.consent,
        gallery=args.gallery,
        screen=settings.screen,
        tracking=settings,
        port=args.port,
        resume=args.resume,
        open_url=open_url,
        progress=True,
    )
    for problem in result.problems:
        logger.warning(problem)
    if not result.clip_count:
        return 1
    for heading, text in result.describe().items():
        print(f"{heading}: {text}")
    print(f"Manifest: {result.manifest}")
    return 0


def _build_parser() -> CommandParser:
    parser = CommandParser("record", __doc__, paths="[STIMULI...]", settings=RecordCommandSettings)
    parser.add_argument(
        "-o", "--output", type=Path, default="gazebio-study", metavar="DIR", help="the study (default: %(default)s)"
    )
    parser.add_argument("--subject", metavar="LABEL", help=f"the subject (without STIMULI: {_EXAMPLE_SUBJECT})")
    parser.add_argument("--session", metavar="LABEL", help="the session (default: today's date)")
    parser.add_argument("--consent", type=Path, metavar="FILE", help="your consent text, as plain UTF-8")
    parser.add_argument("--gallery", type=Path, metavar="FILE", help="identify the viewer in this gallery at the end")
    parser.add_argument("--resume", action="store_true", help="present the stimuli that an existing session lacks")
    parser.add_argument("--port", type=int, default=0, metavar="N", help="the loopback port (default: a free one)")
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    return parser

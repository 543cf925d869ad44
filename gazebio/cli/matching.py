"""The options and the console output that `identify` and `verify` share."""

import logging
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from gazebio.cli.arguments import CommandParser
from gazebio.cli.identity_options import MatchingSettings, add_head_option, build_reader
from gazebio.config.settings import build_settings, compose_config, get_defaults
from gazebio.identity.settings import Policy
lazy from gazebio.commands.match_table import write_match_table
lazy from gazebio.commands.matching import Match
lazy from gazebio.identity.gallery import Gallery

logger = logging.getLogger(__name__)


def build_matching_parser(command: str, description: str | None) -> CommandParser:
    """Return a parser of the options that both commands accept."""
    parser = CommandParser(command, description, paths="PATH...", settings=MatchingSettings)
    parser.add_argument("--gallery", type=Path, required=True, help="a file written by `gazebio enroll`")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE.csv", help="also write the matches as a table")
    parser.add_argument("--fuse", action="store_true", help="average the scores within each subject's session")
    parser.add_argument(
        "--top", type=int, default=5, metavar="N", help="candidates per probe in the table (default: %(default)s)"
    )
    add_head_option(parser)
    return parser


def run_matching(command: str, match_probes: Callable[..., list[Match]], args: Namespace) -> int:
    """Call `match_probes`, which is `identify` or `verify`, print its matches, and return the exit status."""
    if args.overrides:
        config = compose_config("analysis", args.overrides, MatchingSettings)
    else:
        config = get_defaults(MatchingSettings)
    policy_changes = _get_policy_changes(config, args.overrides)
    reader = build_reader(config)

    def find_matches() -> list[Match]:
        gallery = Gallery.load(args.gallery, args.head)
        policy = replace(gallery.policy, **policy_changes)
        return match_probes(args.paths, gallery, fuse=args.fuse, policy=policy, reader=reader)

    if args.output:
        matches = write_match_table(args.output, find_matches, [*args.paths, args.gallery], args.top)
    else:
        matches = find_matches()
    _print_matches(matches)
    for match in matches:
        if match.failed:
            logger.error("gazebio %s: %s", command, match.error)
    return int(any(match.failed for match in matches))


def _get_policy_changes(config: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return the `Policy` fields that `overrides` set explicitly. The others keep the gallery's values."""
    overridden_keys = {override.lstrip("+").partition("=")[0] for override in overrides}
    policy = build_settings(Policy, config)
    return {key: value for key, value in asdict(policy).items() if key in overridden_keys}


def _print_matches(matches: Sequence[Match]) -> None:
    subject_width = max(len("match"), *(len(match.match or "") for match in matches))
    print(f"{'match':<{subject_width}} {'score':>7}  accepted  path")
    for match in matches:
        subject = match.match or "-"
        score = "" if match.score is None else f"{match.score:.3f}"
        accepted = "yes" if match.accepted else "no"
        line = f"{subject:<{subject_width}} {score:>7}  {accepted:<8}  {match.path}"
        remark = "failed" if match.failed else match.warning
        print(f"{line} ({remark})" if remark else line)

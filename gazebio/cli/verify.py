"""Check whether the viewer in each video or track is the claimed subject.

  gazebio verify PATH... --gallery viewers.gallery --subject NAME [-o decisions.csv]

A rejection is not an error: read the column `accepted`. The exit status is 1 only if an input could not be read.
"""

from collections.abc import Sequence
from functools import partial

from gazebio.cli.matching import build_matching_parser, run_matching
lazy from gazebio.commands.matching import verify


def main(argv: Sequence[str]) -> int:
    parser = build_matching_parser("verify", __doc__)
    parser.add_argument("--subject", required=True, metavar="NAME", help="the claimed subject")
    args = parser.parse_command_line(argv)
    return run_matching("verify", partial(verify, subject=args.subject), args)

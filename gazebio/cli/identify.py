"""Find the enrolled subject who best matches each video or track.

  gazebio identify PATH... --gallery viewers.gallery [-o matches.csv] [false_accept_rate=0.01]

The best match is always reported. It is accepted only if its score exceeds the threshold for false_accept_rate.
"""

from collections.abc import Sequence

from gazebio.cli.matching import build_matching_parser, run_matching
lazy from gazebio.commands.matching import identify


def main(argv: Sequence[str]) -> int:
    args = build_matching_parser("identify", __doc__).parse_command_line(argv)
    return run_matching("identify", identify, args)

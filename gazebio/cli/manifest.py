"""List a directory's recordings in a manifest, with labels parsed from their paths.

gazebio manifest videos --pattern "{subject}/{session}_{stimulus}.mp4" -o study.csv
"""

import logging
from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
lazy from gazebio.commands.manifest import make_manifest

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("manifest", __doc__, paths="DIR", overrides=False)
    parser.add_argument(
        "--pattern", required=True, help="{name} captures a column, * matches any text, and **/ any subdirectories"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.csv", help="the manifest to write")
    args = parser.parse_command_line(argv)

    rows, unmatched_paths = make_manifest(args.paths[0], args.pattern, args.output)
    for path in unmatched_paths:
        logger.warning("%s: does not match the pattern, and is left out.", path)
    summary = f"{args.output}: {len(rows)} recordings"
    value_counts = [f"{column} {len({row[column] for row in rows})}" for column in rows[0] if column != "path"]
    if value_counts:
        summary += f"; distinct values: {', '.join(value_counts)}"
    print(summary)
    return 0

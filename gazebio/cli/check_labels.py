"""List an experiment's invalid labels by file and line, and draw labelled and augmented samples on a sheet.

  gazebio check-labels experiment=face data.root=DIR -o sheet.png

It accepts the settings of `gazebio train`. The exit status is 1 if any label is invalid.
"""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
from gazebio.commands.training import DEFAULT_SHEET_PATH, check_labels
lazy from gazebio.config.composition import make_search_path_overrides


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("check-labels", __doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=DEFAULT_SHEET_PATH, metavar="FILE.png", help="default: %(default)s"
    )
    parser.add_config_dir_option()
    args = parser.parse_command_line(argv)

    result = check_labels(*args.overrides, *make_search_path_overrides(args.config_dir), sheet=args.output)
    for message in result.bad:
        print(message)
    print(f"Usable samples: {result.usable}. Invalid labels: {len(result.bad)}.")
    if result.sheet:
        print(f"Sample sheet: {result.sheet}")
    return int(bool(result.bad))

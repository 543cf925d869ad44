"""Write a manifest's recordings in the table format of the paper's data set: one row of labels and right-eye gaze each.

Every command that reads tracks accepts such a table in place of a manifest.
"""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
from gazebio.cli.identity_options import ReaderSettings, build_reader, report_exclusions
from gazebio.config.settings import compose_config
lazy from gazebio.commands.userwgaze import export_userwgaze


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("userwgaze", __doc__, paths="MANIFEST", settings=ReaderSettings)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.csv", help="the table to write")
    args = parser.parse_command_line(argv)
    reader = build_reader(compose_config("analysis", args.overrides, ReaderSettings))

    exclusions = export_userwgaze(args.paths, args.output, reader=reader)
    print(f"Table: {args.output}")
    return report_exclusions("userwgaze", exclusions)

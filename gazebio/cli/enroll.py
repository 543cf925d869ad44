"""Build a gallery from a manifest of videos or tracks, with the columns path and subject.

  gazebio enroll study.csv -o viewers.gallery [recipe=paper] [weights.identity=FILE]

Add the columns session and stimulus if they are known. A gallery is biometric data; only its owner can read the file.
"""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
from gazebio.cli.identity_options import (
    EnrollmentSettings,
    build_reader,
    build_recipe,
    print_gallery_summary,
    report_exclusions,
)
from gazebio.config.settings import build_settings, compose_config
from gazebio.identity.settings import Policy
lazy from gazebio.commands.enrollment import enroll


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("enroll", __doc__, paths="MANIFEST", settings=EnrollmentSettings)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="GALLERY", help="the new gallery file")
    args = parser.parse_command_line(argv)
    config = compose_config("enroll", args.overrides, EnrollmentSettings)
    recipe = build_recipe(config)
    policy = build_settings(Policy, config)

    result = enroll(args.paths, args.output, recipe, policy=policy, reader=build_reader(config))
    print_gallery_summary(args.output, result.gallery)
    return report_exclusions("enroll", result.left_out)

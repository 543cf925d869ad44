"""List and change the subjects of a gallery.

gazebio gallery list GALLERY
gazebio gallery add GALLERY MANIFEST [key=value ...]
gazebio gallery forget GALLERY NAME...
gazebio gallery upgrade GALLERY
"""

import argparse
from collections.abc import Sequence

from gazebio.cli.arguments import CommandParser
from gazebio.cli.identity_options import (
    ReaderSettings,
    add_head_option,
    build_reader,
    print_gallery_summary,
    report_exclusions,
)
from gazebio.config.settings import compose_config
lazy from gazebio.commands.enrollment import add_to_gallery, forget
lazy from gazebio.identity.gallery import Gallery
lazy from gazebio.identity.trackers import describe_tracker


def main(argv: Sequence[str]) -> int:
    actions = {"list": _list_subjects, "add": _add_recordings, "forget": _forget_subjects, "upgrade": _upgrade_format}
    parser = argparse.ArgumentParser(
        "gazebio gallery", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=actions)
    action = parser.parse_args(argv[:1]).action
    return actions[action](argv[1:])


def _list_subjects(argv: Sequence[str]) -> int:
    parser = CommandParser("gallery list", "List the enrolled subjects.", paths="GALLERY", overrides=False)
    add_head_option(parser)
    args = parser.parse_command_line(argv)
    [gallery_path] = args.paths

    gallery = Gallery.load(gallery_path, args.head)
    print_gallery_summary(gallery_path, gallery)
    for tracker in sorted({describe_tracker(sample.tracker) for sample in gallery.samples}):
        print(f"Tracked by {tracker}.")
    print("recordings  sessions  stimuli  gaze (s)  subject")
    for row in gallery.people():
        print("{recordings:>10}  {sessions:>8}  {stimuli:>7}  {gaze_s:>8.0f}  {subject}".format(**row))
    return 0


def _add_recordings(argv: Sequence[str]) -> int:
    description = "Add recordings of new or enrolled subjects."
    parser = CommandParser("gallery add", description, paths="GALLERY MANIFEST", settings=ReaderSettings)
    add_head_option(parser)
    args = parser.parse_command_line(argv)
    gallery_path, manifest_path = args.paths
    reader = build_reader(compose_config("analysis", args.overrides, ReaderSettings))

    result = add_to_gallery(gallery_path, manifest_path, reader=reader, head=args.head)
    print_gallery_summary(gallery_path, result.gallery)
    return report_exclusions("gallery", result.left_out)


def _forget_subjects(argv: Sequence[str]) -> int:
    description = "Remove subjects, and everything that was fitted to their recordings."
    parser = CommandParser("gallery forget", description, paths="GALLERY [NAME...]", overrides=False)
    parser.add_argument("--subject", action="append", default=[], metavar="NAME", help="another way to give a NAME")
    add_head_option(parser)
    args = parser.parse_command_line(argv)
    gallery_path, *subjects = args.paths
    subjects += args.subject
    if not subjects:
        parser.error("NAME is required")

    had_trained_model = bool(Gallery.load(gallery_path, args.head).method.recipe.weights)
    gallery = forget(gallery_path, *subjects, head=args.head)
    if had_trained_model and not gallery.method.recipe.weights:
        print("The gallery dropped its identity model, which was trained on them. Delete its run directory too.")
    print_gallery_summary(gallery_path, gallery)
    return 0


def _upgrade_format(argv: Sequence[str]) -> int:
    description = "Rewrite a gallery in the current format, which loads faster and stores no paths or extra columns."
    parser = CommandParser("gallery upgrade", description, paths="GALLERY", overrides=False)
    add_head_option(parser)
    args = parser.parse_command_line(argv)
    [gallery_path] = args.paths

    gallery = forget(gallery_path, head=args.head)  # without subjects, this only rewrites the file
    print_gallery_summary(gallery_path, gallery)
    return 0

"""Render a small simulated study as videos, track them, and enroll and identify its viewers. Needs no download."""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
lazy from gazebio.commands.demo import run_demo


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("demo", __doc__, overrides=False)
    parser.add_argument("-o", "--output", type=Path, default="gazebio-demo", metavar="DIR", help="default: %(default)s")
    output_directory = parser.parse_command_line(argv).output
    print("This study is simulated: one portrait, with its eyes rendered along each viewer's scan path.")
    print("All viewers share a face, so only gaze distinguishes them. Rendering, tracking, enrolling...", flush=True)

    result = run_demo(output_directory, progress=True)
    print(f"\n{'probe':<16}{'viewer':<10}match")
    for match in result.matches:
        print(f"{match.path:<16}{match.recording.subject:<10}{match.match or match.reason}")

    probe_count = len(result.matches)
    chance_count = probe_count / len({match.recording.subject for match in result.matches})
    horizontal, vertical = result.correlation
    print(f"\n{result.identified} of {probe_count} probes are identified (chance: {chance_count:g}).")
    print(f"Correlation of tracked with simulated gaze: {horizontal:.3f} horizontal, {vertical:.3f} vertical.")
    print(f"Real subjects are much harder to identify. Videos, tracks, gallery and matches: {output_directory}")
    return 0

"""Write tracks as format=csv, parquet, plain, pymovements, bids or coco.

gazebio export study.csv -o bids format=bids
gazebio export tobii.tsv -o plain format=plain table=tobii table.width_px=1920 ...
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gazebio.analysis.settings import ExportSettings, Screen
from gazebio.cli.analysis_options import build_analysis_parser, load_analysis_settings, report_results
from gazebio.study.settings import SourceSettings
lazy from gazebio.commands.export import export


@dataclass(frozen=True)
class ExportCommandSettings(SourceSettings, ExportSettings):
    screen: Screen = Screen()

    def __post_init__(self) -> None:
        SourceSettings.__post_init__(self)
        ExportSettings.__post_init__(self)


def main(argv: Sequence[str]) -> int:
    parser = build_analysis_parser("export", __doc__, ExportCommandSettings, calibration=True)
    parser.add_argument(
        "--video", type=Path, metavar="FILE", help="for format=coco, the video of a track whose metadata has none"
    )
    parser.add_argument("--overwrite", action="store_true", help="write into a directory that is not empty")
    args = parser.parse_command_line(argv)
    settings = load_analysis_settings(ExportCommandSettings, args.overrides)

    results = export(
        args.paths,
        args.output,
        settings,
        settings.screen,
        targets=args.targets,
        fit_on=args.fit_on,
        video=args.video,
        overwrite=args.overwrite,
        sources=settings,
    )
    return report_results(results, _format_exported_paths)


def _format_exported_paths(paths: Sequence[Path]) -> str:
    if not paths:
        return "nothing to export"
    if len(paths) == 1:
        return str(paths[0])
    return f"{paths[0]} and {len(paths) - 1} more"

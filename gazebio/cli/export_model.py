"""Write the models as files that run without gazebio, and check them against the eager models.

gazebio export-model -o model.pt2          frames to gaze, for uint8 RGB frames of width x height
gazebio export-model -o DIR format=onnx    one file for each network
"""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
from gazebio.config.settings import load_settings
from gazebio.models.settings import ModelExportSettings
lazy from gazebio.commands.model_export import export_model


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("export-model", __doc__, settings=ModelExportSettings)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="PATH", help="a .pt2 file, or a directory")
    args = parser.parse_command_line(argv)
    settings = load_settings(ModelExportSettings, args.overrides)

    for path in export_model(args.output, settings):
        print(f"Wrote {path}, which matches the eager model.")
    if settings.format == "pt2":
        print(f"Its input is uint8 RGB of shape (batch, 3, {settings.height}, {settings.width}); see width and height.")
    return 0

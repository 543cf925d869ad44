"""Score shipped or retrained weights on labelled images, overall and by subject, and draw the worst predictions.

  gazebio test experiment=face data.root=DIR weights.face=FILE -o scores
  gazebio test experiment=eye data.root=DIR data.sources.eyes.format=mpiigaze
  gazebio test experiment=detector data.root=DIR

`data.*` is as for `gazebio train`. Each source's test split is scored, or the whole source if it has none; `split=all`
and `split=validation` select other samples. `crop=detector` starts the face model from detections instead of labels.
"""

from collections.abc import Sequence
from pathlib import Path

from gazebio.cli.arguments import CommandParser
from gazebio.commands.scoring import test_model
from gazebio.training.evaluation.settings import ScoringSettings
lazy from gazebio.config.composition import make_search_path_overrides


def main(argv: Sequence[str]) -> int:
    parser = CommandParser("test", __doc__, settings=ScoringSettings)
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="for metrics.json, subjects.csv, samples.csv and worst.png"
    )
    parser.add_config_dir_option()
    args = parser.parse_command_line(argv)

    scores = test_model(*args.overrides, *make_search_path_overrides(args.config_dir), output=args.output)
    print(f"Weights: {scores.weights}")
    for name, source in scores.sources.items():
        print(f"Source {name}: {source['samples']} samples, split={source['split']}")
    for name, value in scores.metrics.items():
        print(f"{name}: {value:.5g}")
    if args.output:
        print(f"Scores by subject and sample, and the worst predictions: {args.output}")
    return 0

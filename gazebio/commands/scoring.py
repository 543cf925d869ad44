"""`gazebio test` as a function."""

from pathlib import Path

from gazebio.config.settings import compose_training_config
from gazebio.training.evaluation.settings import ScoringSettings
lazy from gazebio.training.evaluation.run import ModelScores, run_scoring


def test_model(*overrides: str, output: str | Path | None = None) -> ModelScores:
    """Score weights on labelled images, with the command line's `overrides`, such as "experiment=face".

    The metrics, tables and contact sheet are written to the directory `output`, if it is given.
    """
    config = compose_training_config(overrides, ScoringSettings)
    return run_scoring(config, None if output is None else Path(output))


test_model.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it from a module that imports it

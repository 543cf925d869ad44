"""Evaluating identification on a study, and writing the report."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gazebio import __version__
from gazebio.errors import InputError
from gazebio.identity.evaluation.summary import run_evaluation
from gazebio.identity.method import IdentityMethod
from gazebio.identity.settings import PaperRecipe, Policy, Protocol, Recipe, resolve_recipe
from gazebio.io.files import write_text
from gazebio.io.outputs import OutputGuard
from gazebio.io.paths import Paths, list_paths
from gazebio.io.results import RecordingResult
from gazebio.io.tables import write_table
from gazebio.report.paper_tables import list_table_files, write_paper_tables
from gazebio.study.reader import Reader
from gazebio.study.samples import load_labelled_samples
from gazebio.threads import limit_threads
lazy from gazebio.report.evaluation import list_figure_files, write_report

#: The version of the format of `metrics.json`.
FORMAT_VERSION = 1
_OUTPUT_NAMES = ("report.html", "metrics.json", "probes.csv", "scores.csv")


@dataclass(frozen=True)
class EvaluationResult:
    """The contents of `metrics.json`, `probes.csv` and `scores.csv`, and the recordings that were left out."""

    metrics: dict[str, Any]
    probes: list[dict[str, Any]]
    left_out: list[RecordingResult[None]]
    scores: list[dict[str, Any]] = field(default_factory=list)

    @property
    def rank1(self) -> float:
        """The fraction of probes whose top-ranked subject is correct."""
        return self.metrics["rank1"]

    @property
    def eer(self) -> float:
        """The equal error rate of verification."""
        return self.metrics["eer"]


def evaluate(
    manifest: Paths,
    output: str | Path | None = None,
    recipe: Recipe | str = "default",
    protocol: Protocol = Protocol(),
    *,
    policy: Policy = Policy(),
    reader: Reader = Reader(),
    experiments: bool = True,
) -> EvaluationResult:
    """Evaluate `recipe` under `protocol` on the recordings in `manifest`.

    The directory `output`, if set, gets `report.html`, `metrics.json`, `probes.csv`, `scores.csv` and `figures/`. With
    `experiments`, the paper's recipe also runs the paper's experiments, which take most of the time, and
    writes their `tables/`.
    """
    method = IdentityMethod.from_recipe(resolve_recipe(recipe))
    if protocol.fit == "all" and not isinstance(method.recipe, PaperRecipe):
        raise InputError("protocol.fit=all requires recipe=paper, whose projection is fitted without labels.")
    sources = list_paths(manifest)
    output_files = [] if output is None else _list_output_files(Path(output))

    with OutputGuard(sources).lock_outputs(output_files, sources):
        samples, left_out = load_labelled_samples(reader, sources, method, policy)
        with limit_threads():
            metrics, probes, scores = run_evaluation(method, protocol, policy, samples, experiments=experiments)
        if left_out:
            recording_count = len(samples) + len(left_out)
            warning = f"{len(left_out)} of {recording_count} recordings could not be used, and count in no metric."
            metrics["warnings"].append(warning)
        metrics["left_out"] = [result.reason for result in left_out]
        metrics["gazebio"] = __version__
        metrics["format_version"] = FORMAT_VERSION

        metrics_json = json.dumps(metrics, default=_to_json_value, allow_nan=False)
        evaluation = EvaluationResult(json.loads(metrics_json), probes, left_out, scores)
        if output is not None:
            write_text(Path(output, "metrics.json"), metrics_json + "\n")
            write_table(Path(output, "probes.csv"), probes)
            write_table(Path(output, "scores.csv"), scores)
            write_paper_tables(evaluation.metrics, Path(output))
            write_report(evaluation.metrics, Path(output))
    return evaluation


def _list_output_files(directory: Path) -> list[Path]:
    return [*(directory / name for name in _OUTPUT_NAMES), *list_figure_files(directory), *list_table_files(directory)]


def _to_json_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

"""The paper's tables as CSV and LaTeX files, from "paper" in metrics.json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gazebio.io.files import write_text
from gazebio.io.tables import write_table

type Row = dict[str, Any]

TABLE_NAMES = ("table1", "table2", "confounds")
_POOLED_LABEL = "All recordings"
_HEADINGS = {"svm": "SVM", "knn": "k-NN", "lost_frames": "Missing frames", "length": "Duration"}
_SELECTION_LABELS = {"a_priori": "A priori", "a_posteriori": "A posteriori (optimistic)", "all_components": "All"}
# Braces keep "[" and "*" from becoming arguments of the preceding line break, and "-" from forming a dash.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*-"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)


class _Table(NamedTuple):
    caption: str
    rows: list[Row]


def list_table_files(output_directory: Path, names: Sequence[str] = TABLE_NAMES) -> list[Path]:
    """Return the CSV and the LaTeX path of each of the tables `names`."""
    return [output_directory / "tables" / f"{name}.{suffix}" for name in names for suffix in ("csv", "tex")]


def write_paper_tables(metrics: Mapping[str, Any], output_directory: Path) -> None:
    """Write `tables/`. Without the paper's experiments in `metrics`, delete the tables of an earlier run."""
    if not metrics.get("paper"):
        for path in list_table_files(output_directory):
            path.unlink(missing_ok=True)
        return
    for name, table in zip(TABLE_NAMES, _build_tables(metrics), strict=True):
        csv_path, latex_path = list_table_files(output_directory, [name])
        write_table(csv_path, table.rows)
        write_text(latex_path, _format_latex_table(table, name))


def _build_tables(metrics: Mapping[str, Any]) -> list[_Table]:
    """Return the tables in the order of `TABLE_NAMES`."""
    all_results = metrics["paper"]
    pooled_results, *stimulus_results = all_results
    stimulus_rows = [
        _build_accuracy_row(results, selection)
        for selection in ("a_priori", "all_components")
        for results in stimulus_results or all_results
    ]
    pooled_rows = [_build_accuracy_row(pooled_results, selection) for selection in ("a_priori", "a_posteriori")]
    confound_rows = [
        {**_describe_subset(results), "knn": results["a_priori"]["knn"], **results["audit"]} for results in all_results
    ]

    method = "Leave-one-out, which enrolls the other recordings of a probe's session."
    if not all(results["exact"] for results in all_results):
        method += " Large sets of recordings use 10-fold cross-validation instead."
    if metrics["protocol"]["fit"] == "all" or metrics["recipe"]["weights"]:
        method += " All folds share one projection, which may have been fitted to the probes, so this is optimistic."
    return [
        _Table(f"Accuracy with the components of the a priori rule, and with all. {method}", stimulus_rows),
        _Table(f"Accuracy with components chosen a priori, and a posteriori by rank. {method}", pooled_rows),
        _Table(f"Accuracy of k-NN by the a priori rule, and of each confound baseline. {method}", confound_rows),
    ]


def _describe_subset(results: Mapping[str, Any]) -> Row:
    stimulus = _POOLED_LABEL if results["stimulus"] is None else results["stimulus"]
    return {"stimulus": stimulus, "chance": 1 / results["subjects"]}


def _build_accuracy_row(results: Mapping[str, Any], selection: str) -> Row:
    values = {name: results[selection][name] for name in ("components", "variance", "svm", "knn")}
    return {**_describe_subset(results), "selection": _SELECTION_LABELS[selection], **values}


def _format_latex_table(table: _Table, name: str) -> str:
    """Return a `table` environment that needs no package."""
    first_row = table.rows[0]
    alignment = "".join("l" if isinstance(value, str) else "r" for value in first_row.values())
    headings = [_HEADINGS.get(column, column.replace("_", " ").capitalize()) for column in first_row]
    body = [" & ".join(map(_format_latex_cell, row.values())) + r" \\" for row in table.rows]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{table.caption}}}",
        rf"\label{{tab:gazebio-{name}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        " & ".join(headings) + r" \\",
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _format_latex_cell(value: str | float | None) -> str:
    if value is None:
        return "--"
    if isinstance(value, str):
        return value.translate(_LATEX_ESCAPES)
    return str(value) if isinstance(value, int) else f"{value:.3f}"

"""The evaluation report: a self-contained HTML page, and its figures as separate files."""

import base64
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from gazebio.io.files import write_text
from gazebio.report import charts, paper_charts
from gazebio.report.charts import Metrics
from gazebio.report.figure_files import save_figure
from gazebio.report.markup import render_breakable_text


class FigureSpec(NamedTuple):
    """A figure's plotting function, and the key of metrics.json without which the figure is omitted."""

    plot: Callable[[Metrics], Figure]
    metrics_key: str


def _make_paper_spec(plot_panel: paper_charts.PanelPlotter) -> FigureSpec:
    return FigureSpec(partial(paper_charts.plot_panel_grid, plot_panel), "paper")


#: The page embeds the first format.
FIGURE_FORMATS = ("svg", "pdf")
#: Keyed by file stem, which is also the figure's name in the template.
FIGURES = {
    "audit": FigureSpec(charts.plot_audit, "audit"),
    "rank_n": FigureSpec(charts.plot_cmc_curve, "rank_n"),
    "seconds_watched": FigureSpec(charts.plot_accuracy_by_duration, "seconds_watched"),
    "roc": FigureSpec(charts.plot_roc_curve, "verification"),
    "det": FigureSpec(charts.plot_det_curve, "verification"),
    "open_set": FigureSpec(charts.plot_open_set_curve, "open_set"),
    "confusion": FigureSpec(charts.plot_confusion_matrix, "confusion"),
    "paper_components": _make_paper_spec(paper_charts.plot_components),
    "paper_tsne": _make_paper_spec(paper_charts.plot_tsne),
    "paper_variance": _make_paper_spec(paper_charts.plot_explained_variance),
    "paper_rank_counts": _make_paper_spec(paper_charts.plot_rank1_counts),
    "paper_rank_histogram": _make_paper_spec(paper_charts.plot_rank_histogram),
    "paper_accuracy": _make_paper_spec(paper_charts.plot_accuracy),
    "paper_separability": _make_paper_spec(paper_charts.plot_separability),
    "paper_top_n": _make_paper_spec(paper_charts.plot_top_n),
}


def list_figure_files(output_directory: Path, names: Iterable[str] = FIGURES) -> list[Path]:
    """Return the paths of the figures `names`; by default, of all figures that a report may write or delete."""
    return [output_directory / "figures" / f"{name}.{suffix}" for name in names for suffix in FIGURE_FORMATS]


def write_report(metrics: Metrics, output_directory: Path) -> Path:
    """Write report.html and figures/ from the contents of metrics.json, and return the path of the page."""
    encoded_images = {}
    for name, spec in FIGURES.items():
        paths = list_figure_files(output_directory, [name])
        if metrics.get(spec.metrics_key):
            save_figure(partial(spec.plot, metrics), paths)
            encoded_images[name] = base64.b64encode(paths[0].read_bytes()).decode()
        else:
            # A stale figure from an earlier run would be mistaken for a result of this one.
            for path in paths:
                path.unlink(missing_ok=True)

    environment = Environment(loader=PackageLoader("gazebio.report", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["percent"] = _format_percent
    environment.filters["breakable"] = render_breakable_text
    page = environment.get_template("evaluation.html").render({"paper": None, **metrics, "images": encoded_images})
    page_path = output_directory / "report.html"
    write_text(page_path, page)
    return page_path


def _format_percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}\N{NO-BREAK SPACE}%"

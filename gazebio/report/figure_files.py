"""The style that figures share, and saving them as PNG, PDF and SVG."""

import logging
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from itertools import accumulate
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal

from gazebio.io.files import write_atomically
from gazebio.report.fallback_fonts import add_fallback_fonts

_RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    # Labels are user input, so dollar signs must not start math text.
    "text.parse_math": False,
    "text.usetex": False,
    # Text stays editable, and fonts are TrueType, which publishers require.
    "svg.fonttype": "none",
    "svg.hashsalt": "gazebio",
    "pdf.fonttype": 42,
}


def save_figure(plot: Callable[[], Figure], paths: Iterable[Path]) -> None:
    """Call `plot` with the shared style, and write its figure to each of `paths`, in the format of the suffix."""
    # fontTools logs every glyph of every PDF at INFO level, which a caller's root logger would print.
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    with rc_context(_RC_PARAMS), warnings.catch_warnings():
        # `add_fallback_fonts` reports missing glyphs once, with the remedy.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = plot()
        fallback_texts = add_fallback_fonts(figure)
        for path in paths:
            # A path effect draws outlines, because a fallback font need not be TrueType, which the PDF would embed.
            for text in fallback_texts:
                text.set_path_effects([Normal()] if path.suffix == ".pdf" else [])
            with write_atomically(path) as temporary_path:
                figure.savefig(temporary_path, format=path.suffix.removeprefix("."))
            # Reuse the computed layout for the remaining formats.
            figure.set_layout_engine("none")


def truncate_label(label: str, max_length: int = 18) -> str:
    """Return `label` with spaces for non-printable characters, shortened to `max_length` with an ellipsis.

    A wide character, such as a Chinese one, counts as two.
    """
    text = "".join(character if character.isprintable() else " " for character in label)
    widths = [2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in text]
    if sum(widths) <= max_length:
        return text
    return text[: sum(width < max_length for width in accumulate(widths))] + "…"

"""Installed fonts for the characters that Matplotlib's default font lacks, such as Chinese."""

import logging
from functools import cache
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text

logger = logging.getLogger(__name__)

#: Matplotlib's font of placeholder boxes, which has every character.
_PLACEHOLDER_FAMILY_PREFIX = "Last Resort"
_REGULAR_WEIGHTS = range(300, 501)


def add_fallback_fonts(figure: Figure) -> list[Text]:
    """Append the font families that each text of `figure` needs to its own, and return the texts that changed."""
    changed_texts = []
    for text in figure.findobj(Text):
        font = get_font(findfont(text.get_fontproperties()))
        missing = [char for char in text.get_text() if char.isprintable() and not font.get_char_index(ord(char))]
        if missing:
            text.set_fontfamily([*text.get_fontfamily(), *_find_font_families("".join(missing))])
            changed_texts.append(text)
    return changed_texts


@cache
def _find_font_families(characters: str) -> list[str]:
    """Return installed families that together have `characters`, and log a warning for those that none has."""
    missing = set(characters)
    families = []
    for entry in sorted(fontManager.ttflist, key=lambda entry: entry.name):
        is_regular = entry.style == "normal" and entry.weight in _REGULAR_WEIGHTS
        is_placeholder = entry.name.startswith(_PLACEHOLDER_FAMILY_PREFIX)
        if missing and is_regular and not is_placeholder and Path(entry.fname).is_file():
            font = get_font(entry.fname)
            covered = {char for char in missing if font.get_char_index(ord(char))}
            if covered:
                families.append(entry.name)
                missing -= covered
    if missing:
        logger.warning(
            'No installed font has "%s", so only the SVG shows it; install one, such as Noto Sans, and delete '
            "Matplotlib's font cache.",
            "".join(sorted(missing)),
        )
    return families

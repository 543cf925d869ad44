"""HTML for the names of files and stimuli, which are long and have no spaces."""

import re

from markupsafe import Markup

#: A part of a path that is longer than this may also wrap after its underscores.
_MAX_UNBROKEN_CHARS = 20


def render_breakable_text(text: str) -> Markup:
    """Return `text` as escaped HTML in which a path can wrap between its parts, but not within a word."""
    parts = []
    for part in re.split(r"(?<=[/\\])", text):
        parts += re.split(r"(?<=_)", part) if len(part) > _MAX_UNBROKEN_CHARS else [part]
    return Markup("<wbr>").join(parts)

"""Normalization of user-entered subject, session and stimulus labels, for comparison."""

import html
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence

from gazebio.errors import InputError
from gazebio.io.dates import parse_date

#: Matches the name of an image or a video within a path, a URL or markup.
_MEDIA_FILE_PATTERN = re.compile(
    r"""(?<![^/\\"'=<>])(?P<stem>[^/\\"'=<>]+)\.(png|jpe?g|gif|bmp|webp|svg|tiff?|mp4|m4v|mov|webm|mkv|avi|ogv|mpe?g)\b""",
    re.IGNORECASE,
)
_HTML_TAG_PATTERN = re.compile(r"</?[a-zA-Z][^<>]*>")


def normalize_label(text: str) -> str:
    """Return a comparison key that ignores case, whitespace and Unicode form: "ID001" and "id 001" are equal."""
    return _fold_text(text).replace(" ", "")


def normalize_session(text: str) -> str:
    """Return the ISO date if `text` is a date (with any time of day), and `normalize_label(text)` otherwise.

    Raises InputError for an ambiguous date such as 03/04/2024, which `normalize_sessions` can often resolve.
    """
    day_first, month_first = parse_date(_fold_text(text))
    if day_first and month_first and day_first != month_first:
        raise InputError(f'session "{text}" is ambiguous: it could be {day_first} or {month_first}; use YYYY-MM-DD.')
    return day_first or month_first or normalize_label(text)


def normalize_sessions(texts: Sequence[str]) -> list[str]:
    """Return keys for comparing the sessions `texts` with each other.

    An ambiguous date is parsed in the field order that is valid for all dates in `texts`. It raises InputError only if
    no order is, or if both are and they group the sessions differently.
    """
    candidates = {text: parse_date(_fold_text(text)) for text in texts}
    dates = [pair for pair in candidates.values() if any(pair)]
    valid_orders = [order for order in (0, 1) if all(pair[order] for pair in dates)]
    key_maps = [
        {text: pair[order] or normalize_label(text) for text, pair in candidates.items()} for order in valid_orders
    ]
    groupings = {tuple(unify_spellings(candidates, key_map.__getitem__)) for key_map in key_maps}
    if len(groupings) == 1:
        return [key_maps[0][text] for text in texts]
    return [normalize_session(text) for text in texts]


def unify_spellings(labels: Collection[str], key: Callable[[str], str] = normalize_label) -> list[str]:
    """Return `labels`, each replaced by the first label that has the same `key`."""
    first_by_key: dict[str, str] = {}
    spellings = {label: first_by_key.setdefault(key(label), label) for label in dict.fromkeys(labels)}
    return [spellings[label] for label in labels]


def extract_stimulus_name(label: str) -> str:
    """Return the readable part of a stimulus `label`, which in jsPsych's data is a path, a list of paths or HTML.

    That is the stem of the first image or video that it names, or else its text without tags.
    """
    media_file = _MEDIA_FILE_PATTERN.search(label)
    if media_file:
        return media_file["stem"].strip()
    return " ".join(html.unescape(_HTML_TAG_PATTERN.sub(" ", label)).split())


def extract_stimulus_directories(label: str) -> list[str]:
    """Return the directory names in the path of the first image or video that `label` names, outermost first."""
    media_file = _MEDIA_FILE_PATTERN.search(label)
    if not media_file:
        return []
    directory = re.split(r"""["'=<>]""", label[: media_file.start()])[-1]
    return re.findall(r"[^/\\]+", directory)


def _fold_text(text: str) -> str:
    """Return `text` case-folded in NFKC, with single spaces, ASCII hyphens and no invisible format characters."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    if not folded.isascii():
        visible = (char for char in folded if unicodedata.category(char) != "Cf")
        folded = "".join("-" if unicodedata.category(char) == "Pd" else char for char in visible)
    return " ".join(folded.split())

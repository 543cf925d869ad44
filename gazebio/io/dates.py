"""Recognition of dates in session labels.

`dateutil.parser` does not fit: it reads labels like "1", "may" and "1.2.3" as dates, swaps the month and day of
2024-03-04 under `dayfirst`, and rejects file-name forms like "2024_03_14" and "20240314_093000".
"""

import re
from datetime import date
from typing import NamedTuple

# `calendar.month_name` depends on the locale.
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name: number for number, month in enumerate(_MONTHS, 1) for name in (month, month[:3])} | {"sept": 9}

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ?)?"
_CLOCK = r"\d{1,2}(?:[:.h_-]?\d\d){1,2}(?:[.,]\d+)? ?(?:[ap]\.?m\.?)?|\d{1,2} ?[ap]\.?m\.?"
_TIME_OF_DAY = rf"(?:(?:t|_|-|,? (?:at )?)(?:{_CLOCK}) ?(?:z|utc|gmt)?(?:[+-]\d\d(?::?\d\d)?)?)?"
_YEAR = r"(?:19|20)\d\d"
_NUMBER = r"\d{1,2}"
_MONTH_NAME = "|".join(_MONTH_NUMBERS)
_SEPARATOR = r"(?:[ ./_,-]{1,2})"
_DAY = rf"(?P<day>{_NUMBER})(?:st|nd|rd|th)?"
_DATE_FORMATS = (
    # 20240314
    rf"(?P<year>{_YEAR})(?P<month>\d\d)(?P<day>\d\d)",
    # 2024-03-14
    rf"(?P<year>{_YEAR}){_SEPARATOR}(?P<month>{_NUMBER}|{_MONTH_NAME}){_SEPARATOR}{_DAY}\.?",
    # 14 mar 2024
    rf"{_DAY}{_SEPARATOR}?(?:of )?(?P<month>{_MONTH_NAME}){_SEPARATOR}?(?P<year>{_YEAR}|\d\d)",
    # march 14th, 2024
    rf"(?P<month>{_MONTH_NAME}){_SEPARATOR}?{_DAY}{_SEPARATOR}(?P<year>{_YEAR}|\d\d)",
    # 14.3.2024, 14/3/24 and 14-03-24, with day and month in either order
    rf"(?P<first>{_NUMBER}){_SEPARATOR}(?P<second>{_NUMBER}){_SEPARATOR}(?P<year>{_YEAR})",
    rf"(?P<first>{_NUMBER})/(?P<second>{_NUMBER})/(?P<year>\d\d)",
    r"(?P<first>\d\d)[.-](?P<second>\d\d)[.-](?P<year>\d\d)",
)
_DATE_PATTERNS = [re.compile(f"{_WEEKDAY}{date_format}{_TIME_OF_DAY}") for date_format in _DATE_FORMATS]


class DateCandidates(NamedTuple):
    """The ISO date that a text denotes under each field order, or "" if it is no valid date in that order."""

    day_first: str
    month_first: str


def parse_date(text: str) -> DateCandidates:
    """Return the dates that the lower-case `text` may denote. A weekday and a time of day are ignored."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATE_PATTERNS)), None)
    if match is None:
        return DateCandidates("", "")
    if "month" in match.groupdict():
        iso_date = _format_iso_date(match["year"], match["month"], match["day"])
        return DateCandidates(iso_date, iso_date)
    return DateCandidates(
        day_first=_format_iso_date(match["year"], month=match["second"], day=match["first"]),
        month_first=_format_iso_date(match["year"], month=match["first"], day=match["second"]),
    )


def _format_iso_date(year: str, month: str, day: str) -> str:
    full_year = int(year) + 2000 if len(year) == 2 else int(year)
    try:
        return date(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day)).isoformat()
    except ValueError:
        return ""

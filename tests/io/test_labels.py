import pytest

from gazebio.errors import InputError
from gazebio.io.labels import (
    extract_stimulus_name,
    normalize_label,
    normalize_session,
    normalize_sessions,
    unify_spellings,
)


def test_label_key_ignores_only_case_spacing_and_unicode_form():
    equivalent_labels = ("ID001", "id001", " ID 001", "ID\xa0001", "ＩＤ001", "ID\u200b001")
    assert len(set(map(normalize_label, equivalent_labels))) == 1
    assert normalize_label("Zoe\u0308") == normalize_label("ZOË") != normalize_label("Zoe")
    assert len(set(map(normalize_label, ("1", "01", "1.0", "p-1", "p1")))) == 5


def test_first_spelling_is_kept():
    assert unify_spellings(["Beach", "city", "beach ", "City"]) == ["Beach", "city", "Beach", "city"]


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-14", "2024/3/14", "20240314", "2024_03_14", "14.03.2024", "3/14/2024", "14/03/24", "14-Mar-24"),
        *("14 March 2024", "March 14th, 2024", "Thu, 14 Mar 2024", "2024-03-14 09:30", "2024-03-14T23:59:01.5+01:00"),
        *("3/14/2024 9:30:00 PM", "20240314_093000", "2024-03-14_09-30-00", "14MAR2024", "14. 3. 2024"),
    ],
)
def test_date_formats_normalize_to_the_iso_date(text):
    assert normalize_session(text) == "2024-03-14"


def test_other_sessions_normalize_as_labels():
    texts = ["Day 1", "1.2.3", "20241399", ""]
    assert list(map(normalize_session, texts)) == ["day1", "1.2.3", "20241399", ""]


def test_ambiguous_date_is_rejected():
    assert normalize_session("03/03/2024") == "2024-03-03"
    with pytest.raises(InputError, match="2024-04-03 or 2024-03-04"):
        normalize_session("03/04/2024")


def test_other_dates_determine_the_field_order():
    assert normalize_sessions(["03/04/2024", "04/25/2024", "2024-03-04"]) == ["2024-03-04", "2024-04-25", "2024-03-04"]


def test_ambiguous_order_is_accepted_if_it_does_not_affect_grouping():
    first_day, same_day, other_day, label = normalize_sessions(["03/04/2024", "3.4.2024 10:00", "04/03/2024", "Pilot"])
    assert first_day == same_day != other_day
    assert label == "pilot"


@pytest.mark.parametrize("texts", [["03/04/2024", "2024-03-04"], ["03/04/2024", "25/04/2024", "04/25/2024"]])
def test_undetermined_or_inconsistent_order_is_rejected(texts):
    with pytest.raises(InputError, match="could be"):
        normalize_sessions(texts)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("cats", "cats"),
        ("C:\\clips\\two cats.v2.MP4", "two cats.v2"),
        ('["video/cats.mp4"]', "cats"),
        ("<div><img width=3 src='img/cats.png'></div>", "cats"),
        ("<p>Cats &amp; <b>dogs</b></p>", "Cats & dogs"),
        ("<<><<", "<<><<"),
    ],
)
def test_stimulus_name_is_the_media_file_or_the_visible_text(label, expected):
    assert extract_stimulus_name(label) == expected

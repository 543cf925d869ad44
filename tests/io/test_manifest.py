import random
import unicodedata

import pytest

from gazebio.errors import InputError
from gazebio.io.manifest import Recording, read_manifest

STANDARD_COLUMNS = ["path", "subject", "session", "stimulus", "start", "end"]
ROWS = [
    ["p 1/a.mp4", "007", "1", "beach", "0", "20.5", "34"],
    ["p 1/a.mp4", "007", "1", "street", "20.5", "1:01.25", "34"],
    ["b.mp4", "Zoë", "02", "beach", "", "", ""],
]


@pytest.fixture
def manifest_path(tmp_path):
    return tmp_path / "study.csv"


def encode_in_random_dialect(rng):
    """Return the manifest `ROWS` with a random delimiter, quoting, column order, title, encoding and so on."""
    delimiter = rng.choice(",;\t")
    newline = rng.choice(["\n", "\r\n", "\r"])
    convert_case = rng.choice([str, str.upper, str.title])
    padding = rng.choice(["", " "])
    quote = rng.choice(["", '"'])
    decimal_separator = rng.choice(".,") if delimiter != "," or quote else "."
    path_separator = rng.choice("/\\")

    rows = [[*map(convert_case, STANDARD_COLUMNS), "age"]]
    for path, *cells in ROWS:
        rows.append([path.replace("/", path_separator), *(cell.replace(".", decimal_separator) for cell in cells)])
    column_order = rng.sample(range(7), 7)
    lines = [delimiter.join(f"{quote}{padding}{row[index]}{padding}{quote}" for index in column_order) for row in rows]
    lines = [line + delimiter * rng.randint(0, 1) for line in lines]
    for _ in range(rng.randint(0, 3)):
        lines.insert(rng.randint(0, len(lines)), rng.choice(["", delimiter * 6]))
    title_lines = rng.choice([[], ["Study 3; path to results, final"], [f"sep={delimiter}"]])
    normal_form = rng.choice(["NFC", "NFD"])
    text = newline.join(title_lines + lines) + rng.choice(["", newline])
    return unicodedata.normalize(normal_form, text).encode(rng.choice(["utf-8", "utf-8-sig"]))


def test_manifest_is_independent_of_csv_dialect(tmp_path, manifest_path):
    rng = random.Random(0)
    for _ in range(300):
        manifest_path.write_bytes(encode_in_random_dialect(rng))
        first, second, third = read_manifest(manifest_path)
        assert first == Recording(tmp_path / "p 1/a.mp4", first.name, "007", "1", "beach", 0, 20.5, {"age": "34"})
        assert (second.start_s, second.end_s) == (20.5, 61.25)
        assert third == Recording(tmp_path / "b.mp4", "b.mp4", "Zoë", "02", "beach", None, None, {"age": ""})


def test_corrupt_manifest_loads_or_raises_input_error(manifest_path):
    rng = random.Random(1)
    error_count = 0
    for _ in range(300):
        content = bytearray(encode_in_random_dialect(rng))
        for _ in range(3):
            content[rng.randrange(len(content))] = rng.choice(b'",;\n\0-:9x\xff')
        manifest_path.write_bytes(content)
        try:
            assert all(recording.name for recording in read_manifest(manifest_path))
        except InputError as error:
            assert str(error).startswith(str(manifest_path))
            error_count += 1
    assert 50 < error_count < 300


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "lists no recordings"),
        (",1,2", "line 2: `path` is empty"),
        ("a,5,5", "start=5 s and end=5 s.*0 <= start < end"),
        ("a,-1,", "line 2: start=-1 s"),
    ],
)
def test_invalid_row_is_rejected_with_its_line(manifest_path, rows, message):
    manifest_path.write_text(f"path,start,end\n{rows}")
    with pytest.raises(InputError, match=message):
        read_manifest(manifest_path)


def test_missing_file_is_reported_with_its_line_and_original_spelling(tmp_path, manifest_path):
    manifest_path.write_text("path\nZoë 1.mp4\np07\\s2.mp4\n", encoding="utf-8")
    (tmp_path / unicodedata.normalize("NFD", "Zoë 1.mp4")).touch()
    existing, missing = read_manifest(manifest_path)
    existing.check_file_exists()
    with pytest.raises(InputError, match=r'line 3: "p07\\s2.mp4" does not exist'):
        missing.check_file_exists()


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start_s,end_s", "1.5,90"),
        ("Start (s),End [s]", "1.5,90"),
        ("Start time,Stop time", "1.5,1:30"),
        ("start_ms,End (min)", "1500,1.5"),
        ("onset,duration", "1.5,88.5"),
        ("trial_start,trial_end,offset,start_frame", "1.5,90,3,45"),
        ("start,end,start_time,duration", "1.5,90,09:30:00,2"),
    ],
)
def test_start_and_end_column_variants_are_recognized(manifest_path, header, cells):
    manifest_path.write_text(f"path,start_date,{header}\na,today,{cells}\n")
    (recording,) = read_manifest(manifest_path)
    assert (recording.start_s, recording.end_s) == (1.5, 90)
    assert list(recording.extra) == ["start_date", *header.split(",")[2:]]


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("start_frame,end_frame", "counts frames"),
        ("start_s,start_ms", "could be the start"),
        ("onset,age", '"onset" is ambiguous'),
    ],
)
def test_ambiguous_time_columns_are_rejected(manifest_path, header, message):
    manifest_path.write_text(f"path,{header}\na,1,2\n")
    with pytest.raises(InputError, match=message):
        read_manifest(manifest_path)


def test_subject_and_stimulus_keep_their_first_spelling(manifest_path):
    manifest_path.write_text("path,subject,stimulus\na,ID001,Beach\nb,id 001,beach\n")
    labels = {(recording.subject, recording.stimulus) for recording in read_manifest(manifest_path)}
    assert labels == {("ID001", "Beach")}

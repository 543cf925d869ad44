"""Labels and unreadable inputs, as the identity commands see them."""

from dataclasses import replace

import pytest

from gazebio import Protocol, Reader, Selection, add_to_gallery, enroll, evaluate, forget, identify, verify
from gazebio.cli.main import main
from gazebio.errors import InputError
from tests.identity.simulated import simulate_samples, write_study

SUBJECTS = ["darter", "dweller", "skimmer"]


def relabel_samples(samples, **labels):
    """Return `samples` with new labels; each keyword has one value for each sample."""
    relabelled = []
    for index, sample in enumerate(samples):
        recording = replace(sample.recording, **{name: values[index] for name, values in labels.items()})
        relabelled.append(replace(sample, recording=recording))
    return relabelled


@pytest.mark.parametrize(
    "spellings", [("day1", "Day 1"), ("2024-03-25", "25.3.2024"), ("2024-03-25 10:00", "2024-03-25T10:05:00")]
)
def test_two_spellings_of_a_session_are_one_session(tmp_path, spellings):
    samples = relabel_samples(simulate_samples("12", "a", SUBJECTS, seconds=3), session=spellings * 3)
    result = evaluate(write_study(tmp_path / "s.csv", samples), None, "paper", experiments=False)
    assert result.metrics["one_sitting"]


def test_split_protocol_and_selection_accept_any_spelling(tmp_path):
    samples = relabel_samples(simulate_samples("12", "a", SUBJECTS, seconds=3), session=("Day 1", "2024-03-25") * 3)
    manifest = write_study(tmp_path / "s.csv", samples)
    protocol = Protocol("split", enroll="day1", probe="25/3/2024")
    reader = Reader(selection=Selection(subjects=("DARTER", "Skim mer")))
    result = evaluate(manifest, None, "paper", protocol, reader=reader, experiments=False)
    labels = [(row["subject"], row["session"]) for row in result.probes]
    assert labels == [("darter", "2024-03-25"), ("skimmer", "2024-03-25")]


def test_subjects_from_a_pattern_ignore_case_and_spaces(tmp_path):
    write_study(tmp_path / "s.csv", simulate_samples("12", "a", SUBJECTS[:2], seconds=3))
    (tmp_path / "tracks").mkdir()
    for index, name in enumerate(["ID1_a", "id1_b", "ID2_a", "id 2_b"]):
        (tmp_path / f"s{index}.csv").rename(tmp_path / "tracks" / f"{name}.csv")
    reader = Reader(selection=Selection(r"(?P<subject>[^/]+)_\w\.csv"))
    assert len(enroll(tmp_path / "tracks", tmp_path / "gallery", "paper", reader=reader).gallery.subjects) == 2


def test_gallery_matches_subjects_and_stimuli_in_any_spelling(tmp_path):
    gallery = tmp_path / "gallery"
    enroll(write_study(tmp_path / "enroll.csv", simulate_samples("1", ["beach"], SUBJECTS, seconds=5)), gallery)
    probes = simulate_samples("2", ["beach"], SUBJECTS[:1], seconds=5, seed=1)
    respelled = write_study(tmp_path / "other.csv", relabel_samples(probes, subject=["Dar ter"], stimulus=["Beach"]))

    [expected] = identify(write_study(tmp_path / "probes.csv", probes), gallery)
    assert identify(respelled, gallery)[0].candidates == expected.candidates
    assert verify(respelled, gallery, "DARTER")[0].match == "darter"
    summary = add_to_gallery(gallery, respelled).gallery.people()[0]
    assert (summary["subject"], summary["recordings"], summary["stimuli"]) == ("darter", 2, 1)
    assert forget(gallery, "Darter").subjects == SUBJECTS[1:]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.csv", "path,subject\na.csv,Zoë\n".encode("cp1252"), "not UTF-8"),
        ("m.csv", "path,subject\na.csv,Zoë\n".encode("utf-16"), "not UTF-8"),
        ("m.xlsx", b"PK\x03\x04", "CSV UTF-8"),
    ],
)
def test_unreadable_manifest_reports_the_read_error(tmp_path, monkeypatch, capsys, name, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(content)
    enroll(write_study(tmp_path / "s.csv", simulate_samples("1", "a", SUBJECTS[:2], seconds=3)), "gallery", "paper")
    for arguments in (
        ["enroll", name, "subjects=[a]", "-o", "new.gallery"],
        ["evaluate", name, "-o", "report"],
        ["identify", name, "--gallery", "gallery"],
    ):
        assert main(arguments) == 1
        assert message in capsys.readouterr().err


def test_ambiguous_session_date_is_rejected(tmp_path):
    samples = simulate_samples("12", "a", SUBJECTS[:1], seconds=3)
    manifest = write_study(tmp_path / "s.csv", relabel_samples(samples, session=("03/04/2024", "2024-04-03")))
    with pytest.raises(InputError, match="03/04/2024"):
        enroll(manifest, tmp_path / "gallery")

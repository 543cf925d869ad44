"""Galleries and identity models of every released format still load, and give the matches that they gave.

Commit 866622c wrote version1/ and commit b9de5b3 wrote version2/, both from the samples of the `enrollment_manifest`
fixture. Each matches.json holds that commit's results for the `probe_manifest` fixture, read from these same files.

The files are reduced to keep the repository small. In version1/, the default gallery's whitening matrices are zeroed.
In version2/, they keep only the diagonal and the first superdiagonal, and the default gallery holds the small random
encoder of encoder.safetensors.xz instead of the shipped one. "trained" galleries use version1/identity.safetensors.
"""

import json
import lzma
from pathlib import Path

import pytest
import torch

from gazebio import DefaultRecipe, Gallery, PaperRecipe, enroll, forget, identify, verify
from gazebio.cli.main import main
from gazebio.errors import InputError
from gazebio.identity.settings import Policy
from gazebio.io.migrations import RELEASED_MODEL_HASHES
from gazebio.io.tensors import load_tensors
from tests.identity.simulated import simulate_samples, write_study

VERSION_1_DIRECTORY = Path(__file__).with_name("version1")
VERSION_2_DIRECTORY = Path(__file__).with_name("version2")
VERSION_1_MATCHES = json.loads((VERSION_1_DIRECTORY / "matches.json").read_text())
VERSION_2_MATCHES = json.loads((VERSION_2_DIRECTORY / "matches.json").read_text())
SUBJECTS = ["darter", "dweller", "skimmer", "sweeper"]
SCORE_TOLERANCE = 2e-3


@pytest.fixture
def enrollment_manifest(tmp_path):
    return write_study(tmp_path / "enrolled.csv", simulate_samples("123", "a", SUBJECTS, seconds=6))


@pytest.fixture
def probe_manifest(tmp_path):
    return write_study(tmp_path / "probes.csv", simulate_samples("4", "a", SUBJECTS, seconds=6, seed=1))


def decompress_file(compressed_path, output_directory):
    output_path = output_directory / compressed_path.stem
    output_path.write_bytes(lzma.decompress(compressed_path.read_bytes()))
    return output_path


def approx_score(score):
    return pytest.approx(score, abs=SCORE_TOLERANCE)


def assert_version_1_matches(probe_manifest, gallery_path, name):
    actual = [[match.match, approx_score(match.score)] for match in identify(probe_manifest, gallery_path)]
    assert actual == VERSION_1_MATCHES[name]


def assert_version_2_matches(probe_manifest, gallery_path, name):
    expected = VERSION_2_MATCHES[name]
    gallery = Gallery.load(gallery_path)
    matches = identify(probe_manifest, gallery)
    assert [[match.match, approx_score(match.score), match.accepted] for match in matches] == expected["identify"]
    assert matches[0].threshold == approx_score(expected["identify_threshold"])
    assert verify(probe_manifest, gallery, "darter")[0].threshold == approx_score(expected["verify_threshold"])


@pytest.mark.parametrize("name", ["paper", "trained"])
def test_version_1_paper_gallery_gives_stored_matches(tmp_path, probe_manifest, name):
    gallery_path = decompress_file(VERSION_1_DIRECTORY / f"{name}.gallery.xz", tmp_path)
    assert_version_1_matches(probe_manifest, gallery_path, name)


def test_version_1_identity_model_gives_stored_matches(tmp_path, enrollment_manifest, probe_manifest):
    weights_path = VERSION_1_DIRECTORY / "identity.safetensors"
    assert (
        main(["enroll", str(enrollment_manifest), "-o", str(tmp_path / "cli"), f"weights.identity={weights_path}"]) == 0
    )
    enroll(enrollment_manifest, tmp_path / "api", PaperRecipe(weights=weights_path))
    assert_version_1_matches(probe_manifest, tmp_path / "cli", "trained")
    assert_version_1_matches(probe_manifest, tmp_path / "api", "trained")


def test_version_1_default_gallery_is_refitted_and_upgraded(tmp_path, probe_manifest):
    gallery_path = decompress_file(VERSION_1_DIRECTORY / "default.gallery.xz", tmp_path)
    original_bytes = gallery_path.read_bytes()
    # The file has a second spelling of one subject, and an extra manifest column.
    assert b"Darter" in original_bytes
    assert b"Full Name" in original_bytes

    matches = identify(probe_manifest, gallery_path)
    expected_subjects = [subject for subject, _ in VERSION_1_MATCHES["default"]]
    assert [match.match.lower() for match in matches] == expected_subjects == SUBJECTS
    assert gallery_path.read_bytes() == original_bytes

    assert main(["gallery", "upgrade", str(gallery_path)]) == 0
    assert identify(probe_manifest, gallery_path) == matches
    assert b"Full Name" not in gallery_path.read_bytes()
    assert [row["recordings"] for row in Gallery.load(gallery_path).people()] == [3] * 4


def test_forget_removes_every_spelling_from_version_1_gallery(tmp_path):
    gallery_path = decompress_file(VERSION_1_DIRECTORY / "default.gallery.xz", tmp_path)
    forget(gallery_path, "darter")
    assert b"darter" not in gallery_path.read_bytes().lower()


@pytest.mark.parametrize("name", ["default", "paper", "trained"])
def test_version_2_gallery_gives_stored_matches(tmp_path, probe_manifest, name):
    gallery_path = decompress_file(VERSION_2_DIRECTORY / f"{name}.gallery.xz", tmp_path)
    assert_version_2_matches(probe_manifest, gallery_path, name)


@pytest.mark.parametrize("name", ["default", "paper", "trained"])
def test_version_2_gallery_is_saved_with_the_same_tensors_and_settings(tmp_path, name):
    gallery_path = decompress_file(VERSION_2_DIRECTORY / f"{name}.gallery.xz", tmp_path)
    Gallery.load(gallery_path).save(tmp_path / "saved.gallery")
    expected_tensors, expected_settings = load_tensors(gallery_path, "gallery")
    tensors, settings = load_tensors(tmp_path / "saved.gallery", "gallery")
    assert settings == expected_settings
    torch.testing.assert_close(tensors, expected_tensors, rtol=0, atol=0, equal_nan=True)


def test_version_2_encoder_gives_stored_matches(tmp_path, enrollment_manifest, probe_manifest):
    weights_path = decompress_file(VERSION_2_DIRECTORY / "encoder.safetensors.xz", tmp_path)
    enroll(enrollment_manifest, tmp_path / "gallery", DefaultRecipe(weights=weights_path))
    assert_version_2_matches(probe_manifest, tmp_path / "gallery", "encoder")


@pytest.fixture
def write_release_study(tmp_path):
    """Return a function that writes a session's tracks, with the model hashes of a release in their sidecars."""

    def write_release_study(session, release):
        samples = simulate_samples(session, "a", SUBJECTS[:3], seconds=6, seed=int(session))
        for index in range(len(samples)):
            sidecar = {"format_version": 1, "models": RELEASED_MODEL_HASHES[release]}
            (tmp_path / f"session{session}_{index}.json").write_text(json.dumps(sidecar))
        return write_study(tmp_path / f"session{session}_.csv", samples)

    return write_release_study


def test_enroll_rejects_a_mix_of_releases(tmp_path, write_release_study):
    manifests = [write_release_study("1", "0.1"), write_release_study("2", "0.2")]
    with pytest.raises(InputError, match="eye 4dba6ab6.*eye efdb8f18.*mix_trackers=true"):
        enroll(manifests, tmp_path / "gallery", "paper")
    assert len(enroll(manifests, tmp_path / "gallery", "paper", policy=Policy(mix_trackers=True)).gallery.samples) == 6


def test_gallery_of_another_release_ranks_and_names_the_cause(tmp_path, write_release_study):
    gallery = enroll(write_release_study("1", "0.1"), tmp_path / "gallery").gallery
    matches = identify(write_release_study("2", "0.2"), gallery)
    assert [match.match for match in matches] == SUBJECTS[:3]
    assert all("another gazebio release" in match.reason and "enroll again" in match.reason for match in matches)
    assert not any(match.failed for match in matches)
    assert not any("release" in match.reason for match in identify(write_release_study("3", "0.1"), gallery))

import shutil

import numpy as np
import pytest

from gazebio import DefaultRecipe, Gallery, PaperRecipe, Policy, add_to_gallery, enroll, identify, verify
from gazebio.errors import InputError
from gazebio.io.track_writer import write_track
from tests.analysis.tracks import make_track
from tests.identity.simulated import make_sample, simulate_samples, write_study

SUBJECTS = ["darter", "dweller", "skimmer", "sweeper"]


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gallery")
    enroll(write_study(directory / "enroll.csv", simulate_samples("1", "abc", SUBJECTS)), directory / "gallery")
    return directory / "gallery"


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    """A manifest of two probes of each subject, which are probes0.csv to probes7.csv."""
    return write_study(tmp_path_factory.mktemp("probes") / "probes.csv", simulate_samples("2", "ab", SUBJECTS, seed=1))


def test_enrolled_subjects_are_identified(gallery, probes):
    matches = identify(probes, gallery)
    assert all(match.match == match.recording.subject for match in matches)
    assert sum(match.accepted for match in matches) >= 6


def test_impostor_is_ranked_but_rejected(gallery, tmp_path):
    impostors = write_study(tmp_path / "impostors.csv", simulate_samples("234", "ab", ["climber"], seed=2))
    matches = identify(impostors, gallery)
    assert all(match.match and not match.accepted and "threshold" in match.reason for match in matches)
    assert all(match.accepted for match in identify(impostors, gallery, policy=Policy(false_accept_rate=1)))


def test_noise_is_rejected(gallery, tmp_path):
    noise_deg = np.random.default_rng(0).normal(size=(3, 600, 2))
    samples = [make_sample(gaze_deg) for gaze_deg in (noise_deg[0], 5 * noise_deg[1], noise_deg[2].cumsum(0))]
    assert not any(match.accepted for match in identify(write_study(tmp_path / "noise.csv", samples), gallery))


def test_frames_of_a_second_person_are_neither_scored_nor_enrolled(gallery, tmp_path):
    [main_sample] = simulate_samples("2", "a", ["dweller"], seconds=12, seed=3)
    [other_sample] = simulate_samples("2", "a", ["darter"], seconds=8, seed=3)
    other_frame_count = len(other_sample.gaze_deg)
    gaze_deg = np.vstack([other_sample.gaze_deg, main_sample.gaze_deg])
    person = np.repeat([1.0, 2.0], [other_frame_count, len(main_sample.gaze_deg)])
    write_track(tmp_path / "mixed.csv", [make_track(gaze_deg, person=person).columns], {})
    gaze_deg[:other_frame_count] = np.nan
    write_track(tmp_path / "single.csv", [make_track(gaze_deg).columns], {})

    mixed, single = identify([tmp_path / "mixed.csv", tmp_path / "single.csv"], gallery)
    assert mixed.candidates == single.candidates
    assert "8.0 s attributed to another person" in mixed.reason

    (tmp_path / "new.csv").write_text("path,subject\nmixed.csv,new\n")
    gallery_copy = shutil.copy(gallery, tmp_path)
    result = add_to_gallery(gallery_copy, tmp_path / "new.csv")
    [stored] = [sample for sample in Gallery.load(gallery_copy).samples if sample.subject == "new"]
    assert not stored.valid_mask[:other_frame_count].any()
    assert "another person" in result.left_out[0].reason


def test_verify_accepts_only_the_claimed_subject(gallery, probes):
    matches = verify(probes, gallery, "dweller")
    assert [match.accepted for match in matches] == [match.recording.subject == "dweller" for match in matches]
    with pytest.raises(InputError, match='mean "dweller"'):
        verify(probes, gallery, "dweler")


def test_probes_are_independent_unless_fused(gallery, probes):
    paths = [probes.with_name("probes0.csv"), probes.with_name("probes1.csv")]
    unfused = identify(paths, gallery)
    assert unfused[1] == identify(paths[1], gallery)[0]

    fused = identify(paths, gallery, fuse=True)
    mean_score = np.mean([match.score for match in unfused])
    assert fused[0].score == fused[1].score == pytest.approx(mean_score, abs=0.003)
    assert len({match.score for match in identify(probes, gallery, fuse=True)}) == len(SUBJECTS)


def test_manifest_rows_without_a_subject_are_not_fused(tmp_path):
    manifest = write_study(tmp_path / "s.csv", simulate_samples("1", "a", SUBJECTS[:3], seconds=3))
    gallery = enroll(manifest, tmp_path / "gallery", "paper").gallery
    (tmp_path / "unlabelled.csv").write_text("path,session\ns0.csv,1\ns1.csv,1\ns2.csv,1\n")
    matches = identify(tmp_path / "unlabelled.csv", gallery, fuse=True)
    assert [match.match for match in matches] == SUBJECTS[:3]
    assert all("not fused" in match.reason for match in matches)


def test_too_little_gaze_is_a_warning_and_a_missing_file_is_a_failure(gallery, probes, tmp_path):
    unusable_gaze_deg = [
        np.full((300, 2), np.nan),
        np.random.default_rng(0).normal(size=(20, 2)),
        np.ones((1, 2)),
        np.ones((300, 2)),
    ]
    manifest = write_study(tmp_path / "unusable.csv", list(map(make_sample, unusable_gaze_deg)))
    *unscored, missing, valid = identify([manifest, tmp_path / "missing.csv", probes.with_name("probes0.csv")], gallery)
    assert all(match.match is None and "gaze" in match.reason and not match.failed for match in unscored)
    assert missing.failed and "missing.csv" in missing.reason
    assert valid.match == "darter"


@pytest.mark.parametrize("recipe_class", [DefaultRecipe, PaperRecipe])
@pytest.mark.parametrize("head_settings", [{"head": "svm"}, {"k": 3}])
def test_every_head_accepts_enrolled_recordings_and_rejects_impostors(tmp_path, recipe_class, head_settings):
    manifest = write_study(tmp_path / "enroll.csv", simulate_samples("123", "a", SUBJECTS[:3], seconds=6))
    gallery = enroll(manifest, tmp_path / "gallery", recipe_class(**head_settings)).gallery
    assert all(match.accepted for match in identify(manifest, gallery))
    impostor_samples = simulate_samples("12345", "a", ["climber", "sweeper"], seconds=6, seed=1)
    impostors = write_study(tmp_path / "impostors.csv", impostor_samples)
    assert sum(match.accepted for match in identify(impostors, gallery)) <= 1

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gazebio import Gallery, Policy, add_to_gallery, enroll, forget, identify
from gazebio.errors import InputError
from gazebio.identity.method import IdentityMethod
from gazebio.io.results import RecordingResult
from gazebio.io.tensors import load_tensors, save_tensors
from gazebio.io.tracks import Track
from tests.analysis.tracks import make_track
from tests.identity.simulated import simulate_samples, write_study

SUBJECTS = ["darter", "dweller", "skimmer"]


@pytest.fixture
def manifest(tmp_path):
    """A manifest of one short recording of each subject, which are s0.csv to s2.csv."""
    return write_study(tmp_path / "s.csv", simulate_samples("1", "a", SUBJECTS, seconds=3))


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_forget_and_add_write_the_same_bytes_as_enroll(tmp_path, recipe):
    full_manifest = write_study(tmp_path / "full.csv", simulate_samples("1", "ab", SUBJECTS, seconds=5))
    reduced_manifest = tmp_path / "reduced.csv"
    rows = full_manifest.read_text().splitlines(keepends=True)
    reduced_manifest.write_text("".join(row for row in rows if "darter" not in row))
    full_path = tmp_path / "full.gallery"
    reduced_path = tmp_path / "reduced.gallery"
    full_gallery = enroll(full_manifest, full_path, recipe).gallery
    enroll(reduced_manifest, reduced_path, recipe)
    assert identify(full_manifest, full_gallery) == identify(full_manifest, full_path)

    link = tmp_path / "link.gallery"
    link_target = shutil.copy(full_path, tmp_path / "target.gallery")
    link.symlink_to(link_target)
    forget(link, "darter")
    assert link_target.read_bytes() == reduced_path.read_bytes()
    assert "no threshold" in identify(full_manifest, link)[0].reason
    assert forget(link, "dweller", "skimmer").people() == []

    add_to_gallery(link, reduced_manifest)
    duplicates = add_to_gallery(link, full_manifest).left_out
    assert [result.failed for result in duplicates] == [False] * 4
    assert link.read_bytes() == full_path.read_bytes()
    assert link.stat().st_mode & 0o777 == 0o600


def test_duplicate_under_another_subject_is_a_failure(tmp_path, manifest):
    manifest.write_text(manifest.read_text() + "s0.csv,other,1,a\n")
    result = enroll(manifest, tmp_path / "gallery", "paper")
    [duplicate] = result.left_out
    assert 'whose subject is "darter"' in duplicate.error
    assert result.gallery.subjects == SUBJECTS


def test_invalid_arguments_leave_the_gallery_unchanged(tmp_path, manifest):
    gallery = tmp_path / "gallery"
    enroll(manifest, gallery)
    original_bytes = gallery.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        enroll(manifest, gallery)
    with pytest.raises(InputError, match="not in the gallery"):
        forget(gallery, "darter", "nobody")
    with pytest.raises(InputError, match="no subject"):
        add_to_gallery(gallery, tmp_path / "s0.csv")
    assert gallery.read_bytes() == original_bytes


def test_corrupt_gallery_raises_input_error(tmp_path, manifest):
    enroll(manifest, tmp_path / "gallery")
    tensors, settings = load_tensors(tmp_path / "gallery", "gallery")
    save_tensors(tmp_path / "copy", "gallery", tensors, settings | {"recordings": settings["recordings"][1:]})
    with pytest.raises(InputError, match="damaged|corrupt"):
        Gallery.load(tmp_path / "copy")


def test_tracks_from_other_models_require_mix_trackers(tmp_path):
    manifest = write_study(tmp_path / "s.csv", simulate_samples("1", "a", SUBJECTS[:2], seconds=4))
    probe = write_study(tmp_path / "p.csv", simulate_samples("2", "a", SUBJECTS[:1], seconds=4, seed=1))
    for name, model_hash in (("s0", "aaaa"), ("s1", "aaaa"), ("p0", "bbbb")):
        (tmp_path / f"{name}.json").write_text(json.dumps({"format_version": 1, "models": {"eye": model_hash}}))
    enroll(manifest, tmp_path / "gallery")

    [match] = identify(probe, tmp_path / "gallery")
    assert match.failed and "eye bbbb" in match.reason and "eye aaaa" in match.reason
    assert identify(probe, tmp_path / "gallery", policy=Policy(mix_trackers=True))[0].match
    with pytest.raises(InputError, match="mix_trackers"):
        add_to_gallery(tmp_path / "gallery", probe)
    with pytest.raises(InputError, match="mix_trackers"):
        enroll([manifest, probe], tmp_path / "mixed")


@pytest.mark.parametrize(("recipe", "expected_gaze_method"), [("default", "combined"), ("paper", "paper")])
def test_videos_are_tracked_with_the_gaze_method_of_the_recipe(tmp_path, monkeypatch, recipe, expected_gaze_method):
    samples = iter(simulate_samples("1", "a", seconds=4))
    gaze_methods = []

    def track_recordings(recordings, settings, **_):
        for recording in recordings:
            gaze_methods.append(settings.gaze)
            meta = {"models": {"eye": "a"}, "settings": vars(settings)}
            yield RecordingResult(recording, Track(make_track(next(samples).gaze_deg).columns, meta))

    monkeypatch.setattr("gazebio.study.tracks.track_recordings", track_recordings)
    manifest = tmp_path / "videos.csv"
    manifest.write_text("path,subject\na.mp4,a\nb.mp4,b\n")
    for name in ("a.mp4", "b.mp4"):
        (tmp_path / name).touch()
    enroll(manifest, tmp_path / "gallery", recipe)
    assert all(match.match for match in identify(manifest, tmp_path / "gallery"))
    assert gaze_methods == [expected_gaze_method] * 4


def test_concurrent_updates_are_all_applied(tmp_path):
    gallery = tmp_path / "gallery"
    samples = simulate_samples("1", "a", seconds=3)
    enroll(write_study(tmp_path / "initial.csv", samples[:3]), gallery, "paper")
    manifests = [write_study(tmp_path / f"{sample.subject}.csv", [sample]) for sample in samples[3:]]
    with ThreadPoolExecutor(len(samples)) as pool:
        futures = [pool.submit(forget, gallery, sample.subject) for sample in samples[:2]]
        futures += [pool.submit(add_to_gallery, gallery, manifest) for manifest in manifests]
    for future in futures:
        future.result()
    assert Gallery.load(gallery).subjects == sorted(sample.subject for sample in samples[2:])


def test_forget_deletes_the_temporary_file_of_an_interrupted_save(tmp_path, monkeypatch, manifest):
    gallery = tmp_path / "private" / "gallery"
    enroll(manifest, gallery, "paper")
    with monkeypatch.context() as interruption:
        interruption.setattr(Path, "replace", lambda *_: None)
        interruption.setattr(Path, "unlink", lambda *_, **__: None)
        forget(gallery, "dweller")

    def find_files_containing(text):
        return [file for file in gallery.parent.rglob("*") if file.is_file() and text in file.read_bytes()]

    assert len(find_files_containing(b"darter")) == 2
    forget(gallery, "darter")
    assert not find_files_containing(b"darter")


def test_gallery_stores_no_paths_and_no_extra_columns(tmp_path):
    write_study(tmp_path / "Smith.csv", simulate_samples("1", "a", SUBJECTS[:2], seconds=3))
    (tmp_path / "m.csv").write_text("path,subject,name\nSmith0.csv,a,Jane Doe\nSmith1.csv,b,John Doe\n")
    enroll(tmp_path / "m.csv", tmp_path / "gallery")
    gallery_bytes = (tmp_path / "gallery").read_bytes()
    assert not any(text in gallery_bytes for text in (b"Smith", b"n Doe", b"e Doe", b"right_eye"))


def test_enroll_limits_blas_to_one_thread(tmp_path, monkeypatch, manifest):
    thread_pools = []
    fit = IdentityMethod.fit

    def fit_and_record_thread_pools(*arguments):
        thread_pools.extend(threadpool_info())
        return fit(*arguments)

    monkeypatch.setattr(IdentityMethod, "fit", fit_and_record_thread_pools)
    with threadpool_limits(2, "blas"):
        enroll(manifest, tmp_path / "gallery", "paper")
    assert {pool["num_threads"] for pool in thread_pools if "libscipy_openblas" in pool["filepath"]} == {1}

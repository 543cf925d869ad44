import errno
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest

from gazebio.cli.main import main
from gazebio.commands.inference import infer
from gazebio.errors import InputError
from gazebio.io.files import METADATA_DIRECTORY
from gazebio.io.tracks import NO_FACE_MESSAGE, read_track
from gazebio.tracking.recording import track_video
from gazebio.tracking.settings import JobSettings, TrackingSettings
from tests.tracking.scenes import render_background, render_face, render_glances, write_image_sequence, write_test_video


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    return write_test_video(tmp_path_factory.mktemp("video") / "clip.avi", render_glances(40))


@pytest.fixture
def study_directory(video_path, tmp_path):
    """A directory with two copies of the video: `b.avi` and `Zoë/take (1).avi`."""
    directory = tmp_path / "study"
    (directory / "Zoë").mkdir(parents=True)
    shutil.copy(video_path, directory / "Zoë" / "take (1).avi")
    shutil.copy(video_path, directory / "b.avi")
    return directory


def write_truncated_copy(source_path, target_path):
    content = source_path.read_bytes()
    target_path.write_bytes(content[: len(content) * 2 // 3])


def test_track_does_not_depend_on_worker_count_or_other_recordings(study_directory, video_path, tmp_path):
    infer(video_path, tmp_path / "one", job=JobSettings(workers=1))
    infer(study_directory, tmp_path / "two", job=JobSettings(workers=2))
    expected = (tmp_path / "one" / "clip.csv").read_bytes()
    assert (tmp_path / "two" / "b.csv").read_bytes() == expected
    assert (tmp_path / "two" / "Zoë" / "take (1).csv").read_bytes() == expected


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_image_in_a_batch_matches_the_image_alone(tmp_path, precision):
    two_faces = render_face(x=130, zoom=0.7) | render_face(x=400, zoom=0.4)
    images = [*render_glances(9), render_face()[:300], render_background(), np.rot90(render_face()), two_faces]
    directory = write_image_sequence(tmp_path / "images", images)
    (directory / "4b.png").write_text("not an image")
    settings = TrackingSettings(precision=precision)

    results = infer(directory, tmp_path / "out", settings, JobSettings(workers=1, format="parquet"))

    assert "4b.png: cannot be read" in results.pop(5).error
    assert [result.frames_tracked for result in results] == [1] * 10 + [0, 1, 1]
    for result in results[7:]:
        track = read_track(result.track)
        expected = track_video(result.recording.path, settings)
        np.testing.assert_array_equal(track.stack_columns(expected.columns), expected.stack_columns(expected.columns))
        assert track.meta["camera"]["height"] == expected.meta["camera"]["height"]
    two_faces_track = read_track(results[-1].track)
    assert two_faces_track.stack_columns(["frame", "faces_seen"]).tolist() == [[1, 2]]
    assert two_faces_track.columns["x_30"] == pytest.approx(130, abs=10)


def test_image_that_crashes_its_worker_is_the_only_failure(tmp_path, monkeypatch):
    def read_image_or_crash(path):
        if path.stem == "1":
            os.kill(os.getpid(), signal.SIGKILL)
        return cv2.imread(path, cv2.IMREAD_GRAYSCALE)

    monkeypatch.setattr("gazebio.io.video.read_image", read_image_or_crash)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    directory = write_image_sequence(tmp_path / "images", render_glances(5))
    results = infer(directory, tmp_path / "out", TrackingSettings(device="cpu"))
    assert "1.pgm: the worker process exited with code -9" in results.pop(1).error
    assert [result.frames_tracked for result in results] == [1] * 4


def test_invalid_files_do_not_stop_the_others(study_directory, video_path, tmp_path, capsys):
    (study_directory / "empty.mp4").touch()
    (study_directory / "notes.mp4").write_text("not a video")
    write_truncated_copy(video_path, study_directory / "cut.avi")
    (tmp_path / "list.txt").write_text("not a manifest")
    paths = map(str, [study_directory, tmp_path / "missing.mp4", tmp_path / "list.txt"])

    assert main(["infer", *paths, "-o", str(tmp_path / "out")]) == 1

    failed_names = ["cut.avi", "empty.mp4", "notes.mp4", "missing.mp4", "list.txt"]
    messages = capsys.readouterr().err.splitlines()
    assert all(name in message for name, message in zip(failed_names, messages, strict=True))
    files = [file for file in (tmp_path / "out").rglob("*") if file.is_file()]
    track_names = {file.name for file in files if file.suffix not in (".json", ".lock")}
    assert track_names == {"b.csv", "take (1).csv", "cut.partial.csv"}


def test_no_face_warning_lists_the_video_streams(tmp_path, capsys):
    path = str(tmp_path / "two_streams.mkv")
    with av.open(path, "w") as container:
        streams = [container.add_stream("ffv1", 30, width=480, height=320, pix_fmt="gray") for _ in range(2)]
        for stream, image in zip(streams, (render_background(), render_face()), strict=True):
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(image, "gray")), *stream.encode()])
    assert main(["infer", path, "-o", str(tmp_path)]) == 0
    [message] = capsys.readouterr().err.splitlines()
    assert NO_FACE_MESSAGE in message
    assert "1 (480x320); choose one with stream=N" in message
    assert track_video(path, TrackingSettings(stream=1)).columns["success"].all()


def test_rerun_skips_only_unchanged_recordings(study_directory, tmp_path):
    def list_skipped(**settings):
        return [result.skipped for result in infer(study_directory, tmp_path / "out", TrackingSettings(**settings))]

    assert list_skipped() == [False, False]
    assert list_skipped() == [True, True]
    write_test_video(study_directory / "b.avi", [render_face()] * 3)
    assert list_skipped() == [False, True]
    assert len(read_track(tmp_path / "out" / "b.csv")) == 3
    assert list_skipped(gaze="paper") == [False, False]


def test_unrelated_files_are_replaced_only_with_overwrite(video_path, tmp_path):
    track_path = tmp_path / "clip.csv"
    track_path.write_text("notes\n")
    assert "clip.csv is not a gazebio track" in infer(video_path, tmp_path)[0].error
    assert track_path.read_text() == "notes\n"

    metadata_path = tmp_path / "clip.json"
    metadata_path.write_text("{}")
    assert "clip.json is not a gazebio track's metadata" in infer(video_path, tmp_path)[0].error
    assert metadata_path.read_text() == "{}"

    assert not infer(video_path, tmp_path, job=JobSettings(overwrite=True))[0].failed
    other_path = write_test_video(tmp_path / "other" / "clip.avi", [render_face()])
    assert "another recording" in infer(other_path, tmp_path)[0].error
    assert len(read_track(track_path)) == 40


def test_each_format_keeps_its_metadata(video_path, tmp_path):
    def run_job(**job):
        [result] = infer(video_path, tmp_path, job=JobSettings(**job))
        track = read_track(result.track)
        assert track.meta["frames"] == len(track) == result.frames
        return result.frames, result.skipped

    assert run_job(end_s=0.5) == (15, False)
    assert run_job(format="parquet") == (40, False)
    assert run_job(end_s=0.5) == (15, True)
    assert run_job() == (40, False)
    assert run_job(format="parquet") == (40, True)
    other_path = write_test_video(tmp_path / "other" / "clip.avi", [render_face()])
    (tmp_path / "clip.parquet").unlink()
    assert "another recording" in infer(other_path, tmp_path, job=JobSettings(format="parquet"))[0].error


def test_partial_track_does_not_replace_a_complete_one(video_path, tmp_path):
    copy_path = shutil.copy(video_path, tmp_path / "a.avi")
    infer(copy_path, tmp_path)
    write_truncated_copy(video_path, copy_path)
    assert infer(copy_path, tmp_path)[0].track.name == "a.partial.csv"
    track = read_track(tmp_path / "a.csv")
    assert track.meta["frames"] == len(track) == 40


def test_second_concurrent_job_with_the_same_output_is_rejected(video_path, tmp_path):
    paths = [video_path, write_test_video(tmp_path / "other" / "clip.avi", render_glances(30))]
    with ThreadPoolExecutor(2) as executor:
        results = list(executor.map(lambda path: infer(path, tmp_path)[0], paths))
    saved, rejected = sorted(results, key=lambda result: result.failed)
    assert "another recording" in rejected.error
    assert len(read_track(saved.track)) == saved.frames


def test_manifest_is_not_replaced_even_with_overwrite(video_path, tmp_path):
    manifest_path = tmp_path / "clip.csv"
    manifest_path.write_text(f"path\n{video_path}\n")
    with pytest.raises(InputError, match="is an input"):
        infer(manifest_path, tmp_path, job=JobSettings(overwrite=True))


def test_manifest_row_that_ends_after_its_video_fails_in_position(video_path, tmp_path):
    manifest_path = tmp_path / "study.csv"
    manifest_path.write_text(f"path,start,end\n{video_path},0,00:20:00\n{video_path},0,0.1\n")
    failed, saved = infer(manifest_path, tmp_path / "out")
    assert "line 2" in failed.error
    assert failed.track is None
    assert saved.frames == 3


def test_full_disk_leaves_no_track(video_path, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))))
    assert "No space left" in infer(video_path, tmp_path)[0].error
    assert [path.name for path in tmp_path.iterdir()] == [METADATA_DIRECTORY]


def test_submitit_shards_share_one_output_directory(study_directory, tmp_path):
    sweep = ["-m", "shards=2", "shard=0,1", "hydra/launcher=submitit_local"]
    assert main(["infer", str(study_directory), "-o", str(tmp_path / "out"), *sweep]) == 0
    assert [result.skipped for result in infer(study_directory, tmp_path / "out")] == [True, True]


@pytest.mark.parametrize("override", ["device=tpu", "camera.fov_deg=0", "weights.eye=missing", "shard=1", "workers=0"])
def test_invalid_setting_stops_the_job_with_one_line(video_path, tmp_path, capsys, override):
    assert main(["infer", str(video_path), "-o", str(tmp_path / "out"), override]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert override.removeprefix("weights.eye=") in line
    assert not (tmp_path / "out").exists()

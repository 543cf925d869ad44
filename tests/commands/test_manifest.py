import pytest

from gazebio import InputError, make_manifest
from gazebio.io.manifest import read_manifest
from tests.study.files import create_empty_files


def test_labels_are_taken_from_file_names(tmp_path):
    videos = tmp_path / "videos"
    names = ["007/10_beach.MP4", "007/2_beach.mp4", "=x/1_a b.mp4", "007/odd.mp4", "007/._2_beach.mp4"]
    create_empty_files(videos, *names)
    output = tmp_path / "manifests/m.csv"
    _, unmatched_files = make_manifest(videos, "{subject}/{session}_{stimulus}.mp4", output)

    recordings = read_manifest(output)
    labels = [(recording.subject, recording.session, recording.stimulus) for recording in recordings]
    assert labels == [("007", "2", "beach"), ("007", "10", "beach"), ("=x", "1", "a b")]
    assert all(recording.path.exists() for recording in recordings)
    assert unmatched_files == [videos / "007/odd.mp4"]
    with pytest.raises(InputError, match="already exists"):
        make_manifest(videos, "**/*.mp4", output)


def test_wildcards_and_repeated_names(tmp_path):
    create_empty_files(tmp_path, "raw/p1/p1_day_1_beach.mp4")
    rows, _ = make_manifest(tmp_path, "*/{subject}/{subject}_day_{session}_*.mp4", tmp_path / "m.csv")
    assert rows == [{"path": "raw/p1/p1_day_1_beach.mp4", "subject": "p1", "session": "1"}]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("**/{subject}_{session}_{stimulus}.mp4", "matches the pattern both as"),
        ("**/{subject}{session}.mp4", "adjacent names"),
        ("{subject}.mp4", 'the first is "raw/p1/'),
    ],
)
def test_ambiguous_or_unmatched_pattern_is_rejected(tmp_path, pattern, message):
    create_empty_files(tmp_path, "raw/p1/p1_day_1_beach.mp4")
    with pytest.raises(InputError, match=message):
        make_manifest(tmp_path, pattern, tmp_path / "m.csv")

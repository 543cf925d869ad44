import pytest

from gazebio.errors import InputError
from gazebio.io.paths import build_output_stems
from gazebio.io.table_format import TableFormat
from gazebio.study.discovery import find_recordings
from tests.study.files import create_empty_files


def find_output_stems(*paths, tracks=False, table=TableFormat()):
    recordings = [entry.recording for entry in find_recordings(paths, tracks=tracks, table=table)]
    return [stem.as_posix() for stem in build_output_stems(recordings)]


def test_directory_tree_is_mirrored_without_hidden_files_or_link_cycles(tmp_path):
    names = ["p10/a.MOV", "p2/take.1.mp4", "p2/._take.1.mp4", "p2/notes.txt", "face.png", ".git/x.mp4"]
    create_empty_files(tmp_path, *names)
    (tmp_path / "p2/cycle").symlink_to(tmp_path)
    assert find_output_stems(tmp_path) == ["face", "p2/take.1", "p10/a"]


def test_directory_with_tracks_skips_other_tables_images_and_tracked_videos(tmp_path):
    create_empty_files(tmp_path, "a.mp4", "b.mp4", "a_aligned/1.bmp")
    (tmp_path / "a.csv").write_text("timestamp,x_deg,y_deg\n")
    (tmp_path / "other.csv").write_text("t,gx,gy\n")
    assert [entry.recording.path.name for entry in find_recordings(tmp_path, tracks=True)] == ["a.csv", "b.mp4"]
    assert "other" in find_output_stems(tmp_path, tracks=True, table=TableFormat("t", "gx", "gy"))


def test_manifest_rows_and_missing_files_are_listed(tmp_path):
    (tmp_path / "m.csv").write_text("path,start,end\nx/s.mp4,0,20\nx/s.mp4,20,\n../up.mp4\nframes/%04d.png\n")
    expected = ["x/s_0s-20s", "x/s_20s-end", "up", "frames/frames", "missing"]
    assert find_output_stems(tmp_path / "m.csv", "missing.mp4") == expected
    with pytest.raises(InputError, match="no videos or images"):
        find_output_stems(tmp_path)

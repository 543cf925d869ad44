import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from gazebio.errors import InputError
from gazebio.io.files import lock_path, write_text
from gazebio.io.outputs import OutputGuard, find_directory_conflict


def write_output(file, *sources, inputs=(), delay_s=0.0):
    with OutputGuard(inputs).lock_outputs([file], sources):
        time.sleep(delay_s)
        write_text(file, " ".join(source.name for source in sources))


def test_output_is_replaced_only_if_its_recorded_sources_are_included(tmp_path):
    file = tmp_path / "result.csv"
    write_output(file, tmp_path / "a")
    write_output(file, tmp_path / "a")
    with pytest.raises(InputError, match="another source, .*a;"):
        write_output(file, tmp_path / "b")
    write_output(file, tmp_path / "a", tmp_path / "b")
    with pytest.raises(InputError, match="another source, .*b;"):
        write_output(file, tmp_path / "a")
    assert file.read_text() == "a b"

    file.unlink()
    write_output(file, tmp_path / "b")
    assert file.read_text() == "b"


def test_output_stays_replaceable_after_the_study_is_moved(tmp_path):
    write_output(tmp_path / "study/out/result.csv", tmp_path / "study/a")
    moved = (tmp_path / "study").rename(tmp_path / "moved")
    write_output(moved / "out/result.csv", moved / "a", moved / "b")
    assert (moved / "out/result.csv").read_text() == "a b"


def test_provenance_file_of_version_0_2_is_read(tmp_path):
    file = tmp_path / "result.csv"
    file.write_text("old")
    provenance_path = tmp_path / ".gazebio" / f"{sha256(b'result.csv').hexdigest()[:24]}.sources"
    provenance_path.parent.mkdir()
    provenance_path.write_text(json.dumps({str(tmp_path / "a"): "a"}))
    write_output(file, tmp_path / "a")
    assert file.read_text() == "a"


def test_inputs_and_files_without_provenance_are_kept(tmp_path):
    file = tmp_path / "user.csv"
    file.write_text("user data")
    link = tmp_path / "link.csv"
    link.symlink_to(file)
    with pytest.raises(InputError, match="is an input"):
        write_output(file, link, inputs=[link])
    with pytest.raises(InputError, match="has no provenance file"):
        write_output(file, tmp_path / "a")
    assert file.read_text() == "user data"


def test_overwrite_ignores_conflicts_but_not_inputs(tmp_path):
    file = tmp_path / "gallery"
    OutputGuard().require_replaceable(file, lambda _: "is missing, so this is not called")
    file.touch()
    OutputGuard().require_replaceable(file, lambda _: None)
    with pytest.raises(InputError, match="gallery already exists; rename it"):
        OutputGuard(remedy="rename it").require_replaceable(file)
    OutputGuard(overwrite=True).require_replaceable(file)
    with pytest.raises(InputError, match="is an input"):
        OutputGuard([file], overwrite=True).require_replaceable(file)


def test_directory_with_only_lock_files_counts_as_empty(tmp_path):
    with lock_path(tmp_path / "export"):
        OutputGuard().require_replaceable(tmp_path, find_directory_conflict)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="is not empty"):
        OutputGuard().require_replaceable(tmp_path, find_directory_conflict)


def test_second_of_two_concurrent_writers_is_rejected(tmp_path):
    with ThreadPoolExecutor() as pool:
        futures = {name: pool.submit(write_output, tmp_path / "result", tmp_path / name, delay_s=0.1) for name in "ab"}
    succeeded = [name for name, future in futures.items() if not future.exception()]
    assert succeeded == [(tmp_path / "result").read_text()]


@pytest.mark.parametrize(("umask", "directory_mode"), [(0o000, 0o770), (0o022, 0o750), (0o077, 0o700)])
def test_other_users_get_no_access_and_the_group_follows_the_umask(tmp_path, umask, directory_mode):
    previous_umask = os.umask(umask)
    try:
        write_output(tmp_path / "a/b/result", tmp_path / "source")
    finally:
        os.umask(previous_umask)
    for path in tmp_path.rglob("*"):
        expected_mode = directory_mode if path.is_dir() else directory_mode & 0o666
        assert path.stat().st_mode & 0o777 == expected_mode, path

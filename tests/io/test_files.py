import errno
import os
import signal
import subprocess
import sys

import pytest

from gazebio.errors import InputError
from gazebio.io.files import lock_path

KILLED_WRITER = """
import os, pathlib, signal, sys
from gazebio.io.files import lock_path, write_atomically
path = pathlib.Path(sys.argv[1])
with lock_path(path), lock_path(path), write_atomically(path) as temporary_path:
    temporary_path.write_text("personal data")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_lock_deletes_the_temporary_file_of_a_killed_writer(tmp_path):
    process = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "gallery"])
    assert process.returncode == -signal.SIGKILL
    assert [file.read_text() for file in tmp_path.glob(".*.tmp")] == ["personal data"]
    with lock_path(tmp_path / "gallery"):
        assert not list(tmp_path.glob(".*.tmp"))


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_file_system_without_locks_is_reported_with_the_path_and_the_cause(tmp_path, monkeypatch, code):
    def reject_lock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", reject_lock)
    with pytest.raises(InputError, match="does not support locks") as caught, lock_path(tmp_path / "a.csv"):
        pass
    assert str(tmp_path / "a.csv") in str(caught.value)
    assert os.strerror(code) in str(caught.value)

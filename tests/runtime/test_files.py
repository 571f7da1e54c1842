import os
import sys
import time
from subprocess import PIPE, Popen

import pytest

from bellwright.runtime.files import atomic_write


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def interrupted():
        with atomic_write(path) as temporary:
            temporary.write_text("new")
            raise KeyboardInterrupt

    (path := tmp_path / "model.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    (target := tmp_path / "model.csv").touch(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught, atomic_write(tmp_path / "absent" / "model.csv"):
        pass
    assert caught.value.filename == str(tmp_path / "absent" / "model.csv")


WRITER = """
import sys
from bellwright.runtime.files import atomic_write
with atomic_write(sys.argv[1]) as temporary:
    temporary.write_text("theirs")
    print(flush=True)
    input()
"""


def test_a_write_removes_what_a_killed_one_left_but_not_what_a_running_one_needs(tmp_path):
    def started(name):
        writer = Popen([sys.executable, "-c", WRITER, tmp_path / name], stdin=PIPE, stdout=PIPE)
        writer.stdout.readline()
        return writer

    with started("killed.csv") as killed, started("running.csv") as running:
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.iterdir())) == 2
        with atomic_write(tmp_path / "ours.csv") as temporary:
            temporary.write_text("ours")
        running.communicate(b"\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"ours.csv": "ours", "running.csv": "theirs"}


def test_what_another_machine_left_is_removed_after_a_day_and_a_user_s_folder_never(tmp_path):
    folders = [tmp_path / f".bellwright-{name}" for name in ("00000000-7-old", "00000000-7-new", "settings")]
    for folder, hours in zip(folders, (25, 23, 25), strict=True):
        folder.mkdir()
        os.utime(folder, (time.time() - 3600 * hours,) * 2)
    with atomic_write(tmp_path / "model.csv") as temporary:
        temporary.touch()
    assert [folder.exists() for folder in folders] == [False, True, True]

"""A file is replaced whole, and no draft outlives its writer for long."""

import os
import subprocess
import sys

import pytest

from recokit.support.files import replacing


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def test_the_next_write_removes_a_killed_writers_draft_and_nothing_else(tmp_path):
    program = """
import os, pathlib, sys
from recokit.support.files import replacing
with replacing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(9)
"""
    (tmp_path / ".recokit-settings").mkdir()
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "killed"]).returncode == 9
    assert list(tmp_path.rglob("killed"))
    with replacing(tmp_path / "slow") as draft:
        draft.write_text("whole")
        write(tmp_path / "quick", "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".recokit-settings", "quick", "slow"]


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    write(tmp_path / "file", "old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "file") as draft:
        draft.write_text(str(1 / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_handles_that_may_write_are_synced_as_windows_demands(tmp_path, monkeypatch):
    written = []
    monkeypatch.setattr(os, "fsync", lambda handle: written.append(os.write(handle, b"")))
    write(tmp_path / "file", "old")
    (tmp_path / "file").chmod(0o444)
    write(tmp_path / "file", "new")
    assert written == [0, 0]

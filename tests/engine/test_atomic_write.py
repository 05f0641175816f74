import errno
import os

import pytest

from polypengine.errors import describe
from polypengine.files import atomic_write
from tests.support.refusals import refuse_renames


@pytest.mark.parametrize("code", [errno.EACCES, errno.EBUSY])
def test_a_rename_that_is_refused_for_a_moment_is_tried_again(tmp_path, monkeypatch, code):
    refuse_renames(monkeypatch, 3, code)
    with atomic_write(tmp_path / "a.txt") as scratch:
        scratch.write_bytes(b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a.txt": b"new"}


def test_if_the_refusal_lasts_both_files_are_kept_and_the_error_says_where(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_bytes(b"old")
    refuse_renames(monkeypatch, 99)
    with pytest.raises(OSError) as error, atomic_write(tmp_path / "a.txt") as scratch:
        scratch.write_bytes(b"new")
    assert ((tmp_path / "a.txt").read_bytes(), scratch.read_bytes()) == (b"old", b"new")
    assert f"kept as {scratch.name}" in describe(error.value)


def test_a_full_disk_leaves_no_part_of_the_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"), atomic_write(tmp_path / "a.txt") as scratch:
        scratch.write_bytes(b"new")
    assert not list(tmp_path.iterdir())

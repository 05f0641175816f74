import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from polypengine.errors import InputError
from polypstudio.project import database, migrations
from polypstudio.project.store import Project
from tests.support.projects import dump

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEXT = migrations.current_format() + 1


@pytest.fixture
def old(tmp_path, monkeypatch):
    """A project of format 1, under a program that is two formats further than today's."""
    monkeypatch.setitem(migrations.STEPS, NEXT, ("CREATE TABLE extra (value TEXT)",))
    monkeypatch.setitem(migrations.STEPS, NEXT + 1, ("INSERT INTO extra VALUES ('both')",))
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "study") / "study.polyp"


def test_steps_run_in_order_after_a_backup_that_is_the_old_project(old):
    with closing(sqlite3.connect(old)) as before:
        content = list(before.iterdump())
    with Project.open(old) as project:
        assert project.read_only is None and project.query("SELECT * FROM extra") == [("both",)]
        assert len(dump(project)["masks"]) == 3
    backup = old.with_name("study.polyp.backup-format1")
    with closing(sqlite3.connect(old)) as new, closing(sqlite3.connect(backup)) as kept:
        assert (migrations.stored_format(new), migrations.stored_format(kept)) == (NEXT + 1, 1)
        assert list(kept.iterdump()) == content
    with Project.open(backup) as project:
        assert database.is_project_path(backup) and project.read_only == "this is a backup"


def test_a_failed_step_leaves_the_file_as_it_was_and_unlocked(old):
    before, migrations.STEPS[NEXT + 1] = old.read_bytes(), ("DELETE FROM masks", "NOT SQL")
    with pytest.raises(InputError, match="could not be upgraded, and is unchanged"):
        Project.open(old)
    assert old.read_bytes() == before and not isinstance(database.lock(old), str)


def test_with_no_room_for_the_backup_it_opens_read_only(old, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    before = old.read_bytes()
    monkeypatch.setattr(database, "copy", full)
    with Project.open(old) as project:
        assert project.read_only == "it could not be upgraded: the disk is full"
        assert project.query("SELECT * FROM extra") == [("both",)]
    assert old.read_bytes() == before


@pytest.mark.parametrize("asked", [True, False])
def test_a_read_only_project_of_an_older_format_opens_unchanged(old, monkeypatch, asked):
    before = {path: path.read_bytes() for path in old.parent.iterdir()}
    monkeypatch.setattr(database.os, "access", lambda *_: asked)
    with Project.open(old, read_only=asked) as project, project.snapshot() as copy:
        assert project.read_only and copy.query("SELECT * FROM extra") == [("both",)]
        assert len(dump(copy)["masks"]) == 3
    assert {path: path.read_bytes() for path in old.parent.iterdir()} == before


@pytest.mark.parametrize("number", range(1, NEXT))
def test_every_format_has_a_fixture_that_upgrades_to_the_current_schema(tmp_path, number):
    def columns(project):
        tables = project.query("SELECT name FROM sqlite_schema WHERE type = 'table'")
        return {name: project.query(f"PRAGMA table_info({name})") for (name,) in tables}

    (path,) = shutil.copytree(FIXTURES / f"format-{number}", tmp_path / "old").glob("*.polyp")
    with closing(sqlite3.connect(path)) as stored:
        assert migrations.stored_format(stored) == number
    with Project.open(path) as upgraded, Project.create(tmp_path / "new.polyp") as new:
        assert columns(upgraded) == columns(new)

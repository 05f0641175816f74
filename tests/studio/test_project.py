import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest

from polypengine.errors import InputError
from polypstudio.api import read_project
from polypstudio.editing.history import History
from polypstudio.editing.review import mark
from polypstudio.exchange.export import export
from polypstudio.exchange.options import ExportOptions
from polypstudio.project import database, links, store
from polypstudio.project.database import NotSavedError
from polypstudio.project.names import pseudonym, safe_name, unique_name
from polypstudio.project.opening import open_project_recording
from polypstudio.project.overview import Overview
from polypstudio.project.policy import Reader
from polypstudio.project.procedures import all_procedures
from polypstudio.project.rows import State
from polypstudio.project.store import Project
from tests.support.clips import disc, write_video
from tests.support.projects import (
    NOTE,
    RING,
    SPOT,
    add_recording,
    apply,
    dump,
    masks_by_number,
    paint,
)

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"


def test_a_project_of_format_1_opens_whole(tmp_path):
    """Every later version must pass this, with the fixture unchanged."""
    shutil.copytree(FIXTURES, tmp_path / "copy")
    with Project.open(tmp_path / "copy/study.polyp") as project:
        (row,) = project.recordings()
        assert (row.name, row.patient, row.split, row.frame_count) == ("bars", "P-1", "train", 30)
        assert (row.field, row.hidden) == ((16, 0, 144, 96), [(20, 4, 30, 10)])
        assert links.locate(links.link(project, row)) == tmp_path / "copy/bars.mp4"
        assert links.position(project, row.uuid) == 3
        frames = [project.frame(row.uuid, index) for index in range(2, 7)]
        assert [frame and frame.state for frame in frames] == [
            "corrected",
            "approved",
            None,
            "no_polyp",
            "unusable",
        ]
        assert (frames[1].origin, frames[1].reviewer, frames[1].model) == (
            "approved_singly",
            "Dr Test",
            "0123456789abcdef",
        )
        masks = masks_by_number(project, row.uuid, 2)
        assert np.array_equal(masks[1], RING) and np.array_equal(masks[2], SPOT)
        lesion = project.lesions(row.uuid)[0]
        assert (lesion.note, lesion.size_mm, lesion.paris) == (NOTE, 4.5, "0-Is")
        assert project.choices("removal")[-1] == "argon"
        marks = [
            (mark.kind, mark.first, mark.last, mark.lesion) for mark in project.marks(row.uuid)
        ]
        assert marks == [
            ("caecum", 0, 0, None),
            ("accepted", 1, 4, lesion.uuid),
            ("blurred", 20, 24, None),
        ]
        assert [one.recordings for one in all_procedures(project)] == [(row,)]
        export(project, tmp_path / "out", ExportOptions(deidentify=True))
    assert (tmp_path / "out/recording-ed305be3dd/masks/000002.png").exists()


def test_each_edit_has_one_audit_row(reviewed):
    before = len(reviewed.project.query("SELECT * FROM audit"))
    history = History(reviewed.project)
    history.do(mark(reviewed, range(10, 20), State.NO_POLYP), "Ann")
    history.undo("Bo")
    rows = reviewed.project.query("SELECT reviewer, tool, frame, rows_changed FROM audit")[before:]
    assert rows == [("Ann", "mark no polyp", 10, 10), ("Bo", "undo mark no polyp", 10, 10)]


def test_a_second_copy_gets_a_read_only_view_until_the_first_closes(tmp_path):
    first = Project.create(tmp_path / "a.polyp")
    with Project.open(first.path) as second:
        assert "another copy" in second.read_only
        with pytest.raises(NotSavedError, match="not saved, because it is open in another copy"):
            second.write("DELETE FROM settings")
    first.close()
    with Project.open(first.path) as third:
        assert third.read_only is None


def test_a_full_disk_loses_nothing_and_save_as_carries_on(reviewed, tmp_path):
    project, history = reviewed.project, History(reviewed.project)
    before, old_path = dump(project), project.path
    project.query("PRAGMA max_page_count = 1")  # SQLite's own stand-in for a full disk
    noise = np.random.default_rng(0).random((96, 160)) < 0.5
    with pytest.raises(NotSavedError, match="the disk is full"):
        for index in range(10, 30):
            before = dump(project)
            paint(reviewed, index, noise)
    assert dump(project) == before and history.next_undo is None

    (tmp_path / "other/deep").mkdir(parents=True)
    links.save_as(project, tmp_path / "other/deep/copy.polyp")
    paint(reviewed, index, noise)
    assert links.link(project, reviewed.row).places == (reviewed.recording.path,)
    with Project.open(old_path) as old:
        assert old.read_only is None and dump(old) == before


def test_a_read_only_folder_gives_a_read_only_view(reviewed, tmp_path, monkeypatch):
    shutil.copy(reviewed.project.path, tmp_path / "a.polyp")
    monkeypatch.setattr(database.os, "access", lambda *_: False)  # root may write anywhere
    with Project.open(tmp_path / "a.polyp") as project:
        assert dump(project) == dump(reviewed.project)
        with pytest.raises(NotSavedError, match="read-only"):
            paint(replace(reviewed, project=project), 9, RING)


def test_an_edit_to_a_file_that_was_deleted_is_not_taken_for_saved(reviewed, tmp_path):
    try:
        reviewed.project.path.unlink()
    except PermissionError:
        pytest.skip("this system does not delete open files")
    with pytest.raises(NotSavedError, match="moved"):
        paint(reviewed, 9, RING)
    links.save_as(reviewed.project, tmp_path / "rescued.polyp")
    assert np.array_equal(masks_by_number(reviewed.project, reviewed.row.uuid, 2)[1], RING)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: b"some notes" * 50, "damaged, or is not one"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data[:8192] + bytes(20480) + data[28672:], "damaged"),
        (lambda data: data[:60] + (99).to_bytes(4) + data[64:], "needs a newer PolypStudio"),
        (lambda data: data[:68] + bytes(4) + data[72:], "not a PolypStudio project"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_untouched(reviewed, tmp_path, damage, cause):
    (tmp_path / "bad").mkdir()
    path, data = tmp_path / "bad/bad.polyp", damage(reviewed.project.path.read_bytes())
    path.write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.polyp: .*{cause}"):
        Project.open(path)
    assert path.read_bytes() == data and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("seed", range(2))
def test_one_flipped_bit_works_or_gets_one_line(tmp_path, seed):
    whole, rng, refused = (FIXTURES / "study.polyp").read_bytes(), np.random.default_rng(seed), 0
    rows_start = 2 * 4096
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    places = [*rng.choice(used[used < rows_start], 30), *rng.choice(used[used >= rows_start], 120)]
    for place in places:
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        (path := tmp_path / "study.polyp").write_bytes(damaged)
        try:
            list(read_project(path))
            with Project.open(path, read_only=True) as project:
                for row in project.recordings():
                    overview = Overview(project, row, Reader())
                    assert len(overview.policy.exported()) == row.frame_count
                    assert all(len(lesion.rgb) == 3 for lesion in overview.lesions.values())
                    assert row.field and len(row.hidden) == 1 and pseudonym(project, "a", "b")
                    links.link(project, row)
        except InputError as error:
            refused += 1
            assert "study.polyp: " in str(error)
    assert 30 < refused < len(places)


def test_paths_that_are_not_valid_text_are_stored_and_found_again(tmp_path, cli):
    try:
        (folder := tmp_path / os.fsdecode(b"F\xe4lle")).mkdir()
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only valid text")
    video = write_video(tmp_path / "v.mp4", 5).rename(folder / os.fsdecode(b"M\xfcller.mp4"))
    assert cli("import", tmp_path / "a.polyp", video)[0] == 0
    with Project.open(tmp_path / "a.polyp") as project:
        (row,) = project.recordings()
        links.save_as(project, folder / "b.polyp")
        assert links.link(project, row).places == (video,) and row.name.endswith("ller")
    with Project.open(tmp_path / "a.polyp") as project:
        assert project.setting("continued_in") == str(folder / "b.polyp")
    code, _, error = cli("import", tmp_path / "a.polyp", video, "--patient", video.stem)
    assert code == 0 or (code == 2 and "not valid text" in error and error.count("\n") == 1)


def test_a_snapshot_leaves_no_file_and_an_older_versions_leftover_is_swept(
    reviewed, tmp_path, monkeypatch, cli
):
    for name in ("tmpabcd1234", "tmpother"):
        (tmp_path / "temp" / name).mkdir(parents=True)
    shutil.copy(reviewed.project.path, tmp_path / "temp/tmpabcd1234/snapshot")
    (other := tmp_path / "temp/tmpother/snapshot").write_bytes(b"another program's" * 9)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    cli("frames", tmp_path / "none.mp4", "--out", tmp_path / "out")
    with reviewed.project.snapshot() as snapshot:
        assert snapshot.query("PRAGMA database_list")[0][2] == ""
        assert sorted((tmp_path / "temp").rglob("*")) == [other.parent, other]
        paint(reviewed, 9, RING)
        assert snapshot.frame(reviewed.row.uuid, 9) is None


def test_a_damaged_mask_is_never_read_as_empty(reviewed):
    reviewed.project.write("UPDATE masks SET bits = substr(bits, 1, 20)")
    with pytest.raises(InputError, match=r"damaged.*frame 2"):
        masks_by_number(reviewed.project, reviewed.row.uuid, 2)


def test_backups_roll_and_a_damaged_project_names_the_newest(context, tmp_path, monkeypatch):
    path = Path(shutil.copy(context.project.path, tmp_path / "a.polyp"))
    for index in range(5):
        with Project.open(path) as project:
            paint(replace(context, project=project), index, RING)
    for age, frames in ((1, 5), (2, 4), (3, 3)):
        with Project.open(tmp_path / f"a.polyp.backup{age}") as backup:
            assert backup.read_only and len(dump(backup)["frames"]) == frames
    assert not (tmp_path / "a.polyp.backup4").exists()
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"newest backup is a\.polyp\.backup1"):
        Project.open(path)

    monkeypatch.setattr(store, "_BACKUP_SECONDS", 0)
    paint(context, 0, RING)
    context.project._backup.join()
    assert database.backup_path(context.project.path, 1).exists(), (
        "also made while the project is open"
    )


def test_a_moved_project_or_recording_relinks_by_content(reviewed, tmp_path):
    moved = shutil.copytree(tmp_path / "study", tmp_path / "elsewhere/moved")
    reviewed.recording.close()
    reviewed.recording.path.unlink()
    with Project.open(moved / "study.polyp") as project:
        link = links.link(project, reviewed.row)
        assert links.locate(link) == moved / "videos/Müller 1.mp4"
        renamed = (moved / "videos/Müller 1.mp4").rename(moved / "renamed.bin")
        write_video(moved / "videos/Müller 1.mp4", 31)
        assert links.locate(link) == renamed, "another video has taken its name"
        far = renamed.rename(tmp_path / "far.mp4")
        with pytest.raises(links.MissingRecordingError, match="content has changed"):
            links.locate(link)
        assert links.search(tmp_path, [reviewed.row], lambda _: None) == {reviewed.row.uuid: far}
        assert dump(project) == dump(reviewed.project)


def test_a_recording_that_decodes_differently_is_refused(reviewed):
    open_project_recording(reviewed.project, reviewed.row)
    reviewed.project.write("UPDATE frames SET seconds = seconds + 0.04 WHERE frame = 3")
    with pytest.raises(InputError, match=r"frame 3 was at 0\.160 s, and is now at 0\.120 s"):
        open_project_recording(reviewed.project, reviewed.row)


def test_names_are_unique_and_safe_as_folders():
    awkward = ["../../x", "a:b?", "CON", "nul.txt", " . ", "frames.csv", "病例 1"]
    assert [safe_name(name) for name in awkward] == [
        "_.._x",
        "a_b_",
        "CON_",
        "nul_txt_",
        "recording",
        "frames_csv_",
        "病例 1",
    ]
    assert unique_name("Case", ["case", "CASE-2"]) == "Case-3"


@pytest.mark.slow
def test_300_recordings_keep_few_files_open(tmp_path):
    data, counts = write_video(tmp_path / "a.mp4", 2, size=(32, 32)).read_bytes(), []
    with Project.create(tmp_path / "a.polyp") as project:
        project.query("PRAGMA synchronous = OFF")
        for number in range(300):
            (path := tmp_path / f"{number}.mp4").write_bytes(
                data + b"\0\0\0\x0cfree" + number.to_bytes(4)
            )
            context = add_recording(project, path)
            paint(context, 1, disc(9, 9, 5, (32, 32)))
        apply(context, mark(context, range(1), State.NO_POLYP))
        done = export(
            project,
            tmp_path / "out",
            ExportOptions(),
            None,
            lambda p: p.done % 50 or counts.append(len(psutil.Process().open_files())),
        )
    assert (done.recordings, done.frames) == (300, 301)
    assert len(counts) > 2 and max(counts) == min(counts)


def test_removing_a_recording_leaves_no_trace_of_its_path(reviewed, tmp_path):
    from polypstudio.editing.recordings import remove

    with Project.open(
        shutil.copy(reviewed.project.path, tmp_path / "a.polyp") and tmp_path / "a.polyp"
    ) as project:
        project.apply(remove(project, reviewed.row), "Ann")
    assert "Müller".encode() in reviewed.project.path.read_bytes()
    assert "Müller".encode() not in (tmp_path / "a.polyp").read_bytes()

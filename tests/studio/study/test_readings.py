import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from polypstudio.editing import lesions, procedures
from polypstudio.editing.history import History
from polypstudio.editing.records import FieldEdit, protocol, set_protocol
from polypstudio.project.reading_rows import Assignment
from polypstudio.project.rows import MaskRow, Origin, State
from polypstudio.project.store import Project
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.copy import CopyOptions, choose_procedures, make_reading_copy
from polypstudio.study.readings.decisions import decide
from polypstudio.study.readings.disagreements import Choice, DisagreementKind, Disagreements
from polypstudio.study.readings.later_work import replaces_later_work
from polypstudio.study.readings.pairs import keep_readings, live_pairs, stored_pairs
from tests.support.clips import disc
from tests.support.projects import dump, new_lesion, paint
from tests.support.studies import (
    LEFT,
    RIGHT,
    SECRET,
    SHIFTED,
    context_of,
    keep_second_reading,
    lesions_of,
    procedure,
    record,
    say,
    set_cells,
)

SHIFTED_DICE = 2 * (LEFT & SHIFTED).sum() / (LEFT.sum() + SHIFTED.sum())


@pytest.fixture
def kept(study):
    keep_second_reading(study)
    return study


def decision(study, one, choice, verdict=None):
    context = context_of(study, study.recording(one.place[0]).name, "Cleo Third")
    return decide(context, one, choice, verdict)


def first_open(study, kind):
    return next(one for one in Disagreements(study).open() if one.kind == kind)


@pytest.mark.parametrize("options", [CopyOptions(), CopyOptions(2, 1, False, True)])
def test_a_reading_copys_bytes_hold_none_of_the_first_readers_work(kept, tmp_path, options):
    (folder := tmp_path / "for Ben").mkdir()
    make_reading_copy(kept, folder / "copy.polyp", options)
    rows = dump(kept)
    secrets = [SECRET, "Anna First", "tubular adenoma", "0-Is", "sigmoid", "narrow_band"]
    secrets += [row[0] for table in ("lesions", "marks") for row in rows[table]]
    secrets = [one.encode() for one in secrets] + [mask.bits for mask in kept.every(MaskRow)]
    assert all(one in kept.path.read_bytes() for one in secrets)
    content = b"".join(file.read_bytes() for file in folder.iterdir())
    assert [one for one in secrets if one in content] == []
    with Project.open(folder / "copy.polyp") as copy:
        filled = {table for table, own in dump(copy).items() if own} - {"assignments"}
        assert filled == {"recordings", "procedures", "custom_fields"}
        assert copy.query("SELECT DISTINCT done, boston, custom FROM procedures") == [
            (0, None, "{}")
        ]


def test_a_sample_is_seeded_and_a_limited_copy_lists_the_checked_frames(study, tmp_path):
    def sample(seed):
        return tuple(one.name for one in choose_procedures(study, CopyOptions(2, seed)))

    assert sample(3) == sample(3) and len({sample(seed) for seed in range(12)}) == 3
    make_reading_copy(study, tmp_path / "copy.polyp", CopyOptions(checked_only=True))
    with Project.open(tmp_path / "copy.polyp") as copy:
        runs = copy.every(Assignment, context_of(copy, "case01_001").row.uuid)
        assert [(run.first, run.last) for run in runs] == [(2, 4), (29, 29)]


def test_compare_gives_the_worked_figures_and_changes_neither_project(cli, path, tmp_path):
    second = path.with_name("second.polyp")
    before = path.read_bytes(), second.read_bytes()
    code, out, _ = cli("study", "compare", path, second, "--json", "--out", tmp_path / "out")
    result = json.loads(out)
    kappa = cohen_kappa_score([1, 1, 1, 0, 0, 1, 0], [1, 1, 0, 0, 0, 1, 0])
    assert (code, result["frames"], result["kappa"]) == (0, 7, pytest.approx(kappa))
    assert result["dice"] == pytest.approx((SHIFTED_DICE + 2) / 3)
    assert [result["lesions"][key] for key in ("matched", "first_only", "second_only")] == [2, 1, 1]
    paris, size = (result["fields"][key] for key in ("paris", "size_mm"))
    assert (paris["items"], paris["kappa"], size["same"], size["kappa"]) == (1, 0, 1, None)
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        f"agreement.{kind}" for kind in ("html", "pdf", "csv")
    }
    assert (path.read_bytes(), second.read_bytes()) == before


def test_a_recording_that_decodes_otherwise_is_not_compared(cli, path):
    with closing(sqlite3.connect(path.with_name("second.polyp"))) as db, db:
        db.execute("UPDATE recordings SET decoding = 1")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE clocks SET decoding = 2")
    code, _, errors = cli("study", "compare", path, path.with_name("second.polyp"))
    assert code and "has other frames there" in errors


def test_disagreements_come_worst_first(kept):
    kinds = [one.kind for one in Disagreements(kept).open()]
    assert kinds == [DisagreementKind.LESION, *DisagreementKind]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        (Choice.FIRST, LEFT),
        (Choice.SECOND, SHIFTED),
        (Choice.UNION, LEFT | SHIFTED),
        (Choice.OVERLAP, LEFT & SHIFTED),
    ],
)
def test_each_choice_stores_its_outline_under_the_same_lesion(kept, choice, expected):
    one = first_open(kept, DisagreementKind.OUTLINE)
    kept.apply(decision(kept, one, choice), "Cleo Third")
    frame = kept.frame(*one.place)
    ((lesion, mask),) = kept.masks(frame).items()
    assert lesion == lesions_of(kept, "case01")[0].uuid and np.array_equal(mask, expected)
    assert (frame.origin, frame.reviewer) == (Origin.ADJUDICATED, "Cleo Third")


def test_taking_the_second_reading_throughout_keeps_both_and_can_be_undone(kept):
    before, history = dump(kept), History(kept)
    agreement, found = measure_agreement(kept, stored_pairs(kept)), Disagreements(kept)
    while waiting := found.open():
        history.do(decision(kept, waiting[0], Choice.SECOND), "Cleo Third")
    assert [len(lesions_of(kept, f"case0{n}")) for n in (1, 2, 3)] == [1, 1, 1]
    assert lesions_of(kept, "case01")[0].paris == "0-IIa"
    assert kept.frame(context_of(kept, "case01_002").row.uuid, 1).state == State.NO_POLYP
    (added,) = kept.masks(kept.frame(context_of(kept, "case03").row.uuid, 9)).values()
    assert np.array_equal(added, RIGHT)
    assert measure_agreement(kept, stored_pairs(kept)) == agreement
    with Project.open(kept.path.with_name("second.polyp"), read_only=True) as second:
        assert measure_agreement(kept, live_pairs(kept, second)) == agreement
        assert keep_readings(kept, live_pairs(kept, second))[1] == 3
    while history.undo("Cleo Third"):
        pass
    assert dump(kept) == before


def settle_all(project, choice):
    found = Disagreements(project)
    while waiting := found.open():
        project.apply(decision(project, waiting[0], choice), "Cleo Third")


@pytest.mark.parametrize("choice", [Choice.FIRST, Choice.SECOND])
def test_decisions_after_separating_stay_within_their_procedure(kept, choice):
    kept.apply(procedures.separate(kept, procedure(kept, "case01")), "Anna First")
    settle_all(kept, choice)
    for mask in kept.every(MaskRow):
        assert kept.lesion(mask.lesion) in kept.lesions(mask.recording)
    paris = [[one.paris for one in lesions_of(kept, f"case01_00{n}")] for n in (1, 2)]
    assert paris == [["0-Is" if choice == Choice.FIRST else "0-IIa"]] * 2


def test_a_decision_does_not_bring_back_a_lesion_that_was_merged_into_another(kept):
    (old,) = lesions_of(kept, "case01")
    target = new_lesion(context_of(kept, "case01_001"))
    kept.apply(lesions.merge(kept, old, target), "Anna First")
    settle_all(kept, Choice.SECOND)
    assert [(one.uuid, one.paris) for one in lesions_of(kept, "case01")] == [(target.uuid, "0-IIa")]


def test_one_polyp_that_the_second_reader_counted_twice_stays_one(study):
    with Project.open(study.path.with_name("second.polyp")) as second:
        (lesion,) = lesions_of(second, "case01")
        end = context_of(second, "case01_002").row.uuid
        second.apply(lesions.split(second, lesion, 0, end), "Ben Second")
    keep_second_reading(study)
    for one in Disagreements(study).open():
        choice = {DisagreementKind.OUTLINE: Choice.UNION}.get(one.kind, Choice.FIRST)
        study.apply(decision(study, one, choice), "Cleo Third")
    assert len(lesions_of(study, "case01")) == 1


@pytest.mark.parametrize(("choice", "masks"), [(Choice.FIRST, 1), (Choice.SECOND, 2)])
def test_a_small_second_lesion_beside_an_agreed_one_can_get_its_mask(study, choice, masks):
    with Project.open(study.path.with_name("second.polyp")) as second:
        end = context_of(second, "case01_002", "Ben Second")
        paint(end, 0, disc(125, 40, 3), new_lesion(end).uuid)
    keep_second_reading(study)
    settle_all(study, choice)
    assert len(study.mask_rows(end.row.uuid, 0)) == len(lesions_of(study, "case01")) == masks


def test_only_a_decision_that_replaces_later_work_is_said_to(kept):
    def replacing():
        return [
            one.kind
            for one in Disagreements(kept).open()
            if replaces_later_work(kept, one, decision(kept, one, Choice.SECOND))
        ]

    assert replacing() == []
    start = context_of(kept, "case01_001")
    (lesion,) = lesions_of(kept, "case01")
    paint(start, 29, RIGHT, lesion.uuid)
    say(start, 4)
    say(context_of(kept, "case01_002"), 1, State.UNUSABLE)
    record(start, lesion, paris="Ip")
    record(start, lesions_of(kept, "case02")[1], histology="TA")
    assert replacing() == [
        DisagreementKind.LESION,
        DisagreementKind.PRESENCE,
        DisagreementKind.OUTLINE,
        DisagreementKind.FIELD,
    ]


def test_the_kept_readings_follow_a_renamed_field(study):
    with Project.open(study.path.with_name("second.polyp")) as second:
        set_cells(second, "case03", custom_Age="61")
    keep_second_reading(study)
    edits = [FieldEdit(replace(one, name=f"{one.name} 2"), one) for one in protocol(study)]
    study.apply(set_protocol(study, edits), "Anna First")
    fields = measure_agreement(study, stored_pairs(study)).to_json()["fields"]
    assert fields["custom_Age 2"]["same"] == 1


def test_a_project_is_not_kept_as_its_own_second_reading(cli, path):
    code, _, errors = cli("study", "compare", path, path, "--keep")
    assert code and "same project" in errors

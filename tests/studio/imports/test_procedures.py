"""Importing into procedures, and the records that come back with an export."""

import json
from dataclasses import replace

import pytest

from polypengine import manifest
from polypstudio.project.clocks import stored_times
from polypstudio.project.procedures import all_procedures
from polypstudio.project.rows import Change, CustomField, Lesion, ProcedureRow, RowChange
from polypstudio.project.store import Project
from tests.support.imports import COUNT, square, write_clip, write_masks

FIELDS = (
    CustomField("lesion", "Pit pattern", "list", '["I", "II"]', 0),
    CustomField("lesion", "Depth", "number", place=1),
    CustomField("procedure", "Endoscopist", "list", '["Ann Lee"]', 2, names=True),
)


@pytest.fixture
def add(cli, tmp_path):
    """Imports one of the videos x, y and z, and returns the warnings or the error."""
    for start, name in enumerate("xyz"):
        write_clip(tmp_path / f"{name}.mp4", start)
    write_masks(tmp_path / "masks", {"2.png": square(2)})

    def run(name, *options, project="a", code=0):
        result = cli("import", tmp_path / f"{project}.polyp", tmp_path / f"{name}.mp4", *options)
        assert result[0] == code, result[2]
        return result[2]

    return run


def study(path):
    """Each procedure's name, with its recordings' names, patients, splits and lesion numbers."""
    with Project.open(path, read_only=True) as project:
        return {
            one.name: [
                (
                    row.name,
                    row.patient,
                    row.split,
                    *(n.number for n in project.lesions_in(row.uuid)),
                )
                for row in one.recordings
            ]
            for one in all_procedures(project)
        }


def test_recordings_join_a_procedure_in_the_order_of_their_import(add, tmp_path):
    masks = "--masks", tmp_path / "masks"
    add("z", "--procedure", "Case 7", "--patient", "P7", *masks)
    add("x", "--procedure", "case  7", *masks)
    add("y", "--procedure", "Case 7", "--split", "test")
    add("z", "--procedure", "Case 7")
    expected = [("z", "P7", "test", 1), ("x", "P7", "test", 2), ("y", "P7", "test")]
    assert study(tmp_path / "a.polyp") == {"Case 7": expected}
    with Project.open(tmp_path / "a.polyp") as project:
        assert [len(stored_times(project, row)) for row in project.recordings()] == [COUNT] * 3


def test_a_stored_recording_joins_with_its_lesions(add, tmp_path):
    for name in "xy":
        add(name, "--masks", tmp_path / "masks")
    add("y", "--procedure", "x", "--masks", write_masks(tmp_path / "b", {"5.png": square(5)}))
    assert study(tmp_path / "a.polyp") == {"x": [("x", "", "", 1), ("y", "", "", 2, 3)]}
    assert "Separate that procedure" in add("y", "--procedure", "other", code=2)


def test_patient_and_split_are_the_whole_procedures(add, tmp_path):
    assert not add("x", "--procedure", "A", "--patient", "P1", "--split", "train")
    assert not add("y", "--procedure", "A")
    assert "all of A changes from P1 to P2" in add("y", "--patient", "P2")
    assert "P2 (train and test)" in add("z", "--patient", "p2", "--split", "test")
    assert study(tmp_path / "a.polyp")["A"] == [("x", "P2", "train"), ("y", "P2", "train")]


def test_a_refused_or_dry_import_joins_nothing(add, tmp_path):
    add("x", "--patient", "P1")
    add("y", "--patient", "P2")
    before = study(tmp_path / "a.polyp")
    assert "different patients" in add("y", "--procedure", "x", code=2)
    add("z", "--procedure", "x", "--patient", "P3", "--dry-run")
    add("z", "--procedure", "x", "--patient", "P3", "--masks", tmp_path / "none", code=2)
    assert study(tmp_path / "a.polyp") == before


@pytest.fixture
def export(add, cli, tmp_path):
    """Of one procedure, whose only lesion shows in x and y, and whose records are filled in."""
    add("x", "--procedure", "A", "--masks", tmp_path / "masks")
    add("y", "--procedure", "A", "--masks", tmp_path / "masks")
    with Project.open(tmp_path / "a.polyp") as project:
        (one,) = all_procedures(project)
        first, second = project.lesions(one.recordings[0].uuid)
        (mask,) = project.mask_rows(one.recordings[1].uuid, 2)
        changes = [
            *((None, field) for field in FIELDS),
            (mask, None),
            (None, replace(mask, lesion=first.uuid)),
            (second, None),
            (first, replace(first, jar="B2", custom='{"Depth": 0.0, "Pit pattern": "IIIL"}')),
            (one.row, replace(one.row, boston=8, custom='{"Endoscopist": "Ann Lee"}')),
        ]
        project.apply(Change("prepare", tuple(RowChange(*pair) for pair in changes)), "Ann")

    def run(*options):
        out = tmp_path / "out"
        assert (
            cli("export", tmp_path / "a.polyp", "--out", out, "--format", "png", *options)[0] == 0
        )
        return out

    return run


def records(path):
    with Project.open(path, read_only=True) as project:
        lesions = [replace(one, recording="") for one in project.every(Lesion)]
        procedures = [replace(one, uuid="") for one in project.every(ProcedureRow)]
        return lesions, procedures, sorted(project.every(CustomField), key=lambda one: one.place)


def test_a_procedure_comes_back_with_one_lesion_and_all_its_fields(add, export, tmp_path):
    options = "--procedure", "A", "--masks", export()
    assert "gets the export's fields: Pit pattern, Depth" in add("x", *options, project="b")
    assert not add("y", *options, project="b")
    assert study(tmp_path / "b.polyp") == {"A": [("x", "", "", 1), ("y", "", "", 1)]}
    assert records(tmp_path / "b.polyp") == records(tmp_path / "a.polyp")
    with Project.open(tmp_path / "b.polyp") as project:
        assert project.fields("lesion")[-2].values == ["I", "II", "IIIL"]


def test_a_value_that_the_projects_own_field_cannot_hold_goes_into_the_note(add, export, tmp_path):
    add("x", project="b")
    own = CustomField("lesion", "pit-pattern", "number"), CustomField("lesion", "depth", "text")
    with Project.open(tmp_path / "b.polyp") as project:
        project.apply(Change("prepare", tuple(RowChange(None, one) for one in own)), "Ann")
    add("x", "--masks", export(), project="b")
    (lesion,), _, fields = records(tmp_path / "b.polyp")
    assert (lesion.note, lesion.custom, len(fields)) == ("Pit pattern: IIIL", '{"depth": "0"}', 3)


def test_a_deidentified_export_lists_no_choices_and_a_damaged_value_is_refused(add, export):
    file = export("--deidentify") / manifest.NAME
    assert "Ann Lee" not in file.read_text()
    content = json.loads(file.read_text())
    content["recordings"][0]["lesions"][0]["custom_Depth"] = "deep"
    file.write_text(json.dumps(content))
    assert "manifest is damaged" in add("x", "--masks", file.parent, project="b", code=2)

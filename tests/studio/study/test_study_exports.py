import csv
import json
import shutil
from pathlib import Path

import numpy as np

from polypengine.review.findings import Finding
from polypstudio.editing import marks
from polypstudio.editing.records import FieldEdit, set_protocol
from polypstudio.exchange.blanking_summary import typed_values
from polypstudio.project.rows import REJECTED, CustomField, Origin
from polypstudio.project.store import Project
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.disagreements import Disagreements
from polypstudio.study.readings.pairs import stored_pairs
from tests.support.projects import apply
from tests.support.studies import (
    LEFT,
    SECRET,
    SHIFTED,
    adjudicate_outline,
    context_of,
    lesions_of,
    procedure,
    set_cells,
)


def table(file):
    with file.open(encoding="utf-8", newline="") as text:
        return list(csv.DictReader(text))


def test_the_protocol_reaches_an_export_and_its_free_text_no_de_identified_one(
    cli, path, tmp_path, remembered_lettering
):
    with Project.open(path) as project:
        adjudicate_outline(project)
        context = context_of(project, "case01_001")
        apply(context, marks.reject(context, [Finding(10, 14, 12, 1)]))
        apply(context, marks.give_reason(project.marks(context.row.uuid, REJECTED), "stool"))
    out, shared = tmp_path / "named", tmp_path / "shared"
    assert cli("export", path, "--out", out)[0] == 0
    frames = {(row["recording"], row["frame"]): row for row in table(out / "frames.csv")}
    assert [key for key, row in frames.items() if row["adjudicated"] == "True"] == [
        ("case01_001", "29")
    ]
    assert frames["case01_002", "0"]["tags"] == "narrow_band"
    keys = "procedure", "jar", "custom_Confidence", "custom_Remark"
    assert [table(out / "lesions.csv")[0][key] for key in keys] == ["case01", "A", "high", SECRET]
    first = table(out / "procedures.csv")[0]
    assert [first[key] for key in ("boston", "withdrawal_seconds")] == ["8.0", "1.8"]

    assert cli("export", path, "--out", shared, "--deidentify", "--recording", "case01_001")[0] == 0
    texts = {one.name: one.read_text("utf-8") for one in shared.iterdir() if one.is_file()}
    for name in ("Quandt", "Kowalczyk", "Meier", "case01", "Cleo", "Anna"):
        assert not [file for file, text in texts.items() if name in text], name
    assert table(shared / "lesions.csv")[0]["custom_Confidence"] == "high"
    assert '"reason": "stool"' in json.dumps(json.loads(texts["manifest.json"]))


def test_a_number_that_could_identify_a_patient_is_pointed_out(path):
    with Project.open(path) as project:
        fields = [CustomField("procedure", name, "number") for name in ("Age", "Hospital number")]
        project.apply(set_protocol(project, [FieldEdit(one) for one in fields]), "Ann")
        for name, number in (("case02", "4711001"), ("case03", "4711002")):
            set_cells(project, name, **{"custom_Age": "63", "custom_Hospital number": number})
        assert typed_values(project, project.recordings()) == ["Hospital number: 4711001"]


def test_the_export_command_warns_of_a_patient_in_two_splits(cli, path, tmp_path):
    with Project.open(path) as project:
        set_cells(project, "case02", split="validation")
        set_cells(project, "case03", patient="007", split="test")
    code, _, errors = cli("export", path, "--out", tmp_path / "out")
    assert code == 0 and "007 (validation and test)" in errors


def test_a_project_of_format_3_opens_whole(tmp_path):
    """Every later version must pass this, with the fixture unchanged."""
    shutil.copytree(Path(__file__).parents[2] / "fixtures/format-3", tmp_path / "copy")
    with Project.open(tmp_path / "copy/study.polyp") as project:
        one, (lesion,) = procedure(project, "case01"), lesions_of(project, "case01")
        assert [row.name for row in one.recordings] == ["case01_001", "case01_002"]
        assert (one.patient, one.row.done, one.row.boston) == ("P-Meier", True, 8)
        assert one.row.value("custom_Endoscopist") == "Dr Kowalczyk"
        assert (lesion.jar, lesion.value("custom_Confidence")) == ("A", "high")
        frame = project.frame(context_of(project, "case01_001").row.uuid, 29)
        assert frame.origin == Origin.ADJUDICATED
        assert np.array_equal(project.masks(frame)[lesion.uuid], LEFT | SHIFTED)
        assert measure_agreement(project, stored_pairs(project)).frames == 7
        assert len(Disagreements(project).open()) == 5

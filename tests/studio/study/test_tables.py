import json

import openpyxl
import pytest

from polypengine.errors import InputError
from polypstudio.editing.history import History
from polypstudio.project.store import Project
from polypstudio.study.tables.matching import plan_table
from tests.support.projects import dump
from tests.support.studies import lesions_of, procedure, set_cells

CLEAN = """Recording,Patient,Lesion,Histology,Size (mm),Paris
case01_002,P-Meier,1,hyperplastic,4.5,0-IIa
case02,007,2,tubular adenoma,12,0-Ip
case03,Zoë-1,,,,
"""
CHANGES = [
    ("case01, Lesion 1", "Histology", "tubular adenoma", "hyperplastic"),
    ("case01, Lesion 1", "Paris", "0-Is", "0-IIa"),
    ("case01, Lesion 1", "Size (mm)", "4", "4.5"),
    ("case02, Lesion 2", "Histology", "", "tubular adenoma"),
    ("case02, Lesion 2", "Paris", "", "0-Ip"),
    ("case02, Lesion 2", "Size (mm)", "", "12"),
    ("case03", "Patient", "P-Rossi", "Zoë-1"),
]
VARIANTS = {
    "clean": CLEAN.encode(),
    "a title": f"Pathology, March\nPatient list\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n,,,,,\n\n").encode(),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5").encode(),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"').encode(),
    "padding": CLEAN.replace(",", " ,  ").replace("\n", "\N{NO-BREAK SPACE}\n").encode(),
    "upper case": CLEAN.upper().replace("ZOË", "Zoë").encode(),
    "extensions": CLEAN.replace("_002,", "_002.mp4,").replace("e02,", "e02.AVI,").encode(),
    "paths": CLEAN.replace("case02,", "D:\\videos\\case02.mp4,").encode(),
    "Excel's UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.encode("cp1252"),
    "short forms": CLEAN.replace("0-I", "i").replace("tubular adenoma", "TA").encode(),
    "dropped zeros": CLEAN.replace("007", "7").encode(),
}


def planned(study, tmp_path, content):
    file = tmp_path / "table.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return plan_table(study, file)


def changes(plan):
    return sorted(one[1:] for one in plan.differences)


def test_a_table_reads_the_same_however_it_was_saved(study, tmp_path):
    for name, content in VARIANTS.items():
        plan = planned(study, tmp_path, content)
        assert (changes(plan), plan.problems, plan.rows, plan.matched) == (CHANGES, [], 3, 3), name


def test_a_workbook_with_a_title_numbers_and_a_second_sheet_reads_the_same(study, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["How to fill this in"])
    sheet = book.create_sheet("Pathology")
    for line in ["Pathology of March", "", *CLEAN.splitlines()]:
        sheet.append([float(c) if c.replace(".", "").isdigit() else c for c in line.split(",")])
    book.save(tmp_path / "table.xlsx")
    plan = plan_table(study, tmp_path / "table.xlsx")
    assert (changes(plan), plan.problems) == (CHANGES, [])


def test_a_table_is_one_undo_step(study, tmp_path):
    before, history = dump(study), History(study)
    history.do(planned(study, tmp_path, CLEAN).change, "tester")
    assert lesions_of(study, "case02")[1].size_mm == 12
    assert procedure(study, "case03").patient == "Zoë-1"
    history.undo("tester")
    assert dump(study) == before


def test_lesions_are_matched_by_patient_and_jar_and_custom_fields_by_name(study, tmp_path):
    plan = planned(study, tmp_path, "Patient ID,Jar,confidence,Age\n007,2,LOW,58\n,a,low,\n")
    assert changes(plan) == [
        ("case01, Lesion 1", "Confidence", "high", "low"),
        ("case02", "Age", "", "58"),
        ("case02, Lesion 2", "Confidence", "", "low"),
    ]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("Patient,Histology\n007,HP", "could be for case02, Lesion 1; case02, Lesion 2"),
        ("Recording,Lesion,Histology\ncase02,3,HP", "case02 has no lesion 3"),
        ("Recording,Patient\ncase09,X", "no recording is called case09"),
        ("Recording,Patient\ncase01_001,X\ncase01_002,Y", "more than one Patient"),
        ("Recording,Patient,Lesion,Paris\ncase02,P-Rossi,1,Is", "it is for patient P-Rossi"),
        ("Recording,Lesion,Jar,Paris\ncase01,1,B,Ip", "is in jar A, not B"),
        ("Recording,Lesion,Size\ncase02,1,5-7", "is not a size"),
        ('Recording,Age\ncase02,"1,234"', "could be thousands or decimals"),
    ],
)
def test_a_doubtful_row_is_named_and_changes_nothing(study, tmp_path, table, cause):
    plan = planned(study, tmp_path, table)
    assert not plan.change.row_changes and not plan.differences
    assert "2" in plan.problems[0].row and cause in plan.problems[0].cause


def test_a_table_that_puts_a_patient_in_two_splits_says_so(study, tmp_path):
    set_cells(study, "case02", split="test")
    plan = planned(study, tmp_path, "Recording,Patient,Split\ncase03,007,val")
    assert any("007 (validation and test)" in note for note in plan.notes)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2", b"PK\x03\x04broken", bytes(range(256))])
def test_a_file_that_is_no_such_table_is_refused_by_name(study, tmp_path, content):
    with pytest.raises(InputError, match=r"table\.csv"):
        planned(study, tmp_path, content)


def test_the_command_writes_at_once_unless_it_is_a_dry_run(cli, path, tmp_path):
    (file := tmp_path / "table.csv").write_text(f"{CLEAN}case09,X\n", encoding="utf-8")
    before = path.read_bytes()
    code, out, errors = cli("study", "table", path, file, "--dry-run", "--json")
    assert (code, len(json.loads(out)["changes"])) == (0, 7) and "case09" in errors
    assert path.read_bytes() == before
    assert cli("study", "table", path, file)[0] == 0
    with Project.open(path) as project:
        assert lesions_of(project, "case01")[0].paris == "0-IIa"

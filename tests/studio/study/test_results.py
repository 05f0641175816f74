import csv
from dataclasses import replace

import numpy as np
import pytest
from pypdf import PdfReader

from polypengine.shipped import MODEL, resource
from polypstudio.editing import marks
from polypstudio.predictions.analysed import open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.store import Project
from polypstudio.study.results.counts import is_adenoma
from tests.support.projects import apply
from tests.support.studies import (
    FILES,
    LEFT,
    PATIENTS,
    RIGHT,
    context_of,
    lesions_of,
    record,
    set_cells,
)
from tests.support.workspace import prediction_of

NAMES = [*FILES, "case01", "Meier", "Rossi", "Quandt", "Kowalczyk", "Anna", "Ben Second", "Huber"]


def table(file):
    with file.open(encoding="utf-8-sig", newline="") as text:
        return list(csv.DictReader(text))


def figures(out, name):
    return {(row["figure"], row["column"]): row["text"] for row in table(out / f"{name}.csv")}


def all_text(out):
    texts = [page.extract_text() for pdf in out.glob("*.pdf") for page in PdfReader(pdf).pages]
    files = (one for one in out.rglob("*") if one.suffix in (".csv", ".html", ".json", ".md"))
    return "\n".join([*texts, *(f"{one.name} {one.read_text('utf-8')}" for one in files)])


def analyse(project, name, masks):
    context, model = context_of(project, name), ModelChoice(resource(MODEL), "cpu")
    row = context.row
    cache = open_analysed(context.recording, row.fingerprint, row.field, model).cache
    for index in range(row.frame_count):
        cache.put(index, prediction_of(masks.get(index, np.zeros_like(LEFT))))
    cache.flush()


def test_the_report_gives_the_worked_figures_with_unfinished_procedures_apart(cli, path, tmp_path):
    with Project.open(path) as project:
        start = context_of(project, "case01_001")
        start = replace(start, selected=lesions_of(project, "case01")[0].uuid)
        apply(start, marks.sight(start, 5, is_first=True)[1])
        apply(start, marks.sight(start, 29, is_first=False)[1])
        analyse(project, "case01_001", dict.fromkeys(range(10, 30), LEFT))
        analyse(project, "case01_002", dict.fromkeys(range(20), LEFT))
        analyse(project, "case03", dict.fromkeys(range(10, 30), RIGHT))
    assert cli("study", "compare", path, path.with_name("second.polyp"), "--keep")[0] == 0
    out = tmp_path / "out"
    assert cli("study", "results", path, "--out", out)[0] == 0
    rates = figures(out, "detection_rates")
    assert rates["Polyps per procedure", "Finished"] == "0.50 (1 in 2 procedures)"
    assert rates["Polyps per procedure", "Unfinished"] == "2.00 (2 in 1 procedure)"
    assert rates["Adenoma detection rate", "Finished"] == "1 of 2 (50 %; 9 to 91 %)"
    assert figures(out, "withdrawal")["Withdrawal time, median", "Finished"] == "0:02 (1 procedure)"
    assert figures(out, "lesions_by_paris")["0-Is", "Finished"] == "1 of 1 (100 %)"
    model = {row["figure"]: row for row in table(out / "model.csv")}
    assert model["Lesions found"]["text"].startswith("1 of 1")
    assert float(model["Delay to first detection, median"]["value"]) == pytest.approx(0.2)
    assert float(model["False findings a minute"]["value"]) == pytest.approx(60 * 25 / 87)
    pdf = " ".join(" ".join(p.extract_text() for p in PdfReader(out / "results.pdf").pages).split())
    for text in ("Lesions that nobody noticed cannot be counted", "Kappa, polyp or not", "1 of 2"):
        assert text in pdf and text in (out / "results.html").read_text("utf-8")


def test_results_hold_no_name_unless_asked_and_text_stays_text(cli, path, tmp_path):
    with Project.open(path) as project:
        lesion = lesions_of(project, "case02")[0]
        record(context_of(project, "case02"), lesion, histology="=1+1 <b>Huber</b>")
        set_cells(project, "case02", reader="Anna First", note="Huber")
    assert cli("study", "compare", path, path.with_name("second.polyp"), "--keep")[0] == 0
    assert cli("study", "results", path, "--out", tmp_path / "plain")[0] == 0
    text = all_text(tmp_path / "plain")
    assert [name for name in NAMES if name in text] == []
    out = tmp_path / "named"
    assert cli("study", "results", path, "--out", out, "--identified")[0] == 0
    assert {row["patient"] for row in table(out / "procedures.csv")} == {*PATIENTS.values()}
    assert "'=1+1 <b>Huber</b>" in [row["histology"] for row in table(out / "lesions.csv")]
    assert "<b>Huber" not in (out / "results.html").read_text("utf-8")
    assert "<b>Huber</b>" in "".join(p.extract_text() for p in PdfReader(out / "results.pdf").pages)


def test_the_pdf_shows_letters_from_outside_western_europe(cli, path, tmp_path):
    histology = "Łagodny аденома ő"
    with Project.open(path) as project:
        record(context_of(project, "case02"), lesions_of(project, "case02")[0], histology=histology)
    assert cli("study", "results", path, "--out", tmp_path / "out", "--identified")[0] == 0
    pages = PdfReader(tmp_path / "out/results.pdf").pages
    assert histology in "".join(page.extract_text() for page in pages)


def test_an_empty_study_has_results_too(cli, tmp_path):
    Project.create(tmp_path / "empty.polyp").close()
    assert cli("study", "results", tmp_path / "empty.polyp", "--out", tmp_path / "out")[0] == 0
    assert figures(tmp_path / "out", "overview")["Procedures", "Finished"] == "0 of 0"


@pytest.mark.parametrize(
    ("histology", "expected"),
    [
        ("Villous adenoma", True),
        ("adenomatous polyp", True),
        ("Tubular adenoma, no high-grade dysplasia", True),
        ("tubular adenoma not completely excised", True),
        ("no carcinoma; tubular adenoma", True),
        ("traditional serrated adenoma", False),
        ("adenocarcinoma", False),
        ("no adenoma", False),
        ("non-adenomatous polyp", False),
        ("hyperplastic, negative for adenoma", False),
    ],
)
def test_only_conventional_adenomas_count_as_adenomas(histology, expected):
    assert is_adenoma(histology) == expected

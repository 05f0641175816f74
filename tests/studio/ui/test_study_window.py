import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLineEdit

from polypstudio.project.rows import Origin
from polypstudio.ui.dialogs.export import ExportDialog
from polypstudio.workspace.study.adjudication import READER_COLOURS
from tests.support.studies import FILES, LEFT, SHIFTED, copy_study, lesions_of, procedure


@pytest.fixture
def study(user, tmp_path):
    user.open(copy_study(tmp_path), worklist=True)
    user.view = user.window.worklist.view
    return user


def column(user, title):
    return [one.title for one in user.view.lines.columns].index(title)


def texts(user, title):
    model = user.view.lines
    return [model.index(row, column(user, title)).data() for row in range(model.rowCount())]


def point_at(user, row, title):
    index, selection = user.view.lines.index(row, column(user, title)), user.view.selectionModel()
    selection.setCurrentIndex(index, selection.SelectionFlag.ClearAndSelect)


def choose_file(monkeypatch, path):
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))


def test_a_study_opens_on_its_worklist_where_no_key_labels_a_frame(study):
    assert study.view.isVisible() and not study.canvas.isVisible()
    study.press("N", "U", "Right")
    assert study.space.opened.history.next_undo is None
    point_at(study, 1, "Patient")
    study.press("J")
    study.type("07")
    study.press("Return", "Up")
    assert procedure(study.project, "case02").patient == "j07" and study.space.on_worklist
    study.press("Return")
    assert study.canvas.isVisible() and study.row.name == "case02"
    study.press("Ctrl+D")
    assert study.view.isVisible() and procedure(study.project, "case02").row.done


def test_pasting_follows_the_sorted_and_filtered_lines(study):
    study.view.sortByColumn(column(study, "Lesions"), Qt.SortOrder.DescendingOrder)
    assert texts(study, "Procedure") == ["case02", "case01", "case03"]
    study.window.worklist.search.setText("p-")
    point_at(study, 0, "Reader")
    QApplication.clipboard().setText("Ann\ttrain\nBen\ttest\n")
    study.press("Ctrl+V")
    assert [procedure(study.project, f"case0{n}").split for n in (1, 2, 3)] == ["train", "", "test"]
    study.press("Del")
    assert texts(study, "Reader") == ["", "Ben"]
    point_at(study, 0, "Done")
    study.press("Space")
    assert not procedure(study.project, "case01").row.done


def test_a_patient_in_two_splits_stops_the_export_until_the_study_is_split(study):
    cells = [
        ("case02", "split", "train"),
        ("case03", "split", "test"),
        ("case03", "patient", "007"),
    ]
    keyed = [(procedure(study.project, name).uuid, *rest) for name, *rest in cells]
    study.act(study.space.study.worklist.edit, keyed)
    assert "007 (train and test)" in study.window.banner.text.text()
    study.press("Ctrl+E")
    dialog = study.window.findChild(ExportDialog)
    assert "007 (train and test)" in dialog.summary.text() and not dialog.confirm.isEnabled()
    dialog.reject()
    with study.answering("Split"):
        study.trigger("split_study")
    assert len(set(texts(study, "Split")[1:])) == 1 and not study.window.banner.isVisible()


def test_new_files_are_grouped_and_a_table_is_shown_before_it_is_written(
    user, tmp_path, monkeypatch
):
    folder = copy_study(tmp_path).parent
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "new"), ""))
    user.window.welcome.reviewer.setFocus()
    user.window.welcome.reviewer.selectAll()
    user.type("Dr Neu")
    user.trigger("new_project")
    assert user.space.reader.name == "Dr Neu"
    with user.answering("Join the ticked"):
        user.act(user.space.opening.dropped, [folder / f"{name}.mp4" for name in FILES])
    (table := tmp_path / "codes.csv").write_text("File;Patient\ncase01_002.mp4;A\nother.mp4;B\n")
    choose_file(monkeypatch, table)
    with user.answering("Make the changes") as seen:
        user.trigger("read_table")
    user.view = user.window.worklist.view
    assert "1 of 2 rows matched" in seen[0] and texts(user, "Patient") == ["A", "", ""]


def test_a_new_field_is_in_the_lesions_record_at_once(study):
    def fill(dialog):
        dialog.findChildren(QLineEdit)[0].setText("Certainty")
        dialog.accept()

    with study.answering(fill):
        study.trigger("protocol")
    study.act(study.space.lesions.visit, lesions_of(study.project, "case01")[0])
    study.settle()
    line = study.window.lesions.fields["custom_Certainty"]
    assert line.isVisible() and line.text() == "high"
    line.setFocus()
    line.selectAll()
    study.type("LOW")
    study.press("Return")
    assert lesions_of(study.project, "case01")[0].value("custom_Certainty") == "low"


def test_adjudicating_by_keys_shows_both_outlines(study, monkeypatch):
    choose_file(monkeypatch, study.project.path.with_name("second.polyp"))
    with study.answering("Adjudicate 6 disagreements") as seen:
        study.trigger("take_in_reading")
    assert "Ben Second" in seen[0]
    study.settle()
    study.press("1", "J", "2")
    assert "outlines differ" in study.space.next_step.advice().text
    colours = {bytes(pixel).hex() for pixel in np.unique(study.screen().reshape(-1, 3), axis=0)}
    assert {colour[1:] for colour in READER_COLOURS} <= colours
    study.press("M", "F", "3")
    assert study.frame(29).origin == Origin.ADJUDICATED
    assert np.array_equal(study.mask(29), LEFT | SHIFTED)
    study.press("1", "1", "1")
    assert not study.window.adjudication.isVisible()

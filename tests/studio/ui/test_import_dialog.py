import os
import sys
from shutil import make_archive

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLineEdit

from polypstudio.paths import cache_folder
from polypstudio.ui.dialogs.importing import ImportDialog
from tests.support.annotations import voc
from tests.support.imports import (
    COUNT,
    SIZE,
    corners,
    inner,
    polyp,
    pretend_box_masks,
    square,
    write_clip,
    write_coco,
    write_masks,
)
from tests.support.projects import dump
from tests.support.window import LEFT, PLAIN


@pytest.fixture
def dialog(user, tmp_path):
    user.open(write_clip(tmp_path / "left.mp4"))
    user.press("Ctrl+I")
    return user.window.findChild(ImportDialog)


def examine(user, dialog, path):
    dialog.examine(str(path))
    user.idle()


def click(user, dialog, text):
    QApplication.processEvents()
    buttons = dialog.findChildren(QAbstractButton)
    (button,) = (one for one in buttons if one.isVisible() and one.text().startswith(text))
    place = button.mapTo(dialog, QPoint(8, button.height() // 2))
    QTest.mouseClick(dialog.windowHandle(), LEFT, PLAIN, place)
    user.idle()


def captions(dialog):
    return [dialog.sheet.item(place).text() for place in range(dialog.sheet.count())]


def test_choices_overlays_and_counts_come_before_anything_is_written(user, dialog, tmp_path):
    before, files = dump(user.project), ["1.png", "2.png", "3.png", "99.png"]
    objects = [(0, 0, corners(1)), (1, 1, corners(2))]
    examine(user, dialog, write_coco(tmp_path / "c.json", files, objects, ["polyp", "A&B"]))
    assert dialog.summary.text() == "Answer first: Which of these are polyps?"
    assert captions(dialog)[1] == "Frame 2: left alone\nLeft out: A&B"
    click(user, dialog, "A&&B")
    assert captions(dialog) == ["Frame 1: polyp", "Frame 2: A&B", "Frame 3: no polyp"]
    assert (
        dialog.summary.text() == "Frames that get a mask: 2. Become “no polyp”: 1. Left alone: 5."
    )
    assert "99.png: no frame matches" in dialog.report.toPlainText()
    click(user, dialog, "It may not have been looked at")
    assert not dialog.confirm.isEnabled()
    click(user, dialog, "Go on without 1 mask")
    assert dump(user.project) == before
    click(user, dialog, "Import")
    assert all(np.array_equal(user.mask(n), square(n)) for n in (1, 2)) and not user.frame(3)
    user.activate()
    user.press("Ctrl+Z")
    assert dump(user.project) == before


def test_enter_gives_a_typed_answer_and_does_not_import(user, dialog, tmp_path):
    masks = {f"{n + 2}.png": polyp(n) for n in range(COUNT - 2)}
    examine(user, dialog, write_masks(tmp_path / "m", masks))
    assert dialog.confirm.isEnabled()
    line = dialog.findChild(QLineEdit)
    line.setFocus()
    QTest.keyClicks(line, "2")
    QTest.keyClick(line, Qt.Key.Key_Return)
    user.idle()
    assert dialog.isVisible() and captions(dialog)[0] == "Frame 0: polyp" and not user.frame(0)
    click(user, dialog, "Import")
    assert np.array_equal(user.mask(0), polyp(0))


def test_a_refused_source_leaves_nothing_of_the_one_before(user, dialog, tmp_path):
    examine(user, dialog, write_masks(tmp_path / "m", {"1.png": polyp(1)}))
    (tmp_path / "a.json").write_text('{"items": [], "categories": []}', encoding="utf-8")
    examine(user, dialog, tmp_path / "a.json")
    assert "Datumaro" in user.message() and not dialog.confirm.isEnabled() and not captions(dialog)
    dialog.reject()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
def test_masks_whose_names_are_not_utf8(user, dialog, tmp_path):
    name = os.fsdecode("Müller".encode("latin-1"))
    examine(user, dialog, write_masks(tmp_path / name, {f"{name}_1.png": polyp(1)}))
    assert "ller_1.png" in dialog.report.toPlainText()
    click(user, dialog, "The names are M")
    click(user, dialog, "Import")
    assert np.array_equal(user.mask(1), polyp(1))


def test_a_zip_of_boxes_becomes_masks_to_check_on_the_sheet(user, dialog, tmp_path, monkeypatch):
    monkeypatch.setattr("polypstudio.workspace.outputs.box_masks", pretend_box_masks)
    frames = {n: [np.reshape(corners(n), (-1, 2))] for n in (2, 3)} | {4: []}
    examine(user, dialog, make_archive(tmp_path / "a", "zip", voc(tmp_path / "job", frames, SIZE)))
    assert dialog.report.toPlainText().startswith("Boxes give better masks with SAM")
    assert captions(dialog)[0] == "Frame 2: polyp (a box, to become a mask)"
    assert dialog.summary.text().startswith("Frames that get a mask: 2 (2 unchecked). Become")
    click(user, dialog, "Import")
    assert not [*(cache_folder() / "archives").iterdir()] and not user.frame(4)
    assert [user.frame(n).state for n in (2, 3)] == ["propagated"] * 2
    user.activate()
    user.press("Shift+S")
    user.until(lambda: user.space.sheets.showing and user.space.sheets.showing.is_complete)
    user.approve_page()
    assert [user.frame(n).state for n in (2, 3)] == ["approved"] * 2
    assert np.array_equal(user.mask(2), inner(square(2)))

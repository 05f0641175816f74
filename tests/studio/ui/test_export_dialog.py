import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog

from polypstudio.project.store import Project
from polypstudio.settings import SettingsFile
from polypstudio.ui.dialogs.export import ExportDialog
from polypstudio.ui.dialogs.progress import ProgressDialog
from polypstudio.workspace.blanking import preview
from tests.support.clips import disc, write_images
from tests.support.projects import add_recording, paint
from tests.support.screens import SIZE, screen, write
from tests.support.window import LEFT, PLAIN

POLYP = disc(400, 200, 20, SIZE)


@pytest.fixture
def study(user, tmp_path):
    """Two recordings of one layout, with a name over the tissue and a mask on frame 1."""
    with Project.create(tmp_path / "study.polyp") as project:
        for seed, name in enumerate("ab"):
            frames = {f"{n}.png": screen(2 * seed + n) for n in range(2)}
            for frame in frames.values():
                user.ink = write(frame, "DOE Jane", (250, 70))
            paint(add_recording(project, write_images(tmp_path / name, frames)), 1, POLYP)
    user.open(tmp_path / "study.polyp")
    return user


def opened(user):
    user.press("Ctrl+E")
    return user.window.findChild(ExportDialog)


def drag(user, dialog, start, end):
    view = dialog.panel.view
    first, last = (view.viewport().mapTo(dialog, view.mapFromScene(*at)) for at in (start, end))
    QTest.mousePress(dialog.windowHandle(), LEFT, PLAIN, first)
    QTest.mouseMove(dialog.windowHandle(), last)
    QTest.mouseRelease(dialog.windowHandle(), LEFT, PLAIN, last)
    user.idle()


def tick(user, dialog):
    box = dialog.panel.tick
    user.until(box.isEnabled)
    QTest.mouseClick(box, LEFT, PLAIN, QPoint(8, box.height() // 2))


@pytest.mark.slow
def test_areas_are_changed_in_place_and_a_tick_enables_export(study, tmp_path):
    dialog = opened(study)
    panel, shown = dialog.panel, lambda: dialog.preview.shown.blanking
    study.until(panel.tick.isEnabled)
    assert dialog.deidentify.isChecked() and not dialog.confirm.isEnabled()
    assert panel.view.transform().m11() >= 1, "the lettering is no smaller than in the recording"

    drag(study, dialog, (270, 80), (270, 80))
    QTest.keyClick(dialog.windowHandle(), Qt.Key.Key_Delete)
    study.until(lambda: shown().shown[study.ink].all())
    panel.restore.click()
    study.until(lambda: not shown().shown[study.ink].any())

    drag(study, dialog, (420, 230), (390, 190))
    study.until(lambda: shown().marked)
    assert shown().marked[0] == pytest.approx((390, 190, 30, 40), abs=2)
    assert panel.covered.isVisible() and "mask in 1 frame" in panel.covered.text()
    panel.apply.click()
    study.idle()
    tick(study, dialog)

    dialog.format.setCurrentIndex(dialog.format.findData("yolo"))
    assert "no holes" in dialog.loses.text()
    dialog.format.setCurrentIndex(0)
    dialog.folder.setText(str(tmp_path))
    dialog.confirm.click()
    assert "not empty" in study.message() and dialog.isVisible()
    dialog.folder.setText(str(tmp_path / "out"))
    dialog.confirm.click()
    study.idle()
    message = study.message()
    assert "Exported 2 frames" in message and "b: a blanked area covers part of a mask" in message
    with (tmp_path / "out/frames.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2
    for row in rows:
        image, mask = (np.asarray(Image.open(tmp_path / "out" / row[k])) for k in ("image", "mask"))
        assert row["recording"].startswith("recording-") and np.array_equal(mask > 0, POLYP)
        assert not image[study.ink].any() and not image[195:225, 395:415].any()
        assert image[150, 300].all()


def test_an_error_in_the_preview_is_shown_once_and_export_stays_off(study, monkeypatch):
    monkeypatch.setattr(preview, "search_recording", lambda *_: 1 / 0)
    dialog = opened(study)
    assert "division by zero" in study.message()
    study.until(lambda: "2 recordings could not be checked" in dialog.summary.text())
    assert QApplication.activeModalWidget() is dialog
    assert not dialog.panel.tick.isEnabled() and not dialog.confirm.isEnabled()
    dialog.reject()


def test_the_report_is_deidentified_by_default_with_its_file_name(study, tmp_path, monkeypatch):
    def save_as(window, title, suggestion, kinds):
        return str(tmp_path / Path(suggestion).name), ""

    monkeypatch.setattr(QFileDialog, "getSaveFileName", save_as)
    with study.answering(lambda box: QTest.keyClick(box, Qt.Key.Key_Return)):
        study.press("Ctrl+R")
    (report,) = tmp_path.glob("recording-*.html")
    assert b"Dr Test" not in report.read_bytes()
    assert "1 lettering area" in study.window.banner.text.text()


def test_an_export_shows_progress_and_can_be_cancelled(demo, tmp_path):
    dialog = opened(demo)
    assert not dialog.confirm.isEnabled() and "nothing to export" in dialog.summary.text()
    dialog.deidentify.click()
    dialog.predicted.click()
    dialog.folder.setText(str(tmp_path / "out"))
    cancelled = []

    def cancel():
        progress = QApplication.activeModalWidget()
        if isinstance(progress, ProgressDialog) and progress.job.progress:
            cancelled.append(progress.job.progress.stage)
            demo.bot.keyClick(progress, Qt.Key.Key_Escape)

    timer = QTimer(interval=20)
    timer.timeout.connect(cancel)
    timer.start()
    dialog.confirm.click()
    demo.idle()
    timer.stop()
    assert cancelled and not (tmp_path / "out").exists() and dialog.isVisible()
    dialog.reject()


def test_the_counts_show_beforehand_and_the_choices_are_remembered(study, tmp_path):
    def cells():
        return [[cell.text() for cell in row] for row in dialog.counts.cells]

    dialog = opened(study)
    dialog.deidentify.click()
    assert cells()[1:] == [["no split", "0", "2", "2", "2", "2", "0"]]
    assert not dialog.classes.isVisible() and not dialog.counts.warnings.isVisible()
    dialog.format.setCurrentIndex(dialog.format.findData("yolo-boxes"))
    dialog.classes.setCurrentIndex(dialog.classes.findData("histology"))
    for box in (dialog.flat, dialog.crop, dialog.negatives):
        box.click()
    assert "validation split (val) is empty" in dialog.counts.warnings.text()
    assert dialog.counts.classes.text() == "Classes: unclassified (2 lesions)."
    dialog.folder.setText(str(tmp_path / "sets/out"))
    chosen, settings = dialog.options(), dialog._space.settings
    dialog.confirm.click()
    study.idle()
    assert "Exported 2 frames" in study.message()
    assert (tmp_path / "sets/out/labels/train/a_000001.txt").is_file()

    settings.save()
    settings.values = SettingsFile(settings.path).values
    study.activate()
    study.until(lambda: not study.window.findChild(ExportDialog))
    dialog = opened(study)
    assert dialog.options() == replace(chosen, deidentify=True), "de-identifying always starts on"
    assert Path(dialog.folder.text()).parent == tmp_path / "sets"
    dialog.reject()

"""Help > Check this computer."""

import shutil
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication, QFileDialog

from polypengine.shipped import MODEL, resource
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.ui.dialogs.doctor import DoctorDialog, show_doctor


def test_one_check_runs_at_a_time_and_closing_the_dialog_ends_it(user):
    for _ in range(2):
        user.trigger("doctor")
    (dialog,) = user.window.findChildren(DoctorDialog)
    job = dialog.job
    assert job.process.is_alive() and not dialog.buttons["copy"].isEnabled()
    dialog.close()
    assert not job.process.is_alive() and not Path(job._scratch.name).exists()


def test_a_crash_and_a_bad_model_are_reported_without_paths(user, tmp_path):
    model = ModelChoice(Path(shutil.copy(resource(MODEL), tmp_path / "Jo Smith.safetensors")))
    model.path.write_bytes(b"damaged")
    for kill, wanted in ((True, "Loading the model: the check crashed"), (False, "<path>: not a")):
        show_doctor(user.window, model)
        dialog = user.window.findChildren(DoctorDialog)[-1]
        if kill:
            dialog.job.process.kill()
        user.until(dialog.buttons["close"].isVisible)
        assert f"Problem: {wanted}" in dialog.report.toPlainText()
        assert "does not work" in dialog.status.text()
        dialog.close()


@pytest.mark.slow
def test_a_cancelled_check_keeps_its_report_to_copy_and_save(user, tmp_path, monkeypatch):
    user.trigger("doctor")
    dialog = user.window.findChild(DoctorDialog)
    user.until(lambda: "Masks in standard mode" in dialog.status.text(), 200)
    dialog.buttons["cancel"].click()
    text = dialog.report.toPlainText()
    assert "a polyp in 3 of 3" in text and text.endswith("Not every check has been done.")
    assert "cancelled" in dialog.status.text() and not dialog.job.process.is_alive()
    dialog.buttons["copy"].click()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "r.txt"), ""))
    dialog.buttons["save"].click()
    assert QApplication.clipboard().text() == text == (tmp_path / "r.txt").read_text("utf-8")[:-1]

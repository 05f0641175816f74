import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

from polypengine.adaptation.plan import AdaptStage
from polypengine.adaptation.verdict import Verdict
from polypengine.masks.drawing import UNFAMILIAR_COLOUR
from polypengine.models.header import read_header
from polypengine.shipped import MODEL, resource
from polypstudio.jobs.adaptation import interrupted
from polypstudio.paths import models_folder
from tests.benchmarks import shifts
from tests.support.clips import write_demo, write_images
from tests.support.projects import dump
from tests.support.window import POLYP

pytestmark = pytest.mark.slow


def press_adapt(user, steps=3):
    user.space.settings.update(adapt_frames=16, adapt_steps=steps)
    user.trigger("adapt")
    return user.window.dialogs.adapt_dialog


@pytest.mark.skipif("OFFLINE_LOG" not in os.environ, reason="the next test runs it, under watch")
@pytest.mark.timeout(800)
def test_a_whole_day_open_analyse_edit_adapt_switch_back_and_export(user, tmp_path, cli):
    user.open(write_demo(tmp_path / "case.mp4", range(POLYP - 10, POLYP + 10)))
    user.playback.analyser.start()
    user.until(lambda: user.playback.shown.prediction)
    user.press("B")
    user.drag((400, 200), (420, 220))
    dialog = press_adapt(user)
    assert "the CPU" in dialog.text.text() and "a person checked: 1" in dialog.text.text()
    dialog.buttons["start"].click()
    job = user.space.adaptation.job

    user.until(
        lambda: job.ended or (job.progress and job.progress.stage_id is AdaptStage.TRAINING), 350
    )
    job.process.kill()
    user.until(dialog.buttons["resume"].isVisible)
    assert "stopped without a word" in dialog.problem.text() and not job.request.out.exists()
    dialog.buttons["resume"].click()
    dialog.buttons["hide"].click()
    user.activate()
    user.press("Right", "N")
    before, job = dump(user.project), user.space.adaptation.job
    user.until(lambda: "Adapting has ended" in user.window.banner.text.text(), 350)
    assert (
        job.error is None
        and job.curves["segmentation"]
        and user.space.model.path == resource(MODEL)
    )

    press_adapt(user)
    verdict = Verdict.of(read_header(job.request.out))
    assert dialog.verdict.headline.text() == verdict.headline
    assert dialog.buttons["switch" if verdict.recommended else "keep"].isDefault()
    assert "Indirect" in dialog.verdict.basis.text()
    assert dialog.verdict.figures.topLevelItemCount() >= 3
    shown = [row for row in dialog.verdict.bars.rows.values() if row.outcome.isVisible()]
    assert [row.outcome.text() for row in shown] == [bar.caption for bar in verdict.bars]
    assert shown and verdict.next_step in dialog.verdict.next_step.text()
    dialog.buttons["switch"].click()
    user.idle()
    user.until(lambda: user.playback.shown and user.playback.shown.prediction)
    assert user.space.model.path == job.request.out and user.playback.index == 2
    assert user.space.settings.values.model == job.request.out

    user.trigger("models")
    models = QApplication.activeModalWidget()
    assert models.list.currentItem().text(1) == "The shipped model"
    models.back.click()
    user.idle()
    models.close()
    assert user.space.model.path == resource(MODEL) and dump(user.project) == before
    assert cli("export", user.project.path, "--out", tmp_path / "out", "--format", "coco")[0] == 0


@pytest.mark.timeout(900)
def test_that_day_opens_no_network_connection(offline):
    test = f"{__file__}::{test_a_whole_day_open_analyse_edit_adapt_switch_back_and_export.__name__}"
    result = subprocess.run(
        [sys.executable, "-m", "pytest", test], env=offline, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout
    log = Path(offline["OFFLINE_LOG"]).read_text("utf-8").splitlines()
    assert len(log) >= 3 and set(log) == {"watching"}, "the window and both jobs"
    assert not list(Path(offline["HOME"]).rglob("*Microsoft*")), "ONNX Runtime's telemetry began"


def test_checking_frames_first_leads_through_the_sheet_and_back_to_adapt(user, tmp_path):
    user.open(write_demo(tmp_path / "case.mp4", range(POLYP - 12, POLYP + 12)))
    dialog = press_adapt(user)
    assert dialog.buttons["start"].isDefault()
    dialog.buttons["suggest"].click()
    user.until(lambda: user.space.sheets.showing or dialog.problem.isVisible(), 200)
    sheet = user.space.sheets.showing
    assert sheet.contents.title == "Frames to check" and not dialog.isVisible()
    frames = sheet.page.frames
    user.activate()
    user.press("Esc")
    press_adapt(user)
    assert f"the {len(frames)} chosen frames" in dialog.buttons["check"].text()
    dialog.buttons["check"].click()
    user.activate()
    user.approve_page()
    user.until(dialog.isVisible)
    assert f"a person checked: {len(frames)}" in dialog.text.text()
    assert not list(models_folder().glob("[!.]*"))


def test_cancel_leaves_nothing_behind(demo):
    dialog = press_adapt(demo)
    dialog.buttons["start"].click()
    job = demo.space.adaptation.job
    demo.until(lambda: list(models_folder().glob("*.checkpoint")))
    with demo.answering("Stop"):
        dialog.buttons["cancel"].click()
    assert (
        not job.process.is_alive() and not list(models_folder().glob("[!.]*")) and not interrupted()
    )
    assert dialog.buttons["start"].isVisible()


def test_unfamiliar_content_is_drawn_put_on_the_timeline_and_queued(user, tmp_path):
    rng = np.random.default_rng(0)
    user.open(write_images(tmp_path / "menus", {"0.png": shifts.menu(rng, None)}))
    assert not (user.screen() == UNFAMILIAR_COLOUR).all(axis=2).any()
    user.press("Shift+T")
    user.until(lambda: user.space.summary.lists.queue)
    assert user.space.summary.lists.queue[0].reason == "Unfamiliar content"
    assert (user.screen() == UNFAMILIAR_COLOUR).all(axis=2).any()
    user.window.timeline.redraw()
    assert user.window.timeline.bands.unfamiliar.image[..., 3].max() > 200
    user.press("Ctrl+B")
    assert not (user.screen() == UNFAMILIAR_COLOUR).all(axis=2).any()


def test_the_dialog_opens_over_the_window_and_stays_on_the_screen_as_it_grows(demo):
    dialog = press_adapt(demo)
    room = dialog.screen().availableGeometry()
    assert room.contains(dialog.geometry()) and demo.window.geometry().contains(dialog.geometry())
    dialog.move(room.right() - dialog.width(), room.bottom() - dialog.height())
    dialog.buttons["start"].click()
    demo.until(dialog.buttons["cancel"].isVisible)
    assert room.contains(dialog.geometry())
    with demo.answering("Stop"):
        dialog.buttons["cancel"].click()

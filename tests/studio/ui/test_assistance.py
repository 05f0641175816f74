import shutil
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtWidgets import QFileDialog

from polypengine.evaluation.overlap import dice
from polypengine.inference.summary import EXACT
from polypengine.masks.shapes import bounds
from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.project.rows import State
from polypstudio.ui.panels import thumbnails
from tests.support.clips import write_video
from tests.support.projects import RING, dump
from tests.support.window import POLYP, RIGHT
from tests.support.workspace import prediction_of

pytestmark = pytest.mark.slow


def answered(user):
    user.until(lambda: not user.space.clicks.waiting)
    return user.canvas.scene().layers[0].mask.copy()


def test_clicks_are_previewed_taken_back_and_kept(demo):
    demo.press("W")
    demo.drag(demo.centre)
    first = answered(demo)
    assert dice(first, demo.predicted) > 0.95 and demo.frame() is None
    notch = demo.centre[0] - 50, demo.centre[1]
    demo.drag(notch, button=RIGHT)
    assert first[notch[::-1]] and not answered(demo)[notch[::-1]]
    demo.press("Backspace")
    assert np.array_equal(answered(demo), first)
    demo.press("Esc")
    assert demo.frame() is None

    demo.drag((250, 80), (330, 140))
    answered(demo)
    demo.press("Return")
    assert demo.frame(POLYP).state == State.CORRECTED
    assert tuple(bounds(demo.mask(POLYP)[:200])) == pytest.approx((250, 80, 80, 60), abs=6)


def test_a_preview_is_dropped_by_moving_on_and_never_kept_unseen(demo):
    demo.press("W")
    demo.drag(demo.centre)
    answered(demo)
    demo.press("Right")
    assert demo.frame(POLYP) is None and demo.playback.index == POLYP + 1
    demo.space.clicks.click(demo.centre)
    demo.window.commands["approve"].trigger()  # before the answer can have arrived
    assert demo.frame() is None and demo.space.clicks.prompts
    answered(demo)
    demo.go(POLYP + 2)
    assert not dump(demo.project)["frames"] and demo.space.review.draft is None


def test_one_button_fetches_sam_and_clicks_then_use_it(demo, sam_folder, monkeypatch):
    def fetch(repository, name, revision, local_dir):
        local_dir.mkdir(parents=True, exist_ok=True)
        shutil.copy(sam_folder / name, local_dir)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    button = demo.window.commands["download_sam"]
    assert button.isVisible()
    demo.trigger("download_sam")
    assert not button.isVisible()
    demo.activate()
    demo.press("W")
    demo.drag(demo.centre)
    assert dice(answered(demo), demo.predicted) > 0.95 and demo.space.service._sam[1] is not None


def test_propagation_is_one_undo_step_and_keeps_to_the_selected_stretch(demo):
    demo.go(POLYP + 3)
    demo.press("Return")
    demo.go(POLYP - 2)
    demo.press("U", "D", "G")
    before = dump(demo.project)
    demo.space.selection.set_stretch(POLYP - 2, POLYP + 3)
    demo.press("Ctrl+P")
    demo.outlined()
    states = [demo.frame(POLYP + i).state for i in range(-2, 4)]
    assert states == ["unusable", "propagated", "corrected", "propagated", "propagated", "approved"]
    assert dice(demo.mask(POLYP + 1), demo.analysed.cache.get(POLYP + 1).mask()) > 0.9
    demo.press("Ctrl+Z")
    assert dump(demo.project) == before


def test_propagating_straight_after_an_approval_starts_from_the_approved_frame(demo, outliner):
    outliner.mask = demo.predicted
    demo.press("Return", "Ctrl+P")
    demo.outlined()
    states = [demo.frame(POLYP + i).state for i in (-1, 0, 1)]
    assert states == ["propagated", "approved", "propagated"] and demo.playback.index == POLYP


@pytest.fixture
def three_findings(demo, outliner, tmp_path):
    """A longer recording, with the demo's real predictions put in its cache."""
    found, clear = (demo.analysed.cache.get(index) for index in (POLYP, 0))
    demo.open(
        write_video(
            tmp_path / "long.mp4", 450, size=(720, 480), options={"preset": "ultrafast", "g": "25"}
        )
    )
    for index in range(0, 450, 8):
        demo.analysed.cache.put(index, found if 50 <= index % 150 < 90 else clear)
    demo.playback.result_arrived.emit()
    demo.until(lambda: demo.window.findings.gallery.count() == 3)
    return demo


def test_one_key_loops_accepts_or_rejects_a_finding(three_findings):
    user, seen = three_findings, []
    gallery = user.window.findings.gallery
    user.until(lambda: not gallery.item(2).icon().isNull())
    assert gallery.item(0).text().startswith("At 0:02\nLasts 1.3 s\nConfidence")
    user.playback.frame_changed.connect(lambda: seen.append(user.playback.index))
    user.press(".", ".", "J")
    user.until(lambda: (np.diff(seen) < 0).sum() >= 2)
    assert min(seen) >= 44 and max(seen) <= 100
    user.press("Y", "J", "Del", "Shift+Y")
    assert [gallery.item(i).text().split("\n")[-1] for i in range(3)] == [
        "Lesion 1",
        "Rejected",
        "Lesion 1",
    ]
    assert not user.playback.playing and not dump(user.project)["frames"]
    user.go(208)
    assert not user.canvas.scene().layers and "finding rejected" in user.canvas.scene().caption


def test_clicking_the_highlighted_card_jumps_back_to_its_finding(three_findings):
    user, gallery = three_findings, three_findings.window.findings.gallery
    for _ in range(2):
        user.go(0)
        user.drag_on(gallery.viewport(), [gallery.visualItemRect(gallery.item(1)).center()])
        assert 200 <= user.playback.index < 240
    user.press("Y")
    assert [(m.kind, m.first) for m in user.space.current.policy.marks] == [("accepted", 200)]


def test_a_bug_in_the_thumbnails_is_reported_once(three_findings, monkeypatch):
    user, calls = three_findings, []
    user.until(lambda: not user.window.findings.gallery.item(2).icon().isNull())
    monkeypatch.setattr(thumbnails, "thumbnail", lambda *_, **__: calls.append(1) or {}["bug"])
    user.act(user.space.reload)
    user.until(lambda: "pictures cannot be made" in user.window.banner.text.text())
    user.press("J", "Y", "Del")
    assert calls == [1]


def test_several_findings_are_rejected_at_once(three_findings):
    user = three_findings
    user.window.findings.gallery.selectAll()
    user.press("Del")
    assert [mark.kind for mark in user.space.current.policy.marks] == ["rejected"] * 3
    user.press("Ctrl+Z")
    assert not user.space.current.policy.marks


def test_a_sighted_lesion_leads_the_queue_which_then_moves_on(three_findings):
    user = three_findings
    for index, key in ((120, "Shift+I"), (130, "Shift+O"), (5, "Shift+C"), (430, "Shift+E")):
        user.go(index)
        user.press(key)
    user.press("Shift+J")
    assert user.playback.index == 120 and user.window.findings.note.text() == "Withdrawal time 0:17"
    user.press("Return")
    assert user.frame() is None, "the model's empty mask cannot be approved there"
    user.press("B")
    user.drag((400, 200))
    user.press("Shift+J")
    assert user.playback.index == 130


def test_playback_skips_marked_poor_stretches(user, tmp_path):
    user.open(write_video(tmp_path / "v.mp4", 60))
    user.space.selection.set_stretch(5, 50)
    with user.answering("OK"):
        user.trigger("mark_poor")
    user.trigger("skip_poor")
    seen = set()
    user.playback.frame_changed.connect(lambda: seen.add(user.playback.index))
    user.press("Space")
    user.until(lambda: not user.playback.playing)
    assert 59 in seen and not seen & set(range(5, 51))


def test_analyse_all_goes_coarse_first_and_carries_on_after_a_restart(
    launch, tmp_path, monkeypatch
):
    (tmp_path / "night").mkdir()
    for name, count in (("a", 2), ("b", 3), ("c", 4)):
        write_video(tmp_path / f"night/{name}.mp4", count)
    user = launch()
    user.open(tmp_path / "night")
    user.trigger("analyse_all")
    path = user.project.path
    user.quit()

    turns, real = [], AnalysisQueue.turns
    monkeypatch.setattr(
        AnalysisQueue, "turns", lambda self: (turns.append(t) or t for t in real(self))
    )
    user = launch()
    user.open(path)
    user.playback.analyser.start()
    user.until(lambda: user.window.status.analysis.text().endswith(" left"))
    user.until(lambda: "has finished" in user.window.banner.text.text())
    assert [(len(s.recording), coarse) for s, coarse in turns] == [
        (2, True),
        (3, True),
        (4, True),
        (3, False),
        (4, False),
    ]
    assert all((analysed.cache.quality == EXACT).all() for analysed, _ in turns)
    assert not user.window.commands["analyse_all"].isChecked()


def test_a_recording_counts_as_analysed_in_the_fast_mode_and_not_in_the_standard(user, tmp_path):
    user.open(write_video(tmp_path / "bars.mp4", 20))
    cache = user.analysed.cache
    for index in range(20):
        cache.put(index, replace(prediction_of(RING, coarse=True), mode="fast"))
    for mode, text, left in (("fast", "All frames analysed", 0), ("standard", "Analysed 0 of", 20)):
        user.act(user.space.models.run_as, "cpu", mode)
        user.until(lambda text=text: user.window.status.analysis.text().startswith(text))
        queue = AnalysisQueue(user.project, user.space.service)
        next(queue.turns())
        assert queue.frames_left == left


def test_blind_mode_hides_findings_and_the_report_is_saved(three_findings, tmp_path, monkeypatch):
    user = three_findings
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "r.html"), ""))
    with user.answering("With names"):
        user.press("Ctrl+R")
    assert "<td>0:02, 0:08, 0:14</td>" in (tmp_path / "r.html").read_text(encoding="utf-8")
    user.press("W", "Ctrl+B")
    assert user.window.findings.gallery.count() == 0 and user.window.toolbox.name == "brush"
    assert not any(user.window.commands[name].isEnabled() for name in ("report", "lesion_table"))

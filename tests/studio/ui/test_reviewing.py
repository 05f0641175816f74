from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QInputDialog, QLabel, QLineEdit

from polypengine.shipped import DEMO, resource
from polypstudio.project.rows import State
from polypstudio.project.store import Project
from polypstudio.ui.dialogs.lesion_table import LesionTable
from polypstudio.ui.dialogs.question import open_question
from polypstudio.ui.theme import STATE_COLOURS
from polypstudio.workspace.interfaces import Question
from tests.support.clips import write_video
from tests.support.projects import dump
from tests.support.window import POLYP, SHIFT


def states(user, first, stop):
    return [frame.state if (frame := user.frame(index)) else None for index in range(first, stop)]


def test_one_key_gives_a_verdict_and_moves_on(demo):
    demo.press("Return", "N", "U", "G", "Return")
    assert states(demo, POLYP, POLYP + 5) == ["approved", "no_polyp", "unusable", "corrected", None]
    assert np.array_equal(demo.mask(POLYP), demo.predicted) and demo.playback.index == POLYP + 4
    assert demo.frame(POLYP).model == demo.space.model.fingerprint
    assert demo.window.recordings.progress(0)[1] == 4
    demo.window.timeline.redraw()
    drawn = [
        tuple(colour) for colour in demo.window.timeline.bands.states.image[0, POLYP : POLYP + 5]
    ]
    assert drawn == [
        QColor(STATE_COLOURS[state or State.UNREVIEWED]).getRgb()
        for state in states(demo, POLYP, POLYP + 5)
    ]
    for key, index in (
        ("PgUp", POLYP - 1),
        ("PgDown", POLYP + 4),
        ("Shift+PgUp", POLYP + 3),
        ("Shift+PgDown", POLYP + 3),
    ):
        demo.press(key)
        assert demo.playback.index == index


def test_what_nobody_has_seen_cannot_be_approved(demo):
    demo.press("H", "Return")
    assert demo.frame() is None and demo.space.settings.overlay.visible
    cache = demo.analysed.cache
    cache.put(90, replace(demo.playback.shown.prediction, coarse=True))
    for index in (90, 91):
        demo.go(index)
        demo.press("Return")
        assert demo.frame(index) is None and demo.playback.index == index


@pytest.mark.slow
def test_a_stretch_is_approved_in_one_step_with_missing_frames_computed(demo):
    demo.press("G", "I", *["D"] * 6, "O", "Return")
    demo.approve_page()
    assert states(demo, POLYP, POLYP + 8) == ["corrected", *["approved"] * 6, None]
    assert (
        demo.frame(POLYP + 6).origin == "approved_on_sheet" and demo.mask(POLYP + 6).sum() > 10_000
    )
    assert len(demo.project.lesions(demo.row.uuid)) == 1
    demo.activate()
    demo.press("Ctrl+Z")
    assert states(demo, POLYP, POLYP + 3) == ["corrected", None, None]


def test_marking_a_stretch_of_the_timeline_asks_before_it_drops_masks(demo):
    demo.press("Return")
    timeline = demo.window.timeline
    demo.drag_on(timeline, [QPoint(900, 40), QPoint(500, 40)], modifier=SHIFT)
    first, last = timeline.position_at(500), timeline.position_at(900)
    with demo.answering("Mark ") as seen:
        demo.press("N")
    assert "A checked mask would be lost: 1 frame" in seen[0]
    spared = np.flatnonzero(demo.analysed.cache.scores > 0.5)
    assert states(demo, 0, 125) == [
        "approved" if i == POLYP else "no_polyp" if first <= i <= last and i not in spared else None
        for i in range(125)
    ]


def test_blind_mode_shows_nothing_of_the_model_even_after_reopening(demo, launch):
    shown = demo.screen()[60:]
    demo.press("H")
    assert not np.array_equal(bare := demo.screen()[60:], shown)
    demo.press("H", "Ctrl+B", "Return", "C")
    demo.canvas.show_hint("")
    assert np.array_equal(demo.screen()[60:], bare) and demo.frame() is None
    assert not demo.window.timeline.bands.curve.isVisible()
    demo.quit()
    user = launch()
    user.open(resource(DEMO))
    assert np.array_equal(user.screen()[60:], bare)
    user.press("B")
    user.drag(demo.centre)
    assert user.mask().sum() == 349 and (user.frame().origin, user.frame().blind) == ("drawn", 1)


def test_typing_a_record_triggers_no_key_and_is_kept(demo):
    demo.press("G")
    fields = demo.window.lesions.fields
    for name, text in (("note", "<b>bad</b> =1"), ("size_mm", "4,5"), ("histology", "lipoma")):
        demo.click(fields[name])
        for letter in text:
            QTest.keyClick(demo.window.windowHandle(), letter)
        demo.press("Return")
    (lesion,) = demo.project.lesions(demo.row.uuid)
    assert (lesion.note, lesion.size_mm, lesion.histology) == ("<b>bad</b> =1", 4.5, "lipoma")
    assert (
        demo.playback.index == POLYP
        and demo.window.toolbox.name == "pan"
        and demo.canvas.hasFocus()
    )
    assert "lipoma" in demo.project.choices("histology")

    demo.click(fields["size_mm"])
    demo.type("big")
    demo.press("Return")
    assert "is not a size" in demo.message() and fields["size_mm"].text() == "4.5"
    demo.activate()
    demo.click(fields["paris"])
    demo.type("0-Ip")
    path = demo.project.path
    demo.quit()
    with Project.open(path) as project:
        assert project.lesion(lesion.uuid).paris == "0-Ip", "not entered, but not lost on quitting"


def test_tab_goes_through_the_record_and_typing_never_fires_a_key(demo):
    demo.press("G")
    fields, mask = demo.window.lesions.fields, demo.mask()
    demo.click(fields["segment"])
    for text in ("sig", "12", "Is"):
        for letter in text:
            QTest.keyClick(demo.window.windowHandle(), letter)
        demo.press("Tab")
    (lesion,) = demo.project.lesions(demo.row.uuid)
    assert (lesion.segment, lesion.size_mm, lesion.paris) == ("sigmoid", 12, "0-Is")
    assert fields["nice"].hasFocus() and np.array_equal(demo.mask(), mask)
    assert demo.frame().state == "corrected" and demo.playback.index == POLYP


def test_the_record_stays_under_the_typing_while_the_recording_plays(demo):
    demo.press("G", "D", "Ctrl+L", "G", "B")
    demo.drag((260, 100))
    demo.press("Esc", "A")
    note = demo.window.lesions.fields["note"]
    demo.click(note)
    demo.type("un")
    demo.go(5)
    QTest.keyClick(demo.window.windowHandle(), "u")
    demo.press("Return")
    assert demo.frame(5) is None and demo.project.lesions(demo.row.uuid)[0].note == "unu"


def test_adding_splitting_merging_reassigning_and_deleting_lesions(demo):
    def frames():
        lesions = demo.project.lesions(demo.row.uuid)
        return {
            one.number: sorted(i - POLYP for i in demo.space.current.overview.frames_of(one.uuid))
            for one in lesions
        }

    demo.press("Return", "Return", "Return", "A", "Ctrl+L", "B")
    demo.drag((260, 100))
    assert frames() == {1: [0, 1, 2], 2: [2]}
    demo.press("A", "Q", "Q")
    demo.trigger("split")
    assert frames() == {1: [0], 2: [2], 3: [1, 2]}
    with demo.answering("OK"):
        demo.trigger("reassign")
    assert frames() == {1: [0, 1], 2: [2], 3: [2]}
    demo.press("Q")
    with demo.answering("OK"):
        demo.trigger("merge")
    assert frames() == {1: [0, 1, 2], 3: [2]}
    with demo.answering("Delete"):
        demo.trigger("delete_lesion")
    assert frames() == {3: [2]} and demo.space.selection.lesion is None
    demo.press(*["Ctrl+Z"] * 4)
    assert frames() == {1: [0, 1, 2], 2: [2]}


@pytest.fixture
def study(user, tmp_path, monkeypatch):
    """A named project with two recordings, and a mask on frame 3 of each."""
    (tmp_path / "videos").mkdir()
    for name, count in (("a", 20), ("b", 21)):
        write_video(tmp_path / f"videos/{name}.mp4", count)
    (tmp_path / "videos/c.mp4").write_bytes(b"junk")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "study"), ""))
    user.press("Ctrl+N")
    user.act(user.space.opening.dropped, [tmp_path / "videos"])
    assert "c.mp4: not a video" in user.message()
    user.activate()
    user.press("F4", "B")
    for place in (0, 1):
        user.window.recordings.list.setCurrentRow(place)
        user.until(lambda place=place: user.row and user.row.name == "ab"[place])
        user.go(3)
        user.drag((80, 48))
    return user


def test_a_project_reopens_where_it_was_left_and_undo_crosses_recordings(study, launch, tmp_path):
    study.press("Ctrl+Z", "Ctrl+Z")
    assert study.row.name == "a" and study.frame(3) is None
    study.press("Ctrl+Y", "Ctrl+Y", "End")
    before = dump(study.project)
    study.quit()
    user = launch()
    user.open(tmp_path / "study.polyp")
    assert (user.row.name, user.playback.index) == ("b", 20) and dump(user.project) == before
    assert [user.window.recordings.progress(place)[1] for place in (0, 1)] == [1, 1]


def test_one_table_edits_the_whole_projects_lesions(study):
    study.press("Ctrl+T")
    view = study.window.findChild(LesionTable).view
    assert [view.model().index(row, 0).data() for row in range(view.model().rowCount())] == [
        "a",
        "b",
    ]
    for column, text in ((6, "caecum"), (15, "<i>note")):
        view.edit(view.model().index(0, column))
        editor = view.indexWidget(view.model().index(0, column))
        (editor.findChild(QLineEdit) or editor).setText(text)
        study.window.findChild(LesionTable).present()  # a redraw must keep what is being typed
        view.commitData(editor)
        view.closeEditor(editor, view.itemDelegate().EndEditHint.NoHint)
    view.activated.emit(view.model().index(0, 0))
    study.idle()
    (lesion,) = study.project.lesions(study.row.uuid)
    assert (study.row.name, study.playback.index, lesion.segment, lesion.note) == (
        "a",
        3,
        "caecum",
        "<i>note",
    )


def test_a_question_with_a_list_shows_its_text_as_text(demo):
    open_question(demo.window, Question("<b>sets</b>", {1: "a"}, as_list=True), lambda _: None)
    dialog = demo.window.findChild(QInputDialog)
    assert dialog.findChild(QLabel).textFormat() == Qt.TextFormat.PlainText
    dialog.reject()


def test_details_and_removing_a_recording(study):
    def fill(dialog):
        name, patient, *_ = dialog.findChildren(QLineEdit)
        name.setText("A")
        patient.setText("P9")
        dialog.accept()

    with study.answering(fill):
        study.press("F2")
    assert (study.row.name, study.row.patient) == ("A-2", "P9")
    with study.answering("Remove"):
        study.trigger("remove")
    assert study.row is None and study.window.recordings.list.count() == 1
    study.press("Ctrl+Z")
    assert study.row.name == "A-2" and study.mask(3).any()


def test_a_missing_recording_is_found_again(study, launch, tmp_path, tmp_path_factory, monkeypatch):
    study.quit()
    far = tmp_path_factory.mktemp("far")
    (tmp_path / "videos/b.mp4").rename(far / "renamed.mp4")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(far))
    user = launch()
    with user.answering("Find it…") as seen:
        user.open(tmp_path / "study.polyp")
    assert "b.mp4: the recording is missing" in seen[0] and user.mask(3).any()


def test_an_edit_that_cannot_be_saved_says_so_and_save_as_keeps_it(
    study, launch, tmp_path, monkeypatch
):
    second = launch()
    second.open(tmp_path / "study.polyp")
    assert "open in another copy" in second.window.banner.text.text()
    second.go(7)
    second.press("B")
    with second.answering("Discard the change") as seen:
        second.drag((80, 48))
    assert (
        "was not saved" in seen[0] and second.frame() is None and not second.canvas.scene().layers
    )
    monkeypatch.setattr(
        QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "mine.polyp"), "")
    )
    with second.answering("Save As…"):
        second.drag((80, 48))
    assert second.mask(7).any() and second.window.status.saved.text() == "Saved"
    assert len(dump(study.project)["frames"]) == 2

"""Repairing and comparing findings, through real mouse and key events."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.clips import write_video
from tests.support.findings import analyse, has_read_appearances, listed
from tests.support.window import LEFT, PLAIN, SHIFT

FINDINGS_Y, LESIONS_Y = 62, 78


@pytest.fixture
def showing(outliner, user, tmp_path):
    def start(*things, frames=200):
        user.open(write_video(tmp_path / "a.mp4", frames))
        analyse(user.space, *things)
        user.act(user.space.reload)
        user.until(lambda: listed(user.space) == [("waiting", *one[1:]) for one in things])
        user.until(lambda: has_read_appearances(user.space))
        return user

    return start


def at(user, frame, y=FINDINGS_Y):
    """The first point of the timeline that lies in this frame."""
    timeline = user.window.timeline
    return QPoint(next(x for x in range(timeline.width()) if timeline.position_at(x) >= frame), y)


def cursor_at(user, point):
    QTest.mouseMove(user.window.windowHandle(), user.window.timeline.mapTo(user.window, point))
    return user.window.timeline.cursor().shape()


def test_an_end_shows_a_cursor_and_the_frame_follows_its_drag(showing):
    user = showing(("polyp", 40, 99))
    timeline = user.window.timeline
    assert cursor_at(user, at(user, 100)) == Qt.CursorShape.SizeHorCursor
    assert cursor_at(user, at(user, 70)) == Qt.CursorShape.PointingHandCursor
    assert cursor_at(user, at(user, 100, 20)) == Qt.CursorShape.ArrowCursor
    user.drag_on(timeline, [at(user, 100)])
    assert not user.space.current.policy.marks, "a click moves nothing"
    user.drag_on(timeline, [at(user, 100), at(user, 120)], release=False)
    user.settle()
    assert user.playback.shown.index == 119 and not user.space.current.policy.marks
    user.press("Esc")
    QTest.mouseRelease(user.window.windowHandle(), LEFT, PLAIN, QPoint(600, 600))
    assert not user.space.current.policy.marks
    user.drag_on(timeline, [at(user, 100), at(user, 60), at(user, 90)])
    assert listed(user.space) == [("waiting", 40, 89)]


def test_a_marked_lesions_end_is_dragged_in_its_own_row(showing):
    user = showing(("polyp", 40, 99))
    for index, key in ((140, "Shift+I"), (170, "Shift+O")):
        user.go(index)
        user.press(key)
    user.window.timeline.redraw()
    assert cursor_at(user, at(user, 140, LESIONS_Y)) == Qt.CursorShape.SizeHorCursor
    user.drag_on(user.window.timeline, [at(user, 140, LESIONS_Y), at(user, 130, LESIONS_Y)])
    assert [(m.first, m.last) for m in user.space.current.policy.marks] == [(130, 170)]


def test_keys_cut_a_finding_and_reject_a_selected_part(showing):
    user = showing(("polyp", 40, 99))
    user.go(60)
    user.press("Shift+X")
    user.drag_on(user.window.timeline, [at(user, 90, 20), at(user, 130, 20)], modifier=SHIFT)
    user.press("Del")
    assert listed(user.space) == [("waiting", 40, 59), ("waiting", 60, 89), ("rejected", 90, 99)]
    assert user.window.findings.gallery.count() == 3


def test_a_double_click_zooms_to_a_bar_that_is_too_narrow_to_drag(showing):
    user = showing(("polyp", 1000, 1014), frames=1500)
    timeline, place = user.window.timeline, at(user, 1000)
    assert cursor_at(user, place) == Qt.CursorShape.PointingHandCursor
    QTest.mouseDClick(user.window.windowHandle(), LEFT, PLAIN, timeline.mapTo(user.window, place))
    assert timeline.position_at(timeline.width()) - timeline.position_at(100) <= 30
    assert cursor_at(user, at(user, 1000)) == Qt.CursorShape.SizeHorCursor


def test_a_button_says_yes_to_a_suggested_lesion(showing):
    user = showing(("a", 0, 30), ("b", 80, 110), ("a", 160, 190))
    offer = user.window.findings.same_lesion
    for index in (10, 90):
        user.go(index)
        assert not offer.isVisible()
        user.act(user.space.verdicts.accept)
    user.press("J")
    user.until(lambda: offer.isVisible() and not offer.icon().isNull(), 10)
    assert "Lesion 1?" in offer.text()
    user.click(offer)
    first, _, third = user.space.findings.listed()
    assert first.lesion == third.lesion


def test_look_alikes_are_shown_together_and_the_button_says_what_it_will_do(showing):
    user = showing(*(("stool", first, first + 17) for first in (0, 60, 120, 180)))
    user.press("J", "Del")
    assert user.window.findings.look_alikes.text().strip().startswith("3 findings like")
    user.press("Shift+Del")
    dialog = QApplication.activeModalWidget()
    user.until(dialog.isActiveWindow)
    assert dialog.confirm.text() == "Reject the 3 ticked findings (Del)"
    assert dialog.width() <= user.window.width() and dialog.height() <= user.window.height()
    QTest.keyClick(dialog.windowHandle(), Qt.Key.Key_2)
    user.until(lambda: dialog.confirm.text() == "Reject the 2 ticked findings (Del)")
    QTest.keyClick(dialog.windowHandle(), Qt.Key.Key_Delete)
    user.until(lambda: len(user.space.current.policy.marks) == 3)
    user.idle()
    assert [kind for kind, *_ in listed(user.space)] == ["rejected"] * 2 + ["waiting", "rejected"]

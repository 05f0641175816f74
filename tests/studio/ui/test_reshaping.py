"""Dragging edges and corners, and the ways of looking that change no label."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from polypengine.masks import shapes
from polypstudio.project.rows import State
from polypstudio.settings import SettingsFile
from tests.support.window import POLYP


def right_edge(user):
    y = user.centre[1]
    return int(np.flatnonzero(user.predicted[y]).max()) + 1, y


def in_view(user, box):
    """The box's left, top, right and bottom, as shares of the canvas."""
    canvas, place = user.canvas, user.canvas.placement().to_surface
    corners = [*place(box.x, box.y), *place(box.x + box.width, box.y + box.height)]
    return np.divide(corners, [canvas.width(), canvas.height()] * 2)


@pytest.mark.parametrize("by", [25, -20])
def test_an_edge_is_pulled_or_pushed_in_one_undo_step(demo, by):
    x, y = right_edge(demo)
    demo.press("Shift+R")
    demo.drag((x + 3, y), (x + 60, y - 30), (x + by, y))
    assert np.flatnonzero(demo.mask()[y]).max() + 1 == pytest.approx(x + by, abs=2)
    changed = shapes.bounds(demo.mask() ^ demo.predicted)
    assert 50 < changed.height <= 120 and changed.x > demo.centre[0] - 15
    assert demo.frame().state == State.CORRECTED
    demo.press("Ctrl+Z")
    assert demo.frame() is None and demo.space.opened.history.next_undo is None


def test_a_click_a_miss_or_escape_changes_nothing(demo):
    x, y = right_edge(demo)
    demo.press("Shift+R")
    demo.drag((x + 9, y))
    demo.drag((200, 40), (230, 40))
    demo.drag((x, y), (x + 30, y), release=False)
    assert not np.array_equal(*demo.space.review.draft.masks.values(), demo.predicted)
    demo.press("Esc")
    demo.drag((x + 30, y))
    assert demo.frame() is None and demo.space.review.draft is None


def test_the_reach_shows_and_has_the_brushs_keys_but_its_own_size(demo):
    options = demo.window.toolbox.options
    demo.press("Shift+R", "[", "[")
    before = demo.screen_of_frame()
    demo.hover(*right_edge(demo))
    ring = shapes.bounds((demo.screen_of_frame() != before).any(axis=2))
    assert options.reach == 77 and ring[2:] == pytest.approx((80, 80), abs=3)
    demo.press("B")
    assert (options.size, options.reach) == (21, 77)


def test_a_pulled_edge_stops_at_another_lesion(demo):
    x, y = right_edge(demo)
    demo.press("Return", "Left", "Ctrl+L", "B")
    demo.drag((x + 25, y))
    other = demo.space.selection.lesion
    before = demo.project.masks(demo.frame())[other]
    demo.press("Esc", "Shift+R")
    demo.drag((x, y), (x + 45, y))
    masks = demo.project.masks(demo.frame())
    assert np.array_equal(masks[other], before) and np.sum([*masks.values()], axis=0).max() == 1
    assert demo.mask().sum() > before.sum() + demo.predicted.sum() + 500


def test_a_polygons_corners_move_before_it_closes(demo):
    demo.press("P")
    for corner in [(260, 100), (300, 100), (300, 140), (260, 140)]:
        demo.drag(corner)
    demo.hover(300, 140)
    assert demo.canvas.cursor().shape() == Qt.CursorShape.SizeAllCursor
    demo.drag((300, 140), (320, 150))
    demo.drag((260, 100), (250, 80))
    assert demo.frame() is None, "dragging the first corner does not close it"
    demo.drag((250, 80))
    added = demo.mask() & ~demo.predicted
    wanted = shapes.polygon([(250, 80), (300, 100), (320, 150), (260, 140)], (720, 480))
    assert shapes.bounds(added) == pytest.approx(wanted.box, abs=2)
    assert added.sum() == pytest.approx(wanted.pixels.sum(), rel=0.05)


def test_brightness_and_contrast_change_the_view_alone(demo):
    plain, picture = demo.screen(), demo.playback.shown.picture.copy()
    tissue = np.s_[200:330, 260:400]
    before = demo.screen_of_frame()[tissue][..., 1]
    demo.press("Ctrl+Up", "Ctrl+Up", "Ctrl+Up")
    assert demo.screen_of_frame()[tissue][..., 1].mean() > before.mean() + 10
    assert (demo.screen()[:90, :40] == (0xF0, 0xB4, 0x29)).all(axis=2).any(), "the sign is up"
    demo.press("Ctrl+0", *["Ctrl+Shift+Up"] * 12)
    assert demo.screen_of_frame()[tissue][..., 1].std() > 1.2 * before.std()
    assert demo.window.overlay.controls["contrast"].value() == 100
    assert np.array_equal(demo.playback.shown.picture, picture)
    demo.space.settings.save()
    assert SettingsFile().overlay.contrast == 0
    demo.press("Ctrl+0")
    assert np.array_equal(demo.screen(), plain)
    demo.press("Ctrl+Down", "Return")
    assert np.array_equal(demo.mask(POLYP), demo.predicted)


def test_zooming_to_the_field_of_view_and_to_the_lesion(demo):
    demo.press("9")
    left, top, right, bottom = in_view(demo, demo.row.field)
    assert min(left, top) == pytest.approx(0, abs=0.01)
    assert max(right, bottom) == pytest.approx(1, abs=0.01)
    demo.press("8")
    left, top, right, bottom = in_view(demo, shapes.bounds(demo.predicted))
    assert (left + right, top + bottom) == pytest.approx((1, 1), abs=0.01)
    assert 0.5 < max(right - left, bottom - top) < 0.7


def test_the_view_follows_the_lesion_until_it_is_moved_by_hand(demo):
    demo.go(5)
    demo.press("8")
    assert demo.canvas._hint == "There is no outline here to zoom to"
    demo.press("B")
    demo.drag((230, 60))
    demo.press("8")
    demo.go(POLYP)
    corners = in_view(demo, shapes.bounds(demo.predicted))
    assert corners.min() > 0 and corners.max() < 1
    demo.press("+")
    by_hand = demo.canvas.placement()
    demo.go(5)
    assert demo.canvas.placement() == by_hand


@pytest.mark.parametrize("leaving", ["F11", "Esc"])
def test_full_screen_gives_the_picture_the_whole_width(demo, leaving):
    demo.press("F11")
    demo.until(lambda: demo.canvas.width() == demo.window.width())
    assert demo.window.isFullScreen() and demo.window.commands["full_screen"].isChecked()
    demo.activate()
    demo.press(leaving)
    assert not demo.window.isFullScreen() and demo.window.findings.isVisible()

"""Each tool, through real mouse and key events. `test_scaling.py` runs these again at 150 %."""

import os

import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QInputDevice, QPointingDevice, QTabletEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from polypengine.masks import shapes
from polypengine.masks.drawing import MASK_COLOUR
from polypstudio.project.record import colour_of
from polypstudio.project.rows import State
from tests.support.clips import write_images
from tests.support.window import LEFT, PLAIN, POLYP, RIGHT, SHIFT

FREE = (260, 100)
"""A place in the demo's picture that is far from the polyp."""


def square(x, y, side=40):
    return [(x, y), (x + side, y), (x + side, y + side), (x, y + side)]


def assert_box(mask, x, y, width, height):
    assert tuple(shapes.bounds(mask)) == pytest.approx((x, y, width, height), abs=1)


def test_the_scaling_is_what_this_run_asked_for(user):
    assert user.canvas.devicePixelRatioF() == float(os.environ.get("QT_SCALE_FACTOR", 1))


@pytest.mark.parametrize("notches", [0, 3, 8])
@pytest.mark.slow
def test_a_click_paints_the_pixel_that_is_on_screen_under_the_cursor(user, tmp_path, notches):
    y, x = np.mgrid[:40, :50]
    picture = np.dstack([x * 5, y * 5, np.full_like(x, 77)]).astype(np.uint8)  # colour is position
    user.open(write_images(tmp_path / "grid", {"0.png": picture}))
    middle = user.canvas.rect().center()
    turn = QPoint(0, 120 * notches)
    QTest.wheelEvent(
        user.window.windowHandle(),
        QPointF(user.canvas.mapTo(user.window, middle + QPoint(60, -40))),
        turn,
    )
    user.drag_on(user.canvas, [middle, middle + QPoint(13, 7)], Qt.MouseButton.MiddleButton)
    user.press("B", *["["] * 20)
    screen, ratio, checked = user.screen(), user.canvas.devicePixelRatioF(), 0
    for offset in np.random.default_rng(0).integers(-150, 150, (30, 2)):
        point = middle + QPoint(*offset.tolist())
        column, row = int(point.x() * ratio), int(point.y() * ratio)
        around = screen[row - 1 : row + 2, column - 1 : column + 2].reshape(-1, 3)
        if (around == around[0]).all() and around[0, 2] == 77:  # not on the border of two pixels
            user.drag_on(user.canvas, [point])
            assert np.argwhere(user.mask()).tolist() == [[around[0, 1] // 5, around[0, 0] // 5]]
            user.press("Ctrl+Z")
            checked += 1
    assert checked > 10


def test_the_brush_starts_from_the_prediction_and_shows_as_it_moves(demo):
    demo.press("B", "T")
    demo.drag(FREE, (320, 100), release=False)
    assert demo.frame() is None
    assert (
        (demo.screen_of_frame()[85:115, 290] == tuple(bytes.fromhex(colour_of(1)[1:])))
        .all(axis=1)
        .any()
    )
    demo.drag((320, 100))
    added = demo.mask() & ~demo.predicted
    assert_box(added, 250, 90, 81, 21)
    assert demo.mask()[demo.predicted].all() and demo.frame().state == State.CORRECTED


def test_the_brushs_size_is_visible_and_has_keys(demo):
    demo.press("B", "H", "]", "]")
    before = demo.screen_of_frame()
    demo.hover(300, 200)
    size = demo.window.toolbox.options.brush_size
    changed = shapes.bounds((demo.screen_of_frame() != before).any(axis=2))
    assert size == 30 and (changed.width, changed.height) == pytest.approx(
        (size + 3, size + 3), abs=3
    )


@pytest.mark.parametrize(
    ("key", "how"), [("E", {}), ("B", {"button": RIGHT}), ("B", {"modifier": SHIFT})]
)
@pytest.mark.slow
def test_erasing(demo, key, how):
    demo.press(key)
    demo.drag(demo.centre, **how)
    assert_box(demo.predicted & ~demo.mask(), demo.centre[0] - 10, demo.centre[1] - 10, 21, 21)


@pytest.mark.parametrize("closing", ["Return", "first corner", "double click"])
def test_the_polygon_adds(demo, closing):
    demo.press("P")
    for corner in [*square(*FREE), (400, 30)]:
        demo.drag(corner)
    demo.press("Backspace")
    if closing == "Return":
        demo.press("Return")
    elif closing == "first corner":
        demo.drag(FREE)
    else:
        place = demo.canvas.mapTo(demo.window, demo.on_canvas(*square(*FREE)[-1]))
        QTest.mouseDClick(demo.window.windowHandle(), LEFT, PLAIN, place)
    assert demo.playback.index == POLYP, "Enter closed the polygon, and did not approve"
    added = demo.mask() & ~demo.predicted
    assert_box(added, *FREE, 40, 40)
    assert added.sum() == pytest.approx(1600, rel=0.06)


def test_the_polygon_cuts_and_escape_drops_it(demo):
    demo.press("P", "X")
    for ending in ("Esc", "Return"):
        assert demo.frame() is None
        for corner in square(*demo.centre, 30):
            demo.drag(corner)
        demo.press(ending)
    assert_box(demo.predicted & ~demo.mask(), *demo.centre, 30, 30)


def test_the_lasso_adds_and_cuts_and_holes_are_filled(demo):
    demo.press("L")
    demo.drag(*square(*FREE))
    assert_box(demo.mask() & ~demo.predicted, *FREE, 40, 40)
    whole = demo.mask()
    demo.drag(*square(*demo.centre, 20), modifier=SHIFT)
    assert_box(whole & ~demo.mask(), *demo.centre, 20, 20)
    demo.press("F")
    assert np.array_equal(demo.mask(), whole)


@pytest.mark.parametrize(
    ("key", "operation"), [("G", shapes.grow), ("Shift+G", shapes.shrink), ("S", shapes.smooth)]
)
def test_whole_mask_keys(demo, key, operation):
    demo.press(key)
    assert np.array_equal(demo.mask(), operation(demo.predicted))


def test_one_click_removes_an_island_or_gives_it_to_another_lesion(demo):
    demo.press("B")
    demo.drag(FREE)
    demo.press("R")
    demo.drag(FREE)
    assert sorted(row.area for row in demo.project.mask_rows(demo.row.uuid, POLYP)) == [
        349,
        demo.predicted.sum(),
    ]
    demo.press("K")
    demo.drag(FREE)
    assert np.array_equal(demo.mask(), demo.predicted)


def test_copying_the_previous_mask_and_going_back_to_the_models(demo):
    demo.press("G", "D", "C")
    assert np.array_equal(demo.mask(POLYP + 1), demo.mask(POLYP))
    demo.press("M")
    assert demo.frame() is None and (demo.screen() == MASK_COLOUR).all(axis=2).any()
    predicted = demo.playback.shown.prediction.mask()
    demo.press("Right", "C")
    assert np.array_equal(demo.mask(), predicted), "an unreviewed frame lends its prediction"


def test_undo_goes_to_the_frame_that_it_changes(demo):
    demo.press("G")
    painted = demo.mask()
    demo.press("End", "Ctrl+Z")
    assert demo.playback.index == POLYP and demo.frame() is None
    for redo in ("Ctrl+Y", "Ctrl+Shift+Z"):
        demo.press("Home", redo)
        assert demo.playback.index == POLYP and np.array_equal(demo.mask(), painted)
        demo.press("Ctrl+Z")


def test_a_stroke_stays_on_its_frame_when_a_key_moves_on(demo):
    demo.press("B")
    demo.drag(FREE, (300, 100), release=False)
    demo.press("D")
    QTest.mouseRelease(
        demo.window.windowHandle(),
        LEFT,
        PLAIN,
        demo.canvas.mapTo(demo.window, demo.on_canvas(300, 200)),
    )
    assert_box(demo.mask(POLYP) & ~demo.predicted, 250, 90, 61, 21)
    assert demo.frame(POLYP + 1) is None


@pytest.mark.parametrize("end", ["Pen", "Eraser"])
def test_a_pen_paints_and_its_other_end_erases(demo, end):
    kind, abilities = QPointingDevice.PointerType[end], QInputDevice.Capability.Position
    pen = QPointingDevice("pen", 7, QInputDevice.DeviceType.Stylus, kind, abilities, 1, 1)
    x, y = FREE if end == "Pen" else demo.centre
    demo.press("B")
    none, types = Qt.MouseButton.NoButton, QEvent.Type
    for what, along, button, held in (
        (types.TabletPress, 0, LEFT, LEFT),
        (types.TabletMove, 9, none, LEFT),
        (types.TabletRelease, 9, LEFT, none),
    ):
        place = QPointF(*demo.canvas.placement().to_surface(x + along + 0.95, y + 0.05))
        QApplication.sendEvent(
            demo.canvas,
            QTabletEvent(what, pen, place, place, 0.5, 0, 0, 0, 0, 0, PLAIN, button, held),
        )
    assert shapes.bounds(demo.mask() ^ demo.predicted) == (x - 10, y - 10, 30, 21)


def test_the_field_of_view_can_be_adjusted_and_undone(demo):
    found = demo.row.field
    demo.trigger("field")
    demo.drag((found.x, 200), (230, 220))
    demo.settle()
    assert tuple(demo.analysed.field) == pytest.approx((230, 0, 490, 480), abs=1)
    assert demo.playback.shown.prediction is None, "the old field's predictions no longer apply"
    demo.press("Ctrl+Z")
    assert demo.analysed.field == found and demo.playback.shown.prediction is not None


def test_areas_to_hide_are_drawn_and_removed(demo):
    demo.trigger("hide")
    demo.drag((300, 150), (200, 100))
    assert tuple(demo.row.hidden[0]) == pytest.approx((200, 100, 100, 50), abs=1)
    demo.drag((250, 120))
    assert demo.row.hidden == []


def test_zoom_and_pan(demo):
    demo.press("0")
    fitted, middle = demo.canvas.placement(), demo.canvas.rect().center()
    demo.press("+", "+")
    zoomed = demo.canvas.placement()
    demo.drag_on(demo.canvas, [middle, middle + QPoint(40, -25)])
    assert tuple(demo.canvas.placement()) == pytest.approx(
        (2.25 * fitted.scale, zoomed.x + 40, zoomed.y - 25)
    )
    demo.press("0")
    assert demo.canvas.placement() == fitted and demo.frame() is None

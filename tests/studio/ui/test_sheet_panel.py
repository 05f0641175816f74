"""The sheet in the window, with real keys and clicks."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from polypengine.masks.shapes import bounds
from polypengine.review.findings import Finding
from polypstudio.editing import marks
from polypstudio.workspace.outlining.page import Tone
from tests.support.window import POLYP, RIGHT


@pytest.fixture
def sheet(demo, outliner):
    """Lesion 1's passage has 30 frames. The first has no mask."""
    outliner.mask, outliner.missed = demo.predicted, {POLYP - 10}
    found = [Finding(POLYP - 10, POLYP + 19, POLYP, 1)]
    demo.act(demo.space.do, marks.accept(demo.space.selection.context(), found))
    demo.outlined()
    demo.press("Shift+S")
    demo.outlined()
    demo.until(lambda: demo.space.sheets.showing.is_complete)
    return demo.space.sheets.showing


def test_the_whole_page_fits_and_each_cell_shows_its_outline(demo, sheet):
    grid = demo.window.sheet.grid
    assert grid.isVisible() and not demo.canvas.isVisible()
    assert all(grid.rect().contains(grid.strike_rect(place)) for place in range(24))
    image = grid.grab(grid.cell_rect(5)).toImage()
    pixels = np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., 2::-1]
    (lesion,) = demo.space.current.overview.lesions.values()
    assert (pixels == lesion.rgb).all(axis=2).sum() > 100


def test_the_mouse_and_the_keys_strike_out_and_enter_approves_the_page(demo, sheet):
    grid, frames = demo.window.sheet.grid, sheet.page.frames
    demo.drag_on(grid, [grid.cell_rect(1).center()], button=RIGHT)
    demo.drag_on(grid, [grid.strike_rect(2).center()])
    demo.press("Right", "N", "Down", "U", "F", "G", "M")
    struck = [place for place, tile in enumerate(sheet.tiles()) if tile.tone == Tone.STRUCK]
    assert struck == [1, 2, 3, 3 + grid.columns] and sheet.whole
    demo.until(lambda: "19 frames with an approved mask" in demo.window.sheet.forecast.text())
    demo.approve_page()
    assert demo.frame(frames[0]) is None
    assert [demo.frame(i).state for i in frames[1:5]] == [*["no_polyp"] * 3, "approved"]
    demo.approve_page()
    assert demo.canvas.isVisible() and demo.space.current.policy.checked.sum() == 29


def test_a_click_corrects_a_frame_and_enter_or_escape_comes_back(demo, sheet):
    grid, frame = demo.window.sheet.grid, sheet.page.frames[4]
    demo.window.toolbox.choose("brush")
    demo.drag_on(grid, [grid.cell_rect(4).center() + QPoint(5, 5)])
    demo.settle()
    assert demo.playback.shown.index == frame
    demo.until(lambda: demo.window.guide.button.text() == "Back to the sheet")
    demo.press("Esc")
    assert grid.isVisible() and demo.frame(frame).state == "propagated"
    demo.press("W")
    demo.drag((100, 100), (140, 100))
    demo.press("Return")
    assert grid.isVisible() and demo.frame(frame).state == "corrected"
    demo.press("Esc")
    assert demo.canvas.isVisible() and demo.space.sheets.sheet is None


def test_a_box_replaces_a_propagated_mask(demo, sheet):
    frame = sheet.page.frames[4]
    demo.drag_on(demo.window.sheet.grid, [demo.window.sheet.grid.cell_rect(4).center()])
    demo.settle()
    demo.drag((250, 80), (330, 140))
    demo.until(lambda: not demo.space.clicks.waiting)
    demo.press("Return")
    assert tuple(bounds(demo.mask(frame))) == pytest.approx((250, 80, 80, 60), abs=6)
    assert demo.space.sheets.showing


def test_the_status_bar_shows_the_outlining_and_stops_it(demo, outliner):
    outliner.mask, outliner.stops_after, status = demo.predicted, 5, demo.window.status
    found = [Finding(0, 29, 0, 1)]
    demo.act(demo.space.do, marks.accept(demo.space.selection.context(), found))
    demo.until(lambda: status.outlining.text() == "Outlining Lesion 1: 5 of 30 frames")
    demo.click(status.stop_outlining)
    demo.until(status.stop_outlining.isHidden)
    assert len(demo.project.frames(demo.row.uuid)) == 5

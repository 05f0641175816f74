"""The window explains itself: its first view, its heatmap, its layout, its advice and its tour."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QLineEdit, QSplitter, QTextBrowser

from polypengine.shipped import DEMO, resource
from polypstudio.workspace.guidance import next_step, tour


def test_a_recording_opens_on_its_field_of_view_and_the_area_tools_show_all_of_it(demo):
    def shown():
        placement, size = demo.canvas.placement(), demo.canvas.size()
        return np.round([*placement.to_frame(0, 0), *placement.to_frame(*size.toTuple())])

    assert shown()[0] <= 0, "nothing is cut off where that would gain no room"
    demo.window.resize(1280, 1000)
    field = demo.analysed.field
    demo.until(lambda: demo.canvas.height() > 600)
    left, top, right, bottom = opened = shown()
    assert field.x - 40 < left <= field.x and right >= field.x + field.width
    assert top <= field.y and bottom >= field.y + field.height
    demo.trigger("hide")
    assert shown()[0] <= 0
    demo.press("V", "Right")
    assert (shown() == opened).all()
    demo.press("0", "Right")
    assert shown()[0] <= 0, "the user's own choice stays"


def test_the_heatmap_leaves_the_polyp_readable_and_fades_under_a_tool(demo):
    def change():
        with_heat = demo.screen_of_frame().astype(int)
        demo.press("T")
        without = demo.screen_of_frame()
        demo.press("T")
        return abs(with_heat - without).max(axis=2)[demo.predicted]

    dots = change()
    assert 0.02 < (dots > 8).mean() < 0.15 and np.median(dots) == 0
    demo.press("B")
    assert 0 < change().sum() < 0.35 * dots.sum()
    demo.press("V")
    demo.click(demo.window.overlay.advanced)
    demo.click(demo.window.overlay.controls["heatmap_wash"])
    assert (change() > 8).mean() > 0.9


def test_the_layout_is_remembered_and_can_be_reset(demo, launch):
    def sizes(user):
        return [one.sizes()[0] for one in user.window.findChildren(QSplitter)]

    at_first = sizes(demo)
    for splitter in demo.window.findChildren(QSplitter):
        demo.drag_on(splitter.handle(1), [QPoint(0, 0), QPoint(60, -30)])
    demo.click(demo.window.overlay.advanced)
    moved = sizes(demo)
    assert all(a != b for a, b in zip(at_first, moved, strict=True))
    demo.quit()
    again = launch()
    again.open(resource(DEMO))
    assert sizes(again) == pytest.approx(moved, abs=2) and again.window.overlay.advanced.isChecked()
    again.trigger("reset_layout")
    assert sizes(again) == pytest.approx(at_first, abs=12)


def test_every_key_and_action_that_the_advice_names_exists(user):
    source = "".join(Path(module.__file__).read_text("utf-8") for module in (next_step, tour))
    keys = {key for entry in user.window.commands.entries for key in entry.keys.split()}
    named = set(re.findall(r"\b(?:(?:Ctrl|Shift)\+\w+|[B-HJ-Z]|Del|Esc|Enter|Space)\b", source))
    actions = set(re.findall(r'Advice\([^\n]*", "([a-z_]+)"', source))
    assert len(named) > 10 and named <= keys
    assert len(actions) > 5 and actions <= user.window.commands.keys()


def test_the_tour_follows_the_user_to_the_sheet_and_comes_once(launch, home, demo_cache, outliner):
    shutil.copytree(demo_cache, home / "cache")
    user = launch(tour=True)
    window, guide = user.window, user.window.guide
    user.open(resource(DEMO))
    for part in (window.canvas, window.timeline):
        assert guide.highlight.parent() is part and guide.highlight.isVisible()
        user.click(guide.button)
    assert guide.heading.text() == "Tour, 3 of 5:"
    user.until(lambda: user.space.findings.listed())
    user.press("Y")
    assert (
        guide.highlight.parent() is window.sheet and guide.highlight.size() == window.sheet.size()
    )
    user.click(guide.button)
    assert guide.highlight.parent() is window.lesions and guide.button.text() == "Finish"
    user.click(guide.button)
    assert not guide.highlight.isVisible() and guide.text.text().startswith("Lesion 1 has")
    user.click(guide.button)
    user.press("W")
    assert window.toolbox.name == "click"
    user.press("Esc", "Esc")
    assert window.toolbox.name == "pan", "the sheet's tool is put down with the sheet"
    user.quit()

    again = launch(tour=True)
    again.open(resource(DEMO))
    assert again.window.guide.heading.text() == "Next:"
    again.trigger("close")
    again.trigger("tour")
    again.settle()
    assert again.window.guide.heading.text() == "Tour, 1 of 5:"
    again.click(again.window.guide.skip)
    assert again.space.tour.stop is None and not again.window.guide.skip.isVisible()


def test_the_toolbar_fits_a_laptop_and_a_hint_shows_on_the_worklist(demo):
    assert demo.window.toolbar.sizeHint().width() <= 1346
    demo.press("F4")
    demo.space.hint.emit("Wrote the report")
    assert demo.window.status.currentMessage() == "Wrote the report"


def test_the_key_sheet_can_be_searched(user):
    user.trigger("keys")
    sheet = user.window.findChild(QTextBrowser)
    assert "Undo" in sheet.toPlainText()
    sheet.parent().findChild(QLineEdit).setText("brush LARGER")
    assert sheet.toPlainText().split() == ["Tools", "Larger", "brush", "or", "reach", "]"]

"""The timeline, the transport and the gallery, on a procedure of two files."""

import pytest
from PySide6.QtCore import QPoint, QRectF
from PySide6.QtTest import QTest

from polypstudio.ui.panels.timeline_names import NamedBar, Names
from polypstudio.ui.panels.timeline_rows import FINDINGS_ROW
from polypstudio.ui.theme import STATE_COLOURS
from tests.support.clips import number_of
from tests.support.procedures import analyse_procedure, located, write_study
from tests.support.window import LEFT, PLAIN, SHIFT

SCORE_Y, FINDINGS_Y = 40, 78


@pytest.fixture
def case(outliner, user, tmp_path):
    """Positions 0 to 119 are the file a_1, and 120 to 249 are a_2. A polyp lies across the cut."""
    user.open(write_study(tmp_path, a=(120, 130)))
    analyse_procedure(user.space, ("polyp", 100, 139), ("stool", 210, 239))
    user.act(user.space.reload)
    user.until(lambda: user.window.findings.gallery.count() == 3)
    user.settle()
    return user


def at(user, position, y=SCORE_Y):
    timeline = user.window.timeline
    return QPoint(
        next(x for x in range(timeline.width()) if timeline.position_at(x) >= position), y
    )


def names(user):
    user.window.timeline.redraw()
    return sorted(user.window.timeline.bars.names.texts())


def test_a_click_opens_the_other_file_there_and_the_transport_keeps_the_procedures_time(case):
    timeline = case.window.timeline
    assert names(case) == ["a_1", "a_2"] and len(timeline.bands.curve.yData) == 250
    case.drag_on(timeline, [at(case, 50), at(case, 170)])
    case.settle()
    assert case.row.name == "a_2" and number_of(case.playback.shown.picture) == 50
    assert (
        case.window.transport.place.text() == "Time 0:06.80 of 0:10.00    Frame 50 of 129 in file 2"
    )
    case.press("N", "Home")
    assert (case.row.name, case.playback.index) == ("a_1", 0)
    timeline.redraw()
    assert "#" + bytes(timeline.bands.states.image[0, 170, :3]).hex() == STATE_COLOURS["no_polyp"]
    case.drag_on(timeline, [at(case, 210, FINDINGS_Y), at(case, 200, FINDINGS_Y)])
    case.until(lambda: located(case.space)[2] == ("waiting", 200, 239))
    case.press("Home", "Ctrl+B")
    assert not timeline.bands.curve.isVisible() and case.window.findings.gallery.count() == 0


def test_labelled_buttons_judge_the_gallerys_findings_and_ask_at_the_cut(case):
    panel = case.window.findings
    assert (panel.accept.text(), panel.reject.text()) == ("Accept (Y)", "Reject (Del)")
    case.until(lambda: not any(panel.gallery.item(n).icon().isNull() for n in range(3)))
    assert panel.gallery.item(2).text().startswith("At 0:08, file 2\nLasts 1.2 s\nConfidence")
    case.press("J")
    case.click(panel.accept)
    case.outlined()
    case.act(case.space.sheets.close)
    case.press("J")
    with case.answering("Yes, it is Lesion 1"):
        case.click(panel.accept)
    case.outlined()
    case.act(case.space.sheets.close)
    assert names(case) == ["Lesion 1", "a_1", "a_2"] and case.window.lesions.list.count() == 1
    case.press("Home")
    panel.gallery.scrollToItem(panel.gallery.item(2))
    card = panel.gallery.visualItemRect(panel.gallery.item(2))
    panel.gallery.customContextMenuRequested.emit(card.center())
    QTest.mouseClick(
        panel.reasons,
        LEFT,
        PLAIN,
        panel.reasons.actionGeometry(panel.reasons.actions()[1]).center(),
    )
    case.until(lambda: panel.gallery.item(2).text().endswith("Rejected:\nstool"))


def test_a_selected_stretch_ends_with_its_file_and_takes_named_tags(case):
    timeline, transport = case.window.timeline, case.window.transport
    height = timeline.height()
    case.drag_on(timeline, [at(case, 60), at(case, 200)], modifier=SHIFT)
    assert case.space.selection.stretch == range(60, 120)
    case.click(transport.tags["dye"])
    case.press("Ctrl+2")
    assert names(case) == ["Dye", "Narrow-band", "a_1", "a_2"] and timeline.height() > height
    assert [kind for kind, one in transport.tags.items() if one.isChecked()] == [
        "narrow_band",
        "dye",
    ]
    assert transport.minimumSizeHint().width() <= 1366
    case.press("Ctrl+2", "Ctrl+3")
    assert names(case) == ["a_1", "a_2"] and timeline.height() == height


def test_a_name_goes_beside_a_narrow_bar_and_is_shortened_between_close_ones(qapp):
    names, starts = Names(), (0, 25, 300, 995)
    bars = [
        NamedBar(range(start, start + 3), FINDINGS_ROW, "#ffffff", f"Lesion {n}", str(n))
        for n, start in enumerate(starts, 1)
    ]
    names.draw(bars, QRectF(0, 0, 1000, 1), frames_a_pixel=1)
    assert names.texts() == ["1", "Lesion 2", "Lesion 3", "Lesion 4"]

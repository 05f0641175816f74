import logging

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QHeaderView,
    QLineEdit,
    QSlider,
    QTabBar,
    QToolButton,
    QWidget,
)

from polypstudio.log import start_log
from polypstudio.paths import log_file, predictions_folder
from polypstudio.ui.app import report_error
from tests.support.window import POLYP

_CONTROLS = (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QSlider,
    QTabBar,
)


def faults(top):
    """The controls that have no name, or that neither Tab nor a menu reaches."""
    for widget in top.findChildren(QWidget):
        parent = widget.parentWidget()
        part = (
            isinstance(widget, QHeaderView)
            or isinstance(parent, _CONTROLS)
            or widget.objectName().startswith("qt_")
        )
        if not isinstance(widget, _CONTROLS) or part or widget.window() is not top:
            continue
        # Of a combo box or a tab bar, Qt reports the current choice as the name.
        relations = QAccessible.queryAccessibleInterface(widget).relations()
        labelled = any(kind == QAccessible.RelationFlag.Label for _, kind in relations)
        if not (
            widget.accessibleName()
            or labelled
            or (isinstance(widget, QAbstractButton) and widget.text())
        ):
            yield "no name", type(widget).__name__, type(parent).__name__
        in_menu = isinstance(widget, QToolButton) and widget.defaultAction()
        if not (widget.focusPolicy() & Qt.FocusPolicy.TabFocus or in_menu):
            yield "no key", type(widget).__name__, widget.accessibleName()


def test_every_control_has_a_name_and_a_way_by_keyboard(demo):
    found = list(faults(demo.window))
    for name in (
        "settings",
        "models",
        "adapt",
        "export",
        "import",
        "lesion_table",
        "keys",
        "details",
    ):
        demo.trigger(name)
        (dialog,) = (one for one in demo.window.findChildren(QDialog) if one.isVisible())
        found += [(name, *fault) for fault in faults(dialog)]
        dialog.close()
    assert not found
    QLineEdit(demo.window)
    assert list(faults(demo.window)) == [("no name", "QLineEdit", "MainWindow")]


def test_settings_take_effect_and_the_cache_can_be_cleared(demo):
    demo.press("Ctrl+,")
    dialog = QApplication.activeModalWidget()
    dialog.reviewer.setText("Dr Müller")
    dialog.colour.setCurrentText("Yellow")
    dialog.device.setCurrentIndex(dialog.device.findData("auto"))
    dialog.limit.setValue(3)
    dialog.accept()
    demo.settle()
    demo.activate()
    assert (demo.screen() == (255, 242, 61)).all(axis=2).any()
    assert demo.space.model.device == "auto" and demo.space.settings.values.cache_gigabytes == 3
    demo.press("N")
    assert demo.frame(POLYP).reviewer == "Dr Müller"
    demo.press("Ctrl+,")
    dialog = QApplication.activeModalWidget()
    dialog.clear.click()
    demo.idle()
    assert dialog.used.text() == "0 MB in use" and not predictions_folder().exists()
    dialog.reject()
    demo.settle()
    assert demo.playback.shown.prediction is None and demo.frame(POLYP).state == "no_polyp"


def test_an_unexpected_error_points_to_a_log_with_no_patient_data(demo, monkeypatch):
    for name in ("polypstudio", "polypengine"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [])
    start_log()
    logging.getLogger("polypstudio.project").warning("no backup was made: %s", "Müller.polyp")
    with pytest.raises(KeyError) as caught:
        {}["Müller, born 1950"]
    report_error(demo.window, caught.value)
    assert str(log_file()) in demo.message() and demo.window.isVisible()
    log = log_file().read_text("utf-8")
    assert (
        "KeyError" in log and "test_finish.py" in log and "no backup" in log and "ller" not in log
    )

"""Lets the control that has the keyboard keep the keys that it needs."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLineEdit,
)

_ENTER = {Qt.Key.Key_Return, Qt.Key.Key_Enter}
_KEPT = {
    QLineEdit: _ENTER,
    QAbstractSpinBox: _ENTER,
    QAbstractItemView: _ENTER,
    QComboBox: {*_ENTER, Qt.Key.Key_Space},
    QAbstractButton: {Qt.Key.Key_Space},
    QAbstractSlider: {Qt.Key.Key_Left, Qt.Key.Key_Right},
}


class KeyGuard(QObject):
    """An event filter for the window, without which Enter in a note would approve the frame."""

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            focus = QApplication.focusWidget()
            if any(isinstance(focus, kind) and event.key() in keys for kind, keys in _KEPT.items()):
                event.accept()
                return True
        return False

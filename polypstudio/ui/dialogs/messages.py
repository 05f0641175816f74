"""Messages, and the parts that dialogs share. All text is shown as text."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QDialog, QDialogButtonBox, QMessageBox, QWidget


def topmost(window: QWidget) -> QWidget:
    """The dialog that the user is working in, or else the window."""
    modal = QApplication.activeModalWidget()
    is_ours = modal is not None and window in (modal.parent(), modal.window())
    return modal if modal and is_ours and not modal.property("transient") else window


def message_box(window: QWidget, text: str, kind: QMessageBox.Icon) -> QMessageBox:
    box = QMessageBox(kind, "PolypStudio", text, parent=topmost(window))
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setProperty("transient", True)
    return box


def tell(window: QWidget, text: str, kind: QMessageBox.Icon = QMessageBox.Icon.Warning) -> None:
    box = message_box(window, text, kind)
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    box.open()


def confirm_buttons(dialog: QDialog, accept: str, cancel: str = "Cancel") -> QDialogButtonBox:
    buttons = QDialogButtonBox(
        QDialogButtonBox.StandardButton.Ok | QDialogButtonBox.StandardButton.Cancel
    )
    buttons.button(QDialogButtonBox.StandardButton.Ok).setText(accept)
    buttons.button(QDialogButtonBox.StandardButton.Cancel).setText(cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    return buttons

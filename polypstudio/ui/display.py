"""Whether a window can open. Qt aborts the process when it cannot, so this asks first."""

import ctypes
import multiprocessing
import os
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PySide6.QtWidgets import QApplication


def has_display() -> bool:
    if (
        sys.platform != "linux"
        or os.environ.get("QT_QPA_PLATFORM")
        or os.environ.get("WAYLAND_DISPLAY")
    ):
        return True
    if not os.environ.get("DISPLAY"):
        return False
    try:  # DISPLAY often outlives its server, as in a tmux session
        xcb = ctypes.CDLL("libxcb.so.1")
    except OSError:
        return True  # Qt's own message will name the library
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    failed = xcb.xcb_connection_has_error(connection)
    xcb.xcb_disconnect(connection)
    return not failed


def display_problem() -> str | None:
    """Start Qt in a process of its own, and say what went wrong if it does not come up."""
    if not has_display():
        return "none; only the window needs one"
    child = multiprocessing.get_context("spawn").Process(target=start_qt, daemon=True)
    child.start()
    child.join(60)
    if child.exitcode == 0:
        return None
    return "Qt cannot start; on Linux, install the libraries in docs/reference/installation.md"


def start_qt() -> "QApplication":
    from PySide6.QtWidgets import QApplication

    if "WINEHOMEDIR" in os.environ:  # Qt aborts when it asks wine for the desktop's colours
        QApplication.setDesktopSettingsAware(False)
    return QApplication(sys.argv[:1])

"""Drives the real program from a script."""

import os
import time
import traceback


def run_program(path, script):
    """Start the program as its command does, and run a generator against its window.

    The generator yields the seconds to wait, or a condition to wait for.
    """
    from PySide6.QtCore import Qt, QTimer

    from polypstudio.cli.main import main
    from polypstudio.ui.main_window import MainWindow

    show = MainWindow.show

    def show_and_drive(window):
        steps, timer, waiting = script(window), QTimer(window, interval=5), [lambda: True]

        def advance():
            if waiting[0]():
                timer.stop()
                try:
                    wait = next(steps)
                except StopIteration:
                    window.close()
                    return
                except Exception:
                    traceback.print_exc()
                    os._exit(1)
                until = time.perf_counter() + (0 if callable(wait) else wait)
                waiting[0] = wait if callable(wait) else lambda: time.perf_counter() >= until
                timer.start()

        timer.setTimerType(Qt.TimerType.PreciseTimer)
        timer.timeout.connect(advance)
        timer.start()
        show(window)

    MainWindow.show = show_and_drive
    main([str(path)])

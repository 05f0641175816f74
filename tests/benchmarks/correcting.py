"""How soon the window updates a passage of 250 frames after a correction, and its longest stall.

python -m tests.benchmarks.correcting SCRATCH_FOLDER [HEIGHT]

With `marking` in the place of the height, it marks 450,000 frames "unusable" and undoes that.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.driver import run_program

PASSAGE, CORRECTED = 250, (40, 200, 120, 80, 160)


class Stalls:
    """The longest time between two ticks of a quick timer on the GUI thread."""

    def __init__(self, window):
        from PySide6.QtCore import Qt, QTimer

        self.timer = QTimer(window, interval=2, timerType=Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.tick)
        self.timer.start()
        self.longest, self.last = 0, time.perf_counter()

    def tick(self):
        now = time.perf_counter()
        self.longest, self.last = max(self.longest, now - self.last), now

    def take(self):
        longest, self.longest, self.last = self.longest, 0, time.perf_counter()
        return round(1000 * longest)


def correcting(window):
    from polypengine.review.findings import Finding
    from polypstudio.editing import marks

    space, actions = window.workspace, window.commands
    window.resize(1920, 1040)
    yield lambda: space.current and window.status.analysis.text() == "All frames analysed"
    yield 5
    found, stalls, began = [Finding(0, PASSAGE - 1, 0, 1)], Stalls(window), time.perf_counter()
    space.act(lambda: space.do(marks.accept(space.selection.context(), found)))
    actions["sheet"].trigger()
    yield lambda: space.sheets.sheet and not space.outlining.lesion
    result = {"first outlining, s": round(time.perf_counter() - began, 1)}
    result["its longest stall, ms"] = stalls.take()
    sheet, rows = space.sheets.sheet, []
    for frame in CORRECTED:
        yield lambda: sheet.is_complete
        space.playback.seek(frame)
        yield lambda: space.playback.settled
        yield 0.5
        stalls.take()
        began = time.perf_counter()
        actions["grow"].trigger()
        yield 0
        actions["sheet"].trigger()
        assert space.outlining.lesion
        yield lambda: sheet.is_complete
        page = time.perf_counter() - began
        yield lambda: not space.outlining.lesion
        rows.append((page, time.perf_counter() - began, stalls.take()))
    for name, values in zip(("page, s", "passage, s", "stall, ms"), np.array(rows).T, strict=True):
        result[f"{name}: median, worst"] = np.percentile(values, [50, 100]).round(2).tolist()
    print(json.dumps(result, indent=1))


def marking(window):
    from PySide6.QtWidgets import QApplication, QMessageBox

    space = window.workspace
    yield lambda: space.playback.settled and space.playback.status.rate
    space.selection.set_stretch(0, space.current.row.frame_count)
    stalls = Stalls(window)
    for name in ("unusable", "undo"):
        began = time.perf_counter()
        window.commands[name].trigger()
        if name == "unusable":
            yield lambda: isinstance(QApplication.activeModalWidget(), QMessageBox)
            QApplication.activeModalWidget().defaultButton().click()
        yield lambda: not space.busy
        yield 1
        seconds, checked = time.perf_counter() - began - 1, space.current.policy.checked.sum()
        print(f"{name}: {seconds:.1f} s, {checked:,} checked, longest stall {stalls.take()} ms")


def recording(scratch, kind):
    """For correcting, the demo's polyp to and fro, enlarged to that height."""
    import cv2

    from polypengine.media.opening import open_recording
    from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
    from tests.benchmarks.recordings import long_recording
    from tests.support.clips import write_video

    if kind == "marking":
        return long_recording(scratch, 300, (192, 108))
    path, size = scratch / f"passage-{kind}.mp4", (int(kind) * 3 // 2, int(kind))
    if not path.exists():
        with open_recording(resource(DEMO)) as demo:
            frames = [demo.read(DEMO_POLYP_FRAME + step) for step in range(-20, 21)]
        write_video(
            path,
            PASSAGE,
            options={"preset": "veryfast", "g": "50"},
            size=size,
            picture=lambda index, _: cv2.resize(frames[abs(index % 80 - 40)], size),
        )
    return path


def main(scratch, kind="480"):
    scratch.mkdir(exist_ok=True)
    path, home = recording(scratch, kind), scratch / "correcting-home"
    for project in home.rglob("*.polyp"):  # the predictions are kept for the next run
        project.unlink()
    subprocess.run(
        [sys.executable, "-m", __spec__.name, "--session", path, kind],
        env={**os.environ, "POLYPSTUDIO_HOME": str(home)},
        check=True,
    )


if __name__ == "__main__":
    if sys.argv[1] == "--session":
        run_program(sys.argv[2], marking if sys.argv[3] == "marking" else correcting)
    else:
        main(Path(sys.argv[1]), *sys.argv[2:])

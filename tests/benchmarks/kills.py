"""Kills the program while its window is being drawn in, and checks every acknowledged stroke.

python -m tests.benchmarks.kills [KILLS]
"""

import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.driver import run_program

FRAMES, WIDTH, HEIGHT = 50, 160, 96


def stroke(number):
    """The frame and the pixel that this stroke paints; no two strokes share one."""
    pixel, frame = divmod(number, FRAMES)
    return frame, 10 + 3 * (pixel % 45), 10 + 3 * (pixel // 45)


def strokes_saved(project):
    return project.query("SELECT COUNT(*) FROM audit WHERE tool = 'brush'")[0][0]


def draw_for_ever(window):
    from PySide6.QtCore import QPointF, Qt
    from PySide6.QtTest import QTest

    window.workspace.playback.analyser.start = lambda: (
        None
    )  # so that every stroke starts from no mask
    yield lambda: window.workspace.playback.settled
    window.toolbox.choose("brush")
    window.toolbox.options.set_size(1)
    for number in itertools.count(strokes_saved(window.workspace.opened.project)):
        frame, x, y = stroke(number)
        window.workspace.playback.seek(frame)
        yield lambda: window.workspace.playback.settled
        place = QPointF(*window.canvas.placement().to_surface(x + 0.5, y + 0.5)).toPoint()
        QTest.mousePress(window.canvas, Qt.MouseButton.LeftButton, pos=place)
        print("pressed", flush=True)
        QTest.mouseRelease(window.canvas, Qt.MouseButton.LeftButton, pos=place)
        print(number + 1, flush=True)


def trial(folder, kills):
    import numpy as np

    from polypstudio.project.store import Project
    from tests.support.clips import write_video
    from tests.support.projects import add_recording

    path, rng = folder / "study.polyp", random.Random(0)
    with Project.create(path) as project:
        row = add_recording(project, write_video(folder / "v.mp4", FRAMES)).row
    environment = {**os.environ, "POLYPSTUDIO_HOME": str(folder), "QT_QPA_PLATFORM": "offscreen"}
    result = Counter({"kills": kills})
    for _ in range(kills):
        command = [sys.executable, "-m", "tests.benchmarks.kills", "--draw", path]
        with subprocess.Popen(
            command,
            env=environment,
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            text=True,
        ) as child:
            lines = [child.stdout.readline() for _ in range(2 * rng.randint(1, 8))]
            child.stdout.readline()
            began = time.perf_counter()
            lines += [child.stdout.readline(), child.stdout.readline()]
            # Somewhere within the next edit, going by how long this one and its seek took.
            time.sleep(rng.random() ** 2 * (time.perf_counter() - began) / 2)
            child.kill()
            lines += child.stdout.readlines()
        acknowledged = max(int(line) for line in lines if line.strip().isdigit())
        result["kills inside a transaction"] += path.with_name("study.polyp-journal").exists()
        with Project.open(path) as project:
            assert project.read_only is None, project.read_only
            saved = strokes_saved(project)
            expected = np.zeros((FRAMES, HEIGHT, WIDTH), bool)
            for frame, x, y in map(stroke, range(saved)):
                expected[frame, y, x] = True
            for index in range(FRAMES):
                frame = project.frame(row.uuid, index)
                found = sum(project.masks(frame).values()) if frame else False
                result["wrong frames"] += not (expected[index] == found).all()
        result["lost edits"] += max(0, acknowledged - saved)
        result["acknowledged edits"] = acknowledged
    return dict(result)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--draw"]:
        run_program(sys.argv[2], draw_for_ever)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            outcome = trial(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200)
        print(outcome)
        sys.exit(bool(outcome["lost edits"] or outcome["wrong frames"]))

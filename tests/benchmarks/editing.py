"""The brush at 1080p, opening a project of 50,000 masks, and how export time and memory grow.

python -m tests.benchmarks.editing SCRATCH_FOLDER [FORMAT...]
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from tests.benchmarks.driver import run_program


def make_project(path, videos, masks):
    from polypengine.masks.packing import pack
    from polypstudio.project.links import remember_position
    from polypstudio.project.rows import Change, Origin, RowChange, State
    from polypstudio.project.store import Project
    from tests.support.clips import disc
    from tests.support.projects import add_recording, apply, new_lesion

    with Project.create(path) as project:
        for video in videos:
            context = add_recording(project, video)
            width, height = context.row.width, context.row.height
            shapes = [
                pack(disc(width * 0.6 + n, height / 2, height / 7 + n, (width, height)))
                for n in range(20)
            ]
            frames, row_changes = range(min(masks, context.row.frame_count)), []
            lesions = [new_lesion(context).uuid for _ in range(5)]
            for index in frames:
                rows = context.mask_rows(
                    index, {lesions[index * 5 // len(frames)]: shapes[index % 20]}, Origin.DRAWN
                )
                row_changes += [
                    RowChange(None, row)
                    for row in (context.frame_row(index, State.CORRECTED, Origin.DRAWN), *rows)
                ]
            apply(context, Change("benchmark", tuple(row_changes)))
            masks -= len(frames)
        remember_position(project, context.row.uuid, 60)
    return path


def session(window):
    from PySide6.QtCore import QPoint, Qt
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    window.resize(1920, 1040)
    result, canvas = {}, window.canvas
    yield lambda: window.workspace.opened
    result["project listed after launch, s"] = time.time() - float(os.environ["LAUNCHED"])
    yield lambda: window.workspace.playback.settled
    result["its frame and mask shown after launch, s"] = time.time() - float(os.environ["LAUNCHED"])
    yield lambda: window.workspace.playback.status.rate
    window.commands["close"].trigger()
    yield lambda: not window.workspace.busy
    began = time.perf_counter()
    window.open(Path(sys.argv[2]))
    yield lambda: window.workspace.playback.settled
    result["opened in the running window, s"] = time.perf_counter() - began

    yield (
        lambda: window.workspace.playback.shown.prediction
    )  # and the model is now busy with other frames
    window.toolbox.choose("brush")
    window.toolbox.options.set_size(41)
    times = {"press": [], "move": [], "release and save": []}

    def timed(name, send, place):
        began = time.perf_counter()
        send(canvas.mapTo(window, place))
        QApplication.processEvents()  # which paints
        times[name].append(1000 * (time.perf_counter() - began))

    handle, left = window.windowHandle(), Qt.MouseButton.LeftButton
    for number in range(10):
        radius = 120 + 15 * number
        ring = [
            canvas.rect().center()
            + QPoint(int(150 + radius * math.cos(a)), int(radius * math.sin(a)))
            for a in np.linspace(0, 6.3, 80)
        ]
        timed("press", lambda place: QTest.mousePress(handle, left, pos=place), ring[0])
        for place in ring:
            timed("move", lambda place: QTest.mouseMove(handle, place), place)
            yield 0
        timed(
            "release and save", lambda place: QTest.mouseRelease(handle, left, pos=place), ring[-1]
        )
    assert (
        window.workspace.opened.project.query("SELECT COUNT(*) FROM audit WHERE tool = 'brush'")[0][
            0
        ]
        >= 8
    )
    for name, values in times.items():
        result[f"brush {name}, ms: median, 99th percentile, worst"] = (
            np.percentile(values, [50, 99, 100]).round(1).tolist()
        )
    print(json.dumps({**result, "canvas": canvas.size().toTuple()}, indent=1))


def export_cost(project, out, kind):
    """Seconds, and peak MiB."""
    command = [
        sys.executable,
        "-m",
        "polypstudio",
        "export",
        project,
        "--out",
        out,
        "--format",
        kind,
    ]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.05)
    assert child.returncode == 0
    return time.perf_counter() - began, peak / 2**20


def main(scratch, kinds):
    from tests.benchmarks.recordings import long_recording

    scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        folder = Path(name)
        if not kinds:
            videos = [long_recording(scratch, minutes) for minutes in (4, 30)]
            command = [
                sys.executable,
                "-m",
                __spec__.name,
                "--session",
                make_project(folder / "big.polyp", videos, 50_000),
            ]
            subprocess.run(
                command,
                env={**os.environ, "POLYPSTUDIO_HOME": name, "LAUNCHED": str(time.time())},
                check=True,
            )
            return
        video = long_recording(scratch, 7, (384, 216))
        projects = [
            make_project(folder / f"{count}.polyp", [video], count) for count in (1000, 10_000)
        ]
        for kind in kinds:
            with tempfile.TemporaryDirectory(dir=scratch) as out:
                few, many = (
                    export_cost(project, Path(out, project.stem), kind) for project in projects
                )
            print(
                f"{kind}: {few[0]:.1f} s to {many[0]:.1f} s ({many[0] / few[0]:.1f}x), "
                f"{few[1]:.0f} to {many[1]:.0f} MiB ({many[1] / few[1]:.2f}x)",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1] == "--session":
        run_program(sys.argv[2], session)
    else:
        main(Path(sys.argv[1]), sys.argv[2:])

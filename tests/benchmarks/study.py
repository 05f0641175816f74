"""How the worklist and the results grow, from a study of 100 procedures to one of 1,000.

python -m tests.benchmarks.study

Each procedure has two analysed files of 100 frames, two lesions, ten checked frames and a second
reading. The times are processor seconds, the best of three.
"""

import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication

from polypengine.masks.packing import pack
from polypengine.shipped import MODEL, resource
from polypstudio.predictions.analysed import open_cache
from polypstudio.predictions.cache import cache_path
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.clocks import keep_clock
from polypstudio.project.rows import (
    Change,
    FrameRow,
    Lesion,
    MaskRow,
    Origin,
    ProcedureRow,
    RecordingRow,
    RowChange,
    State,
)
from polypstudio.project.store import Project
from polypstudio.settings import SettingsFile
from polypstudio.study.analysis import status_of
from polypstudio.study.readings.pairs import keep_readings, live_pairs
from polypstudio.study.results.contents import study_results
from polypstudio.study.results.report import write_report
from polypstudio.ui.main_window import MainWindow
from polypstudio.workspace.opened import OpenProject
from tests.support.clips import disc
from tests.support.workspace import prediction_of

FRAMES, POLYP = 100, disc(50, 48, 20)


def rows_of(number):
    key, packed = f"case{number}", pack(POLYP)
    yield ProcedureRow(key, key, done=True)
    for place in range(2):
        name = f"{key}_{place}"
        row = RecordingRow(
            name, name, f"{2 * number + place:032x}", 1, FRAMES, 160, 96, False, None
        )
        yield replace(row, patient=f"P{number // 2}", procedure=key, place=place)
        yield Lesion(name, name, place + 1, "#ffffff", size_mm=4, histology="tubular adenoma")
        for frame in range(40, 45):
            label = State.CORRECTED, Origin.DRAWN, "Reader"
            yield FrameRow(name, frame, frame / 25, 160, 96, *label, "", False)
            yield MaskRow(name, frame, name, *label[1:], *packed)


def build(folder, count, model):
    cache = open_cache(folder / f"cache-{count}", FRAMES)
    for index in range(FRAMES):
        cache.put(index, prediction_of(POLYP & (30 < index < 60)))
    cache.flush()
    project = Project.create(folder / f"{count}.polyp")
    rows = (RowChange(None, row) for number in range(count) for row in rows_of(number))
    project.apply(Change("add", tuple(rows)), "")
    video = SimpleNamespace(times=np.arange(FRAMES) / 25, effective_decoding=1)
    for row in project.recordings():
        keep_clock(project, row, video)
        place = cache_path(row.fingerprint, model.fingerprint, None, 1)
        shutil.rmtree(place, ignore_errors=True)  # the smaller study has used it
        shutil.copytree(folder / f"cache-{count}", place)
    project.apply(keep_readings(project, live_pairs(project, project))[0], "")
    return project


def best_of_three(work):
    def once():
        began = time.process_time()
        work()
        return time.process_time() - began

    return min(once() for _ in range(3))


def measure(folder, count, window):
    space, page, model = window.workspace, window.worklist, window.workspace.model
    project, numbers = build(folder, count, model), iter(range(100))
    space.opened = OpenProject(project)
    space.study.worklist.shut_down()  # the look-up is timed by itself, on this thread
    space.project_changed.emit()

    def drawn(change):
        return lambda: (change(), page.repaint())

    def edit():
        cell = "case0", "reader", f"Reader {next(numbers)}"
        space.act(lambda: space.study.worklist.edit([cell]))

    steps = {
        "show the worklist": drawn(lambda: [space.show_worklist(on) for on in (False, True)]),
        "sort it": drawn(lambda: page.view.lines.sort(0, Qt.SortOrder.DescendingOrder)),
        "filter it": drawn(lambda: [page.search.setText(text) for text in ("P1", "")]),
        "edit a cell": drawn(edit),
        "look up the analysis": lambda: [
            status_of(project, row, model, 0.5) for row in project.recordings()
        ],
        "write the results": lambda: write_report(
            study_results(project, model, 0.5), folder / f"out-{count}-{next(numbers)}"
        ),
    }
    return {name: best_of_three(work) for name, work in steps.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["POLYPSTUDIO_HOME"], app = home, QApplication([])
        window = MainWindow(ModelChoice(resource(MODEL), "cpu"), SettingsFile())
        window.show()
        small, large = (measure(Path(home), count, window) for count in (100, 1000))
        for name, seconds in small.items():
            print(f"{name}: {seconds:.3f} s, {large[name]:.3f} s: {large[name] / seconds:.1f}x")

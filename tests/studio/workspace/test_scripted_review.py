"""A whole review with the real model, in a process that cannot import Qt."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from polypstudio.exchange.options import ExportOptions
from polypstudio.workspace.outputs import export_project
from tests.support.clips import disc, write_demo
from tests.support.workspace import POLYP, Script


def review(folder):
    script = Script()
    space = script.space
    script.open(write_demo(folder / "case.mp4", range(POLYP - 4, POLYP + 4)))
    space.playback.analyser.start()
    script.until(
        lambda: [(one.first, one.last) for one in space.summary.lists.findings] == [(0, 7)]
    )

    script.do(space.findings.next_finding)
    script.do(space.verdicts.accept)
    (lesion,) = space.current.overview.lesions.values()
    script.outlined()
    assert script.states() == {"propagated": [*range(8)]}
    rows, columns = np.nonzero(predicted := script.mask(3))
    bump = disc(columns.max(), rows[columns.argmax()], 12, predicted.shape[::-1])
    script.draw(3, bump)
    script.do(space.propagate)
    script.outlined()
    assert script.states() == {"propagated": [0, 1, 2, 4, 5, 6, 7], "corrected": [3]}

    for first, last in ((0, 4), (5, 7)):
        script.select(first, last)
        script.do(
            script.review.approve,
        )
        script.approve_page()
    script.do(space.undo)
    assert script.states()["propagated"] == [5, 6, 7]
    assert [*space.current.overview.lesions] == [lesion.uuid]

    script.do(export_project, space, folder / "out", ExportOptions())
    script.quit()
    with (folder / "out/frames.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    assert [row["state"] for row in table] == [*["approved"] * 3, "corrected", "approved"]
    exported = np.asarray(Image.open(folder / "out" / table[3]["mask"])) > 0
    assert np.array_equal(exported, predicted | bump)


@pytest.mark.slow
def test_open_accept_correct_propagate_approve_undo_and_export_without_qt(tmp_path):
    code = f"""
import pathlib, runpy, sys
sys.modules.update(PySide6=None, shiboken6=None)
runpy.run_path({__file__!r})["review"](pathlib.Path({str(tmp_path)!r}))
"""
    root = Path(__file__).parents[3]
    result = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

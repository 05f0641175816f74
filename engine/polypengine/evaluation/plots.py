"""The paper's three curves, as pictures and as a table."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from polypengine.evaluation.paper import Measures
from polypengine.files import spreadsheet_text

_CUTOFFS = np.arange(256) / 255
_PLOTS = {
    "pr": ("recall", "Recall", "precision", "Precision"),
    "f": ("cutoff", "Cut-off", "f", "F-measure"),
    "e": ("cutoff", "Cut-off", "e", "E-measure"),
}


def write_curves(folder: Path, sets: Mapping[str, Measures]) -> None:
    """Write ``pr.png``, ``f.png``, ``e.png`` and ``curves.csv``, for the sets that hold a polyp."""
    folder.mkdir(parents=True, exist_ok=True)
    curves = {name: {**measures, "cutoff": _CUTOFFS} for name, measures in sets.items() if measures}
    for stem, (x, x_label, y, y_label) in _PLOTS.items():
        figure = Figure((5, 4), dpi=150, layout="constrained")
        axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1), xlabel=x_label, ylabel=y_label)
        # The lowest cut-off takes every pixel and the highest next to none; both are artefacts.
        lines = [axes.plot(values[x][1:-1], values[y][1:-1])[0] for values in curves.values()]
        axes.legend(lines, [name.replace("$", r"\$") for name in curves], loc="lower left")
        axes.grid(alpha=0.3)
        figure.savefig(folder / f"{stem}.png")
    columns = ["cutoff", "precision", "recall", "f", "e", "dice"]
    with (folder / "curves.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["set", *columns])
        for name, values in curves.items():
            for row in np.column_stack([values[column] for column in columns]).round(5):
                table.writerow([spreadsheet_text(name), *row])

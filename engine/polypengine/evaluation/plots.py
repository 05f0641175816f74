"""Plots of the paper's three curves, of Dice against false alarms, and of the simulated review."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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


def write_false_alarm_curves(folder: Path, sets: Mapping[str, Mapping[str, Any]]) -> None:
    """Write ``false-alarms.csv``, and ``false-alarms.png`` for sets with both kinds of frame."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "false-alarms.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["set", "presence_logit", "dice", "false_alarm_rate"])
        table.writeheader()
        for name, figures in sets.items():
            table.writerows(
                {"set": spreadsheet_text(name), **point} for point in figures["false_alarm_curve"]
            )
    mixed = {
        name: figures
        for name, figures in sets.items()
        if figures["polyp_frames"] and figures["polyp_free_frames"]
    }
    if not mixed:
        return
    figure = Figure((5, 4), dpi=150, layout="constrained")
    axes = figure.add_subplot(ylim=(0, 1), xlabel="False-alarm rate", ylabel="Dice")
    lines = []
    for figures in mixed.values():
        points = [(one["false_alarm_rate"], one["dice"]) for one in figures["false_alarm_curve"]]
        lines += axes.plot(*np.transpose(points))
        axes.plot(figures["false_alarm_rate"], figures["dice"], "o", color=lines[-1].get_color())
    axes.legend(lines, [name.replace("$", r"\$") for name in mixed], loc="lower right")
    axes.grid(alpha=0.3)
    figure.savefig(folder / "false-alarms.png")


def write_review_curves(folder: Path, sets: Mapping[str, Mapping[str, Any]]) -> None:
    """Write ``review.png``: Dice against actions, for the sheet's order and a random one."""
    folder.mkdir(parents=True, exist_ok=True)
    reviewed = {name: figures for name, figures in sets.items() if "curve" in figures}
    figure = Figure((4.6 * max(1, len(reviewed)), 3.6), dpi=110, layout="constrained")
    for place, (name, figures) in enumerate(reviewed.items(), 1):
        axes = figure.add_subplot(1, len(reviewed), place, xlabel="Actions", ylabel="Mean Dice")
        axes.set_title(name, parse_math=False)
        axes.step(*np.transpose(figures["curve"]), where="post", label="the sheet's order")
        axes.step(*np.transpose(figures["random_curve"]), "--", where="post", label="random order")
        axes.axvline(
            figures["baseline_actions"] / 5,
            color="grey",
            ls=":",
            label="a fifth of clicking every frame",
        )
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(folder / "review.png")

"""The Adapt dialog: what will be done, how far it has got, and what came of it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
)

from polypstudio.formatting import minutes
from polypstudio.jobs.adaptation import AdaptationJob, discard, interrupted
from polypstudio.project.training_data import labels, usable_recordings
from polypstudio.ui.adaptation import Adaptation
from polypstudio.ui.dialogs import ask, reporting
from polypstudio.ui.theme import ACCENT, BASE, MUTED, WARNING, label, named
from polypstudio.ui.verdict_view import VerdictView

_CURVES = {
    "segmentation": ACCENT,
    "adversarial": WARNING,
    "contrastive": "#cc79a7",
    "separation": MUTED,
}


class AdaptDialog(QDialog):
    """It is not modal, and closing it leaves the job running."""

    def __init__(self, adaptation: Adaptation) -> None:
        super().__init__(adaptation.workspace.window)
        self.setWindowTitle("Adapt the model")
        self._adaptation, self._space = adaptation, adaptation.workspace
        self._state, self._unfinished = "", None if adaptation.job else interrupted()
        self.text, self.problem = label(wrap=True), label(role="warning", wrap=True)
        self._bar = named(QProgressBar(maximum=1000), "Progress")
        self._plot = named(pg.PlotWidget(background=BASE, enableMenu=False), "Training losses")
        self._plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._plot.setMouseEnabled(False, False)
        self._plot.hideButtons()
        self._plot.setLabels(bottom="Training step", left="Loss")
        self._plot.addLegend(offset=(-5, 5), colCount=len(_CURVES))
        self._plot.setMinimumHeight(220)
        self.curves = {name: self._plot.plot(pen=pen, name=name) for name, pen in _CURVES.items()}
        self.verdict = VerdictView()
        self.buttons: dict[str, QPushButton] = {}
        row = QHBoxLayout()
        row.addStretch()
        for text, action in {
            "Adapt": self._start,
            "Resume": lambda: adaptation.start(self._unfinished),
            "Start again": self._start,
            "Switch to the new model": self._switch,
            "Keep the current model": self._dismiss,
            "Go on reviewing": self.hide,
            "Cancel the job": self._cancel,
            "Close": self._dismiss,
        }.items():
            self.buttons[text] = QPushButton(text)
            self.buttons[text].clicked.connect(partial(self._run, action))
            row.addWidget(self.buttons[text])
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        for widget in (self.text, self.problem, self._bar, self._plot, self.verdict):
            layout.addWidget(widget, int(widget in (self._plot, self.verdict)))
        layout.addLayout(row)
        adaptation.changed.connect(self._follow)
        for signal in (self._space.playback.model_changed, self._space.project_changed):
            signal.connect(self._follow)
        self._device: str | None = None
        self._space.playback.status_changed.connect(self._follow_device)

    def present(self) -> None:
        self._state = ""
        self.show()
        self._follow()
        self.raise_()

    def _follow_device(self) -> None:
        if self._device != self._space.playback.status.device:
            self._device = self._space.playback.status.device
            self._follow()

    def _follow(self) -> None:
        if not self.isVisible():
            return
        job = self._adaptation.job
        state = (
            "ready"
            if job is None
            else "running"
            if not job.ended
            else "failed"
            if job.error
            else "done"
        )
        entered, self._state = state != self._state, state
        if entered and state in ("ready", "failed"):
            self._unfinished = interrupted()
        problems = (
            [*job.notices, *filter(None, [job.error and _sentence(job.error)])] if job else []
        )
        self.problem.setText("\n".join(problems))
        self.problem.setVisible(bool(problems))
        self.text.setVisible(state != "done")
        self.verdict.setVisible(state == "done")
        for widget in (self._bar, self._plot):
            widget.setVisible(state == "running")
        shown = ["Resume", "Start again", "Close"] if self._unfinished else ["Adapt", "Close"]
        if job is None:
            self.text.setText(self._offer())
        elif state == "running":
            self._show_progress(job)
            shown = ["Go on reviewing", "Cancel the job"]
        elif state == "failed":
            self.text.setText("No model was made, and the one in use is unchanged.")
        elif entered:
            shown = ["Switch to the new model", "Keep the current model"]
            shown = shown if self.verdict.show_model(job.request.out) else shown[::-1]
        for text in ("Adapt", "Start again"):
            self.buttons[text].setEnabled(self._space.project is not None)
        if entered:
            for text, button in self.buttons.items():
                button.setVisible(text in shown)
            self.buttons[shown[0]].setDefault(True)
            self.buttons[shown[0]].setFocus()
            width, height = {"running": (640, 380), "done": (900, 720)}.get(state, (560, 0))
            layout = self.layout()
            assert layout is not None
            layout.activate()
            room = self.screen().availableSize()
            self.resize(
                min(width, room.width()),
                min(height or layout.heightForWidth(width), room.height() - 50),
            )

    def _offer(self) -> str:
        project, plan = self._space.project, self._adaptation.plan
        if self._unfinished:
            return "An earlier adaptation was interrupted. It can carry on from where it stopped."
        if project is None:
            return "Open a recording or a project to adapt the model to it."
        rows = usable_recordings(project)
        checked = sum(len(labels(project, row)) for row in rows)
        unchecked = min(plan.frames, sum(row.frame_count for row in rows) - checked)
        tested = len(project.recordings()) - len(rows)
        device = self._space.playback.status.device
        where = f"the {device}" if device else "the GPU if there is one"
        seconds = sum(plan.seconds(self._adaptation.on_gpu).values())
        return "\n\n".join(
            [
                f"Adapt teaches the model how this project's recordings look.\n"
                f"•  Recordings: {len(rows):,}"
                + (f", leaving out {tested:,} of the test split" if tested else "")
                + f"\n•  Frames that a person checked: {min(checked, plan.checked):,}"
                + (f" of {checked:,}" if checked > plan.checked else "")
                + f"\n•  Other frames, chosen to be sharp and varied: up to {unchecked:,}",
                f"It runs on {where}, for about {minutes(seconds)}. You can go on reviewing.",
                "You then see whether the new model is better, and decide whether to use it. "
                "Your masks are not changed, and nothing leaves this computer.",
            ]
        )

    def _show_progress(self, job: AdaptationJob) -> None:
        stage = job.progress.stage if job.progress else "Starting"
        self.text.setText(f"{stage}. About {minutes(job.seconds_left)} left.")
        self._bar.setValue(round(1000 * job.share))
        for name, curve in self.curves.items():
            curve.setData(np.reshape(job.curves.get(name, []), (-1, 2)))

    def _run(self, action: Callable[[], object], *_: object) -> None:
        with reporting(self):
            action()

    def _start(self) -> None:
        if self._unfinished:
            discard(self._unfinished)
        self._space.about_to_act.emit()
        self._adaptation.start()

    def _cancel(self) -> None:
        if ask(self, "Stop adapting, and lose what has been done?", "Stop", cancel="Carry on"):
            self._adaptation.cancel()

    def _switch(self) -> None:
        assert self._adaptation.job is not None
        out: Path = self._adaptation.job.request.out
        self._dismiss()
        self._space.use_model(out)

    def _dismiss(self) -> None:
        self.hide()
        self._adaptation.forget()


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."

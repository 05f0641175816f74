"""The Adapt dialog: what will be done, how far it has got, and what came of it."""

from pathlib import Path

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QMargins, QPoint, QRect, QSize, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import (
    QDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from polypengine.adaptation.gallery import frames_to_check
from polypengine.adaptation.plan import SUGGESTED_FRAMES
from polypstudio.formatting import counted, minutes
from polypstudio.jobs.adaptation import AdaptationJob, interrupted
from polypstudio.ui.dialogs.verdict_view import VerdictView
from polypstudio.ui.theme import ACCENT, BASE, MUTED, WARNING
from polypstudio.ui.widgets import label, named
from polypstudio.workspace.adaptation import Phase
from polypstudio.workspace.commands import Command
from polypstudio.workspace.workspace import Workspace

_CURVES = {
    "segmentation": ACCENT,
    "adversarial": WARNING,
    "contrastive": "#cc79a7",
    "separation": MUTED,
    "rehearsal": "#00b884",
}
_CHECK_FIRST = f"Check {SUGGESTED_FRAMES} frames first (about two minutes)"
_WINDOW_FRAME = QMargins(5, 40, 5, 10)
"""The room that is left for the title bar and the borders."""


class AdaptDialog(QDialog):
    """The dialog for an adaptation. It is not modal, and closing it leaves the job running."""

    def __init__(self, window: QWidget, space: Workspace) -> None:
        super().__init__(window)
        self.setWindowTitle("Adapt the model")
        adaptation = self._adaptation = space.adaptation
        self._window, self._space = window, space
        self._phase: Phase | None = None
        self._unfinished: Path | None = None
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
        commands: dict[str, tuple[str, Command]] = {
            "suggest": (_CHECK_FIRST, adaptation.suggest),
            "check": ("", self.check_frames),
            "settle": ("Check the frames that changed most", self._check_changed),
            "start": ("Adapt", adaptation.start),
            "resume": ("Resume", adaptation.resume),
            "restart": ("Start again", lambda: adaptation.start(replacing=self._unfinished)),
            "switch": ("Switch to the new model", self._switch),
            "keep": ("Keep the current model", self._dismiss),
            "hide": ("Go on reviewing", self.hide),
            "cancel": ("Cancel the job", adaptation.cancel),
            "close": ("Close", self._dismiss),
        }
        for name, (text, command) in commands.items():
            self.buttons[name] = QPushButton(text)
            self.buttons[name].clicked.connect(lambda _=False, run=command: space.act(run))
            row.addWidget(self.buttons[name])
        layout = QVBoxLayout(self)
        layout.setSpacing(10)
        for widget in (self.text, self.problem, self._bar, self._plot, self.verdict):
            layout.addWidget(widget, int(widget in (self._plot, self.verdict)))
        layout.addLayout(row)
        adaptation.changed.connect(self._follow)
        for signal in (space.model_changed, self._space.project_changed):
            signal.connect(self._follow)
        self._device: str | None = None
        self._space.playback.status_changed.connect(self._follow_device)

    def present(self) -> None:
        self._phase = None
        self._refresh()
        self.show()
        self.raise_()

    async def check_frames(self) -> None:
        self.hide()
        await self._adaptation.checks.go_on()

    def _follow_device(self) -> None:
        if self._device != self._space.playback.status.device:
            self._device = self._space.playback.status.device
            self._follow()

    def _follow(self) -> None:
        if self.isVisible():
            self._refresh()

    def _refresh(self) -> None:
        # Showing a widget can grow the dialog, so its middle is noted first.
        middle = (self if self.isVisible() else self._window).geometry().center()
        job, phase = self._adaptation.job, self._adaptation.phase
        entered, self._phase = phase != self._phase, phase
        if entered and phase in (Phase.READY, Phase.FAILED):
            self._unfinished = interrupted()
        problems = (
            [*job.notices, *filter(None, [job.error and _sentence(job.error)])] if job else []
        )
        self.problem.setText("\n".join(problems))
        self.problem.setVisible(bool(problems))
        self.text.setVisible(phase != Phase.DONE)
        self.verdict.setVisible(phase == Phase.DONE)
        trains = job is not None and not job.request.suggest
        self._bar.setVisible(phase == Phase.RUNNING)
        self._plot.setVisible(phase == Phase.RUNNING and trains)
        left = self._adaptation.checks.frames_left
        self.buttons["check"].setText(f"Check the {counted(left, 'chosen frame')} first")
        shown = ["start", "check" if left else "suggest", "close"]
        shown = ["resume", "restart", "close"] if self._unfinished else shown
        if job is None:
            self.text.setText(self._offer())
        elif phase == Phase.RUNNING:
            self._show_progress(job)
            shown = ["hide", "cancel"]
        elif phase == Phase.FAILED:
            self.text.setText("No model was made, and the one in use is unchanged.")
        elif entered:
            shown = ["switch", "keep"]
            if not self.verdict.show_model(job.request.out):
                shown = ["keep", "switch", *["settle"] * bool(frames_to_check(job.request.out))]
        for name in ("suggest", "start", "restart"):
            self.buttons[name].setEnabled(self._space.opened is not None)
        if entered:
            for name, button in self.buttons.items():
                button.setVisible(name in shown)
            self.buttons[shown[0]].setDefault(True)
            self.buttons[shown[0]].setFocus()
            sizes = {Phase.RUNNING: (640, 380 * trains), Phase.DONE: (900, 780)}
            self._place(middle, *sizes.get(phase, (560, 0)))

    def _place(self, middle: QPoint, width: int, height: int) -> None:
        """Resize about the middle, and stay on the screen. A height of 0 fits the contents."""
        layout = self.layout()
        assert layout is not None
        layout.activate()
        screen = QGuiApplication.screenAt(middle) or self._window.screen()
        room = screen.availableGeometry().marginsRemoved(_WINDOW_FRAME)
        size = QSize(width, height or layout.heightForWidth(width)).boundedTo(room.size())
        place = QRect(QPoint(), size.expandedTo(layout.minimumSize()))
        place.moveCenter(middle)
        place.moveTo(
            max(room.left(), min(place.left(), room.right() + 1 - place.width())),
            max(room.top(), min(place.top(), room.bottom() + 1 - place.height())),
        )
        self.setGeometry(place)

    def _offer(self) -> str:
        plan = self._adaptation.plan
        if self._unfinished:
            return "An earlier adaptation was interrupted. It can carry on from where it stopped."
        if self._space.opened is None:
            return "Open a recording or a project to adapt the model to it."
        recordings, tested, checked, others = self._adaptation.counts()
        unchecked = min(plan.frames, others)
        device = self._space.playback.status.device
        where = f"the {device}" if device else "the GPU if there is one"
        seconds = sum(plan.seconds(self._space.playback.status.on_gpu).values())
        return "\n\n".join(
            [
                f"Adapt teaches the model how this project's recordings look.\n"
                f"•  Recordings: {recordings:,}"
                + (f", leaving out {tested:,} of the test split" if tested else "")
                + f"\n•  Frames that a person checked: {min(checked, plan.checked):,}"
                + (f" of {checked:,}" if checked > plan.checked else "")
                + f"\n•  Other frames, chosen to be sharp and varied: up to {unchecked:,}",
                "It learns most from frames that you check. It can choose those for you.",
                f"It runs on {where}, for about {minutes(seconds)}. You can go on reviewing.",
                "You then see whether the new model is better, and decide whether to use it. "
                "Your masks are not changed, and nothing leaves this computer.",
            ]
        )

    def _show_progress(self, job: AdaptationJob) -> None:
        stage = job.progress.stage if job.progress else "Starting"
        stage = "Choosing the frames that teach most" if job.request.suggest else stage
        self.text.setText(f"{stage}. About {minutes(job.seconds_left)} left.")
        self._bar.setValue(round(1000 * job.share))
        for name, curve in self.curves.items():
            curve.setData(np.reshape(job.curves.get(name, []), (-1, 2)))

    async def _switch(self) -> None:
        if (job := self._adaptation.job) is not None:
            self._dismiss()
            await self._space.models.use(job.request.out)

    async def _check_changed(self) -> None:
        self.hide()
        await self._adaptation.check_changed_frames()

    def _dismiss(self) -> None:
        self.hide()
        self._adaptation.forget()


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."

"""The status bar, and the banner over the picture for what must not be missed."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QStatusBar, QToolButton, QWidget

from polypengine.inference.prediction import analysed_stage
from polypstudio.formatting import minutes
from polypstudio.project.opening import is_demo
from polypstudio.ui.theme import icon, label, named, tooltip
from polypstudio.workspace.workspace import Workspace


class StatusBar(QStatusBar):
    """Says which model runs where, how far analysis has got, and whether edits are saved."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__(sizeGripEnabled=False)
        self._space = space
        self.model, self.analysis, self.saved = label(role="muted"), label(role="muted"), label()
        self.analysis.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.addWidget(self.model)
        self.addWidget(self.analysis, 1)
        self.stop = QToolButton()
        self.stop.setText("Stop")
        self.addPermanentWidget(self.stop)
        self.outlining, self.stop_outlining = label(), QToolButton()
        self.stop_outlining.setDefaultAction(actions["stop_outlining"])
        self.addPermanentWidget(self.outlining)
        self.addPermanentWidget(self.stop_outlining)
        self.adapting = QToolButton()
        self.adapting.setText("Adapting")
        self.addPermanentWidget(self.adapting)
        self.addPermanentWidget(label("Research use only", "muted"))
        self.addPermanentWidget(self.saved)
        self._soon = QTimer(self, singleShot=True, interval=250)
        self._soon.timeout.connect(self._refresh)
        self.adapting.clicked.connect(actions["adapt"].trigger)
        self.stop.clicked.connect(actions["analyse_all"].trigger)
        for signal in (
            space.playback.status_changed,
            space.recording_changed,
            space.analysis.changed,
            space.adaptation.changed,
            space.outlining.changed,
        ):
            signal.connect(lambda: self._soon.isActive() or self._soon.start())
        space.project_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        space, status = self._space, self._space.playback.status
        project = space.opened.project if space.opened else None
        where = (
            "stopped" if status.failed else f"on {status.device}" if status.device else "loading…"
        )
        self.model.setText(f"{space.model.path.stem} {where}")
        text = ""
        if current := space.current:
            stages = current.analysed.cache.stages
            done = np.count_nonzero(stages >= analysed_stage(space.model.mode))
            total = current.row.frame_count
            text = (
                "All frames analysed" if done == total else f"Analysed {done:,} of {total:,} frames"
            )
            text += f", {status.rate:.1f} a second" if status.rate and done < total else ""
        if queue := space.analysis.queue:
            left = f", about {minutes(queue.frames_left / status.rate)} left" if status.rate else ""
            text = f"Analysing all: {queue.stage}{left}"
        if job := space.adaptation.job:
            doing = "Choosing frames" if job.request.suggest else "Adapting"
            left = f"{doing}, about {minutes(job.seconds_left)} left"
            self.adapting.setText("Adapting has ended" if job.ended else left)
        self.outlining.setText(space.outlining.progress())
        for part in (self.outlining, self.stop_outlining):
            part.setVisible(space.outlining.lesion is not None)
        self.adapting.setVisible(job is not None)
        self.stop.setVisible(queue is not None)
        self.analysis.setText(text)
        self.saved.setText("" if project is None else "Read-only" if project.read_only else "Saved")
        self.saved.setToolTip(tooltip(str(project.path)) if project else "")


class Banner(QWidget):
    """Standing facts about what is open, and notices until they are dismissed."""

    def __init__(self, space: Workspace) -> None:
        super().__init__(visible=False)
        self._space = space
        self._notices: list[str] = []
        self.text = label(role="banner", wrap=True)
        self._dismiss = named(QToolButton(), "Dismiss")
        self._dismiss.setIcon(icon("close"))
        self._dismiss.clicked.connect(self._clear)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.text, 1)
        layout.addWidget(self._dismiss)
        space.notice.connect(self.add_notice)
        space.project_changed.connect(self._refresh)
        space.recording_changed.connect(self._refresh)
        space.changed.connect(self._refresh)

    def add_notice(self, text: str) -> None:
        self._notices = [*(old for old in self._notices[-2:] if old != text), text]
        self._refresh()

    def _clear(self) -> None:
        self._notices.clear()
        self._refresh()

    def _refresh(self) -> None:
        opened, current, lines = self._space.opened, self._space.current, []
        if opened and opened.project.read_only:
            lines.append(f"Read-only, because {opened.project.read_only}. Save a copy to edit.")
        if opened and not current and not opened.project.recordings():
            lines.append(
                "This project is empty. Drop recordings here, or use File > Add recordings."
            )
        if current and is_demo(current.row):
            lines.append("Synthetic demo, not from a patient. The model is real. Space plays.")
        if current and current.recording.warning:
            lines.append(f"In this recording {current.recording.warning}.")
        self.text.setText("\n".join([*lines, *self._notices]))
        self._dismiss.setVisible(bool(self._notices))
        self.setVisible(bool(lines or self._notices))

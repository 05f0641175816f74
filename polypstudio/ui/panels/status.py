"""The status bar, and the banner over the picture for what must not be missed."""

from collections.abc import Mapping

import numpy as np
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QStatusBar, QToolButton, QWidget

from polypengine.inference.prediction import analysed_stage
from polypstudio.formatting import counted, minutes
from polypstudio.ui.theme import icon
from polypstudio.ui.widgets import label, named, reading_milliseconds, tooltip
from polypstudio.workspace.guidance.notices import Notices
from polypstudio.workspace.interfaces import Timer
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
        self._soon = Timer(space.runner, self._refresh)
        self.adapting.clicked.connect(actions["adapt"].trigger)
        self.stop.clicked.connect(actions["analyse_all"].trigger)
        for signal in (
            space.playback.status_changed,
            space.recording_changed,
            space.analysis.changed,
            space.adaptation.changed,
            space.outlining.changed,
        ):
            signal.connect(lambda: self._soon.start(0.25))
        space.project_changed.connect(self._refresh)
        space.hint.connect(self._show_hint)
        self._refresh()

    def _show_hint(self, text: str) -> None:
        """The picture and the sheet show hints themselves."""
        if self._space.current is None or self._space.on_worklist:
            self.showMessage(text, reading_milliseconds(text))

    def _refresh(self) -> None:
        space, status = self._space, self._space.playback.status
        project = space.opened.project if space.opened else None
        where = (
            "stopped" if status.failed else f"on {status.device}" if status.device else "loading…"
        )
        self.model.setText(f"Model: {space.model.path.stem} {where}")
        text = ""
        if files := space.procedure and space.procedure.readable:
            stages = np.concatenate([file.analysed.cache.stages for file in files])
            done, total = np.count_nonzero(stages >= analysed_stage(space.model.mode)), len(stages)
            text = (
                "All frames analysed"
                if done == total
                else f"Analysed {done:,} of {counted(total, 'frame')}"
            )
            text += f", {status.rate:.1f} frames a second" if status.rate and done < total else ""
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
    """Standing facts about what is open, and notices that the user must not miss."""

    def __init__(self, notices: Notices) -> None:
        super().__init__(visible=False)
        self._notices = notices
        self.text = label(role="banner", wrap=True)
        self._dismiss = named(QToolButton(), "Dismiss")
        self._dismiss.setIcon(icon("close"))
        self._dismiss.setToolTip("Dismiss")
        self._dismiss.clicked.connect(notices.dismiss)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.text, 1)
        layout.addWidget(self._dismiss)
        notices.changed.connect(self._refresh)

    def _refresh(self) -> None:
        self.text.setText("\n".join(self._notices.lines))
        self._dismiss.setVisible(self._notices.can_dismiss)
        self.setVisible(bool(self._notices.lines))

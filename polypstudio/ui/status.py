"""The status bar, and the banner over the picture for what must not be missed."""

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QStatusBar, QToolButton, QWidget

from polypengine.inference.summary import EXACT
from polypstudio.formatting import minutes
from polypstudio.project.opening import is_demo
from polypstudio.ui.adaptation import Adaptation
from polypstudio.ui.theme import icon, label, named, tooltip
from polypstudio.ui.workspace import Workspace


class StatusBar(QStatusBar):
    def __init__(self, adaptation: Adaptation) -> None:
        super().__init__(sizeGripEnabled=False)
        workspace = self._space = adaptation.workspace
        self._adaptation = adaptation
        self.model, self.analysis, self.saved = label(role="muted"), label(role="muted"), label()
        self.analysis.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.addWidget(self.model)
        self.addWidget(self.analysis, 1)
        self.stop = QToolButton()
        self.stop.setText("Stop")
        self.addPermanentWidget(self.stop)
        self.adapting = QToolButton()
        self.adapting.setText("Adapting")
        self.addPermanentWidget(self.adapting)
        self.addPermanentWidget(label("Research use only", "muted"))
        self.addPermanentWidget(self.saved)
        self._soon = QTimer(self, singleShot=True, interval=250)
        self._soon.timeout.connect(self._refresh)
        playback = workspace.playback
        for signal in (
            playback.status_changed,
            playback.subject_changed,
            playback.backlog_changed,
            adaptation.changed,
        ):
            signal.connect(lambda: self._soon.isActive() or self._soon.start())
        workspace.project_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        playback, project = self._space.playback, self._space.project
        status, analysed = playback.status, playback.analysed
        where = (
            "stopped" if status.failed else f"on {status.device}" if status.device else "loading…"
        )
        self.model.setText(f"{playback.model.path.stem} {where}")
        text = ""
        if analysed is not None:
            done, total = np.count_nonzero(analysed.cache.quality == EXACT), len(analysed.recording)
            text = (
                "All frames analysed" if done == total else f"Analysed {done:,} of {total:,} frames"
            )
            text += f", {status.rate:.1f} a second" if status.rate and done < total else ""
        if backlog := playback.backlog:
            left = (
                f", about {minutes(backlog.frames_left / status.rate)} left" if status.rate else ""
            )
            text = f"Analysing all: {backlog.stage}{left}"
        if job := self._adaptation.job:
            left = f"Adapting, about {minutes(job.seconds_left)} left"
            self.adapting.setText("Adapting has ended" if job.ended else left)
        self.adapting.setVisible(job is not None)
        self.stop.setVisible(backlog is not None)
        self.analysis.setText(text)
        self.saved.setText("" if project is None else "Read-only" if project.read_only else "Saved")
        self.saved.setToolTip(tooltip(str(project.path)) if project else "")


class Banner(QWidget):
    """Standing facts about what is open, and notices until they are dismissed."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(visible=False)
        self._space = workspace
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
        workspace.playback.notice.connect(self.add_notice)
        workspace.project_changed.connect(self._refresh)
        workspace.recording_changed.connect(self._refresh)
        workspace.changed.connect(self._refresh)

    def add_notice(self, text: str) -> None:
        self._notices = [*self._notices[-2:], text]
        self._refresh()

    def _clear(self) -> None:
        self._notices.clear()
        self._refresh()

    def _refresh(self) -> None:
        space, lines = self._space, []
        if space.project is not None and space.project.read_only:
            lines.append(f"Read-only, because {space.project.read_only}. Save a copy to edit.")
        if space.project is not None and space.row is None and not space.project.recordings():
            lines.append(
                "This project is empty. Drop recordings here, or use File > Add recordings."
            )
        if space.row is not None and is_demo(space.row):
            lines.append("Synthetic demo, not from a patient. The model is real. Space plays.")
        if (analysed := space.playback.analysed) and analysed.recording.warning:
            lines.append(f"In this recording {analysed.recording.warning}.")
        self.text.setText("\n".join([*lines, *self._notices]))
        self._dismiss.setVisible(bool(self._notices))
        self.setVisible(bool(lines or self._notices))

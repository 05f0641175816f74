"""The open project and its current recording: what every panel knows."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from polypengine.errors import UserError, describe
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypstudio.editing.history import History
from polypstudio.predictions.analysed import AnalysedRecording, open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project import links
from polypstudio.project.database import SUFFIX, NotSavedError
from polypstudio.project.opening import open_project_recording
from polypstudio.project.overview import Overview
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.project.store import Project
from polypstudio.ui.dialogs import ask, run_task
from polypstudio.ui.playback import Playback
from polypstudio.ui.preferences import Preferences

PROJECT_FILTER = f"PolypStudio projects (*{SUFFIX})"


class Workspace(QObject):
    project_changed = Signal()
    recording_changed = Signal()
    changed = Signal(object)
    """A `Change` is on disk."""
    about_to_act = Signal()
    """Whoever holds something half drawn or half typed should keep it now."""
    preview = Signal(object)
    """The first picture of a recording that is still being read, or None once that is over."""

    def __init__(self, window: QWidget, playback: Playback, preferences: Preferences) -> None:
        super().__init__(window)
        self.window, self.playback, self.preferences = window, playback, preferences
        self.project: Project | None = None
        self.history: History | None = None
        self.overview: Overview | None = None
        self.row: RecordingRow | None = None
        self.wanted: RecordingRow | None = None
        """The recording that was asked for last, whether or not it opened."""
        self.found: dict[str, Path] = {}
        """Where the user has found moved recordings, which a read-only project cannot store."""
        self.blind = False
        self._bookmark = QTimer(self, singleShot=True, interval=2000)
        self._bookmark.timeout.connect(self._remember_position)
        playback.frame_changed.connect(self._bookmark.start)

    def set_project(self, project: Project | None) -> None:
        self._show(None, None)
        if self.project is not None:
            self.project.close()
        self.project, self.wanted, self.found = project, None, {}
        self.history = History(project) if project else None
        self.overview = Overview(project) if project else None
        self.blind = project is not None and project.setting("blind") == "1"
        self.project_changed.emit()

    def set_blind(self, blind: bool) -> None:
        """It is kept with the project, so that reopening gives no glimpse of a prediction."""
        if self.project is not None:
            self.blind = blind
            self.project.remember("blind", str(int(blind)))
            self.project_changed.emit()

    def load(
        self, row: RecordingRow, index: int | None = None, opened: Recording | None = None
    ) -> None:
        """Make a recording the current one, at ``index`` or where the user left it."""
        project = self.project
        assert project is not None
        self.about_to_act.emit()
        self.wanted = row
        self._show(None, None)
        link = links.link(project, row)
        index = links.position(project, row.uuid) if index is None else index

        def work(on_progress: OnProgress) -> AnalysedRecording:
            known = opened or self.found.get(row.uuid)
            _, recording = open_project_recording(
                project, row, on_progress, known=known, on_first_picture=self.preview.emit
            )
            return open_analysed(recording, row.fingerprint, row.field, self.playback.model)

        try:
            analysed = run_task(self.window, f"Opening {row.name}", work)
        except Exception:
            self.preview.emit(None)
            raise
        if analysed.recording.path.absolute() not in link.places[:1]:
            with suppress(NotSavedError):  # it will be found again next time
                links.relink(project, row.uuid, analysed.recording.path)
        self._show(row, analysed, index)

    def reload(self) -> None:
        if self.row is not None and self.playback.analysed is not None:
            self.load(self.row, self.playback.index, self.playback.analysed.recording)

    def use_model(self, path: Path, device: str | None = None) -> None:
        """Switch models, now and for the next start. Stored masks are not touched."""
        playback, row, analysed, index = (
            self.playback,
            self.row,
            self.playback.analysed,
            self.playback.index,
        )
        model = ModelChoice(path, device or playback.model.device)
        self.about_to_act.emit()
        self._show(None, None)
        playback.set_model(model)
        self.preferences.set_model(path)
        self.preferences.set_look("cutoff", model.header.cutoff)
        if row is not None and analysed is not None:
            self.load(row, index, analysed.recording)

    def do(self, change: Change, *, undoable: bool = True) -> bool:
        """Apply a change. False if it was empty, or could not be saved and the user gave it up."""
        assert self.history is not None
        done = self._commit(partial(self.history.do, change)) is not None
        if not undoable:
            self.history.forget()
            self.project_changed.emit()
        return done

    def undo(self) -> None:
        if self.history is not None:
            self._go_to(self._commit(self.history.undo))

    def redo(self) -> None:
        if self.history is not None:
            self._go_to(self._commit(self.history.redo))

    def go_to(self, recording: str, index: int | None) -> None:
        row = self.project.recording(recording) if self.project else None
        if row is not None and (self.row is None or self.row.uuid != recording):
            self.load(row, index)
        elif row is not None and index is not None:
            self.playback.seek(index)

    def save_as(self) -> bool:
        assert self.project is not None
        suggestion = (
            Path.home() / f"{self.row.name if self.row else self.project.path.stem}{SUFFIX}"
        )
        path = choose_project_file(self.window, "Save the project as", suggestion)
        if path is None:
            return False
        project = self.project
        run_task(self.window, f"Saving {path.name}", lambda _: links.save_as(project, path))
        self.preferences.add_recent(path)
        self.project_changed.emit()
        return True

    def _commit(self, apply: Callable[[str], Change | None]) -> Change | None:
        while True:
            try:
                change = apply(self.preferences.reviewer)
                break
            except NotSavedError as error:
                if not self._save_elsewhere(str(error)):
                    return None
        if change is not None:
            assert self.overview is not None
            self.overview.update(change)
            self._follow_row()
            self.changed.emit(change)
        return change

    def _save_elsewhere(self, problem: str) -> bool:
        advice = "Everything before this change is safe. Save the project elsewhere to keep it too."
        while ask(self.window, f"{problem}.\n\n{advice}", "Save As…", cancel="Discard the change"):
            try:
                if self.save_as():
                    return True
            except (UserError, OSError) as error:
                problem = describe(error)
        return False

    def _go_to(self, change: Change | None) -> None:
        if change and change.recording and (change.frame is not None or self.row is None):
            self.go_to(change.recording, change.frame)

    def _follow_row(self) -> None:
        if self.project is None or self.row is None or self.playback.analysed is None:
            return
        before, after = self.row, self.project.recording(self.row.uuid)
        if after is None:
            self._show(None, None)
        elif after.field != before.field:
            self.load(after, self.playback.index, self.playback.analysed.recording)
        elif after != before:
            self.row = after
            self.recording_changed.emit()

    def _show(
        self, row: RecordingRow | None, analysed: AnalysedRecording | None, index: int = 0
    ) -> None:
        self.playback.pause()
        self._remember_position()
        self.row = row
        if self.overview is not None:
            self.overview.follow(row.uuid if row else None, row.frame_count if row else 0)
        self.playback.show_subject(analysed, index)
        self.recording_changed.emit()

    def _remember_position(self) -> None:
        if self.project is not None and self.row is not None and not self.playback.playing:
            links.remember_position(self.project, self.row.uuid, self.playback.index)


def choose_project_file(parent: QWidget, title: str, suggestion: Path) -> Path | None:
    """A name for a project. One that exists comes back only if the user agreed to replace it."""
    name, _ = QFileDialog.getSaveFileName(parent, title, str(suggestion), PROJECT_FILTER)
    if not name:
        return None
    path = Path(name)
    if path.suffix.lower() != SUFFIX:
        path = path.with_name(path.name + SUFFIX)
        if path.exists() and not ask(parent, f"{path.name} already exists.", "Replace it"):
            return None
    return path

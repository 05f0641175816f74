"""What is open, and the one way by which a change reaches the project."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path

from psygnal import Signal

from polypengine.arrays import Picture
from polypengine.errors import UserError, describe
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress
from polypstudio.editing.context import login_name
from polypstudio.editing.history import UndoStep
from polypstudio.formatting import counted
from polypstudio.jobs.model_service import ModelService
from polypstudio.jobs.unfamiliar import UnfamiliarFrames
from polypstudio.paths import sam_folder
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project import links
from polypstudio.project.automatic import is_automatic
from polypstudio.project.database import SUFFIX, NotSavedError
from polypstudio.project.overview import Overview
from polypstudio.project.policy import Reader
from polypstudio.project.procedures import procedure_of
from polypstudio.project.rows import Change, FrameRow, Mark, RecordingRow
from polypstudio.project.store import Project
from polypstudio.settings import SettingsFile
from polypstudio.workspace.commands import CommandHost
from polypstudio.workspace.interfaces import Asker, PathKind, Question, Runner, Timer
from polypstudio.workspace.opened import OpenProcedure, OpenProject, OpenRecording
from polypstudio.workspace.playback import Playback

_BOOKMARK_SECONDS = 2.0


class WorkspaceState(CommandHost):
    """The core of a `Workspace`, on which its other parts are built.

    Its coroutines, and theirs, run only as commands: pass them to `act`.
    """

    project_changed = Signal()
    """Another project is open, or its file, its history or its blind mode has changed."""
    procedure_changed = Signal()
    """Precedes `recording_changed`, unless that is only a move to another file of the procedure."""
    recording_changed = Signal()
    """Another recording is in view, or none is."""
    changed = Signal(Change)
    """A change is on disk."""
    edited = Signal(Change)
    """Follows `changed` for a new step of the history, and so not for undo, redo or `follow`."""
    travelled = Signal()
    """Follows `changed` for an undo or a redo."""
    model_changed = Signal()
    worklist_toggled = Signal()
    preview = Signal(object)
    """The first picture of a recording that is still being read, or None once that is over."""

    def __init__(
        self, model: ModelChoice, settings: SettingsFile, asker: Asker, runner: Runner
    ) -> None:
        super().__init__(asker, runner)
        self.settings = settings
        self.opened: OpenProject | None = None
        self.current: OpenRecording | None = None
        self.procedure: OpenProcedure | None = None
        """The one that `current` is a file of."""
        self.on_worklist = False
        """Whether the worklist stands in the recording's place."""
        self.service = self._service_for(model)
        self.playback = Playback(runner, settings, self.service, self.post_notice)
        self._bookmark = Timer(runner, self._remember_position)
        self.playback.frame_changed.connect(lambda: self._bookmark.start(_BOOKMARK_SECONDS))

    @property
    def model(self) -> ModelChoice:
        return self.service.model

    @property
    def reader(self) -> Reader:
        name = self.settings.values.reviewer or login_name()
        return Reader(name, self.opened is not None and self.opened.blind)

    @property
    def unfamiliar(self) -> UnfamiliarFrames | None:
        """For the recording in view, if the user has asked to see it and may."""
        return self.reader.filter(self.playback.scanner.found)

    def require_project(self) -> OpenProject:
        if self.opened is None:
            raise UserError("Open a project or a recording first.")
        return self.opened

    def require_recording(self) -> OpenRecording:
        if self.current is None:
            raise UserError("Open a recording first.")
        return self.current

    def require_procedure(self) -> OpenProcedure:
        if self.procedure is None:
            raise UserError("Open a recording first.")
        return self.procedure

    @property
    def position(self) -> int:
        """The frame in view, counted through all the files of its procedure."""
        return self.playback.index + (self.current.start if self.current else 0)

    # What is open

    async def set_project(self, open_project: Callable[[], Project] | None) -> None:
        """If the new project cannot be opened, the old one stays."""
        opened = None
        if open_project is not None:
            opened = await self.run("Opening the project", lambda _: OpenProject(open_project()))
        self.show(None)
        old, self.opened = self.opened, opened
        self.on_worklist = opened is not None and not is_automatic(opened.project)
        self.project_changed.emit()
        if old is not None:
            await self.run("Closing the project", lambda _: old.project.close())

    async def load(
        self, row: RecordingRow, index: int | None = None, recording: Recording | None = None
    ) -> None:
        """Open a recording's procedure, at ``index`` of that file or where the user left it."""
        opened, reader, model = self.require_project(), self.reader, self.model
        project, opened.wanted = opened.project, row
        rows = procedure_of(project, row).recordings
        self.show(None)

        def work(on_progress: OnProgress) -> tuple[OpenRecording, OpenProcedure]:
            current = opened.open_file(
                row, reader, model, on_progress, recording, self.post_preview
            )
            return current, OpenProcedure(
                [
                    current
                    if one.uuid == row.uuid
                    else opened.try_file(one, reader, model, on_progress)
                    for one in rows
                ]
            )

        try:
            current, procedure = await self.run(f"Opening {row.name}", work)
        except Exception:
            self.post_preview(None)
            raise
        self.show(current, links.position(project, row.uuid) if index is None else index, procedure)
        for old, file in zip(rows, procedure.files, strict=True):
            if file.row.fingerprint != old.fingerprint:
                self.project_changed.emit()
                self.notice.emit(
                    f"{old.name} has grown from {old.frame_count:,} to "
                    f"{counted(file.row.frame_count, 'frame')}. "
                    "Its earlier frames are the same, and keep their labels."
                )

    def post_preview(self, picture: Picture | None) -> None:
        self.runner.post(partial(self.preview.emit, picture))

    async def reload(self) -> None:
        if (current := self.current) is not None:
            await self.load(current.row, self.playback.index, current.recording)

    def show_worklist(self, shown: bool) -> None:
        if shown != self.on_worklist:
            if shown and self.current is not None:
                self.playback.seek(self.playback.index)  # this stops it, and puts the sheet away
            self.on_worklist = shown
            self.worklist_toggled.emit()

    async def go_to(self, recording: str, index: int | None) -> None:
        self.show_worklist(False)
        project = self.require_project().project
        file = self.procedure.file(recording) if self.procedure else None
        if file is not None and file is self.current:
            if index is not None:
                self.playback.seek(index)
        elif isinstance(file, OpenRecording):
            self.show(file, links.position(project, recording) if index is None else index)
        elif row := project.recording(recording):
            await self.load(row, index)

    def show(
        self, current: OpenRecording | None, index: int = 0, procedure: OpenProcedure | None = None
    ) -> None:
        """Bring a file into view. Unless a ``procedure`` is given, it is one of the open one."""
        self.playback.pause()
        self._remember_position()
        before, self.current = self.procedure, current
        self.procedure = (procedure or before) if current else None
        if current is None:
            self.playback.show(None)
        else:
            self.require_project().wanted = current.row
            _, *others = self.require_procedure().starting_with(current)
            self.playback.show(current.analysed, index, [file.analysed for file in others])
        if self.procedure is not before:
            self.procedure_changed.emit()
        self.recording_changed.emit()
        self.playback.frame_changed.emit()

    async def set_blind(self, blind: bool) -> None:
        """Blind mode is kept with the project, so that reopening it shows no prediction."""
        opened = self.require_project()
        if opened.without_model and not blind:
            raise UserError("This reading copy was made to be read without the model's help.")
        await self.refresh_overview(replace(self.reader, blind=blind))
        opened.blind = blind
        opened.project.remember("blind", str(int(blind)))
        self.project_changed.emit()

    async def refresh_overview(self, reader: Reader) -> None:
        if (procedure := self.procedure) is not None:
            work = partial(procedure.read_overviews, reader)
            procedure.use_overviews(await self.run("Reading the labels", lambda _: work()))

    async def use_model(self, model: ModelChoice) -> None:
        """Switch to another model, device or mode. Stored masks are not touched."""
        current, index = self.current, self.playback.index
        self.show(None)
        self.service = self._service_for(model)
        self.playback.use_service(self.service)
        self.model_changed.emit()
        if current is not None:
            await self.load(current.row, index, current.recording)

    # Changes

    async def do(self, change: Change) -> bool:
        """Apply a change. False if it was empty, or could not be saved and the user gave it up."""
        if not change.row_changes:
            return False
        self._require_same_file(change)
        if saved := await self._save(change, partial(self.require_project().history.do, change)):
            self.edited.emit(change)
        return saved

    async def follow(self, cause: UndoStep, change: Change) -> bool:
        """Apply a change that follows from an earlier step, so that one undo takes back both."""
        if not change.row_changes:
            return False
        self._require_same_file(change)
        history = self.require_project().history
        return await self._save(change, partial(history.extend, cause, change))

    async def undo(self) -> None:
        history = self.require_project().history
        await self._travel(history.next_undo, history.undo)

    async def redo(self) -> None:
        history = self.require_project().history
        await self._travel(history.next_redo, history.redo)

    async def save_as(self) -> bool:
        project = self.require_project().project
        name = self.current.row.name if self.current else project.path.stem
        suggestion = Path.home() / f"{name}{SUFFIX}"
        path = await self.choose_path(PathKind.NEW_PROJECT, "Save the project as", suggestion)
        if path is None:
            return False
        await self.run(f"Saving {path.name}", lambda _: links.save_as(project, path))
        self.settings.add_recent(path)
        self.project_changed.emit()
        return True

    async def become_writer(self) -> None:
        """Take over a read-only project, if the copy of the program that held it has closed."""
        if (opened := self.opened) and opened.project.become_writer():
            opened.checked_counts = opened.project.checked_counts()  # that copy may have edited
            await self.refresh_overview(self.reader)
            self.project_changed.emit()

    async def _travel(self, step: Change | None, apply: Callable[[str], Change | None]) -> None:
        """Undo or redo a step, and show the frame that it changed."""
        saved = step is not None and await self._save(step, apply)
        if step is None or not saved:
            return
        self.travelled.emit()
        on_sheet = self.playback.covered and step.recording == self.require_recording().row.uuid
        if step.recording and not on_sheet and (step.frame is not None or self.current is None):
            await self.go_to(step.recording, step.frame)

    def _require_same_file(self, change: Change) -> None:
        """No label is stored for a file that has been replaced since it was opened."""
        file = (self.procedure and self.procedure.file(change.recording)) or self.current
        if isinstance(file, OpenRecording) and (change.is_large or change.kinds & {FrameRow, Mark}):
            with file.recording.reader() as reader:
                reader.require_unchanged(change.frame or 0)

    async def _save(self, step: Change, apply: Callable[[str], Change | None]) -> bool:
        opened, procedure, reader = self.require_project(), self.procedure, self.reader
        await self.become_writer()

        def save_large(_: OnProgress) -> tuple[Change | None, list[Overview]]:
            if (change := apply(reader.name)) and FrameRow in change.kinds:
                opened.checked_counts = opened.project.checked_counts()
            return change, procedure.read_overviews(reader) if procedure else []

        while True:
            try:
                if step.is_large:
                    change, overviews = await self.run("Saving", save_large)
                    if procedure:
                        procedure.use_overviews(overviews)
                elif change := apply(reader.name):
                    opened.count(change)
                    if procedure:
                        procedure.update(change)
                break
            except NotSavedError as error:
                if not await self._offer_save_as(str(error)):
                    return False
        if change is None:
            return False
        try:
            if RecordingRow in change.kinds:
                opened.check_splits()
                if procedure:
                    await self._follow_recordings(procedure)
        finally:  # the change is on disk, even if its procedure could not be opened again
            self.changed.emit(change)
        return True

    async def _offer_save_as(self, problem: str) -> bool:
        advice = "Everything before this change is safe. Save the project elsewhere to keep it too."
        while await self.ask(
            Question(f"{problem}.\n\n{advice}", {True: "Save As…"}, "Discard the change")
        ):
            try:
                if await self.save_as():
                    return True
            except (UserError, OSError) as error:
                problem = describe(error)
        return False

    async def _follow_recordings(self, procedure: OpenProcedure) -> None:
        """The procedure is opened again if it has other files now, or they have other frames."""
        current = self.require_recording()
        if (after := current.project.recording(current.row.uuid)) is None:
            self.show(None)
            return
        rows = procedure_of(current.project, after).recordings
        shape = attrgetter("uuid", "field", "frame_count")
        if [shape(row) for row in rows] != [shape(file.row) for file in procedure.files]:
            await self.load(after, self.playback.index, current.recording)
        else:
            for file, row in zip(procedure.files, rows, strict=True):
                file.row = row

    def _service_for(self, model: ModelChoice) -> ModelService:
        self.settings.update_overlay(cutoff=model.header.cutoff)
        folders = self.settings.values.sam, sam_folder()
        sam = next((folder for folder in folders if folder and folder.is_dir()), None)

        def notify(text: str) -> None:
            in_use = service, service.sam_folder
            self.post_notice(text, lambda: (self.service, self.service.sam_folder) == in_use)

        service = ModelService(model, notify, sam)
        return service

    def _remember_position(self) -> None:
        if self.current is not None and not self.playback.playing:
            current = self.current
            links.remember_position(current.project, current.row.uuid, self.playback.index)

"""Opening projects and recordings, and managing a project's recordings."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from pathlib import Path

from polypengine.errors import InputError, describe
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress
from polypengine.shipped import DEMO_POLYP_FRAME
from polypstudio.editing import recordings
from polypstudio.project import automatic, links
from polypstudio.project.clocks import keep_clock
from polypstudio.project.database import SUFFIX, NotSavedError, is_project_path
from polypstudio.project.names import unique_name
from polypstudio.project.opening import is_demo, known_row, open_indexed, row_for
from polypstudio.project.rows import Change, RecordingRow, RowChange
from polypstudio.project.store import Project
from polypstudio.workspace.folders.data_sets import open_data_set
from polypstudio.workspace.folders.videos import recordings_in, videos_in
from polypstudio.workspace.interfaces import PathKind, Question
from polypstudio.workspace.state import WorkspaceState

_FAILURES_LISTED = 10


class MissingProjectAnswer(Enum):
    """What to do when the project that Save As made is no longer where it was."""

    FIND_IT = auto()
    USE_OLDER_COPY = auto()


class Opening:
    """The commands that decide which project is open, and which recordings it holds."""

    def __init__(
        self, state: WorkspaceState, on_added: Callable[[Sequence[str]], Awaitable[None]]
    ) -> None:
        """``on_added`` is given the UUIDs of the recordings that have just joined the project."""
        self._state, self._on_added = state, on_added

    @property
    def last_folder(self) -> Path:
        return next((path.parent for path in self._state.settings.values.recent), Path.home())

    async def open(self, path: Path) -> None:
        """Open a project, a recording or a folder. What was open stays open if this fails."""
        if is_project_path(path) and not path.is_dir():
            await self._open_project(path)
        elif videos_in(path):
            found = await self._recordings_in([path])
            if await self._open_bare(found[0]) and found != [path]:
                await self.add(found)
        elif not await open_data_set(self._state, path, self._automatic_project):
            await self._open_bare(path)

    async def dropped(self, paths: Sequence[Path]) -> None:
        """Recordings join a project that the user has named; otherwise they open."""
        opened = self._state.opened
        if opened is None or automatic.is_automatic(opened.project) or is_project_path(paths[0]):
            first, *paths = await self._recordings_in(paths)
            if is_project_path(first) or (first.is_dir() and not paths and not videos_in(first)):
                await self.open(first)
            elif not await self._open_bare(first):
                return
        if paths:
            await self.add(paths)

    async def new_project(self) -> None:
        suggestion = Path.home() / f"study{SUFFIX}"
        if path := await self._state.choose_path(PathKind.NEW_PROJECT, "New study", suggestion):
            if path.exists():
                raise InputError(path, "a new project never replaces a file; choose another name")
            await self._state.set_project(partial(Project.create, path))
            self._state.settings.add_recent(path)

    async def add(self, paths: Sequence[Path]) -> None:
        """A file that cannot be read is reported, and the others are added."""
        state, project = self._state, self._state.require_project().project
        paths = [path for path in paths if videos_in(path) or not await open_data_set(state, path)]
        before = project.recordings()

        def work(on_progress: OnProgress) -> tuple[dict[RecordingRow, Recording], list[str]]:
            found: dict[RecordingRow, Recording] = {}
            failures = []
            for done, file in enumerate(files := recordings_in(paths, before)):
                report = partial(_report, on_progress, Progress(file.name, done, len(files)))
                report()
                try:
                    with open_indexed(file, on_progress=report) as recording:
                        found.setdefault(row_for(recording, [*before, *found]), recording)
                except (InputError, OSError) as error:
                    failures.append(describe(error))
            return found, failures

        found, failures = await state.run("Adding recordings", work)
        new = tuple(RowChange(None, row) for row in found if row not in before)
        if found and (not new or await state.do(Change("add recordings", new))):
            await state.run("Adding recordings", lambda _: _keep_places(project, found))
            if state.on_worklist:
                await state.load(next(iter(found)))
            else:
                await state.go_to(next(iter(found)).uuid, None)
            await self._on_added([row.uuid for row in found if row not in before])
        if failures:
            lines, more = failures[:_FAILURES_LISTED], len(failures) - _FAILURES_LISTED
            lines += [f"…and {more} more."] if more > 0 else []
            state.asker.tell("\n".join(["These were not added:", *lines]))

    async def locate(self) -> None:
        state, opened = self._state, self._state.require_project()
        title = "The folder that the recordings are now in"
        if (folder := await state.choose_path(PathKind.FOLDER, title, self.last_folder)) is None:
            return
        rows = opened.project.recordings()
        found = await state.run("Looking for recordings", partial(links.search, folder, rows))
        if not found:
            raise InputError(folder, "none of the project's recordings is in this folder")
        for uuid, path in found.items():
            with suppress(NotSavedError):  # a read-only view can still use it for now
                links.relink(opened.project, uuid, path)
        opened.found |= found
        if state.current is None and opened.wanted is not None:
            await state.go_to(opened.wanted.uuid, None)
        elif state.procedure and len(state.procedure.readable) < len(state.procedure.files):
            await state.reload()
        state.notice.emit(f"Recordings found: {len(found):,} of the project's {len(rows):,}.")

    async def remove(self) -> None:
        opened = self._state.require_project()
        if row := opened.wanted and opened.project.recording(opened.wanted.uuid):
            text = f"Remove {row.name}, its masks and its lesions? The file is not touched."
            if await self._state.ask(Question(text, {True: "Remove"})):
                work = partial(recordings.remove, opened.project, row)
                await self._state.do(await self._state.run("Removing", lambda _: work()))

    async def _recordings_in(self, paths: Sequence[Path]) -> list[Path]:
        return await self._state.run("Opening", lambda _: recordings_in(paths))

    async def _use_project(self, path: Path, *, create: bool = False) -> Project:
        """A project that is open read-only is opened again, as it may be writable by now."""
        opened = self._state.opened
        is_open = opened and all(p.exists() for p in (path, opened.project.path))
        if opened and is_open and path.samefile(opened.project.path):
            if not opened.project.read_only:
                return opened.project
            await self._state.set_project(None)
        opener = Project.create if create and not path.exists() else Project.open
        await self._state.set_project(partial(opener, path))
        return self._state.require_project().project

    async def _open_project(self, path: Path) -> None:
        state, project = self._state, await self._use_project(path)
        state.settings.add_recent(path)
        last = project.recording(project.setting("recording") or "")
        row = last or next(iter(project.recordings()), None)
        if row is not None and state.current is None:
            try:
                await state.load(row)
            except links.MissingRecordingError as error:
                text = f"{error}. Its masks are safe in the project."
                if await state.ask(Question(text, {True: "Find it…"}, "Later")):
                    await self.locate()

    async def _open_bare(self, path: Path) -> bool:
        """Open a recording in the project that its content leads to. False if the user gave up."""
        state = self._state
        # With a recording in view, a preview would pass for one of its frames.
        preview = state.post_preview if state.current is None else None

        def work(on_progress: OnProgress) -> tuple[Recording, RecordingRow, automatic.Place]:
            with open_indexed(path, on_first_picture=preview, on_progress=on_progress) as recording:
                new = row_for(recording, [])
            return recording, new, automatic.place_for(path, new)

        try:
            recording, new, place = await state.run(f"Opening {path.name}", work)
            if (project_path := await self._confirmed(place, path)) is None:
                return False
            project = await self._use_project(project_path, create=True)
            known = project.recordings()
            row, start = known_row(path, new.fingerprint, known), None
            if row is None:
                row = replace(new, name=unique_name(new.name, (other.name for other in known)))
                if not await state.do(Change("add a recording", (RowChange(None, row),), row.uuid)):
                    return False
                if not known:  # undoing it would leave a project with nothing in it
                    state.require_project().history.forget()
                start = DEMO_POLYP_FRAME if is_demo(row) else 0
            if not is_demo(row):
                state.settings.add_recent(path)
            state.show_worklist(False)
            await state.load(
                row, start, recording if recording.stills == bool(row.stills) else None
            )
        finally:
            state.post_preview(None)
        return True

    async def _automatic_project(self, path: Path, row: RecordingRow) -> Project | None:
        place = await self._state.run("Opening", lambda _: automatic.place_for(path, row))
        found = await self._confirmed(place, path)
        return await self._use_project(found, create=True) if found else None

    async def _confirmed(self, place: automatic.Place, recording: Path) -> Path | None:
        """The project to open. If Save As led to one that has gone, the user says where it went."""
        if place.missing_successor is None:
            return place.path
        text = (
            f"Your work on {recording.name} was saved as {place.missing_successor}, which is no "
            "longer there. The copy from before that is here, but lacks everything done since."
        )
        answers = {
            MissingProjectAnswer.FIND_IT: "Find the project…",
            MissingProjectAnswer.USE_OLDER_COPY: "Use the older copy",
        }
        answer, found = await self._state.ask(Question(text, answers)), None
        if answer == MissingProjectAnswer.FIND_IT:
            title, folder = "Where is the project now?", place.missing_successor.parent
            found = await self._state.choose_path(PathKind.PROJECT, title, folder)
        if answer is None or (answer == MissingProjectAnswer.FIND_IT and found is None):
            return None
        await self._state.run("Opening", lambda _: automatic.set_successor(place.path, found))
        return found or place.path


def _keep_places(project: Project, found: dict[RecordingRow, Recording]) -> None:
    """Store the files' paths and clocks, so that the worklist need not open them again."""
    for row, recording in found.items():
        links.relink(project, row.uuid, recording.path)
        if (len(recording), recording.decoding) == (row.frame_count, row.decoding):
            keep_clock(project, row, recording)


def _report(on_progress: OnProgress, progress: Progress, *_: Progress) -> None:
    on_progress(progress)

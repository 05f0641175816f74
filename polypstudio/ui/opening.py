"""Opening projects and recordings, and managing a project's recordings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog

from polypengine.errors import InputError, describe
from polypengine.media.images import list_images, natural_order
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from polypstudio.editing import recordings
from polypstudio.project import automatic, links
from polypstudio.project.database import SUFFIX, NotSavedError, is_project_path
from polypstudio.project.names import unique_name
from polypstudio.project.opening import is_demo, open_indexed, row_for
from polypstudio.project.rows import Change, RecordingRow, RowChange
from polypstudio.project.store import Project
from polypstudio.ui.dialogs import ask, run_task, tell
from polypstudio.ui.workspace import PROJECT_FILTER, Workspace, choose_project_file

_VIDEO_SUFFIXES = (
    "mp4",
    "m4v",
    "mov",
    "mkv",
    "avi",
    "mpg",
    "mpeg",
    "ts",
    "mts",
    "m2ts",
    "wmv",
    "webm",
    "mxf",
    "dcm",
)
_PATTERNS = " ".join(f"*.{suffix}" for suffix in _VIDEO_SUFFIXES)


class Opening:
    def __init__(self, workspace: Workspace) -> None:
        self._space, self._window = workspace, workspace.window

    # Asking

    def choose_file(self) -> None:
        filters = (
            f"Recordings and projects ({_PATTERNS} *{SUFFIX});;{PROJECT_FILTER};;All files (*)"
        )
        if name := QFileDialog.getOpenFileName(self._window, "Open", self._last_folder(), filters)[
            0
        ]:
            self.open(Path(name))

    def choose_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self._window, "Open a folder of images", self._last_folder()
        ):
            self.open(Path(name))

    def choose_additions(self) -> None:
        filters = f"Recordings ({_PATTERNS});;All files (*)"
        if names := QFileDialog.getOpenFileNames(
            self._window, "Add recordings", self._last_folder(), filters
        )[0]:
            self.add([Path(name) for name in names])

    def choose_folder_to_add(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self._window, "Add a folder of images or videos", self._last_folder()
        ):
            self.add([Path(name)])

    def new_project(self) -> None:
        if path := choose_project_file(self._window, "New project", Path.home() / f"study{SUFFIX}"):
            if path.exists():
                raise InputError(path, "a new project never replaces a file; choose another name")
            self._space.set_project(Project.create(path))
            self._space.preferences.add_recent(path)

    def dropped(self, paths: Sequence[Path]) -> None:
        """Recordings join a project that the user has named; otherwise they open."""
        project = self._space.project
        if project is None or automatic.is_automatic(project) or is_project_path(paths[0]):
            paths = [file for path in paths for file in _videos_in(path) or [path]]
            self.open(paths[0])
            paths = paths[1:]
        if paths:
            self.add(paths)

    # Opening

    def open_demo(self) -> None:
        self.open(resource(DEMO))

    def open(self, path: Path) -> None:
        """What was open stays open if this fails."""
        if is_project_path(path) and not path.is_dir():
            self._open_project(path)
        elif videos := _videos_in(path):
            self._open_bare(videos[0])
            self.add(videos)
        else:
            self._open_bare(path)

    def _open_project(self, path: Path) -> None:
        space = self._space
        if not (
            space.project
            and path.exists()
            and space.project.path.exists()
            and path.samefile(space.project.path)
        ):
            space.set_project(
                run_task(self._window, f"Opening {path.name}", lambda _: Project.open(path))
            )
        space.preferences.add_recent(path)
        assert space.project is not None
        last = space.project.recording(space.project.setting("recording") or "")
        row = last or next(iter(space.project.recordings()), None)
        if row is not None and space.row is None:
            try:
                space.load(row)
            except links.MissingRecordingError as error:
                if ask(
                    self._window,
                    f"{error}. Its masks are safe in the project.",
                    "Find it…",
                    cancel="Later",
                ):
                    self.locate()

    def _open_bare(self, path: Path) -> None:
        space = self._space

        def work(on_progress: OnProgress) -> tuple[Recording, RecordingRow]:
            # With a recording in view, a preview would pass for one of its frames.
            preview = space.preview.emit if space.row is None else None
            with open_indexed(path, on_first_picture=preview, on_progress=on_progress) as recording:
                return recording, row_for(recording, [])

        try:
            recording, new = run_task(self._window, f"Opening {path.name}", work)
            place = automatic.path_for(path, new.fingerprint)
            if space.project is None or space.project.path != place:
                space.set_project(Project.open(place) if place.exists() else Project.create(place))
        except Exception:
            space.preview.emit(None)
            raise
        assert space.project is not None
        known = space.project.recordings()
        row = next((row for row in known if row.fingerprint == new.fingerprint), None)
        start = None
        if row is None:
            row = replace(new, name=unique_name(new.name, (other.name for other in known)))
            if not space.do(
                Change("add a recording", (RowChange(None, row),), row.uuid), undoable=bool(known)
            ):
                return
            start = DEMO_POLYP_FRAME if is_demo(row) else 0
        if not is_demo(row):
            space.preferences.add_recent(path)
        space.load(row, start, recording if recording.stills == bool(row.stills) else None)

    # The project's recordings

    def add(self, paths: Sequence[Path]) -> None:
        """A file that cannot be read is reported, and the others are added."""
        project = self._space.project
        assert project is not None
        before = project.recordings()

        def work(on_progress: OnProgress) -> tuple[dict[RecordingRow, Path], list[str]]:
            found: dict[RecordingRow, Path] = {}
            failures = []
            files = [file for path in paths for file in _videos_in(path) or [path]]
            for done, file in enumerate(files):
                report = partial(_report, on_progress, Progress(file.name, done, len(files)))
                report()
                try:
                    with open_indexed(file, on_progress=report) as recording:
                        found.setdefault(row_for(recording, [*before, *found]), file)
                except (InputError, OSError) as error:
                    failures.append(describe(error))
            return found, failures

        found, failures = run_task(self._window, "Adding recordings", work)
        row_changes = tuple(RowChange(None, row) for row in found if row not in before)
        if found and (not row_changes or self._space.do(Change("add recordings", row_changes))):
            for row, path in found.items():
                links.relink(project, row.uuid, path)
            self._space.go_to(next(iter(found)).uuid, None)
        if failures:
            more = [f"…and {len(failures) - 10} more."] if len(failures) > 10 else []
            tell(self._window, "\n".join(["These were not added:", *failures[:10], *more]))

    def locate(self) -> None:
        project = self._space.project
        name = QFileDialog.getExistingDirectory(
            self._window, "The folder that the recordings are now in", self._last_folder()
        )
        if project is None or not name:
            return
        rows = project.recordings()
        found = run_task(
            self._window, "Looking for recordings", partial(links.search, Path(name), rows)
        )
        if not found:
            raise InputError(name, "none of the project's recordings is in this folder")
        for uuid, path in found.items():
            with suppress(NotSavedError):  # a read-only view can still use it for now
                links.relink(project, uuid, path)
        self._space.found |= found
        if self._space.row is None and self._space.wanted is not None:
            self._space.load(self._space.wanted)
        self._space.playback.notice.emit(
            f"Found {len(found)} of the project's {len(rows)} recordings."
        )

    def remove(self) -> None:
        project, row = self._space.project, self._space.row or self._space.wanted
        if project is None or row is None or (row := project.recording(row.uuid)) is None:
            return
        question = f"Remove {row.name}, its masks and its lesions? The file is not touched."
        if ask(self._window, question, "Remove"):
            self._space.do(recordings.remove(project, row))

    def _last_folder(self) -> str:
        return str(next((path.parent for path in self._space.preferences.recent()), Path.home()))


def _report(on_progress: OnProgress, progress: Progress, *_: Progress) -> None:
    on_progress(progress)


def _videos_in(path: Path) -> list[Path]:
    """A folder's videos, unless they are strays in a folder of images."""
    if not path.is_dir():
        return []
    videos = [
        p for p in path.iterdir() if p.suffix[1:].lower() in _VIDEO_SUFFIXES and p.name[0] != "."
    ]
    return natural_order(videos) if len(videos) >= len(list_images(path)) / 20 else []

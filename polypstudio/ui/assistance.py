"""The commands that put a model to longer work: propagation, analysing all, SAM, and the report."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QFileDialog

from polypengine.assist.sam_files import MEGABYTES, check_sam, download_sam
from polypengine.files import written_aside
from polypengine.progress import OnProgress
from polypstudio.editing.propagation import propagate_lesions
from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.paths import sam_folder
from polypstudio.project import links
from polypstudio.project.rows import Change, FrameRow, MaskRow, RecordingRow
from polypstudio.ui.dialogs import run_task
from polypstudio.ui.review import Review


class Assistance(QObject):
    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self._review, self._space, self._playback = review, review.workspace, review.playback
        self._space.project_changed.connect(self._plan_backlog)
        self._playback.model_changed.connect(self._plan_backlog)
        self._space.changed.connect(self._follow_recordings)
        self._playback.status_changed.connect(self._end_backlog)

    def propagate(self, *steps: int) -> None:
        playback, context = self._playback, self._review.context()
        playback.pause()
        if self._has_just_left_approved_frame():
            playback.step(-1)
        assert playback.analysed is not None
        analysed, index, within = playback.analysed, playback.index, self._review.stretch
        with_sam = self._space.preferences.sam_tracker

        def work(on_progress: OnProgress) -> Change:
            track = partial(playback.assistant.track, analysed, with_sam, on_progress)
            return playback.assistant.run(
                partial(
                    propagate_lesions,
                    context,
                    index,
                    steps,
                    track,
                    playback.model.fingerprint,
                    within,
                )
            ).result()

        with playback.analyser.resting():
            change = run_task(self._space.window, "Propagating until the lesion has gone", work)
        if self._space.do(change) or not change.row_changes:
            frames = {
                row.frame
                for row_change in change.row_changes
                for row in row_change
                if isinstance(row, FrameRow | MaskRow)
            }
            self._review.hint.emit(f"Frames changed by propagation: {len(frames):,}")

    def _has_just_left_approved_frame(self) -> bool:
        """Approving steps on, but it is the approved frame that the user means to carry."""
        context, index = self._review.context(), self._playback.index
        last = self._space.history.next_undo if self._space.history else None
        here = context.project.frame(context.row.uuid, index)
        return (
            last is not None
            and (last.tool, last.recording, last.frame) == ("approve", context.row.uuid, index - 1)
            and not (here and here.state.checked)
        )

    def toggle_analyse_all(self) -> None:
        """The wish is kept in the project, so that it carries on after a restart."""
        assert self._space.project is not None
        wanted = self._playback.backlog is None
        self._space.project.remember("analyse_all", str(int(wanted)))
        self._start_backlog(wanted)

    def download_sam(self) -> None:
        run_task(
            self._space.window,
            f"Downloading SAM 2.1 tiny ({MEGABYTES} MB) from huggingface.co",
            lambda _: download_sam(sam_folder()),
        )
        self._use_sam(sam_folder())

    def choose_sam(self) -> None:
        if name := QFileDialog.getExistingDirectory(
            self._space.window, "The folder with SAM 2.1 tiny"
        ):
            check_sam(Path(name))
            self._use_sam(Path(name))

    def write_report(self) -> None:
        from polypstudio.exchange.report import render_report

        context, playback, cutoff = (
            self._review.context(),
            self._playback,
            self._space.preferences.look.cutoff,
        )
        suggestion = str(Path.home() / f"{context.row.name}.html")
        name = QFileDialog.getSaveFileName(
            self._space.window, "Save the report", suggestion, "Web pages (*.html)"
        )[0]
        if not name or (analysed := playback.analysed) is None:
            return

        def work(_: OnProgress) -> None:
            with analysed.recording.reader() as reader, written_aside(Path(name)) as scratch:
                page = render_report(
                    context.project,
                    context.row,
                    reader,
                    analysed.cache.summary,
                    playback.model.title,
                    cutoff,
                )
                scratch.write_text(page, encoding="utf-8")

        run_task(self._space.window, "Writing the report", work)
        self._review.hint.emit(f"Wrote {name}")

    def _use_sam(self, folder: Path) -> None:
        self._space.preferences.store.setValue("sam", str(folder))
        self._playback.assistant.sam_folder = folder
        self._playback.notice.emit("Clicks and boxes now use SAM.")

    def _plan_backlog(self) -> None:
        project = self._space.project
        self._start_backlog(project is not None and project.setting("analyse_all") == "1")

    def _follow_recordings(self, change: Change) -> None:
        if self._playback.backlog and change.touches(RecordingRow):
            self._start_backlog(True)

    def _start_backlog(self, wanted: bool) -> None:
        project, playback, backlog = self._space.project, self._playback, None
        if wanted and project is not None:
            everything = [links.link(project, row) for row in project.recordings()]
            backlog = AnalysisQueue(everything, playback.model, playback.notice.emit)
        playback.set_backlog(backlog)

    def _end_backlog(self) -> None:
        if self._playback.backlog and self._playback.backlog.finished and self._space.project:
            self._space.project.remember("analyse_all", "0")
            self._playback.set_backlog(None)
            self._playback.notice.emit("Analyse all has finished.")

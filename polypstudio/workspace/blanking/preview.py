"""Searches the recordings for lettering in the background, and shows their blanked frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from psygnal import Signal

from polypengine.arrays import Picture
from polypengine.lettering import boxes
from polypengine.masks.packing import unpack
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypstudio.exchange.blanking import (
    Blanker,
    Blanking,
    RecordingSearch,
    blanked_lettering,
    search_recording,
)
from polypstudio.exchange.options import ExportOptions
from polypstudio.jobs.worker import Cancelled, Job, Worker
from polypstudio.log import explain
from polypstudio.project.opening import open_project_recording
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project
from polypstudio.workspace.blanking.review import BlankingReview
from polypstudio.workspace.interfaces import Runner

_Result = TypeVar("_Result")


class BlankedFrame(NamedTuple):
    """One frame, and what the export is certain to blank in it."""

    recording: str
    frame: int
    picture: Picture
    blanking: Blanking
    covered_frames: int
    """How many of the recording's exported frames have part of a stored mask in a blanked area."""


class _Searched(NamedTuple):
    row: RecordingRow
    recording: Recording
    search: RecordingSearch


class BlankingPreview:
    """Feeds a `BlankingReview` with searches and frames. Call `stop` when it is done with."""

    changed = Signal()

    def __init__(self, project: Project, runner: Runner, on_error: Callable[[str], None]) -> None:
        """``on_error`` hears of each problem once, however many recordings or frames have it."""
        self.review = BlankingReview(project)
        self.selected: str | None = None
        self.place = 0
        """Which of the selected recording's exported frames is wanted."""
        self.shown: BlankedFrame | None = None
        self._project, self._runner, self._on_error = project, runner, on_error
        self._searched: dict[str, _Searched] = {}
        self._covered: LRUCache[tuple[RecordingRow, bytes], int] = LRUCache(32)
        self._searching = self._stopped = False
        # Errors are taken from the jobs, which know the recording that they belong to.
        self._searcher = Worker("lettering", lambda _: None)
        self._reader = Worker("blanked frames", lambda _: None)

    @property
    def searches(self) -> dict[str, RecordingSearch]:
        return {uuid: searched.search for uuid, searched in self._searched.items()}

    def choose(self, options: ExportOptions) -> None:
        self.review.choose(options)
        recordings = self.review.recordings
        if self.selected in recordings:
            self.select(self.selected, self.place)
        else:
            self.select(next(iter(recordings), None))

    def select(self, uuid: str | None, place: int = 0) -> None:
        if uuid != self.selected:
            self.shown = None
        self.selected = uuid
        self.place = min(place, len(self.review.frames[uuid]) - 1) if uuid else 0
        self._search_next()
        self.refresh()

    def refresh(self) -> None:
        """Show the frame again, as after a change to its areas."""
        uuid = self.selected
        if uuid in self._searched and uuid not in self.review.errors:
            stored, searched = self.review.row(uuid), self._searched[uuid]
            row = replace(
                searched.row, hidden_areas=stored.hidden_areas, kept_areas=stored.kept_areas
            )
            frames = self.review.frames[uuid]
            work = partial(self._read, searched._replace(row=row), frames, self.place)
            self._submit(self._reader, uuid, work, self._show)
        self.changed.emit()

    def tick(self, ticked: bool) -> None:
        """For the layout in view. A tick moves on to the next layout that has none."""
        assert self.selected is not None
        review = self.review
        review.tick(review.layout_of(self.selected), ticked)
        waiting = [layout for layout in review.layouts if not review.is_ticked(layout)]
        if ticked and waiting and self.selected not in waiting[0]:
            self.select(waiting[0][0])
        self.changed.emit()

    def stop(self) -> None:
        self._stopped = True
        self.changed.disconnect()
        self._searcher.stop()
        self._reader.stop()

    def _search_next(self) -> None:
        """The recording in view goes first."""
        review = self.review
        done = review.searched | review.errors.keys()
        waiting = [uuid for uuid in review.recordings if uuid not in done]
        if waiting and not self._searching:
            uuid = self.selected if self.selected in waiting else waiting[0]
            self._searching = True
            work = partial(self._search, review.row(uuid))
            self._submit(self._searcher, uuid, work, self._add_search)

    def _submit(
        self,
        worker: Worker,
        uuid: str,
        work: Callable[[Job[Any]], _Result],
        take: Callable[[_Result], None],
    ) -> None:
        def finish(job: Job[_Result]) -> None:
            error = job.exception()
            if self._stopped or isinstance(error, Cancelled):
                return
            self._searching &= worker is not self._searcher
            if error is None:
                take(job.result())
            elif uuid not in self.review.errors:
                self._fail(uuid, error)
            self._search_next()
            self.changed.emit()

        job = worker.submit(work)
        job.add_done_callback(lambda _: self._runner.post(partial(finish, job)))

    def _fail(self, uuid: str, error: BaseException) -> None:
        problem = explain(error)
        news = problem not in self.review.errors.values()
        self.review.errors[uuid] = problem
        if uuid == self.selected:
            self.shown = None
        if news:
            self._on_error(problem)

    def _add_search(self, searched: _Searched) -> None:
        self._searched[searched.row.uuid] = searched
        self.review.searched.add(searched.row.uuid)
        if searched.row.uuid == self.selected:
            self.refresh()

    def _show(self, frame: BlankedFrame) -> None:
        if frame.recording == self.selected:
            self.shown = frame
            self.review.seen.add(frame.recording)

    # On the workers' threads

    def _search(self, stored: RecordingRow, job: Job[Any]) -> _Searched:
        row, recording = open_project_recording(self._project, stored, job.report)
        with recording:
            return _Searched(row, recording, search_recording(row, recording, job.report))

    def _read(
        self, searched: _Searched, frames: NDArray[np.int64], place: int, job: Job[Any]
    ) -> BlankedFrame:
        row, recording, search = searched
        with recording:
            picture = recording.read(int(frames[place]))
        blanking = Blanker(row, recording, search, 1).certain(picture)
        if (key := (row, frames.tobytes())) not in self._covered:
            areas = [*blanked_lettering(row, search.lettering), *row.hidden]
            self._covered[key] = len(
                _covered_frames(self._project, row, areas) & set(frames.tolist())
            )
        return BlankedFrame(row.uuid, int(frames[place]), picture, blanking, self._covered[key])


def _covered_frames(project: Project, row: RecordingRow, areas: Sequence[Box]) -> set[int]:
    covered = set()
    for mask in project.mask_rows_within(row.uuid, range(row.frame_count)) if areas else ():
        bounds = Box(mask.x, mask.y, mask.width, mask.height)
        if near := [area for area in areas if boxes.area(boxes.intersection(bounds, area))]:
            pixels = unpack(mask.packed, (mask.x + mask.width, mask.y + mask.height))
            if any(area.crop(pixels).any() for area in near):
                covered.add(mask.frame)
    return covered

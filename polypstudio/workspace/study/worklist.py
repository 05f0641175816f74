"""Keeps the worklist up to date while it is shown, and carries out what is done in it."""

import csv
import io
from collections.abc import Sequence
from functools import partial
from time import monotonic

from psygnal import Signal

from polypengine.errors import UserError
from polypstudio.editing import procedures
from polypstudio.formatting import counted
from polypstudio.jobs.worker import Job, Worker
from polypstudio.log import explain
from polypstudio.project.procedures import Procedure, all_procedures, procedure_of
from polypstudio.project.rows import Change, Mark, RecordingRow
from polypstudio.study.analysis import Status, status_of
from polypstudio.study.grouping import Group, propose_groups
from polypstudio.study.worklist import Column, Worklist
from polypstudio.workspace.interfaces import Question, Timer
from polypstudio.workspace.opened import OpenProject
from polypstudio.workspace.state import WorkspaceState

_REFRESH_SECONDS = 5.0
_BATCH_SECONDS = 0.25


class LiveWorklist:
    """The worklist of the open project, with each recording's analysis as it is looked up."""

    changed = Signal()
    statuses_changed = Signal()
    groups_proposed = Signal(list)
    """Files that may be parts of one procedure, for the user to confirm."""

    def __init__(self, state: WorkspaceState) -> None:
        self._state, self._opened = state, state.opened
        self.table: Worklist | None = None
        """None while the worklist is not shown."""
        self.statuses: dict[str, Status] = {}
        self._worker = Worker("worklist", self._failed)
        self._job: Job[None] | None = None
        self._timer = Timer(state.runner, self._follow_analysis)
        for signal in (state.worklist_toggled, state.project_changed):
            signal.connect(self._rebuild)
        state.model_changed.connect(self._forget_statuses)
        state.changed.connect(self._follow_change)
        state.playback.status_changed.connect(lambda: self._timer.start(_REFRESH_SECONDS))

    async def open(self, procedure: str) -> None:
        """Open a procedure at the place where the user left it."""
        opened = self._state.require_project()
        if rows := opened.project.procedure_recordings(procedure):
            last = opened.wanted and opened.wanted.uuid
            await self._state.go_to(next((r for r in rows if r.uuid == last), rows[0]).uuid, None)

    async def open_first_waiting(self) -> bool:
        """Open the first procedure with a finding to judge. False if none is known."""
        for one in self._all():
            if any(self.statuses.get(row.uuid, Status()).waiting for row in one.recordings):
                await self.open(one.uuid)
                return True
        self._state.notice.emit(
            "No finding awaits a verdict so far.", lambda: self._state.on_worklist
        )
        return False

    async def edit(self, cells: Sequence[tuple[str, str, str]]) -> None:
        """Each cell is a procedure's UUID, a column's key and the text. One bad value stops all."""
        project = self._state.require_project().project
        await self._state.do(procedures.edit(project, cells, "edit the worklist"))

    async def paste(
        self, text: str, rows: Sequence[str], columns: Sequence[Column], fill: tuple[int, int]
    ) -> None:
        """``rows`` and ``columns`` run from the first selected cell to the table's edges.

        A single value goes into as many of them as ``fill`` says.
        """
        grid = [line or [""] for line in csv.reader(io.StringIO(text, newline=None), "excel-tab")]
        if [*map(len, grid)] == [1]:
            grid = [grid[0] * fill[1]] * fill[0]
        width = max(map(len, grid), default=0)
        if len(grid) > len(rows) or width > len(columns):
            size = f"{counted(len(grid), 'row')} and {counted(width, 'column')}"
            raise UserError(f"Nothing was pasted, because {size} do not fit there.")
        if grid and not any(column.editable for column in columns[:width]):
            raise UserError(f"Nothing was pasted, because {columns[0].title} cannot be edited.")
        await self.edit(
            [
                (procedure, column.key, value)
                for procedure, line in zip(rows, grid, strict=False)
                for column, value in zip(columns, line, strict=False)
                if column.editable
            ]
        )

    def is_done(self) -> bool:
        """Whether the procedure in view is ticked."""
        current = self._state.current
        return current is not None and bool(procedure_of(current.project, current.row).row.done)

    async def toggle_done(self) -> None:
        done, key = not self.is_done(), self._state.require_recording().row.procedure
        await self.edit([(key, procedures.DONE, "yes" if done else "no")])
        if done:
            self._state.show_worklist(True)

    # Grouping

    async def propose(self, added: Sequence[str] | None = None) -> None:
        """Propose groups among the recordings just ``added``, or else in the whole study."""
        project = self._state.require_project().project
        self._rebuild()  # the lengths of new recordings are known only now
        if groups := await self._state.run("Grouping", lambda _: propose_groups(project, added)):
            self.groups_proposed.emit(groups)
        elif added is None:
            self._state.asker.tell(
                "No file names suggest a group. In the worklist, select the lines that belong "
                "together, and choose Join."
            )

    async def join_groups(self, groups: Sequence[Group]) -> None:
        fresh = [(name, self._stored([one.uuid for one in parts])) for name, parts in groups]
        await self._state.do(procedures.join(self._state.require_project().project, fresh))

    async def join(self, keys: Sequence[str]) -> None:
        """Offer to join these procedures, in the order of their names."""
        parts = self._stored(sorted(keys, key=[one.uuid for one in self._all()].index))
        if len(parts) < 2:
            raise UserError("Select the lines that are parts of one procedure first.")
        if problem := procedures.why_not_joinable(parts):
            raise UserError(problem)
        self.groups_proposed.emit([Group(parts[0].name, tuple(parts))])

    async def separate(self, keys: Sequence[str]) -> None:
        chosen = [one for one in self._stored(keys) if len(one.recordings) > 1]
        if len(chosen) != 1:
            raise UserError("Select one procedure that has several files first.")
        text = (
            f"Make each of {chosen[0].name}'s files a procedure of "
            "its own? A lesion that shows in several files will count once in each."
        )
        if await self._state.ask(Question(text, {True: "Separate"})):
            project = self._state.require_project().project
            await self._state.do(procedures.separate(project, chosen[0]))

    def shut_down(self) -> None:
        self._timer.stop()
        self._worker.stop()

    def _all(self) -> list[Procedure]:
        return all_procedures(self._state.require_project().project)

    def _stored(self, keys: Sequence[str]) -> list[Procedure]:
        known = {one.uuid: one for one in self._all()}
        return [known[key] for key in keys if key in known]

    # Keeping up to date

    def _rebuild(self, *, look_up: bool = True) -> None:
        opened, sighted = self._state.opened, self._state.reader.sees_model
        self.table = None
        if opened is not self._opened:  # a reading copy has the same recordings' UUIDs
            self._opened, self.statuses = opened, {}
        if opened is not None and self._state.on_worklist:
            # In a copy that is read without the model, every label is its reader's own.
            labels = sighted or opened.without_model
            self.table = Worklist.of(opened.project, model=sighted, labels=labels)
        if look_up:
            self._look_up()
        self.changed.emit()

    def _follow_change(self, change: Change) -> None:
        if self.table is not None:
            added = any(
                isinstance(new, RecordingRow) and not old for old, new in change.row_changes
            )
            self._rebuild(look_up=added or Mark in change.kinds)

    def _forget_statuses(self) -> None:
        self.statuses = {}
        self._rebuild()

    def _follow_analysis(self) -> None:
        if self._job is not None and not self._job.done():
            self._timer.start(_REFRESH_SECONDS)
        else:
            self._look_up()

    def _look_up(self) -> None:
        state, opened = self._state, self._state.opened
        self._worker.interrupt()
        if self.table is None or opened is None or not state.reader.sees_model:
            return
        rows = [row for one in self.table.procedures for row in one.recordings]
        rows.sort(key=lambda row: row != opened.wanted)  # the likeliest to have changed
        model, cutoff = state.model, state.settings.overlay.cutoff

        def work(job: Job[None]) -> None:
            found, posted = {}, monotonic()
            for row in rows:
                job.report()
                found[row.uuid] = status_of(opened.project, row, model, cutoff)
                if monotonic() - posted > _BATCH_SECONDS or row is rows[-1]:
                    state.runner.post(partial(self._take, opened, job, found))
                    found, posted = {}, monotonic()
            # Looking up a recording of an upgraded project has also found its length.
            state.runner.post(partial(self._rebuild, look_up=False))

        self._job = self._worker.submit(work)

    def _take(self, opened: OpenProject, job: Job[None], found: dict[str, Status]) -> None:
        if opened is self._state.opened and not job.interrupted.is_set():
            self.statuses |= found
            self.statuses_changed.emit()

    def _failed(self, error: Exception) -> None:
        text, job = f"The worklist could not look up the analysis: {explain(error)}", self._job
        self._state.post_notice(text, lambda: self._job is job)

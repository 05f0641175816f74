"""Seeking, stepping and playing through a procedure's files as if they were one."""

from functools import partial

from polypstudio.workspace.opened import OpenProcedure, OpenRecording, ProcedureFile, UnreadableFile
from polypstudio.workspace.state import WorkspaceState


class Navigation:
    """The commands that move the position. A file that cannot be read is passed over."""

    def __init__(self, state: WorkspaceState) -> None:
        self._state, self._playback = state, state.playback
        self._scrubbed: tuple[OpenProcedure, int] | None = None
        """The newest position that `scrub` was given while a move was waiting."""
        state.playback.played_out.connect(self._play_on_soon)
        state.procedure_changed.connect(self._name_unreadable)

    def seek(self, position: int) -> bool:
        """False if that lies in a file that cannot be read."""
        file = self._state.require_procedure().file_at(position)
        if file is self._state.current:
            self._playback.seek(position - file.start)
        elif isinstance(file, OpenRecording):
            self._state.show(file, position - file.start)
        else:
            self._state.hint.emit(f"{file.row.name} cannot be opened")
        return file is self._state.current

    def scrub(self, position: int) -> None:
        """`seek`, from outside a command. A move to another file waits its turn, as one does."""
        procedure, is_waiting = self._state.procedure, self._scrubbed is not None
        if procedure is None:
            return
        if not is_waiting and procedure.file_at(position) is self._state.current:
            self.seek(position)
            return
        self._scrubbed = procedure, position
        if not is_waiting:
            self._state.act(self._seek_scrubbed)

    def step(self, frames: int) -> None:
        self._seek_readable(self._state.position + frames, frames)

    def step_seconds(self, seconds: int) -> None:
        self.step(seconds * max(1, round(self._state.require_recording().recording.frame_rate)))

    def to_first(self) -> None:
        self.seek(self._state.require_procedure().readable[0].start)

    def to_last(self) -> None:
        self.seek(self._state.require_procedure().readable[-1].stop - 1)

    def toggle_playing(self) -> None:
        """At the procedure's end, playing starts again from its beginning."""
        if self._playback.playing:
            self._playback.pause()
            return
        if self._state.position == self._state.require_procedure().readable[-1].stop - 1:
            self.to_first()
        self._playback.play()

    def _seek_scrubbed(self) -> None:
        wanted, self._scrubbed = self._scrubbed, None
        if wanted and wanted[0] is self._state.procedure:
            self.seek(wanted[1])

    def _seek_readable(self, position: int, direction: int) -> None:
        files = self._state.require_procedure().readable
        if direction > 0:
            file = next((one for one in files if one.stop > position), files[-1])
        else:
            file = next((one for one in reversed(files) if one.start <= position), files[0])
        self.seek(min(max(position, file.start), file.stop - 1))

    def _play_on_soon(self) -> None:
        procedure, current = self._state.procedure, self._state.current
        if procedure and current and current is not procedure.readable[-1]:
            self._state.act(partial(self._play_on, current), mid_edit=True)

    def _play_on(self, ended: ProcedureFile) -> None:
        """Play the next file, unless the user has gone elsewhere while this waited."""
        is_there = ended is self._state.current and self._state.position == ended.stop - 1
        if is_there and not self._playback.covered:
            self.step(1)
            self._playback.play()

    def _name_unreadable(self) -> None:
        procedure = self._state.procedure
        for file in procedure.files if procedure else ():
            if isinstance(file, UnreadableFile):
                self._state.notice.emit(
                    f"Part of this procedure cannot be shown: {file.problem}. "
                    "If it has moved, use File > Find moved recordings.",
                    lambda: self._state.procedure is procedure,
                )

"""The lesion and the stretch that the user has selected."""

import numpy as np
from psygnal import Signal

from polypstudio.editing.context import EditContext
from polypstudio.project.record import SAME_LESION_SECONDS
from polypstudio.project.rows import ACCEPTED, SIGHTED, Lesion
from polypstudio.workspace.opened import OpenRecording
from polypstudio.workspace.state import WorkspaceState


class Selection:
    """What the next command acts on, besides the frame in view."""

    lesion_changed = Signal()
    stretch_changed = Signal()

    def __init__(self, state: WorkspaceState) -> None:
        self._state, self._playback = state, state.playback
        self.lesion: str | None = None
        self.stretch: range | None = None
        """Frames of the file in view."""
        self._selected_at = 0
        """The position at which the lesion was selected."""
        state.procedure_changed.connect(lambda: self.select(None))
        state.recording_changed.connect(self._drop_stretch)
        for signal in (state.playback.frame_changed, state.changed, state.project_changed):
            signal.connect(self._check_lesion)

    def context(self, file: OpenRecording | None = None) -> EditContext:
        """Who is editing which file, for the commands in `editing`. By default, the one in view."""
        current, reader = file or self._state.require_recording(), self._state.reader
        return EditContext(
            current.project,
            current.row,
            current.recording,
            reader.name,
            reader.blind,
            self.lesion,
            current.policy,
        )

    def select(self, lesion: str | None) -> None:
        self._selected_at = self._state.position
        if lesion != self.lesion:
            self.lesion = lesion
            self.lesion_changed.emit()

    def current_lesion(self) -> Lesion | None:
        """The selected lesion, or else the only one in this frame, passage or recording."""
        if (current := self._state.current) is None:
            return None
        overview, index = current.overview, self._playback.index
        if self.lesion is not None:
            return overview.lesions.get(self.lesion)
        drawn = {key: frames for key in overview.lesions if (frames := overview.frames_of(key))}
        here = {key for key, frames in drawn.items() if index in frames}
        marked = {m.lesion for m in current.policy.marks_at(index, ACCEPTED, SIGHTED) if m.lesion}
        candidates = (here & marked) or here or marked or set(drawn)
        return overview.lesions.get(candidates.pop()) if len(candidates) == 1 else None

    def frames(self) -> range:
        """The selected stretch, or else the current frame."""
        return self.stretch or range(self._playback.index, self._playback.index + 1)

    def set_stretch(self, one_end: int | None, other_end: int = 0) -> None:
        self.stretch = None
        if one_end is not None and (current := self._state.current):
            first, last = np.clip(sorted((one_end, other_end)), 0, current.row.frame_count - 1)
            self.stretch = range(int(first), int(last) + 1)
        self.stretch_changed.emit()

    def start_stretch(self) -> None:
        here = self._playback.index
        self.set_stretch(here, max(here, self.stretch[-1]) if self.stretch else here)

    def end_stretch(self) -> None:
        here = self._playback.index
        self.set_stretch(min(here, self.stretch[0]) if self.stretch else here, here)

    def clear_one(self) -> bool:
        """Clear the stretch, or else the lesion. False if neither was selected."""
        if self.stretch is not None:
            self.set_stretch(None)
        elif self.lesion is not None:
            self.select(None)
        else:
            return False
        return True

    def _drop_stretch(self) -> None:
        if self.stretch is not None and self._state.current is not None:
            self._state.hint.emit("A stretch lies within one file, so the selected one is cleared")
        self.set_stretch(None)

    def _check_lesion(self) -> None:
        """Let go of a lesion that is gone or long past, so that the next polyp does not join it."""
        if self.lesion is None or (procedure := self._state.procedure) is None:
            return
        times, position = procedure.times, self._state.position
        near = times[[self._selected_at, *procedure.positions_of(self.lesion)]]
        first, last = procedure.span(self.lesion) or (0, -1)
        far = np.abs(near - times[position]).min() > SAME_LESION_SECONDS
        if (far and not first <= position <= last) or self.lesion not in procedure.lesions:
            self.select(None)

"""What the banner says. Each line goes as soon as it is no longer true."""

from psygnal import Signal

from polypstudio.formatting import listed
from polypstudio.project.opening import is_demo
from polypstudio.workspace.commands import Condition
from polypstudio.workspace.interfaces import Timer
from polypstudio.workspace.state import WorkspaceState

_MOST_NOTICES = 3
_CHECK_SECONDS = 0.5
_RETRY_LOCK_SECONDS = 2.0


class Notices:
    """Standing facts about what is open, and the notices that the user has not dismissed."""

    changed = Signal()

    def __init__(self, state: WorkspaceState) -> None:
        self._state = state
        self.lines: list[str] = []
        self._notices: dict[str, Condition] = {}
        self._facts: list[str] = []
        self._checking = Timer(state.runner, self._check)
        self._retrying = Timer(state.runner, self._retry_lock)
        state.notice.connect(self._add)
        state.acted.connect(self._check)
        for signal in (state.project_changed, state.recording_changed, state.changed):
            signal.connect(self._list_facts)

    @property
    def can_dismiss(self) -> bool:
        return bool(self._notices)

    def dismiss(self) -> None:
        self._notices.clear()
        self._check()

    def _add(self, text: str, holds: Condition = lambda: True) -> None:
        opened = self._state.opened
        self._notices.pop(text, None)
        self._notices[text] = lambda: opened in (None, self._state.opened) and holds()
        self._notices = dict([*self._notices.items()][-_MOST_NOTICES:])
        self._check()

    def _list_facts(self) -> None:
        opened, current, facts = self._state.opened, self._state.current, []
        if opened and opened.project.read_only:
            facts.append(f"Read-only, because {opened.project.read_only}. Save a copy to edit.")
            self._retrying.start(_RETRY_LOCK_SECONDS)
        if opened and (warning := opened.split_warning):
            facts.append(warning)
        if opened and opened.without_model and current and current.policy.hidden.any():
            reader = self._state.reader.name
            if others := [n for n in opened.project.reviewers(current.row.uuid) if n != reader]:
                facts.append(
                    f"You are reviewing as {reader}, so the work of {listed(others)} is hidden. "
                    "If that is you, correct your name under File > Settings."
                )
        if current and is_demo(current.row):
            facts.append("Synthetic demo, not from a patient. The model is real.")
        if current and current.recording.warning:
            facts.append(f"In this recording {current.recording.warning}.")
        self._facts = facts
        self._check()

    def _check(self) -> None:
        """A timer repeats this, because a condition may depend on any part of the program."""
        self._notices = {text: holds for text, holds in self._notices.items() if holds()}
        if self._notices:
            self._checking.start(_CHECK_SECONDS)
        if (lines := [*self._facts, *self._notices]) != self.lines:
            self.lines = lines
            self.changed.emit()

    def _retry_lock(self) -> None:
        """The copy of the program that held the project may have closed."""
        if (opened := self._state.opened) and opened.project.read_only:
            if not self._state.busy:
                self._state.act(self._state.become_writer, mid_edit=True)
            self._retrying.start(_RETRY_LOCK_SECONDS)

"""The frame policy: what each frame's state and marks mean, for every part of the program.

The rule for labels is that a frame becomes approved or "no polyp" only because a person saw it and
said so, or because an imported file says so without doubt.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Mask
from polypengine.review.poor_frames import POOR_KINDS
from polypstudio.project.queries import ProjectReader
from polypstudio.project.rows import (
    ACCEPTED,
    CHECKED,
    PENDING,
    REJECTED,
    SIGHTED,
    STATE_CODES,
    FrameRow,
    Mark,
    Origin,
    RecordingRow,
    State,
)

_Output = TypeVar("_Output")

WITHOUT_MODEL = "without_model"
"""The setting that keeps a reading copy in blind mode."""
VERDICT_MARGIN_SECONDS = 1.0
"""A verdict covers this much more, since a finding grows a little as analysis fills in."""
_NOT_BY_HAND = (Origin.CORRECTED, Origin.IMPORTED, Origin.PROPAGATED, Origin.ADJUDICATED)


@dataclass(frozen=True)
class Reader:
    """The person who is looking, and whether they are in blind mode."""

    name: str = ""
    blind: bool = False

    @property
    def sees_model(self) -> bool:
        return not self.blind

    def filter(self, output: _Output) -> _Output | None:
        """Everything that a model made passes through here on its way to the screen."""
        return output if self.sees_model else None

    def sees_frame(self, frame: FrameRow) -> bool:
        """Blind mode shows only what this reader did by hand, with no model or file behind it."""
        by_hand = not frame.model and frame.origin not in _NOT_BY_HAND
        return self.sees_model or (frame.reviewer == self.name and by_hand)

    def sees_mark(self, mark: Mark) -> bool:
        """Blind mode hides the marks on the model's findings, and other readers' lesions."""
        by_another = mark.kind == SIGHTED and mark.reviewer != self.name
        return self.sees_model or not (by_another or mark.kind in (ACCEPTED, REJECTED, PENDING))

    def works_blind(self, begun_from: Iterable[FrameRow | None] = ()) -> bool:
        """Whether a label counts as blind: it must build on nothing but other blind labels."""
        return self.blind and all(frame is None or frame.blind for frame in begun_from)


class Refusal(Enum):
    """Why a frame cannot be given a label."""

    HIDDEN = auto()
    """Blind mode hides the label that the frame has, and it must not be overwritten unseen."""
    NOT_SEEN = auto()
    """The overlay is switched off."""
    NO_MODEL = auto()
    """There is no mask to approve in blind mode."""
    NOT_ANALYSED = auto()
    LESION_MISSED = auto()
    """The frame lies in a lesion's passage, and has no mask."""


class FramePolicy:
    """The answers for one recording at one moment. Each array has one value for each frame."""

    def __init__(
        self, states: NDArray[np.uint8], hidden: Mask, marks: Iterable[Mark], reader: Reader
    ) -> None:
        """``states`` holds `STATE_CODES`; a frame that is ``hidden`` counts as unreviewed there."""
        self.states, self.hidden, self.reader = states, hidden, reader
        self.marks = [mark for mark in marks if reader.sees_mark(mark)]

    @classmethod
    def of(cls, project: ProjectReader, row: RecordingRow, reader: Reader | None = None) -> Self:
        reader = reader or Reader()
        states, hidden = project.state_codes(row), np.zeros(row.frame_count, np.bool_)
        if not reader.sees_model:
            hidden[[f.frame for f in project.frames(row.uuid) if not reader.sees_frame(f)]] = True
            states[hidden] = STATE_CODES[State.UNREVIEWED]
        return cls(states, hidden, project.marks(row.uuid), reader)

    def state(self, index: int) -> State:
        return [*STATE_CODES][int(self.states[index])]

    def in_states(self, *states: State) -> Mask:
        wanted = np.zeros(len(State), np.bool_)
        wanted[[STATE_CODES[state] for state in states]] = True
        return wanted[self.states]

    def marked(self, *kinds: str) -> Mask:
        covered = np.zeros(len(self.states), np.bool_)
        for mark in self.marks:
            if mark.kind in kinds:
                covered[mark.frames] = True
        return covered

    def marks_at(self, index: int, *kinds: str) -> list[Mark]:
        return [m for m in self.marks if m.kind in kinds and m.first <= index <= m.last]

    # What the states and marks mean

    @cached_property
    def checked(self) -> Mask:
        return self.in_states(*CHECKED)

    @cached_property
    def unreviewed(self) -> Mask:
        return self.in_states(State.UNREVIEWED) & ~self.hidden

    @cached_property
    def in_passage(self) -> Mask:
        """Where a person said that there is a lesion, by accepting a finding or marking it."""
        return self.marked(ACCEPTED, SIGHTED)

    def passage_of(self, lesion: str) -> Mask:
        covered = np.zeros(len(self.states), np.bool_)
        for mark in self.marks:
            if mark.lesion == lesion:
                covered[mark.frames] = True
        return covered

    @cached_property
    def rejected(self) -> Mask:
        """Where a person rejected the model's finding. A lesion's passage outweighs that."""
        return self.marked(REJECTED) & ~self.in_passage

    @cached_property
    def poor(self) -> Mask:
        return self.marked(*POOR_KINDS)

    # Which mask a frame shows

    @cached_property
    def shows_prediction(self) -> Mask:
        """The other frames show their stored masks, or nothing."""
        return self.unreviewed & ~self.rejected & self.reader.sees_model

    # Labels

    def refuses_approval(
        self, index: int, *, overlay_visible: bool, has_mask: bool | None
    ) -> Refusal | None:
        """For the frame on screen. ``has_mask`` is None until the model has finished it."""
        if self.hidden[index]:
            return Refusal.HIDDEN
        if not overlay_visible and not self.checked[index]:
            return Refusal.NOT_SEEN
        if not self.unreviewed[index]:
            return None
        if not self.reader.sees_model:
            return Refusal.NO_MODEL
        if has_mask is None:
            return Refusal.NOT_ANALYSED
        return Refusal.LESION_MISSED if self.in_passage[index] and not has_mask else None

    @cached_property
    def approvable(self) -> Mask:
        """The frames that may show a mask which nobody has checked."""
        return self.shows_prediction | self.in_states(State.PROPAGATED)

    @cached_property
    def on_sheet_of_stretch(self) -> Mask:
        """The unreviewed frames of a poor stretch are judged only one by one."""
        return ~(self.poor & self.unreviewed)

    def markable(self, state: State) -> Mask:
        """The frames that can be put into a state that has no masks."""
        return ~self.hidden & ~self.in_states(state)

    def markable_in_bulk(self, state: State) -> Mask:
        """The frames that a stretch's "no polyp" or "unusable" may change, if the user insists."""
        markable = self.markable(state)
        return markable & ~self.marked(SIGHTED) if state == State.NO_POLYP else markable

    def contradicting(self, state: State, detected: Mask) -> dict[str, Mask]:
        """What speaks against giving frames this state in bulk, in words for the user.

        ``detected`` is where the model sees a polyp.
        """
        return {
            "A checked mask would be lost": self.in_states(State.APPROVED, State.CORRECTED),
            "A propagated mask would be lost": self.in_states(State.PROPAGATED),
            "Another verdict would be lost": self.checked & ~self.in_states(state),
            "A lesion was accepted or marked there": self.in_passage,
            "The model sees a polyp that nobody has judged": detected & self.shows_prediction,
            "They are marked as poor": self.poor & (state == State.NO_POLYP),
        }

    def reverts_when_lesion_marked(self, frame: FrameRow) -> bool:
        """A "no polyp" given to many frames at once gives way to someone who sees a lesion there.

        A frame that was struck out of a lesion's own passage stays as it is.
        """
        sampled = frame.origin == Origin.APPROVED_ON_SHEET and not self.in_passage[frame.frame]
        at_once = sampled or frame.origin == Origin.APPROVED_IN_BULK
        return frame.state == State.NO_POLYP and at_once and not self.hidden[frame.frame]

    # Export and training

    def exported(
        self,
        *,
        propagated: bool = False,
        predicted: bool = False,
        poor: bool = True,
        out_of_body: bool = True,
    ) -> Mask:
        """Checked frames always go, except unusable ones; each option adds or keeps more."""
        chosen = self.in_states(State.APPROVED, State.CORRECTED, State.NO_POLYP)
        if propagated:
            chosen |= self.in_states(State.PROPAGATED)
        if predicted:
            # A person marks a lesion's ends where the model missed it.
            chosen |= self.shows_prediction & ~self.marked(SIGHTED)
        if not poor:
            chosen &= ~self.poor
        return chosen if out_of_body else chosen & ~self.marked("out_of_body")

    @property
    def teaches_mask(self) -> Mask:
        """A propagated mask is nobody's judgement, so no model learns from it."""
        return self.in_states(State.APPROVED, State.CORRECTED)

    @property
    def teaches_no_polyp(self) -> Mask:
        return self.in_states(State.NO_POLYP) | (self.rejected & self.unreviewed)

    @property
    def unusable(self) -> Mask:
        """No model learns from these, even without labels."""
        return self.poor | self.in_states(State.UNUSABLE)

    # Progress

    def settled(self, times: NDArray[np.float64], *, stills: bool) -> Mask:
        """Where a person has already decided, so that the model's detections start no finding."""
        settled = self.unusable | self.in_states(State.NO_POLYP)
        margin = 0 if stills else VERDICT_MARGIN_SECONDS
        for mark in self.marks:
            if mark.kind in (ACCEPTED, REJECTED, SIGHTED, PENDING):
                first = np.searchsorted(times, times[mark.first] - margin)
                settled[first : np.searchsorted(times, times[mark.last] + margin, "right")] = True
        return settled

    def skippable(self, detected_poor: Mask) -> Mask:
        """Poor frames, marked or detected, where nobody has seen a lesion."""
        return (self.poor | detected_poor) & ~self.in_passage


def imported_state(*, has_mask: bool, checked: bool, certainly_empty: bool) -> State:
    """The state that an imported frame gets. A frame that is left unreviewed is not stored.

    ``checked`` is whether a person checked the file's masks. ``certainly_empty`` is whether the
    file means "no polyp" by having no mask here, and no object of the frame was left out.
    """
    if has_mask:
        return State.APPROVED if checked else State.PROPAGATED
    return State.NO_POLYP if checked and certainly_empty else State.UNREVIEWED

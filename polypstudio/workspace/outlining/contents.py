"""What a sheet can hold: a lesion's frames, a stretch, samples of one, or chosen frames."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from polypengine.arrays import Mask
from polypengine.review.sheet import PAGE_FRAMES, Doubt, Outline, sheet_pages
from polypstudio.editing.context import EditContext
from polypstudio.editing.sheet import with_sampled_marks
from polypstudio.project.rows import Change, State
from polypstudio.workspace.opened import OpenRecording

RATES = (None, 10.0, 5.0, 2.0, 1.0, 0.5, 0.2)
"""How many frames a second the user can choose to check. None is every frame."""
_MOST_FRAMES_IN_FULL = 300
"""A longer passage or stretch starts at `_LONG_RATE`."""
_LONG_RATE = 5.0
_SAMPLE_RATE = 1.0


class Contents(ABC):
    """Which frames a sheet shows, in what order, and what approving them means."""

    lesion: str | None = None
    proposes = False
    """Whether an unreviewed frame offers the model's mask for approval."""
    approves_masks = True
    starts_whole = False
    """Whether it opens with whole frames in place of close crops."""
    has_rate = True
    """Whether the user may check only so many frames a second."""
    advice = "Click a frame to correct it. Right-click or N strikes out one that shows no lesion."

    def __init__(self, current: OpenRecording, cutoff: float) -> None:
        self._current, self._cutoff = current, cutoff
        self.rate = None if self.covered().sum() <= _MOST_FRAMES_IN_FULL else _LONG_RATE

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def covered(self) -> Mask:
        """Its frames, checked or not."""

    @abstractmethod
    def outline(self, index: int) -> Outline:
        """The doubt about a frame."""

    def count_without_mask(self) -> int:
        """Of its unchecked frames, how many are known to have no mask."""
        waiting = np.flatnonzero(self.covered() & ~self._current.policy.checked).tolist()
        return sum(self.outline(index).reason is Doubt.NO_MASK for index in waiting)

    def verdict(self, index: int) -> State | None:
        """What a frame is called until the user says otherwise."""
        return None

    def completed(self, context: EditContext, change: Change) -> Change:
        """A page's labels, with whatever else its approval stores."""
        return change

    def pages(self, passed: Collection[int]) -> list[list[int]]:
        """What is left to check, without the frames that the user has ``passed`` over."""
        policy, covered = self._current.policy, self.covered()
        waiting = np.flatnonzero(covered & ~policy.checked & ~policy.hidden).tolist()
        return sheet_pages(
            {index: self.outline(index) for index in waiting},
            self._current.recording.times,
            per_second=None if self._current.row.stills else self.rate,
            checked=[*np.flatnonzero(covered & policy.checked).tolist(), *passed],
        )

    def _detected(self) -> Mask:
        summary, count = self._current.summary, self._current.row.frame_count
        return np.zeros(count, np.bool_) if summary is None else summary.scores > self._cutoff


class LesionContents(Contents):
    """A lesion's passage, and any other frames that have a mask of it."""

    lesion: str

    def __init__(
        self, current: OpenRecording, cutoff: float, lesion: str, outlines: Mapping[int, Outline]
    ) -> None:
        self.lesion, self._outlines = lesion, outlines
        super().__init__(current, cutoff)

    @property
    def title(self) -> str:
        return self._current.overview.lesions[self.lesion].name

    def covered(self) -> Mask:
        return self._current.showing(self.lesion)

    def outline(self, index: int) -> Outline:
        return self._outlines.get(index) or Outline(index, None, 0, None)


class StretchContents(Contents):
    """A selected stretch with the masks that it shows. The frames with none come first."""

    proposes = True

    def __init__(self, current: OpenRecording, cutoff: float, frames: Sequence[int]) -> None:
        self._frames, self._places = frames, np.asarray(frames)
        super().__init__(current, cutoff)
        self._has_mask = self._masked()

    @property
    def title(self) -> str:
        return f"Frames {self._frames[0]:,}–{self._frames[-1]:,}"

    def covered(self) -> Mask:
        covered = np.zeros(self._current.row.frame_count, np.bool_)
        covered[self._places] = True
        return covered & self._current.policy.on_sheet_of_stretch

    def outline(self, index: int) -> Outline:
        empty = not self._has_mask[index]
        return Outline(index, None, float(empty), Doubt.NO_MASK if empty else None)

    def count_without_mask(self) -> int:
        waiting = self.covered() & ~self._current.policy.checked
        return int((waiting & ~self._has_mask).sum()) if self.approves_masks else 0

    def pages(self, passed: Collection[int]) -> list[list[int]]:
        self._has_mask = self._masked()
        return super().pages(passed)

    def _masked(self) -> Mask:
        policy = self._current.policy
        return policy.in_states(State.PROPAGATED) | (policy.shows_prediction & self._detected())


class ChosenContents(StretchContents):
    """Frames from all over a recording, which Adapt wants checked."""

    starts_whole, has_rate = True, False
    advice = "Click a frame to correct it, or to outline a missed polyp. N says that it has none."

    def __init__(
        self, current: OpenRecording, cutoff: float, frames: Sequence[int], title: str
    ) -> None:
        super().__init__(current, cutoff, frames)
        self._title = title

    @property
    def title(self) -> str:
        return self._title


class SampleContents(StretchContents):
    """Whole frames from a stretch that seems polyp-free. Each is "no polyp" unless it is kept.

    Where the model sees a polyp, that frame is the sample, and it is not called "no polyp".
    """

    proposes = approves_masks = False
    starts_whole = True
    advice = (
        "Click a frame that shows a polyp to outline it. Right-click or N leaves one unchecked."
    )

    def __init__(self, current: OpenRecording, cutoff: float, frames: range) -> None:
        super().__init__(current, cutoff, frames)
        self.rate = _SAMPLE_RATE
        self._samples: list[int] = []
        self._contradicted = self._has_mask

    @property
    def title(self) -> str:
        return f"Samples of {super().title.lower()}"

    def outline(self, index: int) -> Outline:
        return Outline(index, None, 0, None)

    def verdict(self, index: int) -> State | None:
        return None if self._contradicted[index] else State.NO_POLYP

    def completed(self, context: EditContext, change: Change) -> Change:
        if self._current.row.stills:
            return change
        return with_sampled_marks(context, change, self._samples)

    def pages(self, passed: Collection[int]) -> list[list[int]]:
        policy, summary = self._current.policy, self._current.summary
        self._contradicted = self._masked() | policy.in_passage
        frames = np.flatnonzero(self.covered() & ~policy.hidden & ~policy.unusable)
        slots = frames
        if self.rate is not None and not self._current.row.stills:
            slots = np.floor(self._current.recording.times[frames] * self.rate + 1e-6).astype(int)
        scores = np.zeros(len(frames)) if summary is None else np.nan_to_num(summary.scores[frames])
        # Each slot gives its likeliest polyp, or else a frame that is checked, or else its first.
        suspect = self._contradicted[frames] & ~policy.checked[frames]
        order = np.lexsort((frames, -np.where(suspect, 2 + scores, policy.checked[frames]), slots))
        self._samples = frames[order][np.unique(slots[order], return_index=True)[1]].tolist()
        waiting = [i for i in self._samples if not policy.checked[i] and i not in passed]
        return [waiting[at : at + PAGE_FRAMES] for at in range(0, len(waiting), PAGE_FRAMES)]

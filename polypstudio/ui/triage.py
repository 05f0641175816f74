"""Going through a recording by its findings, marks and queue rather than frame by frame."""

from collections.abc import Sequence
from typing import TypeAlias

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QInputDialog

from polypengine.review.findings import Finding
from polypengine.review.poor_frames import POOR_KINDS, Stretch
from polypstudio.editing import marks
from polypstudio.project.rows import ACCEPTED, REJECTED, Change, Mark
from polypstudio.ui.insights import Insights
from polypstudio.ui.review import Review

Card: TypeAlias = Finding | Mark
"""A finding, before or after its verdict."""

_LOOP_MARGIN_SECONDS = 0.5


class Triage(QObject):
    chosen_changed = Signal()

    def __init__(self, review: Review) -> None:
        super().__init__(review)
        self._review, self.workspace, self._playback = review, review.workspace, review.playback
        self.insights = Insights(self.workspace)
        self.skipping = False
        self._suggested = -1
        self._anchors: list[int] = []
        """A frame of each chosen card, which still finds it after analysis has made it grow."""
        self._playback.subject_changed.connect(self._anchors.clear)
        self.insights.changed.connect(self._skip)

    # Findings

    def cards(self) -> list[Card]:
        overview = self.workspace.overview
        if overview is None or self.workspace.row is None or self.workspace.blind:
            return []
        judged = [mark for mark in overview.marks if mark.kind in (ACCEPTED, REJECTED)]
        waiting = [
            one
            for one in self.insights.now.findings
            if not overview.mark_at(one.best, ACCEPTED, REJECTED)
        ]
        cards: list[Card] = [*judged, *waiting]
        return sorted(cards, key=lambda card: card.first)

    def chosen(self) -> list[Card]:
        return [
            card
            for card in self.cards()
            if any(card.first <= a <= card.last for a in self._anchors)
        ]

    def choose(self, cards: Sequence[Card]) -> None:
        self._anchors[:] = [card.best for card in cards]
        if len(cards) == 1:
            self._playback.seek(cards[0].best)
        self.chosen_changed.emit()

    def next_finding(self) -> None:
        """Loop the next one that awaits a verdict, going round at the end."""
        waiting = self.insights.fresh().findings
        if not waiting:
            self._playback.pause()
            self.choose([])
            self._review.hint.emit("No finding awaits a verdict")
            return
        after = max(self._anchors, default=-1)
        card = next((one for one in waiting if one.first > after), waiting[0])
        self.choose([card])
        self._loop(card)

    def toggle_loop(self) -> None:
        if self._playback.playing:
            self._playback.pause()
        elif cards := self._in_hand():
            self._loop(cards[0])

    def accept(self) -> None:
        if cards := self._in_hand():
            self._judge(marks.accept(self._review.context(), cards))

    def accept_as_earlier(self) -> None:
        """As another view of the selected lesion, or else of the last one seen before it."""
        if cards := self._in_hand():
            context = self._review.context()
            spans = context.project.spans(context.row.uuid)
            earlier = [key for key, span in spans.items() if span[0] < cards[0].first]
            lesion = context.selected or max(
                earlier, key=lambda key: min(spans[key][1], cards[0].first), default=None
            )
            if lesion is None:
                self._review.hint.emit("There is no earlier lesion")
            else:
                self._judge(marks.accept(context, cards, lesion))

    def reject(self) -> None:
        if cards := self._in_hand():
            self._judge(marks.reject(self._review.context(), cards))

    def _in_hand(self) -> list[Card]:
        """Several that are chosen; or else the one in view, so that none is judged unseen."""
        chosen, index = self.chosen(), self._playback.index
        if len(chosen) > 1 or (chosen and index in self._around(chosen[0])):
            return chosen
        here = [card for card in self.cards() if card.first <= index <= card.last]
        if not here:
            self._review.hint.emit("No finding here. J goes to the next")
        return here[:1]

    def _judge(self, change: Change) -> None:
        if self.workspace.do(change) and change.frame is not None:
            self._anchors[:] = [change.frame]
            self.next_finding()

    def _around(self, card: Card) -> range:
        recording = self._review.context().recording
        margin = 0 if recording.stills else round(_LOOP_MARGIN_SECONDS * recording.frame_rate)
        return range(max(0, card.first - margin), min(len(recording), card.last + margin + 1))

    def _loop(self, card: Card) -> None:
        self._playback.loop(self._around(card))

    # Marks

    def sight(self, is_first: bool) -> None:
        self._playback.pause()
        lesion, change = marks.sight(
            self._review.context(), self._playback.index, is_first=is_first
        )
        if self.workspace.do(change):
            self._review.select(lesion)

    def landmark(self, kind: str) -> None:
        self.workspace.do(marks.set_landmark(self._review.context(), kind, self._playback.index))

    def mark_poor(self) -> None:
        """The selected stretch, as a kind that the user picks; or else all that were detected."""
        stretches, frames = self.insights.fresh().poor, self._review.stretch
        if frames is not None:
            kinds = {kind.replace("_", " "): kind for kind in POOR_KINDS}
            name, agreed = QInputDialog.getItem(
                self.workspace.window,
                "PolypStudio",
                "This stretch is:",
                list(kinds),
                editable=False,
            )
            if not agreed:
                return
            stretches = (Stretch(kinds[name], frames[0], frames[-1]),)
        change = marks.mark_poor(self._review.context(), stretches)
        self.workspace.do(change)
        self._review.set_stretch(None)
        self._review.hint.emit(f"Poor stretches newly marked: {len(change.row_changes)}")

    def clear_marks(self) -> None:
        context, here = self._review.context(), self._playback.index
        self.workspace.do(
            marks.clear(
                context.project, context.row.uuid, self._review.stretch or range(here, here + 1)
            )
        )

    def toggle_skipping(self) -> None:
        self.skipping = not self.skipping
        self._playback.pause()
        self._skip()

    def _skip(self) -> None:
        self._playback.skip = self.insights.now.skippable if self.skipping else None

    # The queue

    def next_in_queue(self) -> None:
        """The best frame; or, from one that is in the queue and was left alone, the one after."""
        queue = self.insights.fresh().queue
        if not queue:
            self._review.hint.emit("Nothing in the analysed frames needs a look")
            return
        place = next(
            (
                i + 1
                for i, one in enumerate(queue)
                if one.frame == self._suggested == self._playback.index
            ),
            0,
        )
        self._suggested, _, reason = queue[place % len(queue)]
        self._playback.seek(self._suggested)
        self._review.hint.emit(reason)

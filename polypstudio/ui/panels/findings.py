"""The gallery of findings, and the queue of frames to review."""

import textwrap
from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.editing.mark_edit import Span
from polypstudio.formatting import clock, counted
from polypstudio.project.procedure_clock import withdrawal_seconds
from polypstudio.project.rows import REJECTED, Mark
from polypstudio.ui.actions import button
from polypstudio.ui.panels.thumbnails import SIZE, Thumbnails
from polypstudio.ui.theme import ACCENT, DISABLED, TEXT, aside, label, named
from polypstudio.workspace.workspace import Workspace


def _list(name: str) -> QListWidget:
    made = aside(named(QListWidget(), name))
    made.setUniformItemSizes(True)
    made.setMinimumHeight(32)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


class _Offer(QToolButton):
    """A button under the gallery that shows a picture, asks a question, and runs an action."""

    def __init__(self, action: QAction) -> None:
        super().__init__()
        self.hide()
        self.frame: int | None = None
        """The frame whose picture it shows."""
        self.setAccessibleName(action.text())
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setIconSize(QSize(*SIZE) * 0.75)
        self.setStyleSheet(f"QToolButton {{ border-color: {ACCENT}; }}")
        aside(self).clicked.connect(action.trigger)

    def offer(self, text: str = "", frame: int | None = None) -> None:
        self.frame = frame
        self.setText(textwrap.indent(text, " "))  # Qt leaves no gap after the picture
        self.setVisible(bool(text))


class FindingsPanel(QTabWidget):
    """Two tabs: the findings with their verdicts, and the frames most worth a look."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._thumbnails = space, Thumbnails(space)
        self._cards: list[Span] = []
        self.setDocumentMode(True)
        aside(self.tabBar())
        self.gallery, self.queue = _list("Findings"), _list("Frames to review")
        self.gallery.setIconSize(QSize(*SIZE))
        self.gallery.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        # A click on the card that is already highlighted changes no selection, but must jump too.
        for chosen in (self.gallery.itemSelectionChanged, self.gallery.itemClicked):
            chosen.connect(self._choose)
        self.gallery.itemDoubleClicked.connect(actions["loop"].trigger)
        for signal in (self.queue.itemClicked, self.queue.itemActivated):
            signal.connect(
                lambda item: self._space.playback.seek(item.data(Qt.ItemDataRole.UserRole))
            )
        self.note = label(role="muted", wrap=True)
        self.same_lesion, self.look_alikes = (
            _Offer(actions[n]) for n in ("same_lesion", "look_alikes")
        )
        self._in_view: list[Span] = []
        for view, names, more in (
            (
                self.gallery,
                ("next_finding", "loop", "accept", "same_lesion", "reject", "cut_finding"),
                [self.same_lesion, self.look_alikes, self.note],
            ),
            (self.queue, ("next_in_queue",), []),
        ):
            page, buttons = QWidget(), QHBoxLayout()
            for name in names:
                buttons.addWidget(button(actions[name]))
            buttons.addStretch()
            layout = QVBoxLayout(page)
            layout.setContentsMargins(8, 4, 8, 4)
            layout.setSpacing(3)
            layout.addLayout(buttons)
            for widget in (view, *more):
                layout.addWidget(widget)
            self.addTab(page, "Findings" if view is self.gallery else "To review")
        for changed in (
            space.summary.changed,
            space.findings.chosen_changed,
            space.changed,
            space.selection.lesion_changed,
        ):
            changed.connect(self._refresh)
        space.playback.frame_changed.connect(self._follow_frame)
        self._thumbnails.ready.connect(self._show_pictures)

    def _choose(self) -> None:
        self._space.findings.choose(
            [self._cards[index.row()] for index in self.gallery.selectedIndexes()]
        )

    def _refresh(self) -> None:
        space, current = self._space, self._space.current
        cards, chosen = space.findings.listed(), space.findings.chosen()
        with QSignalBlocker(self.gallery):
            while self.gallery.count() > len(cards):
                self.gallery.takeItem(len(cards))
            self._cards = cards
            for place, card in enumerate(cards):
                item = self.gallery.item(place) or QListWidgetItem(self.gallery)
                item.setText(self._describe(card))
                item.setSizeHint(QSize(120, SIZE[1] + 4))
                item.setForeground(
                    QColor(DISABLED if isinstance(card, Mark) and card.kind == REJECTED else TEXT)
                )
                if item.isSelected() != (card in chosen):
                    item.setSelected(card in chosen)
                    if chosen == [card]:
                        self.gallery.scrollToItem(item)
        self._show_offers()
        waiting = sum(not isinstance(card, Mark) for card in cards)
        self.setTabText(0, f"Findings ({waiting})" if waiting else "Findings")
        self.queue.clear()
        note = ""
        if current is not None:
            times = current.recording.times
            for suggestion in space.summary.lists.queue:
                frame, reason = suggestion.frame, suggestion.reason
                QListWidgetItem(f"{clock(times[frame], 1)}  {reason}", self.queue).setData(
                    Qt.ItemDataRole.UserRole, frame
                )
            if (seconds := withdrawal_seconds(current.project, current.row)) is not None:
                note = f"Withdrawal time {clock(seconds)}"
            elif not cards:
                note = (
                    "None in what has been analysed."
                    if current.summary
                    else "Hidden in blind mode."
                )
            elif waiting:
                note = "J: next.  Y: a lesion.  Del: reject."
        self.note.setText(note)
        self.note.setVisible(bool(note))

    def _follow_frame(self) -> None:
        """The suggestion is for the finding that Shift+Y would accept."""
        if (
            self._space.summary.lists.same_lesion
            and self._space.findings.in_view() != self._in_view
        ):
            self._show_offers()

    def _show_offers(self) -> None:
        space, findings = self._space, self._space.findings
        self._in_view = findings.in_view()
        if len(self._in_view) == 1 and (lesion := findings.suggested_lesion(self._in_view[0])):
            best = next((m.best for m in findings.passages() if m.lesion == lesion.uuid), None)
            self.same_lesion.offer(f"Another view of\n{lesion.name}?\nYes: Shift+Y", best)
        else:
            self.same_lesion.offer()
        if group := space.look_alikes.group():
            count = counted(len(group[1]), "finding")
            self.look_alikes.offer(
                f"{count} like this\nrejected one.\nCompare: Shift+Del", group[0].best
            )
        else:
            self.look_alikes.offer()
        offered = (one.frame for one in (self.same_lesion, self.look_alikes))
        self._thumbnails.want(
            [*(c.best for c in self._cards), *(f for f in offered if f is not None)]
        )
        self._show_pictures()

    def _show_pictures(self) -> None:
        for offer in (self.same_lesion, self.look_alikes):
            offer.setIcon(
                self._thumbnails.icons.get(-1 if offer.frame is None else offer.frame, QIcon())
            )
        for place, card in enumerate(self._cards):
            self.gallery.item(place).setIcon(self._thumbnails.icons.get(card.best, QIcon()))

    def _describe(self, card: Span) -> str:
        current = self._space.require_recording()
        start, end = current.recording.times[[card.first, card.last]]
        if isinstance(card, Mark):
            verdict = (
                lesion.name
                if (lesion := current.overview.lesions.get(card.lesion or ""))
                else "Rejected"
            )
        else:
            verdict = f"confidence {card.confidence:.0%}"
            if lesion := self._space.findings.suggested_lesion(card):
                verdict += f"\n{lesion.name} again?"
            elif card in self._space.summary.lists.like_rejected:
                verdict += "\nlike a rejected one"
        return f"{clock(start)}\n{end - start:.1f} s\n{verdict}"

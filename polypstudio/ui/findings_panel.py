"""The gallery of findings, and the queue of frames to review."""

from collections.abc import Mapping

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

from polypstudio.formatting import clock
from polypstudio.project.progress import withdrawal_seconds
from polypstudio.project.rows import REJECTED, Mark
from polypstudio.ui.actions import button
from polypstudio.ui.theme import DISABLED, TEXT, aside, label, named
from polypstudio.ui.thumbnails import SIZE, Thumbnails
from polypstudio.ui.triage import Card, Triage


def _list(name: str) -> QListWidget:
    made = aside(named(QListWidget(), name))
    made.setUniformItemSizes(True)
    made.setMinimumHeight(40)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


class FindingsPanel(QTabWidget):
    def __init__(self, triage: Triage, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._triage, self._space = triage, triage.workspace
        self._thumbnails = Thumbnails(self._space.playback)
        self._cards: list[Card] = []
        self.setDocumentMode(True)
        aside(self.tabBar())
        self.gallery, self.queue = _list("Findings"), _list("Frames to review")
        self.gallery.setIconSize(QSize(*SIZE))
        self.gallery.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.gallery.itemSelectionChanged.connect(self._choose)
        self.gallery.itemDoubleClicked.connect(actions["loop"].trigger)
        for signal in (self.queue.itemClicked, self.queue.itemActivated):
            signal.connect(
                lambda item: self._space.playback.seek(item.data(Qt.ItemDataRole.UserRole))
            )
        self.note = label(role="muted", wrap=True)
        for view, names, more in (
            (
                self.gallery,
                ("next_finding", "loop", "accept", "same_lesion", "reject"),
                [self.note],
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
        for changed in (triage.insights.changed, triage.chosen_changed, self._space.changed):
            changed.connect(self._refresh)
        self._thumbnails.ready.connect(self._show_pictures)

    def _choose(self) -> None:
        self._triage.choose([self._cards[index.row()] for index in self.gallery.selectedIndexes()])

    def _refresh(self) -> None:
        space, analysed = self._space, self._space.playback.analysed
        cards, chosen = self._triage.cards(), self._triage.chosen()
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
        self._thumbnails.want(card.best for card in cards)
        self._show_pictures()
        waiting = sum(not isinstance(card, Mark) for card in cards)
        self.setTabText(0, f"Findings ({waiting})" if waiting else "Findings")
        self.queue.clear()
        note = ""
        if analysed is not None and space.project is not None and space.row is not None:
            times = analysed.recording.times
            for frame, _, reason in self._triage.insights.now.queue:
                QListWidgetItem(f"{clock(times[frame], 1)}  {reason}", self.queue).setData(
                    Qt.ItemDataRole.UserRole, frame
                )
            if (
                seconds := withdrawal_seconds(space.project.marks(space.row.uuid), times)
            ) is not None:
                note = f"Withdrawal time {clock(seconds)}"
            elif not cards:
                note = "Hidden in blind mode." if space.blind else "None in what has been analysed."
            elif waiting:
                note = "J: next.  Y: a lesion.  Del: reject."
        self.note.setText(note)
        self.note.setVisible(bool(note))

    def _show_pictures(self) -> None:
        for place, card in enumerate(self._cards):
            self.gallery.item(place).setIcon(self._thumbnails.icons.get(card.best, QIcon()))

    def _describe(self, card: Card) -> str:
        project, analysed = self._space.project, self._space.playback.analysed
        assert project is not None and analysed is not None
        start, end = analysed.recording.times[[card.first, card.last]]
        if isinstance(card, Mark):
            verdict = lesion.name if (lesion := project.lesion(card.lesion)) else "Rejected"
        else:
            verdict = f"confidence {card.confidence:.0%}"
        return f"{clock(start)}\n{end - start:.1f} s\n{verdict}"

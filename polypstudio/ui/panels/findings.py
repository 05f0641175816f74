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
from polypstudio.ui.panels.thumbnails import SIZE, Thumbnails
from polypstudio.ui.theme import DISABLED, TEXT, aside, label, named
from polypstudio.workspace.findings import ListedFinding
from polypstudio.workspace.workspace import Workspace


def _list(name: str) -> QListWidget:
    made = aside(named(QListWidget(), name))
    made.setUniformItemSizes(True)
    made.setMinimumHeight(40)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


class FindingsPanel(QTabWidget):
    """Two tabs: the findings with their verdicts, and the frames most worth a look."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._thumbnails = space, Thumbnails(space)
        self._cards: list[ListedFinding] = []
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
        for changed in (space.summary.changed, space.findings.chosen_changed, space.changed):
            changed.connect(self._refresh)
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
        self._thumbnails.want(card.best for card in cards)
        self._show_pictures()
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
            if (seconds := withdrawal_seconds(current.policy.marks, times)) is not None:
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

    def _show_pictures(self) -> None:
        for place, card in enumerate(self._cards):
            self.gallery.item(place).setIcon(self._thumbnails.icons.get(card.best, QIcon()))

    def _describe(self, card: ListedFinding) -> str:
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
        return f"{clock(start)}\n{end - start:.1f} s\n{verdict}"

"""The gallery of findings, and the queue of frames to review."""

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial

from PySide6.QtCore import QPoint, QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction, QColor, QIcon
from PySide6.QtWidgets import (
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QSizePolicy,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from polypstudio.editing.repairs import is_rejected
from polypstudio.formatting import clock, counted
from polypstudio.project.record import REJECTION_REASONS
from polypstudio.project.rows import Lesion, Mark
from polypstudio.ui.panels.thumbnails import SIZE, Thumbnails
from polypstudio.ui.theme import ACCENT, DISABLED, MUTED, TEXT
from polypstudio.ui.widgets import aside, button, label, labelled_button, named
from polypstudio.workspace.procedure.spans import Located
from polypstudio.workspace.workspace import Workspace


def _list(name: str) -> QListWidget:
    made = aside(named(QListWidget(), name))
    made.setUniformItemSizes(True)
    made.setMinimumHeight(32)
    made.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return made


def _wide_button(action: QAction, *, has_menu: bool = False) -> QToolButton:
    made = labelled_button(action)
    made.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    room = "padding-right: 14px;" * has_menu
    made.setStyleSheet(f"QToolButton {{ border-color: {DISABLED}; {room} }}")
    if has_menu:
        made.setPopupMode(QToolButton.ToolButtonPopupMode.MenuButtonPopup)
    return made


def _page(*parts: QWidget | Sequence[QWidget]) -> QWidget:
    """A column of widgets, and of rows of widgets."""
    page = QWidget()
    layout = QVBoxLayout(page)
    layout.setContentsMargins(8, 4, 8, 4)
    layout.setSpacing(3)
    for part in parts:
        if isinstance(part, QWidget):
            layout.addWidget(part)
        else:
            layout.addLayout(row := QHBoxLayout())
            for widget in part:
                row.addWidget(widget)
    return page


class _Offer(QToolButton):
    """A button under the gallery that shows a picture, asks a question, and runs an action."""

    def __init__(self, action: QAction) -> None:
        super().__init__()
        self.hide()
        self.position: int | None = None
        """That of the frame whose picture it shows."""
        self.setAccessibleName(action.text())
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setIconSize(QSize(*SIZE) * 0.75)
        self.setStyleSheet(f"QToolButton {{ border-color: {ACCENT}; }}")
        aside(self).clicked.connect(action.trigger)

    def offer(self, text: str = "", position: int | None = None) -> None:
        self.position = position
        self.setText(textwrap.indent(text, " "))  # Qt leaves no gap after the picture
        self.setVisible(bool(text))


class FindingsPanel(QTabWidget):
    """Two tabs: the procedure's findings with their verdicts, and the frames most worth a look."""

    def __init__(self, space: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._space, self._thumbnails = space, Thumbnails(space)
        self._cards: list[Located] = []
        self._in_view: list[Located] = []
        self.setDocumentMode(True)
        aside(self.tabBar())
        self.gallery, self.queue = _list("Findings"), _list("Frames to review")
        self.gallery.setIconSize(QSize(*SIZE))
        self.gallery.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        # A click on the card that is already highlighted changes no selection, but must jump too.
        for chosen in (self.gallery.itemSelectionChanged, self.gallery.itemClicked):
            chosen.connect(self._choose)
        self.gallery.itemDoubleClicked.connect(actions["loop"].trigger)
        self.gallery.verticalScrollBar().rangeChanged.connect(self._keep_chosen_in_view)
        self.gallery.setVerticalScrollMode(QListWidget.ScrollMode.ScrollPerPixel)
        self.gallery.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.gallery.customContextMenuRequested.connect(self._offer_reasons)
        for signal in (self.queue.itemClicked, self.queue.itemActivated):
            signal.connect(lambda item: space.navigation.scrub(item.data(Qt.ItemDataRole.UserRole)))

        self.accept = _wide_button(actions["accept"])
        self.reject = _wide_button(actions["reject"], has_menu=True)
        self.reasons = QMenu(self)
        for reason in REJECTION_REASONS:
            self.reasons.addAction(f"Reject: {reason}", partial(self._reject, reason))
        self.reject.setMenu(self.reasons)
        self.note = label(role="muted", wrap=True)
        offers = [_Offer(actions[name]) for name in ("same_lesion", "look_alikes", "merge_at_cut")]
        self.same_lesion, self.look_alikes, self.at_cut = self._offers = offers
        small = [aside(button(actions[name])) for name in ("loop", "same_lesion", "cut_finding")]
        moves = _wide_button(actions["next_finding"]), *small
        findings = _page((self.accept, self.reject), moves, self.gallery, *offers, self.note)
        self.addTab(findings, "Findings")
        self.addTab(_page(_wide_button(actions["next_in_queue"]), self.queue), "To review")
        for changed in (
            space.summary.changed,
            space.findings.chosen_changed,
            space.changed,
            space.selection.lesion_changed,
            space.lesions.told_apart,
        ):
            changed.connect(self._refresh)
        space.playback.frame_changed.connect(self._follow_frame)
        self._thumbnails.ready.connect(self._show_pictures)

    def _choose(self) -> None:
        cards = [self._cards[index.row()] for index in self.gallery.selectedIndexes()]
        self._space.act(partial(self._space.findings.choose, cards))

    def _keep_chosen_in_view(self) -> None:
        """An offer takes its room from the gallery."""
        if len(items := self.gallery.selectedItems()) == 1:
            self.gallery.scrollToItem(items[0])

    def _offer_reasons(self, point: QPoint) -> None:
        if (item := self.gallery.itemAt(point)) and self.reject.isEnabled():
            if not item.isSelected():
                self.gallery.setCurrentItem(item)
            self._choose()  # so that the reason goes to this card, whichever frame was in view
            self.reasons.popup(self.gallery.viewport().mapToGlobal(point))

    def _reject(self, reason: str) -> None:
        self._space.act(partial(self._space.verdicts.reject, reason))

    def _refresh(self) -> None:
        space = self._space
        cards, chosen = space.findings.located(), space.findings.chosen()
        with QSignalBlocker(self.gallery):
            while self.gallery.count() > len(cards):
                self.gallery.takeItem(len(cards))
            self._cards = cards
            for place, card in enumerate(cards):
                item = self.gallery.item(place) or QListWidgetItem(self.gallery)
                item.setText(self._describe(card))
                item.setSizeHint(QSize(120, SIZE[1] + 4))
                item.setForeground(QColor(MUTED if is_rejected(card.span) else TEXT))
                if item.isSelected() != (card in chosen):
                    item.setSelected(card in chosen)
                    if chosen == [card]:
                        self.gallery.scrollToItem(item)
        self._show_offers()
        waiting = sum(not isinstance(card.span, Mark) for card in cards)
        self.setTabText(0, f"Findings: {waiting:,} to judge" if waiting else "Findings")
        self.queue.clear()
        for position, suggestion in space.findings.queue():
            text = f"At {clock(space.require_procedure().times[position], 1)}: {suggestion.reason}"
            QListWidgetItem(text, self.queue).setData(Qt.ItemDataRole.UserRole, position)
        note = ""
        if space.current and not cards:
            is_blind = space.current.summary is None
            note = "Hidden in blind mode." if is_blind else "None in what has been analysed."
        if space.procedure and (seconds := space.procedure.withdrawal_seconds) is not None:
            note = f"Withdrawal time {clock(seconds)}"
        self.note.setText(note)
        self.note.setVisible(bool(note))

    def _follow_frame(self) -> None:
        """The suggestion is for the finding that Shift+Y would accept."""
        procedure, findings = self._space.procedure, self._space.findings
        if procedure and procedure.lesions and findings.in_view() != self._in_view:
            self._show_offers()

    def _show_offers(self) -> None:
        space, findings = self._space, self._space.findings
        self._in_view = findings.in_view()
        one = self._in_view[0] if len(self._in_view) == 1 else None
        if one and (lesion := findings.suggested_lesion(one.span, one.file)):
            self.same_lesion.offer(
                f"Another view of\n{lesion.name}?\nYes: Shift+Y", self._best(lesion)
            )
        else:
            self.same_lesion.offer()
        if group := space.look_alikes.group():
            text = (
                f"{counted(len(group[1]), 'finding')} like this\nrejected one.\nCompare: Shift+Del"
            )
            self.look_alikes.offer(text, group[0].best)
        else:
            self.look_alikes.offer()
        if pair := space.lesions.meeting_at_cut():
            self.at_cut.offer(
                f"{pair[0].name} and {pair[1].name} meet\nat a cut. Are they one polyp?"
            )
        else:
            self.at_cut.offer()
        offered = (offer.position for offer in self._offers if offer.position is not None)
        self._thumbnails.want([*(card.best for card in self._cards), *offered])
        self._show_pictures()

    def _best(self, lesion: Lesion) -> int | None:
        """The position of a frame that stands for it."""
        for file in self._space.require_procedure().readable:
            for mark in self._space.findings.passages(file):
                if mark.lesion == lesion.uuid:
                    return file.start + mark.best
        return None

    def _show_pictures(self) -> None:
        icons = self._thumbnails.icons
        for offer in self._offers:
            offer.setIcon(icons.get(-1 if offer.position is None else offer.position, QIcon()))
        for place, card in enumerate(self._cards):
            self.gallery.item(place).setIcon(icons.get(card.best, QIcon()))

    def _describe(self, card: Located) -> str:
        procedure, (file, span) = self._space.require_procedure(), card
        lines = [f"At {clock(procedure.times[card.first])}", f"Lasts {card.seconds:.1f} s"]
        if file.row.stills:
            lines = [f"Frame {span.first:,}"]
        if not isinstance(span, Mark):
            lines.append(f"Confidence {span.confidence:.0%}")
            if lesion := self._space.findings.suggested_lesion(span, file):
                lines.append(f"{lesion.name} again?")
            elif span in self._space.summary.lists_of(file).like_rejected:
                lines.append("Like a rejected one")
        elif lesion := procedure.lesions.get(span.lesion or ""):
            lines.append(lesion.name)
        else:
            lines += ["Rejected:", span.reason] if span.reason else ["Rejected"]
        if len(procedure.files) > 1:
            lines[0] += f", file {procedure.files.index(file) + 1}"
        return "\n".join(lines)

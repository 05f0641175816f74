"""Click to add, right-click to take away, or drag a box. Enter keeps the result."""

import math
from concurrent.futures import Future
from contextlib import ExitStack
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPainterPath

from polypengine.arrays import Mask
from polypengine.assist.grid import Kind, Prompt
from polypengine.masks import shapes
from polypengine.masks.shapes import Point
from polypstudio.ui.dialogs import reporting, run_task
from polypstudio.ui.review import Review
from polypstudio.ui.theme import WARNING
from polypstudio.ui.tools import REACH, Pointer, Tool, trace

if TYPE_CHECKING:
    from polypstudio.ui.toolbox import Toolbox


class _Relay(QObject):
    done = Signal()


class ClickTool(Tool):
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, review: Review, toolbox: "Toolbox") -> None:
        super().__init__(review, toolbox)
        self._playback = review.playback
        self._prompts: list[Prompt] = []
        self._start: Mask | None = None
        self._pressed: Pointer | None = None
        self._answer: Future[Mask] | None = None
        self._prepared: tuple[object, Future[object]] | None = None
        self._quiet = ExitStack()
        self._relay = _Relay(toolbox)
        self._relay.done.connect(self._arrived, Qt.ConnectionType.QueuedConnection)
        for signal in (
            self._playback.frame_changed,
            self._playback.playing_changed,
            toolbox.changed,
        ):
            signal.connect(self._prepare)

    @property
    def waiting(self) -> bool:
        return self._answer is not None or (
            self._prepared is not None and not self._prepared[1].done()
        )

    @property
    def help(self) -> str:  # type: ignore[override]
        if self.waiting:
            return "Looking at this frame…"
        return (
            "Enter keeps it, Esc drops it"
            if self._prompts
            else "Click the polyp or drag a box; right-click takes away"
        )

    @property
    def follows_cursor(self) -> bool:
        return self._pressed is not None

    def press(self, pointer: Pointer) -> None:
        self._pressed = pointer

    def release(self, pointer: Pointer) -> None:
        pressed, self._pressed = self._pressed, None
        if pressed is None:
            return
        if not self._prompts:
            if (draft := self.review.begin()) is None:
                return
            self._start = draft.aim(shapes.stroke(pressed.point, pointer.point, 3, draft.size))
        if math.dist(pressed.point, pointer.point) * pointer.scale > REACH and not pressed.opposite:
            self._prompts += [
                Prompt(*pressed.point, Kind.BOX_START),
                Prompt(*pointer.point, Kind.BOX_END),
            ]
        else:
            self._prompts.append(
                Prompt(*pressed.point, Kind.REMOVE if pressed.opposite else Kind.ADD)
            )
        self._ask()

    def finish(self) -> bool:
        if not self._prompts:
            return False
        try:
            if (answer := self._answer) is not None:
                run_task(
                    self.review.workspace.window, "Finishing the clicks", lambda _: answer.result()
                )
                self._arrived()
            self._prompts = []
            self.review.commit("click")
        finally:
            self.cancel()
        return True

    def cancel(self) -> bool:
        busy, self._prompts, self._pressed, self._answer = bool(self._prompts), [], None, None
        self.review.abandon()
        self._rest()
        return busy

    def step_back(self) -> bool:
        last = 2 if self._prompts and self._prompts[-1].kind == Kind.BOX_END else 1
        if len(self._prompts) <= last:
            return self.cancel()
        del self._prompts[-last:]
        self._ask()
        return True

    def paint(self, painter: QPainter, cursor: Point | None) -> None:
        boxes, radius = QPainterPath(), 4 / painter.transform().m11()
        for before, prompt in zip([None, *self._prompts], self._prompts, strict=False):
            if prompt.kind == Kind.BOX_END and before:
                boxes.addRect(QRectF(QPointF(*before[:2]), QPointF(*prompt[:2])))
            elif prompt.kind != Kind.BOX_START:
                dot = QPainterPath()
                dot.addEllipse(QPointF(*prompt[:2]), radius, radius)
                painter.fillPath(dot, QColor("#ffffff" if prompt.kind == Kind.ADD else "#000000"))
                trace(painter, dot, "#ffffff" if prompt.kind == Kind.ADD else WARNING)
        if self._pressed is not None and cursor is not None and not self._pressed.opposite:
            boxes.addRect(QRectF(QPointF(*self._pressed.point), QPointF(*cursor)))
        trace(painter, boxes)

    def _prepare(self) -> None:
        playback = self._playback
        wanted = playback.analysed, playback.index, playback.assistant.sam_folder
        if (
            self.toolbox.tool is not self
            or playback.playing
            or not playback.settled
            or playback.analysed is None
        ):
            return
        if self._prepared is None or self._prepared[0] != wanted:
            self._prepared = wanted, playback.assistant.prepare(playback.analysed, playback.index)
            self._prepared[1].add_done_callback(lambda _: self._relay.done.emit())
            self._rest()

    def _ask(self) -> None:
        draft, analysed = self.review.draft, self._playback.analysed
        assert draft is not None and analysed is not None
        self._answer = self._playback.assistant.answer(
            analysed, draft.index, draft, self._start, list(self._prompts)
        )
        self._answer.add_done_callback(lambda _: self._relay.done.emit())
        self._rest()

    def _arrived(self) -> None:
        answer, draft = self._answer, self.review.draft
        if answer is not None and answer.done() and draft is not None:
            self._answer = None
            with reporting(self.review.workspace.window):
                draft.reshape_aimed(answer.result(), self._playback.model.fingerprint)
            self.review.draft_changed.emit()
        self._rest()
        self.toolbox.changed.emit()

    def _rest(self) -> None:
        """Background analysis waits while the user does."""
        earlier = self._quiet.pop_all()
        if self.waiting or self._prompts:
            self._quiet.enter_context(self._playback.analyser.resting())
        earlier.close()

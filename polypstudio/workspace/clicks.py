"""A mask shaped by clicks and boxes. It is a preview, and only Enter stores it."""

from contextlib import ExitStack
from typing import Any

from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.assist.grid import Prompt, PromptKind
from polypengine.masks import shapes
from polypengine.masks.shapes import Point
from polypstudio.jobs.prompts import PromptWorker
from polypstudio.jobs.worker import Job
from polypstudio.log import explain
from polypstudio.project.rows import State
from polypstudio.workspace.review import FrameReview
from polypstudio.workspace.state import WorkspaceState


class Clicks:
    """The prompts on the frame in view, and the worker that answers them."""

    changed = Signal()

    def __init__(self, state: WorkspaceState, review: FrameReview) -> None:
        self._state, self._review = state, review
        self.prompts: list[Prompt] = []
        self._start: Mask | None = None
        self._answer: Job[Mask] | None = None
        self._prepared: tuple[object, Job[object]] | None = None
        self._priority, self._has_failed = ExitStack(), False
        self._worker = PromptWorker(state.service, self._failed)
        state.model_changed.connect(self._follow_model)

    @property
    def waiting(self) -> bool:
        return self._answer is not None or bool(self._prepared and not self._prepared[1].done())

    def prepare(self) -> None:
        """Run the models on the frame in view, ahead of the first click."""
        current, playback = self._state.current, self._state.playback
        if current is None or playback.playing or not playback.settled or self.prompts:
            return
        wanted = current.analysed, playback.index, self._state.service.sam_folder
        if self._prepared is None or self._prepared[0] != wanted:
            self._prepared = wanted, self._worker.prepare(current.analysed, playback.index)
            self._prepared[1].add_done_callback(self._post_arrival)

    def click(self, point: Point, *, remove: bool = False) -> None:
        self._add(Prompt(*point, PromptKind.REMOVE if remove else PromptKind.ADD))

    def box(self, corner: Point, opposite: Point) -> None:
        self._add(Prompt(*corner, PromptKind.BOX_START), Prompt(*opposite, PromptKind.BOX_END))

    def keep(self) -> bool:
        """Store the preview, if the user has seen it. False if there are no prompts."""
        if not self.prompts:
            return False
        if self._answer is not None:
            self._state.hint.emit("The mask is on its way. Look at it, then press Enter")
        else:
            self._review.commit("click")
            self.drop()
        return True

    def drop(self) -> bool:
        had_prompts, self.prompts, self._answer = bool(self.prompts), [], None
        if had_prompts:
            self._review.abandon()
            self._priority.close()
            self.changed.emit()
        return had_prompts

    def step_back(self) -> bool:
        last = 2 if self.prompts and self.prompts[-1].kind == PromptKind.BOX_END else 1
        if len(self.prompts) <= last:
            return self.drop()
        del self.prompts[-last:]
        self._ask()
        return True

    def shut_down(self) -> None:
        self.drop()
        self._worker.stop()

    def _add(self, *prompts: Prompt) -> None:
        if not self.prompts:
            if not self._state.reader.sees_model or (draft := self._review.begin()) is None:
                return
            self._start = draft.aim(shapes.stroke(prompts[0][:2], prompts[-1][:2], 3, draft.size))
            is_propagated = (
                self._state.require_recording().policy.state(draft.index) == State.PROPAGATED
            )
            if (
                is_propagated
                and prompts[0].kind == PromptKind.BOX_START
                and self._start is not None
            ):
                self._start[:] = False  # nobody has checked that mask, so a box replaces it
            self._priority.enter_context(self._state.service.user_waiting())
        self.prompts += prompts
        self._ask()

    def _ask(self) -> None:
        draft, analysed = self._review.draft, self._state.require_recording().analysed
        assert draft is not None
        self._answer = self._worker.answer(
            analysed, draft.index, draft, self._start, [*self.prompts]
        )
        self._answer.add_done_callback(self._post_arrival)
        self.changed.emit()

    def _post_arrival(self, _: Any) -> None:
        self._state.runner.post(self._take_answer)

    def _take_answer(self) -> None:
        answer, draft = self._answer, self._review.draft
        if answer is not None and answer.done():
            if draft is None or answer.exception():  # the worker has reported why
                self.drop()
            else:
                self._answer, self._has_failed = None, False
                draft.reshape_aimed(answer.result(), self._state.model.fingerprint)
                self._review.draft_changed.emit()
        self.changed.emit()

    def _failed(self, error: Exception) -> None:
        self._has_failed = True
        self._state.post_notice(
            f"The click tool failed: {explain(error)}", lambda: self._has_failed
        )

    def _follow_model(self) -> None:
        self.shut_down()
        self._worker, self._prepared = PromptWorker(self._state.service, self._failed), None

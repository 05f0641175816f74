"""Commands on many frames. Each says what it would do, and asks before it returns its change."""

from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np

from polypengine.arrays import Mask, Picture
from polypengine.progress import OnProgress, Progress
from polypstudio.editing import review
from polypstudio.editing.context import EditContext
from polypstudio.editing.draft import Proposal
from polypstudio.formatting import counted
from polypstudio.jobs.predictor import Predictor
from polypstudio.jobs.thumbnails import thumbnail
from polypstudio.project.rows import Change, FrameRow, State
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState

MOST_SHOWN = 96
"""How many frames with no mask one question shows. Only those can become "no polyp" by it."""
_PICTURE_HEIGHT = 216


class Extent(Enum):
    """How much of a stretch the user agrees to change."""

    SAFE_PART = auto()
    EVERYTHING = auto()


async def approval(state: WorkspaceState, context: EditContext, frames: range) -> Change | None:
    policy, analysed = context.policy(), state.require_recording().analysed
    cutoff, model = state.settings.overlay.cutoff, state.model.fingerprint
    # The cache may hold a newer result than the one that the user is looking at.
    view = state.playback.shown
    seen = {view.index: view.prediction} if view and view.prediction else {}

    def work(on_progress: OnProgress) -> tuple[Change, Mask, dict[int, Picture]]:
        with Predictor(state.service).predicting(analysed) as predict:

            def propose(index: int) -> Proposal:
                exact = seen[index] if index in seen and not seen[index].coarse else predict(index)
                return Proposal(exact.mask(cutoff), model)

            change = review.approve(context, frames, propose, on_progress)
        masked = np.zeros_like(policy.checked)
        masked[[row.frame for _, row in change.row_changes if isinstance(row, FrameRow)]] = True
        empty, pictures = review.frames_where(policy.may_be_confirmed_empty & ~masked, frames), {}
        places = np.linspace(0, len(empty) - 1, min(len(empty), MOST_SHOWN)).round().astype(int)
        with analysed.recording.reader() as reader:
            for done, place in enumerate(places):
                on_progress(Progress("Reading the frames that have no mask", done, len(places)))
                index = empty[place]
                pictures[index] = thumbnail(
                    analysed, reader, index, _PICTURE_HEIGHT, outlined=False
                )
        return change, masked, pictures

    change, masked, pictures = await state.run(f"Going through {_named(frames)}", work)
    masks, empty = _count(masked, frames), _count(policy.may_be_confirmed_empty & ~masked, frames)
    if not masks and not pictures:
        state.hint.emit("No frame of this stretch shows a mask to approve")
        return None
    lines = [_outcome(frames, masks=masks, no_polyp=0)]
    if missed := _count(policy.in_passage & policy.unreviewed & ~masked, frames):
        lines.append(f"With no mask, but in a lesion's passage: {missed:,}. These stay unreviewed.")
    answers = {Extent.SAFE_PART: f"Approve {counted(masks, 'mask')}"} if masks else {}
    if pictures:
        shown = "They are all shown" if empty == len(pictures) else f"{len(pictures)} are shown"
        lines.append(
            f"With no mask elsewhere: {empty:,}. {shown} here. The model misses some polyps, so "
            "those that are shown become “no polyp” only if you say so."
        )
        also = f"mark the {len(pictures):,} shown “no polyp”"
        answers[Extent.EVERYTHING] = f"Approve, and {also}" if masks else also.capitalize()
    captioned = [(f"Frame {index:,}", picture) for index, picture in pictures.items()]
    answer = await state.ask(
        Question("\n\n".join(lines), answers, cautious=not masks, pictures=captioned)
    )
    if answer == Extent.EVERYTHING:
        confirmed = review.confirm_empty(context, frames, [*pictures], model)
        return replace(change, row_changes=change.row_changes + confirmed.row_changes)
    return change if answer else None


async def marking(
    state: WorkspaceState, context: EditContext, frames: range, target: State
) -> Change | None:
    """Give a stretch the state "no polyp" or "unusable"."""
    policy, summary = context.policy(), state.require_recording().summary
    markable, detected = policy.markable_in_bulk(target), np.zeros_like(policy.checked)
    if summary is not None:
        detected = summary.scores > state.settings.overlay.cutoff
    at_stake, lines = np.zeros_like(markable), []
    for reason, where in policy.contradicting(target, detected).items():
        if count := _count(where & markable & ~at_stake, frames):
            lines.append(f"•  {reason}: {counted(count, 'frame')}")
        at_stake |= where
    safe, everything = _count(markable & ~at_stake, frames), _count(markable, frames)
    name = f"“{target.label.lower()}”"
    if not everything:
        state.hint.emit(f"No frame of this stretch can become {name}")
        return None
    outcome = {"no_polyp": safe} if target == State.NO_POLYP else {"no_polyp": 0, "unusable": safe}
    text = _outcome(frames, masks=0, **outcome)
    answers = {Extent.SAFE_PART: f"Mark {counted(safe, 'frame')} {name}"} if safe else {}
    if lines:
        text += "\n".join(["\n\nThese are left alone, unless you overrule them:", *lines])
        answers[Extent.EVERYTHING] = f"Overrule those, and mark {everything:,}"
    answer = await state.ask(Question(text, answers, cautious=not safe))
    if answer is None:
        return None
    keep = at_stake if answer == Extent.SAFE_PART else None
    work = partial(review.mark, context, frames, target, keep=keep)
    return await state.run(f"Marking {_named(frames)}", work)


async def reverting(state: WorkspaceState, context: EditContext, frames: range) -> Change | None:
    policy = context.policy()
    stored = _count(policy.markable(State.UNREVIEWED), frames)
    if not stored:
        state.hint.emit("Every frame of this stretch is unreviewed already")
        return None
    text = _outcome(frames, masks=0, no_polyp=0, unreviewed=stored)
    text += f"\n\nChecked labels that would be lost: {_count(policy.checked, frames):,}."
    if not await state.ask(
        Question(text, {Extent.EVERYTHING: f"Clear {counted(stored, 'frame')}"})
    ):
        return None
    return await state.run(f"Clearing {_named(frames)}", partial(review.revert, context, frames))


def _count(chosen: Mask, frames: range) -> int:
    return int(np.count_nonzero(chosen[frames.start : frames.stop]))


def _named(frames: range) -> str:
    return f"frames {frames[0]:,}–{frames[-1]:,}"


def _outcome(
    frames: range, *, masks: int, no_polyp: int, unusable: int = 0, unreviewed: int = 0
) -> str:
    counts = {"Get an approved mask": masks, "Become “no polyp”": no_polyp}
    counts |= {
        k: n for k, n in (("Become unusable", unusable), ("Become unreviewed", unreviewed)) if n
    }
    counts["Are left alone"] = len(frames) - sum(counts.values())
    lines = (f"•  {outcome}: {count:,}" for outcome, count in counts.items())
    return "\n".join([f"Of {_named(frames)}:", *lines])

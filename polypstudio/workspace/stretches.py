"""Commands on many frames. Each says what it would do, and asks before it returns its change."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial

import numpy as np

from polypengine.arrays import Mask
from polypstudio.editing import review
from polypstudio.editing.context import EditContext
from polypstudio.formatting import counted
from polypstudio.project.rows import Change, State
from polypstudio.workspace.interfaces import Question
from polypstudio.workspace.state import WorkspaceState


class Extent(Enum):
    """How much of a stretch the user agrees to change."""

    SAMPLES = auto()
    SAFE_PART = auto()
    EVERYTHING = auto()


async def marking(
    state: WorkspaceState,
    context: EditContext,
    frames: range,
    target: State,
    by_samples: Callable[[], None],
) -> Change | None:
    """Give a stretch the state "no polyp" or "unusable", or call ``by_samples`` if asked to."""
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
    text = _outcome(frames, **outcome)
    answers = {Extent.SAMPLES: "Look through samples instead"} if target == State.NO_POLYP else {}
    if safe:
        answers[Extent.SAFE_PART] = f"Mark {counted(safe, 'frame')} {name}"
    if lines:
        text += "\n".join(["\n\nThese are left alone, unless you overrule them:", *lines])
        answers[Extent.EVERYTHING] = f"Overrule those, and mark {everything:,}"
    answer = await state.ask(Question(text, answers, cautious=not safe))
    if answer == Extent.SAMPLES:
        by_samples()
    if answer in (None, Extent.SAMPLES):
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
    text = _outcome(frames, no_polyp=0, unreviewed=stored)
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


def _outcome(frames: range, *, no_polyp: int, unusable: int = 0, unreviewed: int = 0) -> str:
    counts = {"Get a mask": 0, "Become “no polyp”": no_polyp}
    counts |= {
        k: n for k, n in (("Become unusable", unusable), ("Become unreviewed", unreviewed)) if n
    }
    counts["Are left alone"] = len(frames) - sum(counts.values())
    lines = (f"•  {outcome}: {count:,}" for outcome, count in counts.items())
    return "\n".join([f"Of {_named(frames)}:", *lines])

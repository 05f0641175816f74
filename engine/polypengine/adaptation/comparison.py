"""Makes a newly trained model safe against its parent, and then compares the two."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from polypengine.adaptation import gate
from polypengine.adaptation.calibration import presence_shift
from polypengine.adaptation.held_out import (
    HeldOutFrames,
    HeldOutResults,
    Judged,
    run_on_reference,
)
from polypengine.adaptation.plan import AdaptStage
from polypengine.adaptation.pool import Example, Pool
from polypengine.adaptation.verdict import Verdict
from polypengine.arrays import Mask
from polypengine.models.reference_set import ReferenceSet
from polypengine.progress import OnProgress

_KEPT_SHARES = (1.0, 0.5, 0.25, 0.125, 0.0625)
"""How much of the change in weights is kept: the first share at which little is forgotten."""


class Compared(NamedTuple):
    """The verdict, what was done to the model before it, and the evidence to show."""

    verdict: Verdict
    kept: float
    presence_shift: float
    frames: list[tuple[Example, Mask, Mask]]
    """Each held-out frame, with the parent's mask and the new one."""


def settle(
    new: Judged,
    first_weights: Mapping[str, Tensor],
    parent: Judged,
    reference: ReferenceSet | None,
    pool: Pool,
    on_progress: OnProgress,
) -> Compared:
    """Change ``new`` in place, towards its ``first_weights`` and in its presence score."""
    frames = [one for one in pool.examples if one.role == "judge"]
    masks = [reference.masks[view] for view in reference.held_out] if reference else []
    network, side = new.model.network, new.model.network.settings.input_size
    # No unsure frame was learnt from, and they are the ones whose scores are near the cut-off.
    spare = [one for one in pool.examples if one.role != "judge" and one.basis == "unsure"]
    unlearnt = frames + [one for one in spare if one.is_outside_lesions]
    upright = HeldOutFrames([one.picture for one in unlearnt], side)
    flipped = [one.picture[:, ::-1].copy() for one in frames if one.shows_polyp]
    outside = [n for n, one in enumerate(unlearnt) if one.is_outside_lesions]
    polyp_free = [n for n, mask in enumerate(masks) if not mask.any()]
    done, total = 0, 2 * (len(unlearnt) + len(flipped) + len(masks))

    def tick(views: int) -> None:
        nonlocal done
        done += views
        on_progress(AdaptStage.COMPARING.progress(min(done, total), total))

    trained = {name: one.detach().clone() for name, one in network.named_parameters()}
    # The reference set's features fit the parent only if it has the same frozen blocks.
    known = parent
    if parent.model.frozen_hash != new.model.frozen_hash:
        known = new
        _blend(new, first_weights, trained, 0)
    old_frames, old_views = upright.run(parent, tick), run_on_reference(known, reference, tick)
    for kept in _KEPT_SHARES:
        _blend(new, first_weights, trained, kept)
        new_frames, new_views = upright.run(new, tick), run_on_reference(new, reference, tick)
        shift = 0.0
        if network.finish is not None:  # a model with no presence score is judged as it is
            shift = presence_shift(
                (old_frames.only(outside), new_frames.only(outside)),
                (old_views.only(polyp_free), new_views.only(polyp_free)),
            )
        if not gate.has_forgotten(masks, old_views, new_views.shifted(shift)):
            break
    if network.finish is not None:
        network.finish.presence.shift(shift)

    mirrored = HeldOutFrames(flipped, side)
    old_mirrored, new_mirrored = (mirrored.run(one, tick).unmirrored() for one in (parent, new))
    old_frames, new_frames = (one.only(range(len(frames))) for one in (old_frames, new_frames))
    before = HeldOutResults(old_frames, old_mirrored, old_views)
    after = HeldOutResults(new_frames.shifted(shift), new_mirrored, new_views.shifted(shift))
    verdict = gate.judge(
        frames,
        masks,
        before,
        after,
        pool.held_out_by,
        is_presence_fitted=network.finish is not None,
    )
    shown = list(zip(frames, before.upright.masks, after.upright.masks, strict=True))
    return Compared(verdict, kept, shift, shown)


@torch.no_grad()
def _blend(
    new: Judged, first: Mapping[str, Tensor], trained: Mapping[str, Tensor], kept: float
) -> None:
    """The weights are rounded to float16, as the model's file will have them."""
    for name, parameter in new.model.network.named_parameters():
        parameter.copy_(first[name].lerp(trained[name], kept).half())

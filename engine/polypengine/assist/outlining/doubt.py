"""How likely an unchecked mask is to be wrong, and the main reason."""

from polypengine.arrays import Mask
from polypengine.assist.outlining.cells import overlap
from polypengine.assist.outlining.estimator import Estimate
from polypengine.review.poor_frames import poor_frame_flags
from polypengine.review.sheet import Doubt

_NOTABLE = 0.2


def judge(mask: Mask | None, estimate: Estimate | None) -> tuple[float, Doubt | None]:
    """The doubt about a mask on the grid (C, C), from 0 to 1, and its reason if it is notable."""
    if mask is None or estimate is None or not mask.any():
        return 1.0, Doubt.NO_MASK
    view, recall, _ = estimate.evidence
    blurred = poor_frame_flags(view.prediction.frame_stats[None])["blurred"][0]
    reasons = {
        Doubt.UNLIKE_NEIGHBOURS: 0.4 * (1 - overlap(mask, estimate.tracked.logits > 0)),
        Doubt.UNLIKE_MODEL: 0.3 * (1 - overlap(mask, view.logits() > 0)),
        Doubt.UNLIKE_CHECKED: 0.2 * (1 - float(recall.lesion[mask].mean())) if recall else 0.0,
        Doubt.BLURRED: 0.1 * float(blurred),
    }
    doubt = min(0.99, max(0.0, sum(reasons.values())))
    return doubt, max(reasons, key=reasons.__getitem__) if doubt > _NOTABLE else None

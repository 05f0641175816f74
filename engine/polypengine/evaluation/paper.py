"""The MAST paper's metrics and curves, and the SUN-SEG benchmark's way of pooling them."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.arrays import Floats, Mask
from polypengine.errors import UserError
from polypengine.masks.files import probability_levels

Measures: TypeAlias = dict[str, NDArray[np.float64]]
"""Single values, and curves over 256 rising cut-offs."""


def require_extra() -> None:
    if not (find_spec("py_sod_metrics") and find_spec("matplotlib")):
        raise UserError(
            'the paper\'s metrics need an extra: pip install ".[metrics]" in the checkout'
        )


def measure(probabilities: NDArray[np.floating], truth: Mask) -> Measures:
    """One frame's measures. The prediction is not stretched to 0..1, as the library would."""
    import py_sod_metrics as sod

    plain = {"with_dynamic": True, "with_adaptive": False}
    counts = sod.FmeasureV2(
        {
            "dice": sod.DICEHandler(**plain),
            "precision": sod.PrecisionHandler(**plain),
            "recall": sod.RecallHandler(**plain),
            "f": sod.FmeasureHandler(beta=0.3, **plain),
        }
    )
    structure, alignment, weighted = sod.Smeasure(), sod.Emeasure(), sod.WeightedFmeasure()
    for metric in (counts, structure, alignment, weighted):
        metric.step(probabilities.astype(np.float64), truth, normalize=False)
    return {
        # The library's curves run from the highest cut-off down.
        **{name: result["dynamic"][::-1] for name, result in counts.get_results().items()},
        "e": alignment.get_results()["em"]["curve"][::-1],
        "s": np.asarray(structure.get_results()["sm"]),
        "weighted_f": np.asarray(weighted.get_results()["wfm"]),
    }


def measure_stretched(probabilities: Floats, truth: Mask) -> Measures:
    """As SUN-SEG's script measures: from a grey image, whose levels it stretches to 0..1."""
    levels = probability_levels(probabilities).astype(np.float64)
    lowest, span = levels.min(), np.ptp(levels)
    return measure((levels - lowest) / span if span else levels / 255, truth)


def mean(measures: Iterable[Measures]) -> Measures:
    """The mean of each measure; empty if there are none."""
    rows = list(measures)
    return {
        name: np.mean([row[name] for row in rows], axis=0) for name in (rows[0] if rows else ())
    }


def summarise(measures: Measures) -> dict[str, float | None]:
    """The five metrics that the paper gives beside Dice."""
    names = {
        "s_measure": "s",
        "mean_e_measure": "e",
        "mean_f_measure": "f",
        "weighted_f_measure": "weighted_f",
        "sensitivity": "recall",
    }
    return {name: float(measures[key].mean()) if measures else None for name, key in names.items()}


def sun_seg(clips: Iterable[list[Measures]]) -> dict[str, float | None]:
    """Average each clip without its first and last frame, then the clips; take the best Dice."""
    pooled = mean(mean(frames[1:-1]) for frames in clips if len(frames) > 2)
    return {"max_dice": float(pooled["dice"].max()) if pooled else None, **summarise(pooled)}

"""Assigns whole patients to the training, validation and test splits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polypengine.errors import UserError
from polypstudio.editing.procedures import SPLIT, edit
from polypstudio.formatting import counted
from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.rows import SPLITS, Change
from polypstudio.project.store import Project
from polypstudio.study.worklist import lesions_by_procedure

DEFAULT_RATIOS = 70, 15, 15
_SWAPS_A_PATIENT = 40


class Share(NamedTuple):
    """What one split would hold."""

    patients: int
    procedures: int
    lesions: int

    def __str__(self) -> str:
        return ", ".join(map(counted, self, ("patient", "procedure", "lesion")))


class SplitPlan(NamedTuple):
    """A split of the whole study, before it is stored."""

    change: Change
    shares: dict[str, Share]
    warnings: list[str]


def plan_split(project: Project, ratios: Sequence[float], seed: int = 0) -> SplitPlan:
    """The same patients, lesions, ratios and seed always give the same split."""
    shares = np.array(ratios, float)
    if shares.shape != (3,) or not np.isfinite(shares).all() or shares.min() < 0 or not any(shares):
        raise UserError("give three ratios, for train, validation and test, such as 70,15,15")
    procedures, lesions = all_procedures(project), lesions_by_procedure(project)
    if not procedures:
        raise UserError("the project has no recordings to split")
    by_patient: defaultdict[str, list[Procedure]] = defaultdict(list)
    for one in procedures:
        by_patient[one.patient_key].append(one)
    patients = [by_patient[key] for key in sorted(by_patient)]
    counts = np.array([sum(len(lesions[one.uuid]) for one in own) for own in patients])
    chosen = _balanced(counts, shares / shares.sum(), np.random.default_rng(seed))
    cells = [
        (one.uuid, SPLIT, SPLITS[split])
        for own, split in zip(patients, chosen, strict=True)
        for one in own
    ]
    result = {
        split: Share(
            int(np.sum(chosen == n)),
            sum(cell[2] == split for cell in cells),
            int(counts[chosen == n].sum()),
        )
        for n, split in enumerate(SPLITS)
    }
    warnings = [
        f"There are too few patients to give {split} any."
        for split, ratio in zip(SPLITS, shares, strict=True)
        if ratio and not result[split].patients
    ]
    if uncoded := sum(not one.patient for one in procedures):
        warnings.append(
            f"{counted(uncoded, 'procedure')} with no patient code: each counts as a patient of "
            "its own, so one person could be in two splits."
        )
    before = {one.uuid: one.split for one in procedures}
    if moved := sum(before[key] not in ("", split) for key, _, split in cells):
        warnings.append(
            f"This moves {counted(moved, 'procedure')} to another split. A model that has "
            "learnt from the earlier split should not be tested on this one."
        )
    return SplitPlan(edit(project, cells, "split the study"), result, warnings)


def _balanced(
    lesions: NDArray[np.int64], shares: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Each patient's split. Patients are dealt at random, and swapped while that helps."""
    count = len(lesions)
    sizes = np.zeros(len(shares), np.int64)
    for _ in range(count):  # every split that is wanted gets one before any gets a second
        empty = (sizes == 0) & (shares > 0)
        sizes[np.argmax(np.where(empty, count + shares, shares * count - sizes))] += 1
    chosen = rng.permutation(np.repeat(np.arange(len(shares)), sizes)).tolist()
    excess = (np.bincount(chosen, lesions, len(shares)) - shares * lesions.sum()).tolist()
    own = lesions.tolist()
    for one, other in rng.integers(count, size=(_SWAPS_A_PATIENT * count, 2)).tolist():
        a, b, moved = chosen[one], chosen[other], own[one] - own[other]
        if moved * (excess[a] - excess[b] - moved) > 1e-9:  # the sum of squared excesses falls
            chosen[one], chosen[other] = b, a
            excess[a], excess[b] = excess[a] - moved, excess[b] + moved
    return np.array(chosen)

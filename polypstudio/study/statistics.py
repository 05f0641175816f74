"""Cohen's kappa, and intervals for proportions and for figures that are summed over patients."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Counts: TypeAlias = NDArray[np.float64]

RESAMPLES = 2000
_TAIL = 0.025


class Estimate(NamedTuple):
    """A figure with its 95 % interval. Each is None where it is undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


def kappa(table: Counts) -> Counts:
    """Cohen's kappa of tables of shape (..., k, k), with one reader on each axis.

    It is NaN with no items, and when both readers gave every item one and the same answer.
    """
    total = table.sum(axis=(-2, -1))
    agreed = np.trace(table, axis1=-2, axis2=-1) * total
    by_chance = (table.sum(axis=-1) * table.sum(axis=-2)).sum(axis=-1)
    return ratio(np.stack([agreed - by_chance, total**2 - by_chance], axis=-1))


def ratio(sums: Counts) -> Counts:
    """Divides sums of shape (..., 2), the first by the second. It is NaN where that is 0."""
    empty = np.full(sums.shape[:-1], np.nan)
    return np.asarray(np.divide(sums[..., 0], sums[..., 1], empty, where=sums[..., 1] != 0))


def resampled(by_patient: Counts, statistic: Callable[[Counts], Counts]) -> Estimate:
    """A statistic of counts summed over patients (the first axis), with a percentile interval.

    There is no interval from one patient, or if the figure is undefined in half of the resamples.
    """
    value = float(statistic(by_patient.sum(axis=0)))
    if np.isnan(value):
        return Estimate(None)
    by_patient = by_patient[by_patient.reshape(len(by_patient), -1).any(axis=1)]
    if (count := len(by_patient)) < 2:
        return Estimate(value)
    rng = np.random.default_rng(0)
    weights = rng.multinomial(count, np.full(count, 1 / count), RESAMPLES)
    # A few resamples at a time, because a field with many values has large tables.
    sums = (np.tensordot(some, by_patient, 1) for some in np.array_split(weights, 20))
    values = np.concatenate([statistic(np.asarray(one, np.float64)) for one in sums])
    if np.isnan(values).mean() >= 0.5:
        return Estimate(value)
    low, high = np.nanquantile(values, [_TAIL, 1 - _TAIL]).tolist()
    return Estimate(value, low, high)


def proportion(count: int, total: int) -> Estimate:
    """A proportion with Wilson's score interval."""
    if not total:
        return Estimate(None)
    z, share = NormalDist().inv_cdf(1 - _TAIL), count / total
    centre, scale = share + z**2 / (2 * total), 1 + z**2 / total
    half = z * (share * (1 - share) / total + z**2 / (4 * total**2)) ** 0.5
    return Estimate(share, max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale))

"""A report's figures and tables, each figure with its denominator, and how they read as text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polypstudio.formatting import counted
from polypstudio.study.statistics import Estimate, proportion

UNDEFINED = "\N{EN DASH}"


class Figure(NamedTuple):
    """One number of a report, as text for a reader and as values for a CSV table."""

    text: str
    value: float | None = None
    numerator: float | None = None
    denominator: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass
class Section:
    """One table: a figure for each row and column."""

    key: str
    """The stem of its CSV file."""
    title: str
    columns: Sequence[str]
    note: str = ""
    rows: list[tuple[str, list[Figure]]] = field(default_factory=list)

    def add(self, label: str, *figures: Figure) -> None:
        self.rows.append((label, [*figures]))


def count(number: int) -> Figure:
    return Figure(f"{number:,}", number)


def share(number: int, total: int, *, interval: bool = False) -> Figure:
    value, low, high = proportion(number, total)
    if value is None or low is None or high is None:
        return Figure("0 of 0", None, 0, 0)
    text = f"{number:,} of {total:,} ({100 * value:.0f} %"
    if interval:
        text += f"; {100 * low:.0f} to {100 * high:.0f} %"
    return Figure(f"{text})", value, number, total, *((low, high) if interval else ()))


def rate(number: int, total: float, unit: str) -> Figure:
    """``unit`` is what ``total`` counts, such as "procedure"."""
    among = counted(total, unit) if isinstance(total, int) else f"{total:,.1f} {unit}s"
    if not total:
        return Figure(f"{UNDEFINED} ({among})", None, number, total)
    return Figure(f"{number / total:.2f} ({number:,} in {among})", number / total, number, total)


def median(values: Sequence[float], unit: str, written: Callable[[float], str]) -> Figure:
    """The median, with the quartiles as its interval."""
    among = counted(len(values), unit)
    if not values:
        return Figure(f"{UNDEFINED} ({among})", None, None, 0)
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    spread = f"{written(low)} to {written(high)}; " * (len(values) > 1)
    return Figure(f"{written(middle)} ({spread}{among})", middle, None, len(values), low, high)


def estimated(estimate: Estimate, total: int, unit: str) -> Figure:
    value, low, high = estimate
    text = "undefined" if value is None else f"{value:.2f}"
    spread = "" if low is None or high is None else f"{low:.2f} to {high:.2f}; "
    return Figure(f"{text} ({spread}{counted(total, unit)})", value, None, total, low, high)

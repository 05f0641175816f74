"""The clinical tables of a study, with finished and unfinished procedures counted apart."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from polypstudio.exchange.sharing import OTHER, Sharing
from polypstudio.formatting import clock
from polypstudio.project.procedures import (
    Procedure,
)
from polypstudio.project.record import LESION, LIST, PROCEDURE, SIZE_CLASSES, Field, size_class
from polypstudio.project.rows import Lesion
from polypstudio.study import figures
from polypstudio.study.figures import Figure, Section

_GROUPS = "Finished", "Unfinished"
_NOT_RECORDED = "not recorded"
_MINIMUM_WITHDRAWAL_SECONDS = 360
_ADEQUATE_BOSTON = 6
_NEGATION = re.compile(r"\b(no|not|non|without|negative)\b")


class Counted(NamedTuple):
    """One procedure, with what the figures need of it."""

    procedure: Procedure
    lesions: list[Lesion]
    seconds: float | None
    withdrawal: float | None


_Groups: TypeAlias = Sequence[Sequence[Counted]]


def is_adenoma(histology: str) -> bool:
    """A conventional adenoma. Serrated lesions are counted apart, as is usual."""
    text = histology.casefold()
    # A negation counts only before the word, as "adenoma, no high-grade dysplasia" is an adenoma.
    leads = (re.match(r"(.*?)\badenoma(s|tous)?\b", part) for part in re.split(r"[,;.\n]", text))
    return "serrat" not in text and any(lead and not _NEGATION.search(lead[1]) for lead in leads)


def count_sections(groups: _Groups, sharing: Sharing) -> list[Section]:
    """``groups`` holds the finished procedures and then the unfinished ones."""
    return [
        _overview(groups),
        _detection_rates(groups, sharing),
        _withdrawal(groups),
        *_lesion_tables(groups, sharing),
        *_procedure_tables(groups, sharing),
    ]


def _table(
    key: str,
    title: str,
    note: str,
    groups: _Groups,
    rows: dict[str, Callable[[Sequence[Counted]], Figure]],
) -> Section:
    table = Section(key, title, _GROUPS, note)
    for label, figure in rows.items():
        table.add(label, *map(figure, groups))
    return table


def _overview(groups: _Groups) -> Section:
    def lengths(group: Sequence[Counted]) -> list[float]:
        return [one.seconds for one in group if one.seconds is not None]

    total = sum(map(len, groups))
    patients = len({one.procedure.patient_key for group in groups for one in group})
    rows: dict[str, Callable[[Sequence[Counted]], Figure]] = {
        "Patients": lambda g: figures.share(len({o.procedure.patient_key for o in g}), patients),
        "Procedures": lambda g: figures.share(len(g), total),
        "Procedures with no patient code": lambda g: figures.share(
            sum(not one.procedure.patient for one in g), len(g)
        ),
        "Recordings": lambda g: figures.count(sum(len(one.procedure.recordings) for one in g)),
        "Length, median": lambda g: figures.median(lengths(g), "procedure", clock),
    }
    note = """A procedure with no patient code counts as a patient of its own, and a patient can be
    in both columns. Medians are followed by their quartiles."""
    return _table("overview", "Patients and procedures", note, groups, rows)


def _detection_rates(groups: _Groups, sharing: Sharing) -> Section:
    def found(test: Callable[[Lesion], bool]) -> Callable[[Sequence[Counted]], Figure]:
        return lambda group: figures.share(
            sum(any(map(test, one.lesions)) for one in group), len(group), interval=True
        )

    def each(test: Callable[[Lesion], bool]) -> Callable[[Sequence[Counted]], Figure]:
        return lambda group: figures.rate(
            sum(test(lesion) for one in group for lesion in one.lesions), len(group), "procedure"
        )

    def unknown(group: Sequence[Counted]) -> Figure:
        lesions = [lesion for one in group for lesion in one.lesions]
        return figures.share(sum(one.histology in ("", "pending") for one in lesions), len(lesions))

    lesions = (lesion for group in groups for one in group for lesion in one.lesions)
    values = {
        sharing.text(LESION, "histology", one) for one in lesions if is_adenoma(one.histology)
    }
    rows = {
        "Polyps per procedure": each(lambda _: True),
        "Adenomas per procedure": each(lambda lesion: is_adenoma(lesion.histology)),
        "Polyp detection rate": found(lambda _: True),
        "Adenoma detection rate": found(lambda lesion: is_adenoma(lesion.histology)),
        "Lesions with no histology yet": unknown,
    }
    note = f"""A detection rate is the share of procedures with at least one such lesion, with
    Wilson's 95 % interval. Every lesion counts as a polyp. Counted as adenomas:
    {", ".join(sorted(values)) or "none"}. Serrated lesions and carcinomas are not, and nor is a
    lesion with no histology, so the adenoma rate can still rise."""
    return _table("detection_rates", "Detection", note, groups, rows)


def _withdrawal(groups: _Groups) -> Section:
    def times(group: Sequence[Counted], *, clear: bool = False) -> list[float]:
        chosen = (one for one in group if not (clear and one.lesions))
        return [one.withdrawal for one in chosen if one.withdrawal is not None]

    def boston(group: Sequence[Counted]) -> list[float]:
        return [score for one in group if (score := one.procedure.row.boston) is not None]

    rows: dict[str, Callable[[Sequence[Counted]], Figure]] = {
        "Caecum and exit marked": lambda g: figures.share(len(times(g)), len(g)),
        "Withdrawal time, median": lambda g: figures.median(times(g), "procedure", clock),
        "The same, with no lesion": lambda g: figures.median(
            times(g, clear=True), "procedure", clock
        ),
        "Withdrawal of 6 minutes or more": lambda g: figures.share(
            sum(one >= _MINIMUM_WITHDRAWAL_SECONDS for one in times(g)), len(times(g))
        ),
        "Boston score, median": lambda g: figures.median(boston(g), "procedure", "{:g}".format),
        "Boston score of 6 or more": lambda g: figures.share(
            sum(one >= _ADEQUATE_BOSTON for one in boston(g)), len(boston(g))
        ),
    }
    note = """Withdrawal time runs from the caecum mark to the exit mark, in minutes and seconds of
    recording. It includes time spent removing lesions, and lacks any pause between two files."""
    return _table("withdrawal", "Withdrawal and preparation", note, groups, rows)


def _breakdown(
    key: str, title: str, order: Sequence[str], values: Sequence[Sequence[str]]
) -> Section:
    """``values`` has one text for each item of each group."""
    counts, table = [Counter(group) for group in values], Section(key, title, _GROUPS)
    seen = {value for group in counts for value in group}
    for value in dict.fromkeys([*order, *sorted(seen - {"", OTHER}), OTHER, ""]):
        if value in seen:
            shares = (figures.share(group[value], group.total()) for group in counts)
            table.add(value or _NOT_RECORDED, *shares)
    return table


def _lesion_tables(groups: _Groups, sharing: Sharing) -> list[Section]:
    def text(field: Field, lesion: Lesion) -> str:
        if field.key == "size_mm":
            return size_class(lesion.size_mm) if lesion.size_mm else ""
        return sharing.text(LESION, field.key, lesion)

    titles = {"segment": "segment", "size_mm": "size", "paris": "Paris class"}
    titles["histology"] = "histology"
    tables = []
    for number, one in enumerate(sharing.fields[LESION]):
        values = [[text(one, lesion) for c in group for lesion in c.lesions] for group in groups]
        if one.key in titles or (one.kind == LIST and any(map(any, values))):
            name = titles.get(one.key, one.label)
            key = f"lesions_by_{_stem(one, number)}"
            order = SIZE_CLASSES if one.key == "size_mm" else one.choices
            tables.append(_breakdown(key, f"Lesions by {name}", order, values))
    return [table for table in tables if table.rows]


def _procedure_tables(groups: _Groups, sharing: Sharing) -> list[Section]:
    tables = []
    for number, one in enumerate(sharing.fields[PROCEDURE]):
        values = [[sharing.text(PROCEDURE, one.key, c.procedure.row) for c in g] for g in groups]
        if one.kind == LIST and any(map(any, values)):
            key, title = f"procedures_by_{_stem(one, number)}", f"Procedures by {one.label}"
            tables.append(_breakdown(key, title, one.choices, values))
    return tables


def _stem(field: Field, number: int) -> str:
    """A custom field's name may not be fit for a file's."""
    return field.key if re.fullmatch(r"[a-z_]{1,40}", field.key) else f"field_{number}"

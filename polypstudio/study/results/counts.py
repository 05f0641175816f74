"""The figures of a study, with finished and unfinished procedures counted apart."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.sharing import OTHER, Sharing
from polypstudio.formatting import clock, counted, listed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.procedure_clock import ProcedureClock
from polypstudio.project.procedures import (
    Procedure,
    all_procedures,
    patients_in_two_splits,
    split_warning,
)
from polypstudio.project.reading_rows import Decision
from polypstudio.project.record import LESION, LIST, PROCEDURE, SIZE_CLASSES, Field, size_class
from polypstudio.project.rows import LANDMARKS, Lesion
from polypstudio.project.store import Project
from polypstudio.study import figures
from polypstudio.study.analysis import status_of
from polypstudio.study.figures import Figure, Section
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.pairs import stored_pairs
from polypstudio.study.results.detection import Detection
from polypstudio.study.worklist import lesions_by_procedure

UNSEEN = """Lesions that nobody noticed cannot be counted. A polyp that the endoscopist, the readers
and the model all missed is in none of these figures, so the model's share of lesions found is an
upper limit."""
_GROUPS = "Finished", "Unfinished"
_NOT_RECORDED = "not recorded"
_MINIMUM_WITHDRAWAL_SECONDS = 360
_ADEQUATE_BOSTON = 6
_NEGATION = re.compile(r"\b(no|not|non|without|negative)\b")


class _Counted(NamedTuple):
    """One procedure, with what the figures need of it."""

    procedure: Procedure
    lesions: list[Lesion]
    seconds: float | None
    withdrawal: float | None


@dataclass
class Results:
    """Everything that the study's report says."""

    title: str
    about: list[str]
    sections: list[Section] = field(default_factory=list)
    curve: list[tuple[float, float, float]] = field(default_factory=list)
    """False findings a minute, the share of lesions found, and the cut-off."""
    cutoff: float = 0.5
    data: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """The rows behind the figures, by the stem of their CSV file."""
    warnings: list[str] = field(default_factory=list)
    """For the user. They may hold names, and are never written to the report."""


def is_adenoma(histology: str) -> bool:
    """A conventional adenoma. Serrated lesions are counted apart, as is usual."""
    text = histology.casefold()
    # A negation counts only before the word, as "adenoma, no high-grade dysplasia" is an adenoma.
    leads = (re.match(r"(.*?)\badenoma(s|tous)?\b", part) for part in re.split(r"[,;.\n]", text))
    return "serrat" not in text and any(lead and not _NEGATION.search(lead[1]) for lead in leads)


def study_results(
    project: Project,
    model: ModelChoice,
    cutoff: float,
    *,
    deidentify: bool = True,
    on_progress: OnProgress = ignore_progress,
) -> Results:
    sharing, detection = Sharing(project, deidentify), Detection(project, model, cutoff)
    procedures, lesions = all_procedures(project), lesions_by_procedure(project)
    confirmed, groups = project.confirmed_lesions(), (list[_Counted](), list[_Counted]())
    unconfirmed, hurried = 0, []
    for done, one in enumerate(procedures):
        on_progress(Progress("Counting the study", done, len(procedures)))
        own = [lesion for lesion in lesions[one.uuid] if lesion.uuid in confirmed]
        unconfirmed += len(lesions[one.uuid]) - len(own)
        is_video = not any(row.stills for row in one.recordings)
        timing = ProcedureClock.of(project, one.recordings) if is_video else None
        marks = [mark for row in one.recordings for mark in project.marks(row.uuid, *LANDMARKS)]
        times = (timing.length, timing.withdrawal_seconds(marks)) if timing else (None, None)
        groups[not one.row.done].append(_Counted(one, own, *times))
        if one.row.done and timing:
            detection.add(one, timing, [lesion.uuid for lesion in own])
            if any(status_of(project, row, model, cutoff).waiting for row in one.recordings):
                hurried.append(one.name)

    about = [
        "A procedure is finished when it is ticked as Done in the worklist. The others are counted "
        "apart, and their figures may still change.",
        UNSEEN,
    ]
    if unconfirmed:
        about.append(
            f"Left out: {counted(unconfirmed, 'lesion')} that nobody has marked or checked."
        )
    if hurried:
        about.append(f"In {counted(len(hurried), 'finished procedure')}, findings have no verdict.")
    if deidentify:
        about.append("De-identified: names are pseudonyms, and free text is left out.")
    title = "Study results" if deidentify else f"{project.path.stem}: study results"
    results = Results(title, about, cutoff=cutoff)
    results.sections += [_overview(groups), _detection_rates(groups, sharing), _withdrawal(groups)]
    results.sections += _lesion_tables(groups, sharing) + _procedure_tables(groups, sharing)
    if (agreement := measure_agreement(project, stored_pairs(project))).procedures:
        results.sections.append(agreement.section())
        decided = counted(len(project.every(Decision)), "disagreement")
        about.append(
            f"Agreement is that of the two readings before adjudication. Every other figure is "
            f"from the final reading, which is the first reader's with {decided} adjudicated."
        )
    else:
        about.append("The project holds no second reading, so agreement is not measured.")
    _add_model(results, detection, len(groups[0]), model.fingerprint if deidentify else model.title)
    results.data = _data([*groups[0], *groups[1]], sharing)
    recordings = (row for one in procedures for row in one.recordings)
    results.warnings = [
        *["No procedure is ticked as Done, so all count as unfinished."] * (not groups[0]),
        *[f"Done, but with findings to judge: {listed(hurried)}."] * bool(hurried),
        *filter(None, [split_warning(patients_in_two_splits(recordings))]),
        *sharing.warnings(),
    ]
    return results


_Groups = Sequence[Sequence[_Counted]]


def _table(
    key: str,
    title: str,
    note: str,
    groups: _Groups,
    rows: dict[str, Callable[[Sequence[_Counted]], Figure]],
) -> Section:
    table = Section(key, title, _GROUPS, note)
    for label, figure in rows.items():
        table.add(label, *map(figure, groups))
    return table


def _overview(groups: _Groups) -> Section:
    def lengths(group: Sequence[_Counted]) -> list[float]:
        return [one.seconds for one in group if one.seconds is not None]

    total = sum(map(len, groups))
    patients = len({one.procedure.patient_key for group in groups for one in group})
    rows: dict[str, Callable[[Sequence[_Counted]], Figure]] = {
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
    def found(test: Callable[[Lesion], bool]) -> Callable[[Sequence[_Counted]], Figure]:
        return lambda group: figures.share(
            sum(any(map(test, one.lesions)) for one in group), len(group), interval=True
        )

    def each(test: Callable[[Lesion], bool]) -> Callable[[Sequence[_Counted]], Figure]:
        return lambda group: figures.rate(
            sum(test(lesion) for one in group for lesion in one.lesions), len(group), "procedure"
        )

    def unknown(group: Sequence[_Counted]) -> Figure:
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
    def times(group: Sequence[_Counted], *, clear: bool = False) -> list[float]:
        chosen = (one for one in group if not (clear and one.lesions))
        return [one.withdrawal for one in chosen if one.withdrawal is not None]

    def boston(group: Sequence[_Counted]) -> list[float]:
        return [score for one in group if (score := one.procedure.row.boston) is not None]

    rows: dict[str, Callable[[Sequence[_Counted]], Figure]] = {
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


def _add_model(results: Results, detection: Detection, finished: int, model: str) -> None:
    note = f"""Model {model}, at a cut-off of {detection.cutoff:g}, on the finished videos whose
    every frame it has analysed. It finds a lesion if one of its findings has a detection while
    that lesion is in view, and on its mask where that is checked. Any other finding is false. The
    delay runs from the lesion's first frame; a lesion that began as an accepted finding has none
    unless a reader moved its start. Readers who saw the model's findings are not independent of
    it."""
    table = Section("model", "The model against the finished reviews", ["Finished"], note)
    at, lesions, minutes = detection.curve[detection.cutoff], detection.lesions, detection.minutes
    table.add("Procedures analysed in full", figures.share(detection.procedures, finished))
    table.add("Lesions found", figures.share(len(at.delays), lesions, interval=True))
    delay = figures.median(at.delays, "lesion", "{:.1f} s".format)
    table.add("Delay to first detection, median", delay)
    table.add("False findings a minute", figures.rate(at.false_findings, minutes, "minute"))
    results.sections.append(table)
    if lesions and minutes:
        columns = "Lesions found", "False findings a minute"
        note = "The lowest cut-offs can join several false findings into one long one."
        curve = Section("model_curve", "Lesions found against false findings", columns, note)
        for cutoff, one in detection.curve.items():
            found, false = len(one.delays), one.false_findings
            figure = figures.share(found, lesions), figures.rate(false, minutes, "minute")
            curve.add(f"Cut-off {cutoff:g}", *figure)
            results.curve.append((false / minutes, found / lesions, cutoff))
        results.sections.append(curve)


def _data(counted: Sequence[_Counted], sharing: Sharing) -> dict[str, list[dict[str, Any]]]:
    procedures, lesions = [], []
    for one in sorted(counted, key=lambda one: sharing.procedure_name(one.procedure)):
        procedure = one.procedure
        who = {
            "patient": sharing.name("patient", procedure.patient),
            "procedure": sharing.procedure_name(procedure),
            "finished": bool(procedure.row.done),
        }
        procedures.append(
            who
            | {"split": procedure.split, "reader": sharing.name("reviewer", procedure.row.reader)}
            | {"recordings": len(procedure.recordings), "seconds": one.seconds}
            | {"withdrawal_seconds": one.withdrawal, "lesions": len(one.lesions)}
            | {"adenomas": sum(is_adenoma(lesion.histology) for lesion in one.lesions)}
            | sharing.record(PROCEDURE, procedure.row)
        )
        lesions += [who | {"lesion": x.number} | sharing.record(LESION, x) for x in one.lesions]
    return {"procedures": procedures, "lesions": lesions}

"""Gathers all that a study's report says: its remarks, its tables and the rows behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.sharing import Sharing
from polypstudio.formatting import counted, listed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.procedure_clock import ProcedureClock
from polypstudio.project.procedures import (
    all_procedures,
    patients_in_two_splits,
    split_warning,
)
from polypstudio.project.reading_rows import Decision
from polypstudio.project.record import LESION, PROCEDURE
from polypstudio.project.rows import LANDMARKS
from polypstudio.project.store import Project
from polypstudio.study import figures
from polypstudio.study.analysis import status_of
from polypstudio.study.figures import Section
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.pairs import stored_pairs
from polypstudio.study.results.counts import Counted, count_sections, is_adenoma
from polypstudio.study.results.detection import Detection
from polypstudio.study.worklist import lesions_by_procedure

UNSEEN = """Lesions that nobody noticed cannot be counted. A polyp that the endoscopist, the readers
and the model all missed is in none of these figures, so the model's share of lesions found is an
upper limit."""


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
    confirmed, groups = project.confirmed_lesions(), (list[Counted](), list[Counted]())
    unconfirmed, hurried = 0, []
    for done, one in enumerate(procedures):
        on_progress(Progress("Counting the study", done, len(procedures)))
        own = [lesion for lesion in lesions[one.uuid] if lesion.uuid in confirmed]
        unconfirmed += len(lesions[one.uuid]) - len(own)
        is_video = not any(row.stills for row in one.recordings)
        timing = ProcedureClock.of(project, one.recordings) if is_video else None
        marks = [mark for row in one.recordings for mark in project.marks(row.uuid, *LANDMARKS)]
        times = (timing.length, timing.withdrawal_seconds(marks)) if timing else (None, None)
        groups[not one.row.done].append(Counted(one, own, *times))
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
    results.sections += count_sections(groups, sharing)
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


def _data(everyone: Sequence[Counted], sharing: Sharing) -> dict[str, list[dict[str, Any]]]:
    procedures, lesions = [], []
    for one in sorted(everyone, key=lambda one: sharing.procedure_name(one.procedure)):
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

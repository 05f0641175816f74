"""Findings and passages at their places in a procedure, and the lesions that meet at its cuts."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from polypstudio.editing.mark_edit import Span
from polypstudio.project.rows import Lesion
from polypstudio.project.store import Project
from polypstudio.workspace.opened import OpenProcedure, OpenRecording, ProcedureFile

_AT_CUT_SECONDS = 3.0
"""Whatever comes this close to a file's end touches the cut, since a first look skips frames."""


class Located(NamedTuple):
    """A span with its file. Its `first`, `last` and `best` are positions in the procedure."""

    file: ProcedureFile
    span: Span

    @property
    def first(self) -> int:
        return self.file.start + self.span.first

    @property
    def last(self) -> int:
        return self.file.start + self.span.last

    @property
    def best(self) -> int:
        return self.file.start + self.span.best

    @property
    def seconds(self) -> float:
        """How long it lasts."""
        return float(self.file.times[self.span.last] - self.file.times[self.span.first])


def by_file(spans: Iterable[Located]) -> dict[OpenRecording, list[Span]]:
    """Group spans by file. Unreadable files are left out, since nobody can see them."""
    found: dict[OpenRecording, list[Span]] = {}
    for file, span in spans:
        if isinstance(file, OpenRecording):
            found.setdefault(file, []).append(span)
    return found


def lesions_across_cut(procedure: OpenProcedure, one: Located) -> list[Lesion]:
    """If the span touches a cut, the lesions that touch it from the other side."""
    found: list[str] = []
    for before, after in _cuts(procedure):
        if one.file is before and _ends_at_cut(before, one.span.last):
            found += _starting(after)
        if one.file is after and _starts_at_cut(after, one.span.first):
            found += _ending(before)
    return [procedure.lesions[key] for key in dict.fromkeys(found)]


def lesions_meeting(procedure: OpenProcedure) -> list[tuple[Lesion, Lesion]]:
    """Pairs in which one ends at a cut and the other starts there, so that they may be one polyp.

    Files that were reviewed before they were joined leave such pairs.
    """
    pairs = []
    for before, after in _cuts(procedure):
        ending, starting = _ending(before), _starting(after)
        pairs += [
            (procedure.lesions[one], procedure.lesions[other])
            for one in ending
            for other in starting
            if one not in starting and other not in ending
            if not before.project.setting(_apart_key(one, other))
        ]
    return pairs


def tell_apart(project: Project, one: str, other: str) -> None:
    """The user has said that these two lesions are not one polyp, and is not asked again."""
    project.remember(_apart_key(one, other), "1")


def _apart_key(*lesions: str) -> str:
    return " ".join(["told_apart", *sorted(lesions)])


def _cuts(procedure: OpenProcedure) -> list[tuple[ProcedureFile, ProcedureFile]]:
    """Stills have no order in time, so nothing goes on across their cuts."""
    return [pair for pair in pairwise(procedure.files) if not any(f.row.stills for f in pair)]


def _starts_at_cut(file: ProcedureFile, first: int) -> bool:
    return bool(file.times[first] - file.times[0] <= _AT_CUT_SECONDS)


def _ends_at_cut(file: ProcedureFile, last: int) -> bool:
    return bool(file.times[-1] - file.times[last] <= _AT_CUT_SECONDS)


def _starting(file: ProcedureFile) -> list[str]:
    """The lesions that touch the cut before this file, the closest first."""
    firsts = {key: span[0] for key in file.overview.lesions if (span := file.overview.span(key))}
    return sorted((k for k in firsts if _starts_at_cut(file, firsts[k])), key=firsts.__getitem__)


def _ending(file: ProcedureFile) -> list[str]:
    lasts = {key: span[1] for key in file.overview.lesions if (span := file.overview.span(key))}
    return sorted((k for k in lasts if _ends_at_cut(file, lasts[k])), key=lambda k: -lasts[k])

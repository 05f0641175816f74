"""Proposes, from their names and folders, which files are parts of one procedure."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from polypengine.names import natural_key, readable_name
from polypstudio.editing.procedures import why_not_joinable
from polypstudio.project import links
from polypstudio.project.procedures import Procedure, all_procedures
from polypstudio.project.store import Project

_PART = re.compile(
    r"""(?P<stem>.*?)(?:
        [\s_.-]*(?P<word>part|pt|teil)[\s_.-]*\d{1,3}  # case_part2
      | [\s_.-]+(?:\d{1,4}|[a-f])                      # case03_002, case03-b
      | \s*\(\d{1,3}\)                                 # case03 (2)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_DATE = re.compile(r".*(?<!\d)\d{4}[_.-]\d\d[_.-]\d\d|.*(?<!\d)\d\d[_.-]\d\d[_.-](\d\d)?\d\d")
_RECORDER = re.compile(r"((ch\d+[\s_-]*)?(video|vid|clip|movie|rec|m|v)?[\s_-]*)\d+", re.IGNORECASE)
"""The names that recorders give to files when each procedure has a folder of its own."""


class Group(NamedTuple):
    """Procedures that may be one, in playing order, and a name for it."""

    name: str
    parts: tuple[Procedure, ...]


def propose_groups(project: Project, added: Collection[str] | None = None) -> list[Group]:
    """Only groups that hold one of the ``added`` recordings, if those are given."""
    files = [
        (places[-1], procedure)
        for procedure in all_procedures(project)
        for row in procedure.recordings
        if not row.stills and (places := links.link(project, row).places)
    ]
    in_folders = len({path.parent for path, _ in files if _RECORDER.fullmatch(path.stem)}) > 1
    groups: defaultdict[tuple[Path, str], dict[str, Procedure]] = defaultdict(dict)
    names: dict[tuple[Path, str], str] = {}
    for path, procedure in sorted(files, key=lambda pair: natural_key(pair[0].stem)):
        by_folder = in_folders and _RECORDER.fullmatch(path.stem)
        name = readable_name(path.parent.name if by_folder else _without_part(path.stem))
        groups[key := (path.parent, name.casefold())].setdefault(procedure.uuid, procedure)
        names.setdefault(key, name)
    proposed, used = [], set[str]()
    for key, found in groups.items():
        parts = tuple(found.values())
        is_new = added is None or any(r.uuid in added for one in parts for r in one.recordings)
        if len(parts) > 1 and is_new and used.isdisjoint(found) and not why_not_joinable(parts):
            proposed.append(Group(parts[0].row.name or names[key], parts))
            used |= found.keys()
    return proposed


def _without_part(name: str) -> str:
    """Drop a name's part number. The rest needs a digit, as ``case_01`` is a whole case."""
    match = _PART.fullmatch(name)
    if match is None or _DATE.fullmatch(name):
        return name
    stem = match["stem"]
    return stem if stem and (match["word"] or re.search(r"\d", stem)) else name

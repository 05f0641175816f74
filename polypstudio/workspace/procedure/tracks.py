"""Where each lesion and each tag lies along a procedure, as runs of positions."""

from collections.abc import Iterable

from polypstudio.editing.mark_edit import runs_of
from polypstudio.project.rows import TAGS
from polypstudio.workspace.opened import OpenProcedure


def lesion_tracks(procedure: OpenProcedure) -> dict[str, list[range]]:
    """Each lesion's runs, from its marks and masks, in the order of the lesions' numbers."""
    tracks: dict[str, list[range]] = {key: [] for key in procedure.lesions}
    for file in procedure.files:
        ends = [(m.lesion, m.first, m.last) for m in file.policy.marks if m.lesion in tracks]
        for key in tracks:
            if masks := file.overview.frames_of(key):
                ends += [
                    (key, *run) for run in runs_of(masks, file.times, stills=bool(file.row.stills))
                ]
        for lesion, first, last in ends:
            tracks[lesion or ""].append(range(file.start + first, file.start + last + 1))
    return {key: _joined(runs) for key, runs in tracks.items() if runs}


def tag_tracks(procedure: OpenProcedure) -> dict[str, list[range]]:
    tracks = {
        kind: _joined(
            range(file.start + mark.first, file.start + mark.last + 1)
            for file in procedure.files
            for mark in file.policy.marks
            if mark.kind == kind
        )
        for kind in TAGS
    }
    return {kind: runs for kind, runs in tracks.items() if runs}


def _joined(runs: Iterable[range]) -> list[range]:
    """Sort the runs, and join those that touch or overlap."""
    joined: list[range] = []
    for run in sorted(runs, key=lambda one: one.start):
        if joined and run.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, run.stop))
        else:
            joined.append(run)
    return joined

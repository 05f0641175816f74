"""Relates the kept first reading to the project's labels, which may have been edited since."""

import json

from polypengine.masks.packing import shared_pixels
from polypstudio.project.reading_rows import ReadMask
from polypstudio.project.record import LESION, value_text
from polypstudio.project.rows import Change, FrameRow, Lesion, MaskRow, Origin, ProcedureRow, Row
from polypstudio.project.store import Project
from polypstudio.study.readings.disagreements import Disagreement
from polypstudio.study.readings.pairs import Place, Reading


def lesion_under(project: Project, mask: ReadMask) -> str | None:
    """The project's lesion that covers most of a reading's mask, if any touches it."""
    rows = project.mask_rows(mask.recording, mask.frame)
    shared = {row.lesion: shared_pixels(row.packed, mask.packed) for row in rows}
    return max((key for key in shared if shared[key]), key=shared.__getitem__, default=None)


def lesion_now(project: Project, first: Reading, lesion: str, near: Place) -> str | None:
    """The UUID that a lesion of the first reading has now, in or near a frame.

    Merging, splitting and separating give its masks and marks to other lesions. The result is None
    if the lesion has been deleted.
    """
    recording, index = near
    masks = first.masks_by_lesion()[lesion]
    masks.sort(key=lambda mask: (mask.recording != recording, abs(mask.frame - index)))
    for mask in masks:
        if lesion in (row.lesion for row in project.mask_rows(mask.recording, mask.frame)):
            return lesion
        if heir := lesion_under(project, mask):
            return heir
    if lesion in (one.uuid for one in project.lesions(recording)):
        return lesion
    heirs = (
        mark.lesion
        for row in first.lesions[lesion]
        for mark in project.marks(row.recording)
        if mark.lesion and [mark.first, mark.last] in json.loads(row.passages)
    )
    return next(heirs, None)


def replaces_later_work(project: Project, one: Disagreement, decision: Change) -> bool:
    """Whether a decision overwrites a label or a value that was given after the readings were kept.

    An adjudicator is shown only the two readings, and so cannot see such work.
    """
    first = one.pair.first

    def is_later(row: Row | None) -> bool:
        if isinstance(row, FrameRow):
            kept = first.frames.get((row.recording, row.frame))
            is_own = row.state.checked and row.origin != Origin.ADJUDICATED
            return is_own and (kept is None or kept.state != row.state)
        if isinstance(row, MaskRow):
            frame = project.frame(row.recording, row.frame)
            is_own = frame is not None and frame.state.checked and row.origin != Origin.ADJUDICATED
            kept_masks = first.masks.get((row.recording, row.frame), [])
            return is_own and row.packed not in (mask.packed for mask in kept_masks)
        if isinstance(row, Lesion | ProcedureRow) and one.field:
            return row.text(one.field.key) not in ("", one.answers[0])
        if isinstance(row, Lesion) and one.lesions[0]:
            record, keys = first.record(one.lesions[0]), (f.key for f in project.fields(LESION))
            return any(row.text(key) not in ("", value_text(record.get(key))) for key in keys)
        return False

    return any(is_later(old) and not _says_the_same(old, new) for old, new in decision.row_changes)


def _says_the_same(old: Row | None, new: Row | None) -> bool:
    """Whether only the reviewer and the origin of a label change."""
    if isinstance(old, FrameRow) and isinstance(new, FrameRow):
        return old.state == new.state
    return isinstance(old, MaskRow) and isinstance(new, MaskRow) and old.packed == new.packed

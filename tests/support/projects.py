"""Projects built through the same commands as the window uses."""

from dataclasses import replace

from polypengine.masks.shapes import Patch
from polypengine.media.field_of_view import Box
from polypengine.media.opening import open_recording
from polypstudio.editing import lesions, review
from polypstudio.editing.context import EditContext
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.project import links
from polypstudio.project.opening import row_for
from polypstudio.project.rows import Change, RowChange, State
from tests.support.clips import disc

RING = disc(50, 48, 30) & ~disc(50, 48, 12)
SPOT = disc(125, 30, 11) | disc(130, 75, 4)
NOTE = "=HYPERLINK(1) <b>Frau Müller</b>, 'x'; DROP TABLE masks"


def patch(mask):
    return Patch(Box(0, 0, *mask.shape[::-1]), mask)


def add_recording(project, path, **details):
    with open_recording(path) as recording:
        row = replace(row_for(recording, project.recordings()), **details)
    project.apply(Change("add a recording", (RowChange(None, row),)), "tester")
    links.relink(project, row.uuid, path)
    return EditContext(project, row, recording, "Dr Test")


def apply(context, change):
    context.project.apply(change, context.reviewer)


def paint(context, index, mask, lesion=None):
    draft = Draft(replace(context, selected=lesion), index, None)
    draft.add(patch(mask))
    apply(context, draft.change("brush"))


def new_lesion(context):
    lesion, change = lesions.add(context.project, context.row.uuid)
    apply(context, change)
    return lesion


def masks_by_number(project, recording, index):
    frame = project.frame(recording, index)
    return {project.lesion(key).number: mask for key, mask in project.masks(frame).items()}


def review_a_little(context):
    """Frame 2 has two lesions, 3 is approved, 5 has no polyp, 6 is unusable; the rest are open."""
    first, second = new_lesion(context), new_lesion(context)
    paint(context, 2, RING, first.uuid)
    paint(context, 2, SPOT, second.uuid)
    apply(context, review.approve(context, 3, Proposal(RING, "0123456789abcdef")))
    apply(context, review.mark(context, range(5, 6), State.NO_POLYP))
    apply(context, review.mark(context, range(6, 7), State.UNUSABLE))
    for field, text in {
        "note": NOTE,
        "size_mm": "4,5",
        "paris": "0-Is",
        "removal": "argon",
    }.items():
        apply(
            context, lesions.edit(context.project, context.project.lesion(first.uuid), field, text)
        )


def dump(project):
    """Every row that an edit can touch."""
    tables = "recordings", "lesions", "frames", "masks", "terms", "marks"
    tables += "procedures", "custom_fields", "assignments", "decisions"
    tables += "readings", "reading_lesions", "reading_frames", "reading_masks"
    return {table: sorted(project.query(f"SELECT * FROM {table}"), key=repr) for table in tables}

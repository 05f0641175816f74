from dataclasses import replace

import numpy as np
import pytest

from polypengine.errors import UserError
from polypengine.masks import shapes
from polypengine.masks.packing import pack
from polypstudio.editing import lesions, review
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.editing.sheet import ShownMasks, label_page
from polypstudio.project.record import NUMBER, Field
from polypstudio.project.rows import State
from polypstudio.project.values import parse_value
from tests.support.clips import disc, numbered, write_images, write_video
from tests.support.projects import (
    RING,
    SPOT,
    add_recording,
    apply,
    masks_by_number,
    new_lesion,
    paint,
    patch,
)

MODEL = "0123456789abcdef"

SIZE = Field("size_mm", "Size", NUMBER)


def masks(context, index):
    return masks_by_number(context.project, context.row.uuid, index)


def frame(context, index):
    return context.project.frame(context.row.uuid, index)


def test_an_edit_starts_from_the_proposal_and_records_where_it_came_from(context):
    draft = Draft(context, 4, Proposal(RING, MODEL))
    assert not draft.change("brush").row_changes, "looking is not an edit"
    draft.add(patch(SPOT))
    apply(context, draft.change("brush"))
    assert np.array_equal(masks(context, 4)[1], RING | SPOT)
    row = frame(context, 4)
    assert (row.state, row.origin, row.model, row.reviewer, row.seconds) == (
        "corrected",
        "corrected",
        MODEL,
        "Dr Test",
        0.16,
    )


def test_a_blind_edit_ignores_the_proposal(context):
    draft = Draft(replace(context, blind=True), 4, Proposal(RING, MODEL))
    draft.add(patch(SPOT))
    apply(context, draft.change("brush"))
    assert np.array_equal(masks(context, 4)[1], SPOT)
    assert (frame(context, 4).origin, frame(context, 4).model, frame(context, 4).blind) == (
        "drawn",
        "",
        True,
    )


def test_erasing_everything_says_no_polyp_and_makes_no_lesion(context):
    draft = Draft(context, 4, Proposal(RING, MODEL))
    draft.remove_island((50, 20))
    apply(context, draft.change("island"))
    assert frame(context, 4).state == State.NO_POLYP and not context.project.lesions(
        context.row.uuid
    )


def test_working_on_one_lesion_leaves_the_other_untouched(reviewed):
    on_second = replace(
        reviewed, selected=reviewed.project.lesions(reviewed.row.uuid)[1].uuid, reviewer="Bo"
    )
    first_row = reviewed.project.mask_rows(reviewed.row.uuid, 3)[0]
    draft = Draft(on_second, 3, None)
    draft.add(patch(np.ones_like(RING)))
    draft.cut(patch(disc(50, 48, 35)))
    for _ in range(9):
        draft.reshape(shapes.grow)
    apply(on_second, draft.change("brush"))
    assert first_row in reviewed.project.mask_rows(reviewed.row.uuid, 3)
    assert masks(reviewed, 3)[2].any() and not (masks(reviewed, 3)[2] & RING).any()


def test_predicted_pieces_keep_the_identity_of_the_lesions_before_them(context):
    one, two = disc(40, 48, 15), disc(110, 48, 15)
    for mask in (one, two):
        paint(context, 0, mask, new_lesion(context).uuid)

    page = {i: ShownMasks(None, (), pack(np.roll(one | two, i, axis=1))) for i in range(30)}
    apply(context, label_page(context, page, {}, None, MODEL))
    assert np.array_equal(masks(context, 29)[1], np.roll(one, 29, axis=1))
    assert np.array_equal(masks(context, 29)[2], np.roll(two, 29, axis=1))
    assert (frame(context, 0).origin, frame(context, 29).origin) == ("drawn", "approved_on_sheet")


def test_a_polyp_much_later_or_in_another_still_is_another_lesion(context, tmp_path):
    slow = add_recording(context.project, write_video(tmp_path / "slow.mp4", 60, rate=1))
    stills = add_recording(
        context.project,
        write_images(tmp_path / "s", {f"{i}.png": numbered(i) for i in range(2)}),
        stills=True,
    )
    for one, indices, expected in (
        (slow, (0, 5, 50), [[1], [1], [2]]),
        (stills, (0, 1), [[1], [2]]),
    ):
        for index in indices:
            paint(one, index, RING)
        assert [list(masks(one, index)) for index in indices] == expected


def test_a_bulk_verdict_never_overwrites_unasked(reviewed):
    page = dict.fromkeys(range(1, 7), ShownMasks(None))
    assert not label_page(reviewed, page, {}, None, MODEL).row_changes
    apply(reviewed, label_page(reviewed, page, dict.fromkeys(page, State.NO_POLYP), None, MODEL))
    states = [frame(reviewed, index).state for index in range(1, 7)]
    assert states == ["no_polyp", "corrected", "approved", "no_polyp", "no_polyp", "unusable"]
    keep = reviewed.policy().teaches_mask
    apply(reviewed, review.mark(reviewed, range(1, 5), State.UNUSABLE, keep=keep))
    assert [frame(reviewed, i).state for i in range(1, 5)] == [
        "unusable",
        "corrected",
        "approved",
        "unusable",
    ]


def test_copying_takes_the_previous_frames_lesions(reviewed):
    draft = Draft(reviewed, 3, None)
    assert draft.copy_previous(None)
    apply(reviewed, draft.change("copy"))
    assert masks(reviewed, 3).keys() == {1, 2} and np.array_equal(masks(reviewed, 3)[2], SPOT)
    assert not Draft(reviewed, 6, None).copy_previous(None) and not Draft(
        reviewed, 0, None
    ).copy_previous(None)


def test_merging_keeps_both_records_and_deleting_unreviews(reviewed):
    project, recording = reviewed.project, reviewed.row.uuid
    for field, text in (("paris", "0-IIa"), ("nice", "2")):
        apply(reviewed, lesions.edit(project, project.lesions(recording)[1], field, text))
    first, second = project.lesions(recording)
    apply(reviewed, lesions.merge(project, second, first))
    (merged,) = project.lesions(recording)
    assert (merged.paris, merged.nice) == ("0-Is", "2") and merged.note.endswith(
        "Lesion 2 had Paris: 0-IIa"
    )
    assert np.array_equal(masks(reviewed, 2)[1], RING | SPOT)
    apply(reviewed, lesions.delete(project, merged))
    assert frame(reviewed, 2) is None and frame(reviewed, 5).state == State.NO_POLYP


@pytest.mark.parametrize(
    ("text", "size"), [("4", 4), (" 4,5 ", 4.5), ("12 MM", 12), (".5", 0.5), ("", None)]
)
def test_sizes_as_people_type_them(text, size):
    assert parse_value(SIZE, text) == size


@pytest.mark.parametrize("text", ["0", "-3", "nan", "1 cm", "1,000", "5-7", "9999"])
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(UserError, match="not a size"):
        parse_value(SIZE, text)

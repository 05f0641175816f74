"""Outlining in a project: what is read, what is stored, and `polypstudio propagate`."""

import json
from dataclasses import replace

import numpy as np
import pytest

from polypengine.errors import UserError
from polypengine.evaluation.overlap import dice
from polypengine.masks.packing import pack, unpack
from polypengine.review.findings import Finding
from polypengine.review.sheet import Outline
from polypengine.shipped import DEMO_POLYP_FRAME
from polypstudio.editing import marks, review
from polypstudio.editing.propagation import store_outlines
from polypstudio.jobs.outlining import outline_request
from polypstudio.project.rows import Change, Origin, RowChange, State
from polypstudio.project.store import Project
from tests.support.clips import disc, write_demo
from tests.support.projects import RING, SPOT, add_recording, apply, dump, new_lesion, paint

BLOB = disc(60, 48, 20)


def accept(context, first, last, lesion=None):
    apply(context, marks.accept(context, [Finding(first, last, first, 1.0)], lesion))


def store(context, lesion, masks):
    outlines = [Outline(i, None if m is None else pack(m), 0, None) for i, m in masks.items()]
    change = store_outlines(context, lesion.uuid, outlines, "0123456789abcdef")
    apply(context, change)
    return change


def masks_at(context, index):
    frame = context.project.frame(context.row.uuid, index)
    return context.project.masks(frame) if frame else {}


def test_a_request_holds_what_a_person_said_of_the_lesion(reviewed):
    first, second = reviewed.project.lesions(reviewed.row.uuid)
    accept(reviewed, 1, 12, second.uuid)
    store(reviewed, second, {9: SPOT})
    request = outline_request(reviewed, second.uuid)
    assert request.masks == {2: pack(SPOT)} and request.stored == {9: pack(SPOT)}
    assert np.flatnonzero(request.absent).tolist() == [3, 5], "the unusable frame teaches nothing"
    assert np.flatnonzero(request.closed).tolist() == [2, 3, 5, 6]
    assert np.flatnonzero(request.passage).tolist() == list(range(1, 13))
    assert request.others == {2: (pack(RING),), 3: (pack(RING),)}
    other = outline_request(reviewed, first.uuid)
    assert not other.passage.any() and other.open_ended and other.drawn == {2}
    chosen = outline_request(reviewed, second.uuid, passage=range(20, 99))
    assert np.flatnonzero(chosen.passage).tolist() == list(range(20, 30)) and not chosen.open_ended


def test_a_blind_reader_neither_learns_from_hidden_frames_nor_changes_them(reviewed):
    lesion = reviewed.project.lesions(reviewed.row.uuid)[0]
    store(reviewed, lesion, {9: BLOB})
    blind = replace(reviewed, reviewer="Dr Other", blind=True)
    request = outline_request(blind, lesion.uuid)
    assert not (request.masks or request.stored or request.absent.any())
    assert not store(blind, lesion, {9: None}).row_changes


def test_stills_are_refused(context):
    with pytest.raises(UserError, match="unrelated stills"):
        outline_request(replace(context, row=replace(context.row, stills=True)), "any")


def test_stored_outlines_leave_checked_frames_and_other_lesions_alone(reviewed):
    first, second = reviewed.project.lesions(reviewed.row.uuid)
    before = dump(reviewed.project)
    assert not store(reviewed, first, {2: BLOB, 3: None, 5: BLOB, 6: BLOB, 8: None}).row_changes
    changes = [store(reviewed, second, {8: RING}), store(reviewed, first, {8: BLOB, 9: BLOB})]
    assert np.array_equal(masks_at(reviewed, 8)[second.uuid], RING)
    assert np.array_equal(masks_at(reviewed, 8)[first.uuid], BLOB & ~RING)
    assert reviewed.policy().state(9) == State.PROPAGATED
    assert not store(reviewed, first, {8: BLOB, 9: BLOB}).row_changes

    changes.append(store(reviewed, first, {8: None, 9: None}))
    assert list(masks_at(reviewed, 8)) == [second.uuid]
    assert reviewed.policy().state(9) == State.UNREVIEWED
    for change in reversed(changes):
        apply(reviewed, change.inverse())
    assert dump(reviewed.project) == before


def test_imported_proposals_give_way_only_to_a_lesion_with_a_checked_frame(context):
    lesion = new_lesion(context)
    frame = context.frame_row(4, State.PROPAGATED, Origin.IMPORTED)
    rows = [frame, *context.mask_rows(4, {lesion.uuid: pack(RING)}, Origin.IMPORTED)]
    apply(context, Change("import", tuple(RowChange(None, row) for row in rows)))
    assert outline_request(context, lesion.uuid).imported == {4}
    assert not store(context, lesion, {4: BLOB}).row_changes
    paint(context, 3, BLOB, lesion.uuid)
    store(context, lesion, {4: BLOB})
    assert np.array_equal(masks_at(context, 4)[lesion.uuid], BLOB)


def test_outlines_of_a_lesion_that_was_removed_meanwhile_are_dropped(context):
    lesion = new_lesion(context)
    apply(context, Change("remove", (RowChange(lesion, None),)))
    assert not store(context, lesion, {4: BLOB}).row_changes


@pytest.mark.slow
def test_the_command_outlines_an_accepted_finding_and_learns_from_a_correction(tmp_path, cli):
    frames = [*range(DEMO_POLYP_FRAME, DEMO_POLYP_FRAME + 5), 0, 1]
    video, path = write_demo(tmp_path / "clip.mp4", frames), tmp_path / "study.polyp"
    with Project.create(path) as project:
        context = add_recording(project, video)
        accept(context, 0, 6)
        apply(context, review.mark(context, range(6, 7), State.NO_POLYP))
        assert "another" in cli("propagate", path)[2]
    code, out, _ = cli("propagate", path, "--recording", "clip")
    assert code == 0 and "5 frames got a mask" in out and "1 where it was not found" in out

    with Project.open(path) as project:
        context = replace(context, project=project)
        states = [context.policy().state(index) for index in range(7)]
        assert states == [*[State.PROPAGATED] * 5, State.UNREVIEWED, State.NO_POLYP]
        (lesion,) = project.lesions(context.row.uuid)
        own = [masks_at(context, index)[lesion.uuid] for index in range(5)]
        paint(context, 2, np.roll(own[2], 25, axis=1), lesion.uuid)
        corrected = masks_at(context, 2)[lesion.uuid]
    (result,) = json.loads(cli("propagate", path, "--json")[1])
    assert (result["checked"], result["outlined"], result["left_alone"]) == (1, 4, 1)
    with Project.open(path) as project:
        rows = project.lesion_masks(lesion.uuid, lesion.recording)
        masks = [unpack(row.packed, context.recording.size) for row in rows]
        assert np.array_equal(masks[2], corrected)
        assert dice(masks[3], corrected) > dice(own[3], corrected) + 0.03
        after = dump(project)
    assert cli("propagate", path)[0] == 0
    with Project.open(path) as project:
        assert dump(project) == after


def test_the_command_names_what_is_wrong(context, cli, tmp_path):
    path = context.project.path
    context.project.close()
    assert cli("propagate", path)[:2] == (0, "There is no lesion to outline.\n")
    for words, cause in (
        ((path, "--recording", "nobody"), "no recording called 'nobody'"),
        ((tmp_path / "missing.polyp",), "missing.polyp"),
        ((path, "--sam", tmp_path), "config.json"),
    ):
        code, _, error = cli("propagate", *words)
        assert code == 2 and cause in error

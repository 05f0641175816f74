"""What the import dialog offers, and what each answer does, with no window."""

import numpy as np
import pytest

from polypengine.errors import UserError
from polypengine.masks.packing import unpack
from polypstudio.exchange.importing.pending import PendingImport
from polypstudio.exchange.importing.previews import LEFT_OUT_COLOUR
from polypstudio.project.record import COLOURS
from polypstudio.project.store import Project
from tests.support.clips import write_images
from tests.support.imports import (
    BLACK,
    COUNT,
    NO_POLYP,
    SIZE,
    approved,
    corners,
    labels,
    photograph,
    polyp,
    proposed,
    square,
    write_clip,
    write_coco,
    write_masks,
)
from tests.support.projects import add_recording

FRAMES = [f"{n}.png" for n in range(COUNT)]


@pytest.fixture
def read(tmp_path):
    with Project.create(tmp_path / "a.polyp") as project:
        left = add_recording(project, write_clip(tmp_path / "left.mp4"))
        yield lambda path: PendingImport.read(project, left.row, left.recording, path)


def imported(pending):
    pending.project.apply(pending.change("Ann"), "Ann")
    return labels(pending.project.path)


def choice(pending, name):
    return next(one for one in pending.choices if one.name == name)


def needed(pending):
    return [one.name for one in pending.choices if one.needed]


def captions(pending):
    return {preview.frame: preview.caption for preview in pending.previews}


def test_the_counts_are_said_first_and_follow_the_choices(read, tmp_path):
    objects = [(n, 0, corners(n)) for n in (0, 4)]
    pending = read(write_coco(tmp_path / "c.json", FRAMES[:7], objects))
    assert pending.summary == "Frames that get a mask: 2. Become “no polyp”: 5. Left alone: 1."
    assert [one.name for one in pending.choices] == ["first_frame", "count_as", "empty"]
    assert captions(pending)[1] == "Frame 1: no polyp" and labels(pending.project.path) == {}
    unseen = pending.answered("empty", "unreviewed")
    assert unseen.summary == "Frames that get a mask: 2. Become “no polyp”: 0. Left alone: 6."
    assert captions(unseen)[1] == "Frame 1: left alone"
    unchecked = pending.answered("count_as", "proposals")
    assert unchecked.summary.startswith(
        "Frames that get a mask: 2 (2 unchecked). Become “no polyp”: 0."
    )
    assert imported(unchecked) == {n: proposed(square(n)) for n in (0, 4)}


def test_an_empty_frame_between_outlined_ones_is_shown(read, tmp_path):
    masks = {f"{n}.png": polyp(n) & (n not in (0, 5)) for n in range(COUNT)}
    shown = captions(read(write_masks(tmp_path / "m", masks)))
    assert [text for text in shown.values() if "no polyp" in text] == ["Frame 5: no polyp"]


def test_each_category_is_shown_and_the_user_chooses(read, tmp_path):
    objects = [(n, 0, corners(n)) for n in range(7)] + [(7, 1, corners(7))]
    pending = read(write_coco(tmp_path / "c.json", FRAMES, objects, ["polyp", "Is"]))
    assert needed(pending) == ["categories"] and not pending.ready
    assert choice(pending, "categories").chosen == ("polyp",)
    with pytest.raises(UserError, match="Which of these are polyps"):
        pending.change("Ann")
    first, *_, last = pending.previews
    assert last.caption == "Frame 7: left alone\nLeft out: Is"
    for preview, colour in ((first, tuple(bytes.fromhex(COLOURS[0][1:]))), (last, LEFT_OUT_COLOUR)):
        rows, columns = np.nonzero((preview.picture == colour).all(axis=2))
        left, top, right, _, _, bottom, *_ = corners(preview.frame)
        edges = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert (edges / 2).tolist() == [left, top, right, bottom]
    pending = pending.answered("categories", ("Is",))
    assert not needed(pending) and imported(pending) == {7: approved(square(7))}


def test_an_answer_stays_on_offer_and_can_be_changed(read, tmp_path):
    pending = read(write_masks(tmp_path / "m", {f"{n + 1}.png": polyp(n) for n in range(COUNT)}))
    assert needed(pending) == ["first_frame"] and choice(pending, "first_frame").chosen == ()
    late = pending.answered("first_frame", 0)
    assert needed(late) == ["skip_problems"] and not late.ready
    right = late.answered("first_frame", 1)
    assert choice(right, "first_frame").chosen == (1,)
    assert imported(right) == {n: approved(polyp(n)) for n in range(COUNT)}


def test_typed_answers(read, tmp_path):
    pending = read(write_masks(tmp_path / "m", {f"x_{n + 40}_v{n}.png": polyp(n) for n in (1, 2)}))
    assert needed(pending) == ["names"]
    with pytest.raises(UserError, match="may have up to three"):
        pending.answered("names", "x_*")
    pending = pending.answered("names", "x_{frame}_*")
    assert choice(pending, "names").answers[-1].value == "x_{frame}_*"
    with pytest.raises(UserError, match="whole number"):
        pending.answered("first_frame", "forty")
    assert choice(pending, "first_frame").typed
    assert imported(pending.answered("first_frame", " 40")) == {
        n: approved(polyp(n)) for n in (1, 2)
    }


def test_another_videos_masks_need_the_users_word_which_can_be_taken_back(read, tmp_path):
    pending = read(write_coco(tmp_path / "c.json", ["right/2.png"], [(0, 0, corners(2))]))
    assert needed(pending) == ["source_name"] and list(captions(pending)) == [2]
    given = pending.answered("source_name", "right")
    assert given.ready and not given.answered("source_name", None).ready


def test_a_grey_picture_is_shown_as_a_mask_only_on_request(read, tmp_path):
    grey = photograph(1)[..., 1]
    pending = read(write_images(tmp_path / "m", {"1.png": grey}))
    assert needed(pending) == ["threshold"] and not pending.previews
    (mask,) = pending.answered("threshold", 127).plan.frames[1].masks.values()
    assert np.array_equal(unpack(mask, SIZE), grey > 127)


def test_consent_covers_only_what_was_listed(read, tmp_path):
    imported(read(write_masks(tmp_path / "old", {"1.png": BLACK, "2.png": BLACK})))
    masks = {"0.png": polyp(0), "2.png": polyp(2), "cover.png": BLACK}
    pending = read(write_masks(tmp_path / "m", masks))
    assert list(captions(pending)) == [0]
    pending = pending.answered("skip_problems", True).answered("overwrite", True)
    assert pending.ready and list(captions(pending)) == [0, 2]
    shifted = pending.answered("first_frame", 1)
    assert not (shifted.skip_problems or shifted.overwrite or shifted.ready)
    assert imported(pending) == {0: approved(polyp(0)), 1: NO_POLYP, 2: approved(polyp(2))}

"""Lesion memory and tracking, on a drawn passage with a scripted model."""

import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from polypengine.assist.outlining.cells import packed_mask
from polypengine.assist.outlining.outliner import GONE_FRAMES, Outliner
from polypengine.evaluation.overlap import dice
from polypengine.masks.packing import pack, unpack
from polypengine.media.field_of_view import Box
from polypengine.review.sheet import Doubt, Outline, sheet_pages
from tests.support.clips import disc
from tests.support.passages import DEBRIS, LESION, OTHER, SIZE, DrawnPassage


def outlined(source, request, outliner=None):
    outlines = list((outliner or Outliner(source)).outline(request))
    assert len({one.index for one in outlines}) == len(outlines), "each frame comes once"
    return {one.index: one for one in outlines}


def pixels(outline):
    return unpack(outline.mask, SIZE) if outline.mask else np.zeros(SIZE, bool)


def worst_dice(source, outlines):
    return min(dice(pixels(one), source.truth(index)) for index, one in outlines.items())


def test_a_lesion_that_the_model_misses_is_followed_dropped_and_found_again():
    source = DrawnPassage(30, shown={*range(10), *range(20, 30)}, seen=())
    outlines = outlined(source, source.request([4]))
    assert sorted(outlines) == [index for index in range(30) if index != 4]
    assert worst_dice(source, {i: outlines[i] for i in range(10) if i != 4}) > 0.9
    # After the gap there is no track, so the memory outlines it alone.
    assert worst_dice(source, outlines) > 0.75
    assert {outlines[index].reason for index in range(10, 20)} == {Doubt.NO_MASK}


@pytest.mark.slow
def test_a_model_that_is_right_stays_right():
    source = DrawnPassage(16)
    for checked in ((), (3,), (0, 8, 15)):
        outlines = outlined(source, source.request(checked))
        assert worst_dice(source, outlines) > 0.96
        assert not any(one.reason for one in outlines.values())


def test_with_no_checked_frame_an_accepted_passage_gets_the_masks_that_the_model_doubts():
    source = DrawnPassage(12, shown=range(8), presence=-0.5)
    assert not source.predict(3).mask().any()
    assert worst_dice(source, outlined(source, source.request())) > 0.95
    assert not outlined(source, source.request(passage=()))


def test_a_frame_with_no_polyp_teaches_what_is_not_the_lesion():
    source = DrawnPassage(20, shown=range(12), seen=(LESION, DEBRIS), extra=DEBRIS)
    assert worst_dice(source, outlined(source, source.request())) == 0
    outlines = outlined(source, source.request([16]))
    assert not any(pixels(one)[100:].any() for one in outlines.values())
    assert worst_dice(source, {index: outlines[index] for index in range(9)}) > 0.9


def test_a_lesion_keeps_off_another_and_leaves_no_rim_round_it():
    source = DrawnPassage(6, seen=(LESION, OTHER), extra=OTHER)
    others = {index: (pack(np.roll(source.extra_mask(index), 3, 0)),) for index in range(6)}
    outlines = outlined(source, source.request(others=others))
    assert not any(pixels(one)[100:].any() for one in outlines.values())
    assert worst_dice(source, outlines) > 0.95


@pytest.mark.slow
def test_with_no_passage_it_runs_outward_until_the_lesion_has_gone():
    source = DrawnPassage(45_000, shown={*range(100, 110), *range(113, 118), *range(160, 170)})
    stale = dict.fromkeys((130, 165, 166), pack(source.truth(165)))
    request = source.request([104], passage=(), stored=stale, imported=frozenset({166}))
    outlines = outlined(source, request)
    assert sorted(outlines) == [*range(100, 104), *range(105, 118), 130, 165]
    assert [i for i in sorted(outlines) if not outlines[i].mask] == [110, 111, 112, 130, 165]
    assert source.passes < 18 + 2 * (GONE_FRAMES + 24)


def test_a_small_lesion_gets_one_close_up_a_frame_and_a_large_one_none():
    small, large = DrawnPassage(6, radius=5), DrawnPassage(3)
    outliner = Outliner(small)
    assert worst_dice(small, outlined(small, small.request([0]), outliner)) > 0.85
    outlined(small, small.request([0, 3]), outliner)
    outlined(large, large.request([0]))
    assert (small.crops, large.crops) == (6, 0)


class EverywhereSam:
    """Its tracker finds the lesion everywhere, and it counts its steps."""

    steps = 0

    def embed(self, picture):
        return picture[..., 1]

    def tracker(self, embedding, mask):
        return self

    def step(self, embedding):
        self.steps += 1
        return np.full((256, 256), 8, np.float32)


def test_sams_tracker_votes_and_its_results_are_kept():
    source = DrawnPassage(6, shown=range(3), seen=())
    outliner, sam = Outliner(source), EverywhereSam()
    areas = [
        sum(one.mask.area for one in outliner.outline(source.request([1]), sam=voter) if one.mask)
        for voter in (None, sam, sam)
    ]
    assert areas[0] < areas[1] == areas[2] and sam.steps == 5


def test_the_result_depends_on_the_checked_frames_and_not_on_order_or_history():
    source = DrawnPassage(40, shown=range(34), seen=(DEBRIS,), extra=DEBRIS)
    outliner, request = Outliner(source), source.request([5, 36])
    fresh = outlined(source, request, outliner)
    outlined(source, source.request([20], near=39), outliner)
    passes = source.passes
    stored = {7: pack(source.extra_mask(7))}
    again = outlined(
        source, replace(request, near=22, first=[30, 5, 2, 99], stored=stored), outliner
    )
    assert again == fresh and source.passes == passes
    assert list(again)[:5] == [30, 2, 22, 21, 23]


def test_a_speck_is_dropped_unless_a_checked_mask_is_as_small():
    source = DrawnPassage(3, radius=3)
    assert not any(one.mask for one in outlined(source, source.request()).values())
    assert all(one.mask for one in outlined(source, source.request([1])).values())


def test_an_unreadable_frame_costs_only_its_own_mask():
    source = DrawnPassage(8, seen=())
    source.unreadable = {3}
    outlines = outlined(source, source.request([1]))
    assert outlines.pop(3).reason == Doubt.NO_MASK and worst_dice(source, outlines) > 0.85


def test_a_long_passage_yields_early_and_can_be_cancelled():
    source, calls = DrawnPassage(5000), []
    assert next(Outliner(source).outline(source.request(near=2500))).index == 2500
    assert source.passes < 40

    def report():
        calls.append(source.passes)
        if len(calls) == 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(Outliner(source).outline(source.request([9]), report))
    assert max(np.diff(calls)) <= 1


@pytest.mark.slow
def test_memory_does_not_grow_with_the_passage(monkeypatch):
    for name in ("estimator._KEPT_EVIDENCE", "estimator._KEPT_BELIEFS", "inputs._KEPT_TEXTURES"):
        monkeypatch.setattr(f"polypengine.assist.outlining.{name}", 48)
    source, sizes = DrawnPassage(5000), []
    outlines = Outliner(source, kept_frames=48).outline(source.request([0]))
    tracemalloc.start()
    for _ in range(2):
        assert all(one.mask for one in islice(outlines, 96))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0]


def test_stored_masks_are_judged_as_they_are():
    source = DrawnPassage(8)
    stored = {index: pack(source.truth(index)) for index in (1, 2, 3, 5, 6)}
    stored[4] = pack(disc(40, 150, 20, SIZE))
    judged = {o.index: o for o in Outliner(source).assess(source.request([0], stored=stored))}
    assert {index: one.mask for index, one in judged.items()} == {**stored, 7: None}
    assert [index for index, one in sorted(judged.items()) if one.reason] == [4, 7]


def test_a_mask_is_enlarged_exactly_as_the_models_own():
    source = DrawnPassage(1)
    corners = np.array([[0, 0], [500, 0], [1100, 1000], [0, 1000]], np.int32)
    field = Box(600, 40, 1250, 1020)
    prediction = replace(source.predict(0), field=field, size=(1920, 1080), outline=corners)
    mask = unpack(packed_mask(prediction.logits.astype("f4"), field, prediction), (1920, 1080))
    assert dice(mask, prediction.mask()) > 0.999


def test_the_sheet_puts_doubtful_frames_first_and_thins_by_time():
    times, mask = np.arange(60) / 25, pack(disc(40, 40, 9))
    outlines = {index: Outline(index, mask, 0.001 * (index % 5), None) for index in range(1, 60)}
    outlines[40] = Outline(40, mask, 0.5, Doubt.BLURRED)
    outlines[51] = Outline(51, None, 1.0, Doubt.NO_MASK)
    pages = sheet_pages(outlines, times)
    assert [len(page) for page in pages] == [24, 24, 11] and pages[0][:4] == [51, 40, 1, 2]
    assert sheet_pages(outlines, times, per_second=1) == [[51, 40, 4]]
    assert sheet_pages(outlines, times, per_second=1, checked=[0, 40]) == [[51]]
    assert sheet_pages({}, times) == []

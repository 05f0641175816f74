"""The export dialog's rules, with no window."""

import queue
from dataclasses import replace

import pytest

from polypengine.media.field_of_view import Box
from polypstudio.exchange import blanking
from polypstudio.exchange.options import ExportOptions
from polypstudio.workspace.blanking import preview as previews
from polypstudio.workspace.blanking.preview import BlankingPreview
from polypstudio.workspace.blanking.review import BlankingReview
from tests.support.clips import disc, write_images, write_video
from tests.support.projects import SPOT, add_recording, apply, paint
from tests.support.screens import SIZE, screen, write

OPTIONS = ExportOptions(deidentify=True)
ONE, TWO, FOUND = Box(20, 4, 30, 10), Box(60, 4, 30, 10), Box(90, 60, 40, 12)


@pytest.fixture
def review(reviewed, tmp_path):
    """Two recordings of one layout, and a third with another field of view."""
    for count, field in ((4, "[17, 1, 143, 95]"), (5, "[0, 0, 100, 96]")):
        video = write_video(tmp_path / f"v{count}.mp4", count)
        paint(add_recording(reviewed.project, video, field_of_view=field), 1, SPOT)
    made = BlankingReview(reviewed.project)
    made.choose(OPTIONS)
    return made


def tick_all(review):
    review.searched.update(review.recordings)
    for layout in review.layouts:
        review.seen.add(layout[0])
        review.tick(layout, True)
    assert review.may_export


def test_export_needs_a_tick_on_each_layout_after_it_was_searched_and_seen(review):
    pair, single = review.layouts
    assert (len(pair), len(single)) == (2, 1)
    for step in (review.searched.add, review.seen.add):
        step(pair[0])
        review.tick(pair, True)
        assert not review.is_ticked(pair)
    review.searched.update(review.recordings)
    review.tick(pair, True)
    assert review.is_ticked(pair) and not review.can_tick(single) and not review.may_export
    assert (
        review.summary() == "5 frames from 3 recordings. 1 layout still to look through and tick."
    )
    tick_all(review)
    review.tick(single, False)
    assert not review.may_export
    review.choose(ExportOptions())
    assert review.may_export


def test_a_tick_lapses_when_more_would_be_shown(review, reviewed):
    uuid = review.recordings[0]
    tick_all(review)
    apply(reviewed, review.add_area(uuid, ONE))
    review.choose(replace(OPTIONS, every=2, format="coco"))
    assert review.may_export
    for area in (ONE, FOUND):
        tick_all(review)
        apply(reviewed, review.remove_area(uuid, area))
        assert not review.may_export
    tick_all(review)
    review.choose(OPTIONS)
    assert not review.may_export


def test_areas_are_applied_to_the_layout_alone_and_others_keep_their_marks(review, reviewed):
    (first, second), (other,) = review.layouts
    apply(reviewed, review.add_area(second, TWO))
    apply(reviewed, review.add_area(first, ONE))
    apply(reviewed, review.remove_area(first, FOUND))
    apply(reviewed, review.apply_to_layout(first))
    assert (review.row(second).hidden, review.row(second).kept) == ([TWO, ONE], [FOUND])
    assert (review.row(other).hidden, review.row(other).kept) == ([], [])
    apply(reviewed, review.remove_area(first, ONE))
    apply(reviewed, review.restore_found_areas(first))
    apply(reviewed, review.apply_to_layout(first))
    assert (review.row(second).hidden, review.row(second).kept) == ([TWO], [])


class Loop:
    """Stands in for the window's event loop."""

    def __init__(self):
        self._posted = queue.SimpleQueue()

    def post(self, callback, seconds=0):
        self._posted.put(callback)

    def until(self, condition):
        while not condition():
            self._posted.get(timeout=120)()


@pytest.fixture
def start(context):
    loop, errors = Loop(), []
    preview = BlankingPreview(context.project, loop, errors.append)
    yield lambda: preview.choose(OPTIONS) or (preview, loop, errors)
    preview.stop()


def test_the_preview_shows_what_is_blanked_and_counts_covered_masks(context, tmp_path, start):
    frames = [screen(n) for n in range(2)]
    for frame in frames:
        ink = write(frame, "DOE Jane", (370, 190))
    folder = write_images(tmp_path / "f", {f"{n}.png": one for n, one in enumerate(frames)})
    named = add_recording(context.project, folder)
    paint(named, 0, disc(400, 200, 20, SIZE))
    paint(named, 1, disc(300, 100, 20, SIZE))
    preview, loop, errors = start()
    loop.until(lambda: preview.shown)
    (area,) = preview.shown.blanking.lettering
    assert not preview.shown.blanking.shown[ink].any() and preview.shown.covered_frames == 1
    apply(named, preview.review.remove_area(named.row.uuid, area))
    preview.select(named.row.uuid, 1)
    loop.until(lambda: preview.shown.frame == 1)
    assert preview.shown.blanking.shown[ink].all() and preview.shown.covered_frames == 0
    preview.tick(True)
    assert preview.review.may_export and not errors


@pytest.mark.parametrize("failing", ["search_recording", "Blanker"])
def test_an_unexpected_error_is_reported_once_and_export_stays_off(
    review, start, monkeypatch, failing
):
    def fail(*_):
        raise ZeroDivisionError("a bug")

    monkeypatch.setattr(blanking, "_SAMPLES", 2)
    monkeypatch.setattr(previews, failing, fail)
    preview, loop, errors = start()
    for uuid in preview.review.recordings * 2:
        preview.select(uuid)
        loop.until(lambda uuid=uuid: uuid in preview.review.errors)
        preview.tick(True)
    assert len(errors) == 1 and "a bug" in errors[0]
    assert not preview.review.may_export and preview.shown is None
    assert "3 recordings could not be checked" in preview.review.summary()

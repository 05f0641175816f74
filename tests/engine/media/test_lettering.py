import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polypengine.errors import InputError
from polypengine.lettering import boxes, networks
from polypengine.lettering.lines import find_lines
from polypengine.lettering.onset import new_strokes
from polypengine.lettering.search import find_lettering
from polypengine.media.field_of_view import Box
from polypengine.shipped import resource
from tests.support.clips import disc
from tests.support.screens import FIELD, SIZE, screen, shape, write


def covered(picture):
    mask = np.zeros(picture.shape[:2], bool)
    for line in find_lines(picture, FIELD):
        line.box.crop(mask)[:] |= line.sure
    return mask


@pytest.mark.parametrize("size, colour", [(11, (255, 255, 255)), (30, (0, 0, 0))])
def test_a_line_is_found_whole(size, colour):
    picture = screen(0)
    ink = write(picture, "Jürgen, 03.07.58", (200, 120), size, colour)
    found = covered(picture)
    assert found[ink].all() and found.sum() < 16 * size * 2.5 * size


def test_a_line_that_runs_upwards_is_found():
    picture = screen(0)
    ink = np.zeros(picture.shape[:2], bool)
    np.rot90(ink, -1)[:] = write(np.rot90(picture, -1), "DOE Jane 4711", (90, 300))
    assert covered(picture)[ink].all()


def test_highlights_and_the_octagon_are_not_text():
    picture = screen(0)
    for x, y, radius in np.random.default_rng(0).integers((200, 50, 1), (430, 250, 6), (25, 3)):
        picture[disc(x, y, radius, SIZE)] = 255
    assert not covered(picture).any()


@pytest.mark.slow
def test_a_moving_polyp_is_not_a_row_of_letters_and_faint_text_is_found():
    frames = [screen(n) for n in range(8)]
    for n, frame in enumerate(frames):
        frame[disc(200 + 32 * n, 100, 36, SIZE)] += np.uint8((30, 45, 35))
        ink = write(frame, "DOE Jane 4711", (240, 200), 13, (175, 100, 80))
    (area,) = find_lettering(frames, FIELD).all
    assert area.crop(ink).sum() == ink.sum() and area.y > 180


def test_strokes_are_new_only_where_they_appear_and_stay():
    plain, named, moved = screen(0), screen(0), screen(0)
    write(named, "DOE Jane", (250, 100))
    write(moved, "DOE Jane", (250, 130))
    assert new_strokes(plain, named, named, shape())
    assert not new_strokes(named, named, named, shape())
    assert not new_strokes(plain, named, moved, shape())
    assert not new_strokes(plain, named, named, ~shape())


def test_a_damaged_or_missing_detector_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "resource", lambda _: tmp_path)
    load, name = networks._session.__wrapped__, networks._DETECTOR
    with pytest.raises(InputError, match="install PolypStudio again"):
        load(name)
    model = bytearray((resource("lettering") / name).read_bytes())
    model[5_000_000:5_004_096] = bytes(4096)
    (tmp_path / name).write_bytes(model)
    with pytest.raises(InputError, match="damaged"):
        load(name)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.builds(Box, *[st.integers(0, 40)] * 2, *[st.integers(1, 30)] * 2), max_size=9))
def test_merging_loses_no_part_of_any_box(given_boxes):
    merged = boxes.merged(given_boxes)
    assert all(boxes.lies_in(box, merged) for box in given_boxes)

import cv2
import numpy as np
import pytest

from polypengine.masks import shapes
from polypengine.masks.edges import edges, grip_at


def disc(radius=50, centre=(100, 100)):
    return cv2.circle(np.zeros((200, 240), np.uint8), centre, radius, 1, -1).astype(bool)


def dragged(mask, start, end, reach=40):
    patch, result = grip_at(edges(mask), start, reach).dragged(mask, end), mask.copy()
    patch.box.crop(result)[:] = patch.pixels
    return result


@pytest.mark.parametrize("to", [180, 125])
def test_the_edge_goes_to_the_pointer_and_what_is_out_of_reach_stays(to):
    mask = disc()
    result = dragged(mask, (155, 100), (to, 100))
    assert np.flatnonzero(result[100]).max() == pytest.approx(to, abs=1)
    rows, columns = np.nonzero(result ^ mask)
    assert np.abs(rows - 100).max() <= 40 and columns.min() >= 124
    assert len(edges(result)) == 1, "it is still one piece, with no hole"
    rightmost = [np.flatnonzero(row).max() for row in result[65:136]]
    assert np.abs(np.diff(rightmost, 2)).max() <= 2, "and it has no teeth"


def test_a_holes_edge_can_be_dragged():
    mask = disc() & ~disc(20)
    assert dragged(mask, (118, 100), (105, 100), 15)[100, 106:150].all()


def test_the_far_side_of_a_small_mask_stays():
    result = dragged(disc(8), (108, 100), (125, 100), 100)
    assert shapes.bounds(result)[::2] == pytest.approx((92, 33), abs=1)


def test_pushing_through_the_far_side_adds_nothing_beyond_it():
    assert not (dragged(disc(), (150, 100), (10, 100), 20) & ~disc()).any()


def test_no_edge_within_reach_gives_no_grip():
    assert grip_at(edges(disc()), (100, 100), 40) is None
    assert grip_at(edges(np.zeros((9, 9), bool)), (4, 4), 40) is None


def test_any_mask_is_unchanged_by_a_drag_of_nothing_and_survives_one_out_of_the_frame():
    rng = np.random.default_rng(0)
    for _ in range(60):
        mask = cv2.blur(rng.random((30, 40)), (int(rng.integers(1, 7)),) * 2) > 0.52
        grip = grip_at(edges(mask), tuple(rng.uniform(0, 30, 2)), 50)
        patch = grip.dragged(mask, grip.point)
        assert np.array_equal(patch.pixels, patch.box.crop(mask))
        patch = grip.dragged(mask, tuple(rng.uniform(-80, 120, 2)))
        assert patch.pixels.shape == patch.box.crop(mask).shape

import numpy as np
import pytest

from polypengine.masks import shapes
from polypengine.masks.drawing import UNMOVED, Placement, draw_heat_dots, draw_heatmap, draw_mask
from polypengine.masks.packing import pack, unpack
from polypengine.media.field_of_view import Box
from tests.support.clips import disc

SIZE = (160, 96)


def whole(patch, size=SIZE):
    mask = np.zeros(size[::-1], bool)
    patch.box.crop(mask)[:] = patch.pixels
    return mask


def random_mask(seed):
    rng = np.random.default_rng(seed)
    return rng.random(rng.integers(1, 24, 2)) < rng.random()


def test_a_brush_covers_the_pixels_within_its_radius():
    assert np.argwhere(whole(shapes.stroke((7.99, 3.0), (7.0, 3.99), 1, SIZE))).tolist() == [[3, 7]]
    assert np.array_equal(
        whole(shapes.stroke((2.5, 40.5), (2.5, 40.5), 21, SIZE)), disc(2, 40, 10.5)
    )
    line = whole(shapes.stroke((10, 10), (150, 83), 1, SIZE))
    assert len(shapes.islands(line)) == 1 and line[10, 10] and line[83, 150]
    assert not whole(shapes.stroke((-90, -90), (-50, 500), 9, SIZE)).any()


def test_a_polygon_covers_the_pixels_whose_centres_are_inside():
    square = [(10, 20), (30, 20), (30, 25), (10, 25)]
    assert shapes.bounds(whole(shapes.polygon(square, SIZE))) == Box(10, 20, 20, 5)
    assert whole(shapes.polygon(square * 2, SIZE)).sum() == 100, "winding twice leaves no gap"
    assert whole(shapes.polygon([(-50, -50), (900, -50), (-50, 900)], SIZE)).all()
    y, x = np.mgrid[:96, :160] + 0.5
    assert np.array_equal(whole(shapes.polygon([(0, 0), (60.2, 0), (0, 60.2)], SIZE)), x + y < 60.2)


@pytest.mark.parametrize("seed", range(40))
def test_packing_is_exact_and_outlines_lose_only_holes(seed):
    mask = random_mask(seed)
    size = mask.shape[::-1]
    assert np.array_equal(unpack(pack(mask), size), mask)
    drawn = np.zeros_like(mask)
    for corners in shapes.outlines(mask):
        drawn |= whole(shapes.polygon(corners.tolist(), size), size)
    assert np.array_equal(drawn, shapes.fill_holes(mask))


def test_whole_mask_operations():
    round_ = disc(50, 48, 20)
    assert np.array_equal(shapes.fill_holes(round_ & ~disc(50, 48, 8)), round_)
    assert shapes.bounds(shapes.grow(round_)) == Box(29, 27, 43, 43)
    assert shapes.bounds(shapes.shrink(round_)) == Box(31, 29, 39, 39)
    spiky = round_.copy()
    spiky[48, 70:90] = True
    assert not shapes.smooth(spiky)[48, 72:].any() and shapes.smooth(spiky)[48, 31:69].all()
    assert np.array_equal(shapes.smooth(disc(9, 9, 1)), disc(9, 9, 1))
    assert np.array_equal(
        whole(shapes.island_at(round_ | disc(120, 20, 5), (120.5, 20.5))), disc(120, 20, 5)
    )
    assert shapes.island_at(round_, (-110, 48)) is None


def test_a_mask_is_drawn_on_exactly_its_pixels_at_any_zoom():
    mask = np.zeros((6, 8), bool)
    mask[2:6, 5:8] = True  # it touches two edges of the frame
    surface = np.zeros((100, 120, 3), np.uint8)
    draw_mask(surface, mask, Placement(10, 7, 3), colour=(0, 200, 0), fill=0.5, outline=2)
    assert shapes.bounds(surface.any(axis=2)) == Box(57, 23, 30, 40)
    assert surface[40, 57:62, 1].tolist() == [200, 200, 100, 100, 100]


def test_uniform_attention_draws_nothing_and_the_scale_is_fixed():
    def drawn(level):
        surface = np.full((48, 64, 3), 100, np.uint8)
        draw_heatmap(surface, np.full((12, 12), level, np.float32), Box(16, 0, 48, 48))
        assert (surface[:, :16] == 100).all()
        return tuple(surface[20, 40])

    assert drawn(1) == (100, 100, 100)
    assert len({drawn(1), drawn(3), drawn(5)}) == 3


def test_dots_grow_with_attention_and_leave_most_of_the_tissue_as_it_is():
    def covered(level, placement=UNMOVED):
        surface = np.full((720, 800, 3), 100, np.uint8)
        heat = np.full((12, 12), level, np.float32)
        draw_heat_dots(surface, heat, Box(80, 0, 720, 720), placement)
        assert placement.x or (surface[:, :80] == 100).all()
        return (surface != 100).any(axis=2).mean()

    assert 0 == covered(1) < covered(3) < covered(6) == covered(60) < 0.16
    assert 0 < covered(6, Placement(8, -2000, -2000)) < 0.01, "close up, they hide even less"


def test_a_dark_edge_lies_within_the_outline():
    surface, mask = np.full((20, 20, 3), 100, np.uint8), np.zeros((20, 20), bool)
    mask[4:16, 4:16] = True
    draw_mask(surface, mask, colour=(200, 200, 200), fill=0, dark_edge=True)
    assert surface[10, 3:8, 0].tolist() == [100, 200, 200, 0, 100]

import cv2
import numpy as np
import pytest

from polypengine.media.field_of_view import Box, find_field_of_view
from polypengine.media.outline import find_outline
from tests.support.screens import FIELD, SIZE, screen, shape, write

WHOLE = Box(0, 0, *SIZE)


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("border", [(0, 0, 0), (18, 20, 16)])
@pytest.mark.parametrize("kind", ["octagon", "circle", "rectangle"])
def test_the_outline_is_the_pictures_own(kind, border, count):
    true = shape(kind)
    pictures = [screen(seed, true, border=border) for seed in range(count)]
    for picture in pictures:
        write(picture, "DOE Jane\n4711", (100, 12), colour=(255, 160, 60))
    found = find_outline(pictures, find_field_of_view(pictures))
    assert (true & ~found).sum() < 0.005 * true.sum()
    assert (found & ~true).sum() < 0.005 * true.sum()


def test_lettering_that_touches_the_picture_from_a_corner_is_outside():
    picture = screen(0)
    ink = write(picture, "SAMPLE", (FIELD.x, FIELD.y + 4))
    near = cv2.dilate(shape().astype(np.uint8), np.ones((5, 5))) > 0
    assert (ink & near).any() and (ink & ~near).sum() > 200
    assert not (find_outline([picture], FIELD) & ~near).any()


def test_a_dark_lumen_is_inside():
    picture = screen(0)
    picture[100:200, FIELD.x : 330] = 0
    assert find_outline([picture], FIELD)[100:200, FIELD.x + 1 : 330].all()


@pytest.mark.parametrize("panel", [(0, 0, 0), (70, 70, 70), (20, 40, 160)])
@pytest.mark.parametrize("brightness", [0, 0.07, 1])
def test_an_unsure_field_of_view_does_not_widen_the_outline(brightness, panel):
    picture = screen(0, brightness=brightness)
    picture[:, :150] = panel
    write(picture, "DOE Jane\n4711\n01.02.1960", (10, 30))
    found = find_outline([picture], WHOLE)
    assert not found[:, :150].any()
    assert found[150, 300] == (brightness > 0)

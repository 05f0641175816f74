"""A video's colours and orientation are those that a player shows."""

import numpy as np
import pytest

from polypengine.media.opening import open_recording
from tests.support.odd_recordings import FLAT_COLOUR, picture, write_flat_colour, write_shown

BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
"""The weights of red and of blue."""


def rgb_by(red_weight, blue_weight):
    luma, blue, red = (np.array(FLAT_COLOUR) - (16, 128, 128)) / (219, 224, 224)
    red, blue = luma + 2 * (1 - red_weight) * red, luma + 2 * (1 - blue_weight) * blue
    green = (luma - red_weight * red - blue_weight * blue) / (1 - red_weight - blue_weight)
    return 255 * np.array([red, green, blue])


@pytest.mark.parametrize(
    ("name", "size", "tag", "weights"),
    [
        ("a.mp4", (1280, 720), None, BT709),
        ("a.ts", (1280, 540), None, BT709),
        ("a.mp4", (1280, 720), 6, BT601),
        ("a.mp4", (720, 576), None, BT601),
        ("a.mp4", (64, 48), 1, BT709),
    ],
)
def test_the_colour_tag_decides_and_else_the_size(tmp_path, name, size, tag, weights):
    with open_recording(write_flat_colour(tmp_path / name, size, tag)) as video:
        assert video.read(1)[9, 9] == pytest.approx(rgb_by(*weights), abs=3)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("flip", ["hflip", "vflip"])
def test_a_mirrored_display_matrix(tmp_path, degrees, flip):
    expected = np.flip(np.rot90(picture(2), degrees // 90), axis=int(flip == "hflip"))
    with open_recording(write_shown(tmp_path / "a.mp4", degrees, **{flip: True})) as video:
        assert video.size == expected.shape[1::-1]
        assert np.abs(video.read(2) - np.int16(expected)).mean() < 3

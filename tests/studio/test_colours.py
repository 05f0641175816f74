"""The colours that carry meaning stay apart, also for colour-blind readers."""

from itertools import combinations

import numpy as np
import pytest

from polypengine.masks.drawing import MASK_COLOUR, UNFAMILIAR_COLOUR
from polypstudio.project.record import COLOURS
from polypstudio.ui.theme import ACCENT, BASE, STATE_COLOURS

# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
VISIONS = {
    "normal": np.eye(3),
    "protanopia": [
        [0.152286, 1.052583, -0.204868],
        [0.114503, 0.786281, 0.099216],
        [-0.003882, -0.048116, 1.051998],
    ],
    "deuteranopia": [
        [0.367322, 0.860646, -0.227968],
        [0.280085, 0.672501, 0.047413],
        [-0.011820, 0.042940, 0.968881],
    ],
    "tritanopia": [
        [1.255528, -0.076749, -0.178779],
        [-0.078411, 0.930809, 0.147602],
        [0.004733, 0.691367, 0.303900],
    ],
}
# Ottosson's Oklab (2020), in which a difference of about 2, on this scale of 100, can just be seen.
TO_CONES = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
TO_LAB = [[0.21045, 0.79362, -0.00407], [1.97800, -2.42859, 0.45059], [0.02590, 0.78277, -0.80867]]
MUCOSA = "#4e2c21 #75442f #b14f29 #925a40 #b16b4b #db7246 #c28360 #e5936a #edb48b #f7e9d2"
"""The centres of ten clusters of the pixels in 125 white-light frames from five data sets."""
GLARE, MODEL, UNFAMILIAR = (
    "#" + bytes(colour).hex() for colour in ((255, 255, 255), MASK_COLOUR, UNFAMILIAR_COLOUR)
)


def seen(colour, vision):
    levels = np.frombuffer(bytes.fromhex(colour[1:]), np.uint8) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    return 100 * np.dot(
        TO_LAB, np.cbrt(np.dot(TO_CONES, np.dot(VISIONS[vision], linear).clip(0, 1)))
    )


def distance(one, other, vision):
    return np.linalg.norm(seen(one, vision) - seen(other, vision))


def closest(pairs, vision):
    return min((distance(*pair, vision), pair) for pair in pairs)


def test_the_simulation_confuses_what_colour_blind_readers_confuse():
    for vision, pair in {
        "protanopia": ("#76ff03", "#ffea00"),
        "deuteranopia": ("#00a152", "#b16b4b"),
        "tritanopia": ("#76ff03", "#00e5ff"),
    }.items():
        assert distance(*pair, vision) < 6 and distance(*pair, "normal") > 14
        assert seen(GLARE, vision) == pytest.approx([100, 0, 0], abs=0.1)


@pytest.mark.parametrize("vision", VISIONS)
def test_lesions_differ_from_each_other_glare_mucosa_and_the_states(vision):
    enough = 12 if vision == "normal" else 9
    others = [GLARE, *MUCOSA.split(), *STATE_COLOURS.values(), BASE]
    assert closest([(a, b) for a in COLOURS for b in others], vision)[0] > enough
    assert closest(combinations(COLOURS, 2), vision)[0] > enough
    assert closest(combinations(STATE_COLOURS.values(), 2), vision)[0] > enough
    assert closest([(a, b) for a in COLOURS for b in (MODEL, ACCENT)], vision)[0] > 7
    assert closest([(a, UNFAMILIAR) for a in COLOURS], "normal")[0] > 11

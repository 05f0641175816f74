"""SAM on the pretend card, at a small size."""

import numpy as np
import pytest

from polypengine.assist.grid import GRID, Prompt, PromptKind
from polypengine.assist.sam import Sam
from polypengine.evaluation.overlap import dice
from tests.support.clips import disc
from tests.support.pretend_gpu import CPU, CUDA, fatal_error, out_of_memory

pytestmark = pytest.mark.slow
SIDE = 256
TRUTHS = [disc(100 + 6 * step, 128, 50, (GRID, GRID)) for step in range(3)]
PICTURES = [np.where(m[..., None], (230, 190, 150), (150, 60, 50)).astype(np.uint8) for m in TRUTHS]


def click_and_track(sam, before_step=lambda step: None):
    """The mask of a click in the first frame, and the tracker's masks in the others."""
    embeddings = [sam.embed(picture) for picture in PICTURES]
    before_step(0)
    logits = [sam.masks(embeddings[0], [Prompt(100, 128, PromptKind.ADD)])[0][0]]
    logits[0] = sam.masks(embeddings[0], [Prompt(100, 128, PromptKind.ADD)], logits[0])[0][0]
    tracker = sam.tracker(embeddings[0], TRUTHS[0].astype(np.float32))
    for step in (1, 2):
        before_step(step)
        logits.append(tracker.step(embeddings[step]))
    return [one > 0 for one in logits]


def test_clicks_and_the_tracker_give_the_cpus_masks(card, sam_folder):
    found = click_and_track(Sam(sam_folder, CUDA, SIDE, pytest.fail))
    expected = click_and_track(Sam(sam_folder, CPU, SIDE))
    assert min(map(dice, found, expected)) > 0.995 and min(map(dice, found, TRUTHS)) > 0.9
    assert card.peak > 100e6


@pytest.mark.parametrize(
    ("step", "error"), [("loading", out_of_memory), (0, out_of_memory), (2, fatal_error)]
)
def test_after_a_failure_clicks_and_a_running_track_go_on_with_the_cpu(
    card, sam_folder, step, error
):
    def before_step(now):
        if now == step:
            card.fail(error, after=20)

    before_step("loading")
    notices = []
    sam = Sam(sam_folder, CUDA, SIDE, notices.append)
    assert min(map(dice, click_and_track(sam, before_step), TRUTHS)) > 0.9
    assert len(notices) == 1 and sam.device == CPU and card.allocated < 0.1 * 150e6

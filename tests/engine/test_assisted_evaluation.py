"""`evaluate --task propagate` and `--task review`, on a drawn clip with a scripted model."""

from types import SimpleNamespace

import numpy as np
import pytest

from polypengine.datasets import find_sets
from polypengine.evaluation import passages, reviewer
from polypengine.evaluation.propagation import evaluate_propagation
from polypengine.progress import ignore_progress
from tests.support.clips import write_images
from tests.support.passages import DrawnPassage
from tests.support.scripted import ScriptedSegmenter

SOURCE = DrawnPassage(10, shown=range(8), seen=())
"""The model misses the lesion in every frame."""


@pytest.fixture
def labelled(tmp_path, monkeypatch):
    for folder, picture in (("images", SOURCE.read), ("masks", SOURCE.truth)):
        write_images(tmp_path / "set/clip" / folder, {f"{i}.png": picture(i) for i in range(10)})
    stream = SimpleNamespace(predictions=lambda count: (SOURCE.predict(i) for i in range(count)))
    monkeypatch.setattr(passages, "clip_stream", lambda *_: stream)
    return find_sets([tmp_path / "set"])[0]


def test_propagation_is_scored_on_the_frames_that_were_not_given(labelled):
    figures = evaluate_propagation(labelled, ScriptedSegmenter(), None, ignore_progress)
    by_count = figures["by_checked_frames"]
    assert [one["polyp_frames"] for one in by_count.values()] == [8, 7, 5, 3]
    assert by_count["0"]["dice"] == figures["model_alone_dice"] == 0
    assert figures["dice"] == figures["carried_only_dice"] == by_count["3"]["dice"] > 0.9
    assert (figures["false_alarm_rate"], figures["polyp_free_frames"]) == (0, 2)


def test_the_reviewer_corrects_one_frame_and_pays_for_every_action(labelled, monkeypatch):
    def exact_at_the_second_click(index, *_):
        return SimpleNamespace(mask=lambda clicks: SOURCE.truth(index) & (len(clicks) > 1))

    class Frames:
        sam, __call__ = None, staticmethod(int)

    monkeypatch.setattr(reviewer, "FeatureSource", lambda *_, **__: Frames())
    monkeypatch.setattr(reviewer, "ClickSession", exact_at_the_second_click)
    figures = reviewer.simulate_review(labelled, ScriptedSegmenter(), None, ignore_progress)
    assert (figures["baseline_actions"], figures["baseline_dice"]) == (10 + 2 * 8, 1)
    # Accept; then open, click twice and keep; then approve the page.
    assert [actions for actions, _ in figures["curve"]] == [1, 5, 6]
    assert figures["actions_to_goal"] == 5 and figures["dice"] > 0.9
    assert (figures["corrections"], figures["largest_fall"]) == (1, 0)
    assert np.isclose(figures["dice_at_start"], 0) and figures["random_corrections"] == 1

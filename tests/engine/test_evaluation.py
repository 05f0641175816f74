import numpy as np
import pytest

from polypengine.datasets import LabelledSet, find_sets
from polypengine.evaluation import breakdown, paper
from polypengine.evaluation.breakdown import FrameScore
from polypengine.evaluation.overlap import Overlap
from polypengine.evaluation.segmentation import evaluate
from tests.support.clips import write_images
from tests.support.scripted import ScriptedSegmenter, picture, square


def columns(first, stop):
    mask = np.zeros((100, 100), bool)
    mask[:, first:stop] = True
    return mask


def test_dice_is_over_polyp_frames_and_false_alarms_over_the_rest():
    overlap, nothing = Overlap(), columns(0, 0)
    assert overlap.figures()["dice"] is None and overlap.figures()["false_alarm_rate"] is None
    overlap.add(columns(0, 20), columns(10, 30), 10_000)
    overlap.add(nothing, columns(0, 5), 10_000)
    for pixels in (0, 10, 11, 500):  # 0.1 % of the picture is 10
        overlap.add(np.arange(10_000).reshape(100, 100) < pixels, nothing, 10_000)
    assert overlap.figures() == {
        "dice": 0.25,
        "false_alarm_rate": 0.5,
        "polyp_frames": 2,
        "polyp_free_frames": 4,
    }


SCORES = [
    FrameScore(0.005, 0.4, True, -1.2),
    FrameScore(0.03, 0.8, True, 2.2),
    FrameScore(0.04, 0.6, True, 6.0),
    FrameScore(0.5, 1.0, True, 8.0),
    FrameScore(0, 0, True, 3.2),
    FrameScore(0, 0, True, -0.7),
    FrameScore(0, 1, False, 5.0),
    FrameScore(0, 1, False, -8.0),
]


def test_dice_by_lesion_size():
    assert breakdown.by_size(SCORES, 0) == {
        "under_1_percent": {"dice": 0, "polyp_frames": 1},
        "1_to_5_percent": {"dice": pytest.approx(0.7), "polyp_frames": 2},
        "5_to_20_percent": {"dice": None, "polyp_frames": 0},
        "over_20_percent": {"dice": 1, "polyp_frames": 1},
    }


def test_the_curve_trades_dice_for_false_alarms():
    curve = {
        point["presence_logit"]: (round(point["dice"], 3), point["false_alarm_rate"])
        for point in breakdown.false_alarm_curve(SCORES)
    }
    assert [curve[at] for at in (-8.5, -1, 0, 3, 3.5, 8)] == [
        (0.7, 0.5),
        (0.6, 0.5),
        (0.6, 0.25),
        (0.4, 0.25),
        (0.4, 0),
        (0, 0),
    ]
    best = [breakdown.dice_at_rate(SCORES, rate) for rate in (0.2, 0.25, 0.5, 1)]
    assert best == pytest.approx([0.4, 0.6, 0.7, 0.7])
    assert breakdown.dice_at_rate(SCORES[:4], 0.1) is None


def test_evaluate_gives_each_clip_its_own_figures(tmp_path):
    for name, sides in (("found", (24, 24, 0)), ("missed", (0, 0))):
        frames = {f"{i}.png": picture(side) for i, side in enumerate(sides)}
        truths = {key: square(24) for key in frames} | ({"2.png": square(0)} if sides[0] else {})
        write_images(tmp_path / "set" / name / "images", frames)
        write_images(tmp_path / "set" / name / "masks", truths)
    figures = evaluate(find_sets([tmp_path / "set"])[0], ScriptedSegmenter(), 0.5).figures
    assert figures["by_clip"] == {
        "found": {
            "dice": pytest.approx(1, abs=0.03),
            "false_alarm_rate": 0,
            "polyp_frames": 2,
            "polyp_free_frames": 1,
        },
        "missed": {"dice": 0, "false_alarm_rate": None, "polyp_frames": 2, "polyp_free_frames": 0},
    }
    assert figures["missed_frames"] == 2 and figures["by_size"]["5_to_20_percent"]["dice"] > 0.48
    at_cutoff = next(one for one in figures["false_alarm_curve"] if one["presence_logit"] == 0)
    assert at_cutoff["dice"] == figures["dice"] == pytest.approx(0.5, abs=0.02)


def test_the_papers_metrics_do_not_stretch_a_faint_prediction():
    pytest.importorskip("py_sod_metrics")
    truth = columns(10, 30)
    assert min(paper.summarise(paper.measure(truth.astype(np.float32), truth)).values()) > 0.99
    faint = paper.measure(np.float32(0.25) * truth, truth)
    assert (faint["dice"][30], faint["dice"][128]) == (1, 0)
    assert paper.summarise(faint)["sensitivity"] == pytest.approx(0.25, abs=0.01)
    half = paper.measure(columns(10, 20).astype(np.float32), truth)
    assert (half["precision"][128], half["recall"][128]) == (1, 0.5)
    assert half["f"][128] == pytest.approx(1.3 * 0.5 / (0.3 + 0.5))


def test_sun_seg_pools_by_clip_without_the_ends_and_takes_the_best_cutoff():
    pytest.importorskip("py_sod_metrics")
    truth = columns(10, 30)
    wrong, faint, half = (
        paper.measure(p.astype(np.float32), truth)
        for p in (columns(50, 70), 0.2 * truth, columns(20, 40))
    )
    clips = [[wrong, faint, faint, faint, wrong], [wrong, half, wrong], [wrong]]
    assert paper.sun_seg(clips)["max_dice"] == pytest.approx(0.75)


def test_the_shipped_model_on_real_frames(segmenter, real_data):
    """A check of the whole path on frames that the model trained on, not a measure of accuracy."""
    kvasir, empty = find_sets([real_data / "train/kvasir", real_data / "train/no-polyp"])
    figures = evaluate(
        LabelledSet("some", kvasir.clips[::150] + empty.clips[::100]), segmenter, 0.5
    ).figures
    assert figures["dice"] > 0.85 and figures["false_alarm_rate"] < 0.2

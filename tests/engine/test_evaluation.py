import numpy as np
import pytest

from polypengine.datasets import LabelledSet, find_sets
from polypengine.evaluation import paper
from polypengine.evaluation.overlap import Overlap
from polypengine.evaluation.segmentation import evaluate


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

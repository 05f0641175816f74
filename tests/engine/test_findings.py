import cv2
import numpy as np

from polypengine.inference.summary import FrameSummary
from polypengine.media.frame_stats import frame_stats
from polypengine.media.opening import open_recording
from polypengine.review.findings import group_findings
from polypengine.review.poor_frames import poor_stretches
from polypengine.review.queue import Reason, ReviewState, rank
from polypengine.shipped import DEMO, resource

TIMES = np.arange(1000) / 25


def summary_with(*detections, stride=1):
    summary = FrameSummary.empty(1000)
    summary.stats[:] = np.random.default_rng(0).integers(100, 200, summary.stats.shape)
    summary.scores[:], summary.quality[::stride] = 0, 2
    for frames in detections:
        summary.scores[frames], summary.boxes[frames] = 1, (100, 100, 200, 200)
    summary.scores[summary.quality == 0] = np.nan
    return summary


def test_short_gaps_are_bridged_and_flickers_dropped():
    summary = summary_with(np.s_[100:150], np.s_[170:200], np.s_[400:403], np.s_[600:700])
    summary.doubt[600:700], summary.doubt[650] = 0.5, 0.1
    findings = group_findings(summary, TIMES, 0.5)
    assert [(one.first, one.last) for one in findings] == [(100, 199), (600, 699)]
    assert [round(one.confidence, 1) for one in findings] == [0.8, 0.5]
    assert len(group_findings(summary, TIMES, 0.5, np.arange(1000) < 300)) == 1
    assert group_findings(FrameSummary.empty(1000), TIMES, 0.5) == []


def test_the_best_frame_is_a_sure_and_sharp_one():
    summary = summary_with(np.s_[100:150])
    summary.doubt[100:140], summary.stats[141:150, 0] = 0.6, 10
    assert group_findings(summary, TIMES, 0.5)[0].best == 140


def test_findings_appear_from_sparse_samples():
    findings = group_findings(summary_with(np.s_[100:300], np.s_[600:700], stride=64), TIMES, 0.5)
    assert [(one.first, one.last) for one in findings] == [(128, 256), (640, 640)]


def test_poor_stretches_are_told_from_good_ones():
    with open_recording(resource(DEMO)) as demo:
        good = [demo.read(index)[:, 168:] for index in range(20, 100, 2)]
    room = [np.ascontiguousarray(picture[..., ::-1]) for picture in good]
    parts = [
        good,
        [p // 9 for p in good],
        good,
        [cv2.blur(p, (45, 45)) for p in good],
        room,
        good[:1] * 40,
        good[::-1],
    ]
    summary = FrameSummary.empty(280)
    summary.stats[:], summary.quality[:] = [frame_stats(p) for part in parts for p in part], 2
    assert poor_stretches(summary, TIMES[:280]) == [
        ("dark", 40, 79),
        ("blurred", 120, 159),
        ("out_of_body", 160, 199),
        ("frozen", 201, 239),
    ]
    assert poor_stretches(FrameSummary.empty(5), TIMES[:5]) == []


def untouched(count):
    boxes, unknown = np.full((count, 4), np.nan, np.float32), np.full(count, np.nan, np.float32)
    return ReviewState(*np.zeros((3, count), bool), boxes, unknown)


def test_the_queue_starts_with_marked_lesions_then_doubt_and_disagreement():
    summary, state = summary_with(np.s_[100:300]), untouched(1000)
    state.needs_mask[800:810], summary.doubt[150], summary.boxes[250] = (
        True,
        0.9,
        (300, 300, 350, 350),
    )
    picks = [pick for pick in rank(summary, TIMES, 0.5, state) if not 800 < pick.frame < 810]
    assert [(pick.frame, pick.reason) for pick in picks[:3]] == [
        (800, Reason.MARKED),
        (150, Reason.UNSURE),
        (250, Reason.UNLIKE_NEIGHBOURS),
    ]
    assert all(99 <= pick.frame <= 300 for pick in picks[1:]), "clear frames need no look"


def test_the_queue_changes_with_corrections_and_holds_no_duplicates():
    summary, state = summary_with(np.s_[100:300]), untouched(1000)
    summary.doubt[[150, 151, 280]], summary.stats[280] = (0.9, 0.85, 0.8), summary.stats[150]
    assert {150, 151, 280} & {pick.frame for pick in rank(summary, TIMES, 0.5, state)} == {150}
    state.checked[150], state.propagated_boxes[100:300], state.propagated_boxes[200] = (
        True,
        (100, 100, 200, 200),
        (0, 0, 50, 50),
    )
    assert rank(summary, TIMES, 0.5, state)[0] == (200, Reason.UNLIKE_PROPAGATED)
    state.skipped[:] = True
    assert rank(summary, TIMES, 0.5, state) == []

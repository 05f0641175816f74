"""The modes' use of time, on drawn frames and a scripted model."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from polypengine.errors import InputError
from polypengine.evaluation.overlap import dice
from polypengine.inference.modes import open_stream
from polypengine.inference.prediction import Prediction, Stage, quantised
from polypengine.inference.temporal import REACH
from polypengine.inference.tokens import WIDTH, TokenAxes, compact_tokens, unit_length
from polypengine.media.changes import RecordingChangedError
from polypengine.media.field_of_view import Box
from tests.support.scripted import FIELD, ScriptedSegmenter, picture, square


def stream_of(frames, mode="standard", model=None, reads=None, field=FIELD):
    def read(index):
        if reads is not None:
            reads.append(index)
        if isinstance(frames[index], Exception):
            raise frames[index]
        return frames[index]

    return open_stream(mode, model or ScriptedSegmenter(), read, len(frames), field)


def run(frames, *args, **options):
    return list(stream_of(frames, *args, **options).predictions(len(frames)))


def shown(predictions):
    return [bool(one.mask().any()) for one in predictions]


def test_presence_decides_whether_there_is_a_mask_and_never_its_shape():
    rows, columns = np.indices((96, 96))
    logits = quantised(3 * (20.3 - np.hypot(rows - 48, columns - 48)))
    sure = Prediction(logits, None, Box(0, 0, 960, 960), (960, 960), None)
    doubtful = replace(sure, presence=0.2)
    assert np.array_equal(doubtful.mask(), sure.mask())
    (edge,), _ = cv2.findContours(sure.mask().view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    assert np.ptp(np.hypot(*(edge[:, 0] - 484.5).T)) < 2, "a circle, to a fifth of a cell"
    assert doubtful.score == pytest.approx(0.55, abs=0.001) == doubtful.probabilities().max()
    assert doubtful.mask(0.54).any() and not doubtful.mask(0.56).any()


@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_neighbours_restore_a_doubted_polyp(mode):
    frames = [picture(24, presence=-1 if index == 4 else 6, view=index) for index in range(9)]
    assert dice(run(frames, mode)[4].mask(), square(24)) > 0.95


def test_a_frame_alone_or_among_stills_gets_no_votes():
    frames = [picture(24, presence=-1 if index == 1 else 6) for index in range(3)]
    alone = stream_of(frames)
    alone.ignore_other_frames()
    assert shown(alone.predictions(3)) == shown(run(frames, field=None)) == [True, False, True]


def test_neighbours_silence_a_flicker_but_not_a_glimpse_of_something_else():
    doubted = [picture(24, presence=-4)] * 4
    assert not any(shown(run([*doubted, picture(24, presence=2), *doubted])))
    empty = [picture()] * 4
    assert shown(run([*empty, picture(24, presence=2), *empty])) == [i == 4 for i in range(9)]


def test_a_polyp_does_not_vouch_for_something_that_looks_different():
    polyp = [picture(24)] * 4
    assert not shown(run([*polyp, picture(24, presence=-1, look=90), *polyp]))[4]


PASSAGE = [picture(24 * (12 <= i < 30), left=i, presence=i % 7 - 2) for i in range(50)]


def test_in_order_each_frame_is_read_and_encoded_once_and_any_order_gives_the_same():
    model, reads = ScriptedSegmenter(), []
    in_order = run(PASSAGE, model=model, reads=reads)
    assert reads == list(range(50)) and model.full == 50
    stream = stream_of(PASSAGE)
    for index in np.random.default_rng(0).permutation(50).tolist():
        one = stream.analyse(index).prediction
        assert np.array_equal(one.logits, in_order[index].logits)
        assert (one.presence, one.stage) == (in_order[index].presence, Stage.STANDARD)


def test_the_work_for_a_frame_can_be_done_in_parts_and_an_empty_frame_needs_no_neighbours():
    model = ScriptedSegmenter()
    stream, order = stream_of(PASSAGE, model=model), []
    while needed := stream.still_needed([20]):
        order.append(needed[0])
        assert stream.uncorrected(needed[:1])[0].prediction.stage == Stage.SINGLE
    assert order == [20, *range(20 - REACH, 20), *range(21, 21 + REACH)]
    passes = model.full
    assert stream.analyse(20).prediction.stage == Stage.STANDARD and model.full == passes
    stream.uncorrected([45])
    assert stream.still_needed([45]) == []


def test_an_unreadable_neighbour_costs_no_mask_but_a_changed_file_is_reported():
    frames = [picture(24), InputError(Path("v"), "damaged"), picture(24), picture(24)]
    stream = stream_of(frames)
    assert stream.analyse(3).prediction.mask().any() and stream.still_needed([3]) == []
    with pytest.raises(InputError, match="damaged"):
        stream.analyse(1)
    frames[1] = RecordingChangedError(Path("v"), "changed")
    with pytest.raises(RecordingChangedError):
        stream_of(frames).analyse(0)


def test_fast_screens_a_still_view_sparsely_and_marks_what_it_skips():
    model, reads = ScriptedSegmenter(), []
    results = run([picture()] * 33, "fast", model, reads)
    assert (model.screened, model.full, reads) == (4, 1, list(range(33))), "32 is a spot check"
    assert [i for i, one in enumerate(results) if not one.interpolated] == [0, 8, 16, 24, 32]
    assert all(one.coarse and one.stage == Stage.FAST for one in results)


def test_fast_finds_one_frame_of_another_view_between_its_samples():
    frames = [picture(24, view=1) if index == 3 else picture() for index in range(17)]
    assert shown(run(frames, "fast")) == [index == 3 for index in range(17)]


def test_fast_follows_a_moving_polyp_and_one_that_shrinks_beyond_the_screen():
    sides = [0] * 5 + [24] * 15 + [8] * 15 + [0] * 6
    frames = [picture(side, left=2 * i, view=i // 5) for i, side in enumerate(sides)]
    model = ScriptedSegmenter()
    results = run(frames, "fast", model)
    assert shown(results) == [side > 0 for side in sides] and model.full < len(frames)
    for index in range(5, 35):
        assert dice(results[index].mask(), square(sides[index], 2 * index)) > 0.8


@pytest.mark.parametrize("count", [1, 2, 8, 9, 10])
def test_fast_gives_one_prediction_for_each_frame(count):
    assert shown(run([picture(24)] * count, "fast")) == [True] * count


def test_the_first_look_uses_the_full_model_only_where_the_screen_is_unsure():
    model = ScriptedSegmenter()
    frames = [picture(), picture(24), picture(24, presence=-1)]
    looks = stream_of(frames, model=model).first_look(range(3))
    assert (model.screened, model.full) == (3, 1)
    assert [one.prediction.stage for one in looks] == [Stage.FIRST_LOOK] * 3


def test_fitted_axes_keep_the_directions_in_which_tokens_vary(tmp_path):
    rng = np.random.default_rng(0)
    tokens = rng.normal(size=(4, 12, 12, 40)) @ rng.normal(size=(40, 300)) + 5
    compact = TokenAxes.fitted(tokens.astype(np.float32)).compact(tokens[0].astype(np.float32))
    centred = unit_length(tokens[0]) - unit_length(tokens).mean(axis=(0, 1, 2))
    true, kept = (unit_length(one.reshape(144, -1).astype(float)) for one in (centred, compact))
    assert abs(true @ true.T - kept @ kept.T).max() < 0.03


@pytest.mark.parametrize("channels", [48, 576, 1152])
def test_another_encoders_tokens_roughly_keep_their_angles(channels):
    rng = np.random.default_rng(0)
    tokens = (rng.normal(size=(12, 12, 5)) @ rng.normal(size=(5, channels))).astype(np.float32)
    compact = compact_tokens(tokens, "another")
    true, kept = (unit_length(one.reshape(144, -1).astype(float)) for one in (tokens, compact))
    assert compact.shape == (12, 12, WIDTH) and abs(true @ true.T - kept @ kept.T).mean() < 0.1

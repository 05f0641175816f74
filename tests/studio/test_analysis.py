"""The window's analysis in each mode, on drawn frames and a scripted model."""

import queue
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from polypengine.errors import InputError
from polypengine.inference.modes import open_stream
from polypengine.inference.prediction import Stage
from polypengine.media.changes import RecordingChangedError
from polypengine.media.recording import Recording
from polypstudio.jobs.analyser import Analyser, Focus
from polypstudio.jobs.model_service import Background
from polypstudio.jobs.predictor import Predictor
from polypstudio.jobs.recording_analysis import RecordingAnalysis
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.cache import PredictionCache
from tests.support.scripted import FIELD, SIDE, ScriptedSegmenter, picture

FRAMES = [picture(24 * (100 <= i < 130), presence=-1 if i == 110 else 6) for i in range(300)]
"""One passage, in which the model doubts frame 110."""


class Drawn(Recording):
    def __init__(self, frames):
        self.path, self.size, self.frames = Path("drawn"), (SIDE, SIDE), frames
        self.times = np.arange(len(frames)) / 25

    def reader(self):
        return self

    def _read(self, index):
        if isinstance(self.frames[index], Exception):
            raise self.frames[index]
        return self.frames[index]

    def _require_unchanged(self, index):
        pass


def service_for(mode):
    segmenter, notices = ScriptedSegmenter(), []
    return SimpleNamespace(
        model=SimpleNamespace(mode=mode),
        segmenter=lambda: segmenter,
        notices=notices,
        on_notice=notices.append,
        user_waiting=nullcontext,
        on_background_changed=[],
        background=Background.EVERYTHING,
        drawing=False,
    )


def analysed_in(folder, frames=FRAMES, field=FIELD):
    return AnalysedRecording(Drawn(frames), field, PredictionCache(folder, len(frames)))


def finish(analysed, service, passes=(True, False)):
    """Returns the most passes of the model that one step took."""
    analysis, model, most = RecordingAnalysis(analysed, service), service.segmenter(), 0
    for coarse in passes:
        while step := analysis.next_step(coarse=coarse):
            before = model.full + model.screened
            analysis.analyse(step)
            most = max(most, model.full + model.screened - before)
    analysis.close()
    return most


def test_the_first_look_is_screened_and_coarse(tmp_path):
    analysed, service = analysed_in(tmp_path), service_for(None)
    finish(analysed, service, [True])
    assert service.segmenter().full == 0 and analysed.cache.stages.max() == Stage.FIRST_LOOK
    assert np.flatnonzero(analysed.cache.scores > 0.5).tolist() == [104, 112, 120, 128]


def test_the_window_gets_segments_masks_in_small_steps_and_keeps_tokens(tmp_path):
    service = service_for("standard")
    assert finish(analysed_in(tmp_path), service) <= 2 and service.segmenter().full < 310
    cache = PredictionCache(tmp_path, 300)
    stream = open_stream("standard", ScriptedSegmenter(), FRAMES.__getitem__, 300, FIELD)
    for index, expected in enumerate(stream.predictions(300)):
        assert np.array_equal(cache.get(index).mask(), expected.mask())
    assert (cache.stages == Stage.STANDARD).all() and cache.get(110).mask().any()
    assert {*range(80, 150)} < {*cache.tokens.frames()} < {*range(70, 160)}


def test_fast_results_stay_coarse_and_a_better_mode_replaces_them(tmp_path):
    analysed, fast = analysed_in(tmp_path), service_for("fast")
    finish(analysed, fast)
    assert (analysed.cache.stages == Stage.FAST).all() and fast.segmenter().full < 30
    assert np.flatnonzero(analysed.cache.scores > 0.5).tolist() == list(range(100, 130))
    assert analysed.cache.get(105).coarse and analysed.cache.get(105).interpolated
    with Predictor(fast).predicting(analysed) as predict:
        assert predict(105).stage == Stage.STANDARD and not predict(105).interpolated
    finish(analysed, service_for("standard"))
    assert (analysed.cache.stages == Stage.STANDARD).all()
    finish(analysed, again := service_for("fast"))
    assert again.segmenter().full == again.segmenter().screened == 0


@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_stills_get_exact_masks(tmp_path, mode):
    analysed = analysed_in(tmp_path, FRAMES[108:112], None)
    finish(analysed, service_for(mode))
    assert (analysed.cache.stages == Stage.STANDARD).all()
    assert (analysed.cache.scores > 0.5).tolist() == [True, True, False, True]


@pytest.mark.parametrize("mode", ["standard", "fast"])
def test_unreadable_frames_are_reported_once_and_cost_no_other_frame(tmp_path, mode):
    bad = (0, 107, 108, 299)
    frames = [InputError(Path("v"), "damaged") if i in bad else f for i, f in enumerate(FRAMES)]
    analysed, service = analysed_in(tmp_path, frames), service_for(mode)
    finish(analysed, service)
    assert tuple(np.flatnonzero(analysed.cache.stages < Stage.FAST)) == bad
    assert service.notices == ["v: damaged"]


def test_a_changed_file_stops_the_analysis(tmp_path):
    frames = [*FRAMES[:40], *[RecordingChangedError(Path("v"), "changed")] * 260]
    analysed, service = analysed_in(tmp_path, frames), service_for("standard")
    finish(analysed, service, [False])
    assert service.notices == ["v: changed"] and not analysed.cache.stages[40:].any()


def test_the_frame_in_view_gets_a_mask_first_and_is_then_corrected(tmp_path):
    service, results, idle = service_for("standard"), [], queue.Queue()
    service.background = Background.FRAMES_IN_VIEW
    analysed = analysed_in(tmp_path)
    analyser = Analyser(service, results.append, idle.put, idle.put)
    analyser.watch(analysed)
    analyser.focus(Focus(110))
    analyser.start()
    idle.get(timeout=60)  # the model has loaded
    while idle.get(timeout=60).rate:
        pass
    analyser.stop()
    assert [(one.index, one.prediction.stage) for one in results[:13]] == [
        (index, Stage.SINGLE) for index in range(110, 123)
    ]
    assert [one.prediction.mask().any() for one in results if one.index == 110] == [False, True]

    with Predictor(service).predicting(analysed) as as_shown:
        assert as_shown(105).stage == Stage.SINGLE
    with Predictor(service).predicting(analysed, final=True) as for_export:
        assert for_export(105).stage == Stage.STANDARD

import queue
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

from polypengine.inference.plan import coarse_pass, fine_pass
from polypengine.inference.prediction import Prediction, Stage
from polypengine.inference.summary import FrameSummary
from polypengine.media.field_of_view import Box
from polypstudio.jobs import player
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.cache import PredictionCache, cache_path
from tests.support.clips import number_of


def prediction(seed, coarse=False):
    rng = np.random.default_rng(seed)
    logits, heat = (
        rng.integers(-99, 99, (48, 48), np.int8),
        rng.integers(0, 99, (3, 12, 12), np.uint8),
    )
    return Prediction(
        logits, heat, Box(1, 2, 30, 40), (64, 48), rng.integers(0, 255, 67, np.uint8), coarse
    )


def same(one, other):
    return all(np.array_equal(value, vars(other)[name]) for name, value in vars(one).items())


def test_the_cache_returns_what_went_in_and_never_trades_exact_for_coarse(tmp_path):
    cache = PredictionCache(tmp_path, 700)
    cache.put(5, prediction(999, coarse=True))
    cache.put(699, prediction(699, coarse=True))
    cache.flush()
    for index in range(600):
        cache.put(index, prediction(index))
    cache.put(7, prediction(999, coarse=True))
    cache.flush()
    for one in (cache, PredictionCache(tmp_path, 700)):
        assert all(same(one.get(index), prediction(index)) for index in (5, 7, 300, 599))
        assert one.get(699).coarse and one.get(650) is None and one.get(-1) is None
        assert one.scores[300] == pytest.approx(prediction(300).score)


def test_a_model_without_attention_is_cached_too(tmp_path):
    cache = PredictionCache(tmp_path, 1)
    cache.put(0, replace(prediction(0), heat=np.zeros((3, 0, 0), np.uint8)))
    cache.flush()
    assert PredictionCache(tmp_path, 1).get(0).heatmaps() is None


@pytest.mark.parametrize("while_open", [False, True])
def test_a_damaged_shard_only_means_analysing_again(tmp_path, while_open):
    cache = PredictionCache(tmp_path, 9)
    cache.put(3, prediction(3))
    cache.flush()
    cache = PredictionCache(tmp_path, 9)
    (shard,) = tmp_path.iterdir()
    shard.write_bytes(shard.read_bytes()[:900])
    cache = cache if while_open else PredictionCache(tmp_path, 9)
    assert cache.get(3) is None and not cache.quality.any() and not shard.exists()


def test_a_cache_that_cannot_be_written_keeps_its_predictions(tmp_path):
    (tmp_path / "blocked").touch()
    cache = PredictionCache(tmp_path / "blocked/cache", 9)
    cache.put(3, prediction(3))
    with pytest.raises(OSError):
        cache.flush()
    assert same(cache.get(3), prediction(3))


def test_the_cache_is_keyed_by_recording_model_and_field_of_view():
    box = Box(0, 0, 20, 20)
    keys = [
        ("r", "m", box),
        ("s", "m", box),
        ("r", "n", box),
        ("r", "m", box._replace(x=1)),
        ("r", "m", None),
    ]
    assert len({cache_path(*key) for key in keys}) == 5


@pytest.mark.parametrize("batch", [1, 16])
def test_analysis_goes_coarse_to_fine_and_round_detections_first(batch):
    summary = FrameSummary.empty(5000)
    scores, stages = summary.scores, summary.stages
    steps = []
    for step in chain(
        coarse_pass(summary, np.arange(0, 5000, 25), 0.5, batch),
        fine_pass(summary, Stage.STANDARD, 0.5, batch),
    ):
        assert 1 <= len(step.frames) <= batch
        for frame in step.frames:
            scores[frame], stages[frame] = 3000 <= frame < 3100, step.stage
            steps.append(SimpleNamespace(frame=frame, coarse=step.stage == Stage.FIRST_LOOK))
    assert all(step.coarse and step.frame % 25 == 0 for step in steps[:70]), (
        "keyframes are cheapest"
    )
    assert np.diff(sorted(step.frame for step in steps[:80])).max() <= 100
    exact = [step.frame for step in steps if not step.coarse]
    assert sorted(exact) == list(range(5000)) and set(range(3000, 3100)) <= set(exact[:200])
    assert len(steps) < 1.1 * 5000


class Clock:
    """Stands in for time and for waiting, so that playback is checked without a timed test."""

    now = 0.0

    def monotonic(self):
        return self.now

    def is_set(self):
        return False

    def wait(self, seconds):
        self.now += max(seconds, 0)
        return False


@pytest.mark.parametrize(("speed", "decoding"), [(0.25, 0.001), (1, 0.001), (4, 0.001), (4, 0.03)])
def test_playback_keeps_the_recordings_time_and_drops_frames_if_it_must(
    context, tmp_path, monkeypatch, speed, decoding
):
    clock, shown, recording = Clock(), [], context.recording
    playing = player.Player(lambda frame: shown.append((frame.index, clock.now)), pytest.fail)
    monkeypatch.setattr(player, "time", clock)
    read = recording.read
    monkeypatch.setattr(recording, "read", lambda index: clock.wait(decoding) or read(index))
    playing._play(
        recording,
        player.PlayRequest(
            AnalysedRecording(recording, None, PredictionCache(tmp_path, 30)), 0, speed
        ),
        clock,
    )
    indices, times = np.array(shown).T
    assert times == pytest.approx(indices * 0.04 / speed, abs=2 * decoding)
    assert indices[-1] == 29 and (len(indices) == 29) == (decoding < 0.04 / speed)


def test_each_frame_comes_with_its_own_prediction_or_none(context, tmp_path):
    cache, frames = PredictionCache(tmp_path, 30), queue.Queue()
    for index in range(0, 30, 3):
        cache.put(index, prediction(index))
    playing = player.Player(frames.put, frames.put)
    playing.submit(
        player.PlayRequest(
            AnalysedRecording(context.recording, None, cache), 0, 1, reference_interval=2
        )
    )
    seen = set()
    while (shown := frames.get(timeout=30)).index < 29:
        seen.add(shown.index % 3 == 0)
        assert (number_of(shown.picture), number_of(shown.reference)) == (
            shown.index,
            max(0, shown.index - 2),
        )
        assert (
            same(shown.prediction, prediction(shown.index))
            if shown.index % 3 == 0
            else shown.prediction is None
        )
    playing.stop()
    assert seen == {True, False}

"""Stages, shard formats and compact tokens in the prediction cache."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from polypengine.inference.prediction import Prediction, Stage
from polypengine.masks.files import read_mask
from polypengine.media.field_of_view import Box
from polypstudio.paths import indexes_folder
from polypstudio.predictions import cache_limit, token_cache
from polypstudio.predictions.cache import PredictionCache, cache_path
from polypstudio.predictions.cache_limit import cache_bytes, import_predictions, trim_cache
from polypstudio.predictions.token_cache import NEAR_FRAMES, remove_tokens

RELEASED = Path(__file__).parents[1] / "fixtures/cache-format-1"
"""Frames 60 (exact) and 90 (coarse) of the demo, and frame 60's mask, from the first release."""


def tokens(seed):
    return np.random.default_rng(seed).integers(-99, 99, (6, 6, 64), np.int8)


def prediction(presence=4.5, **more):
    logits, heat = np.full((96, 96), 30, np.int8), np.zeros((3, 0, 0), np.uint8)
    stats = np.zeros(67, np.uint8)
    return Prediction(logits, heat, Box(1, 2, 30, 40), (64, 48), stats, presence=presence, **more)


def filled(folder, detections, count=200):
    cache = PredictionCache(folder, count)
    for index in range(count):
        cache.put(index, prediction(4 if index in detections else -4, tokens=tokens(index)))
    cache.flush()
    return cache


LADDER = [
    prediction(1, coarse=True),
    prediction(2, coarse=True, interpolated=True, mode="fast"),
    prediction(3),
    prediction(4, mode="standard"),
    prediction(5, mode="careful", outline=np.array([[0, 0], [29, 0], [0, 39]], np.int32)),
]


def test_a_cheaper_result_never_replaces_or_passes_for_a_better_one(tmp_path):
    cache = PredictionCache(tmp_path, 5)
    for cheapest_first in (True, False):
        for step in range(5) if cheapest_first else reversed(range(5)):
            for index in range(step, 5):
                cache.put(index, LADDER[step])
            cache.flush()
    for one in (cache, PredictionCache(tmp_path, 5)):
        assert one.stages.tolist() == list(Stage)[1:] and one.quality.tolist() == [1, 1, 2, 2, 2]
        for index, expected in enumerate(LADDER):
            for name, value in vars(one.get(index)).items():
                assert np.array_equal(value, getattr(expected, name)), name


def test_a_better_result_from_another_process_replaces_one_in_memory(tmp_path):
    cache, other = PredictionCache(tmp_path, 1), PredictionCache(tmp_path, 1)
    cache.put(0, LADDER[0])
    other.put(0, LADDER[4])
    other.flush()
    cache.rescan()
    cache.flush()
    assert cache.get(0).stage == PredictionCache(tmp_path, 1).get(0).stage == Stage.CAREFUL


def test_the_first_releases_results_open_with_the_same_masks():
    assert import_predictions(RELEASED) == 1
    cache = PredictionCache(cache_path("demo", "model", Box(166, 0, 554, 480)), 125)
    assert np.array_equal(cache.get(60).mask(), read_mask(RELEASED / "000060.png"))
    assert (cache.get(60).stage, cache.get(90).stage) == (Stage.SINGLE, Stage.FIRST_LOOK)
    assert np.flatnonzero(cache.stages).tolist() == [60, 90] and cache.tokens.get(60) is None


def test_a_newer_programs_shard_is_left_alone(tmp_path):
    with h5py.File(tmp_path / "newer.h5", "w") as file:
        file.attrs["format"] = 3
    assert not PredictionCache(tmp_path, 5).quality.any() and (tmp_path / "newer.h5").exists()


def test_tokens_are_kept_in_and_near_a_finding_and_only_on_a_flicker_itself(tmp_path):
    filled(tmp_path, {*range(60, 70), 160})
    reopened = PredictionCache(tmp_path, 200)
    kept = [*range(62 - NEAR_FRAMES, 68 + NEAR_FRAMES), 160]
    assert reopened.tokens.frames() == kept and reopened.tokens.get(5) is None
    assert all(np.array_equal(reopened.tokens.get(index), tokens(index)) for index in kept)


def test_tokens_wait_for_a_finding_that_begins_after_a_flush(tmp_path):
    cache = PredictionCache(tmp_path, 9)
    for index in range(9):
        cache.put(index, prediction(4 if index > 5 else -4, tokens=tokens(index)))
        cache.flush()
    assert PredictionCache(tmp_path, 9).tokens.frames() == list(range(9))


@pytest.mark.parametrize("fault", ["damage", "other axes"])
def test_unusable_tokens_are_missing_and_cost_no_prediction(tmp_path, monkeypatch, fault):
    filled(tmp_path, {3}, 9)
    (shard,) = tmp_path.glob("*.tokens.h5")
    if fault == "damage":
        shard.write_bytes(shard.read_bytes()[:900])
    else:
        monkeypatch.setattr(token_cache, "axes_fingerprint", lambda: "refitted")
    cache = PredictionCache(tmp_path, 9)
    assert cache.tokens.get(3) is None and cache.get(3).mask().any()


def test_tokens_travel_with_results_and_make_room_even_in_an_open_cache(tmp_path):
    folder = cache_path("recording", "model", None)
    filled(tmp_path / "predictions/recording" / folder.name, {3}, 9)
    import_predictions(tmp_path)
    shutil.rmtree(tmp_path / "predictions")
    cache, before = PredictionCache(folder, 9), cache_bytes()
    assert np.array_equal(cache.tokens.get(3), tokens(3)) and remove_tokens(0) == 0
    assert remove_tokens(1, spared={folder}) == 0
    assert remove_tokens(1) == before - cache_bytes() > 0
    assert cache.tokens.get(3) is None and cache.get(3).mask().any()


def test_the_limit_takes_an_old_video_index_before_newer_predictions():
    cache = filled(cache_path("recording", "model", None), set(), 9)
    indexes_folder().mkdir()
    old, new = indexes_folder() / "old.npz", indexes_folder() / "new.npz"
    for index in (old, new):
        index.write_bytes(bytes(1000))
    os.utime(old, (0, 0))
    trim_cache(cache_bytes() - 1000)
    assert not old.exists() and new.exists() and any(cache.folder.glob("*.h5"))


def test_the_limit_takes_closed_tokens_then_closed_predictions_then_open_tokens(monkeypatch):
    closed, opened = (filled(cache_path(name, "model", None), {3}, 9) for name in "ab")
    monkeypatch.setattr(cache_limit, "open_caches", lambda: {opened.folder: opened})
    left = []
    for _ in range(4):
        trim_cache(cache_bytes() - 1)
        left.append([len([*cache.folder.glob("*.h5")]) for cache in (closed, opened)])
    assert left == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert opened.tokens.get(3) is None and opened.get(3).mask().any()

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.random import default_rng
from safetensors.torch import load_file

from polypengine.datasets import find_sets
from polypengine.errors import InputError
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.mast.split import SplitModel
from polypengine.models.header import ModelHeader, fingerprint
from polypengine.models.model_file import load_model, save_model
from polypengine.progress import ignore_progress
from polypengine.training import distractors, pairs, tuning
from polypengine.training.augment import View
from polypengine.training.pairs import Pairs
from polypengine.training.recipe import TUNING, Tuning
from polypengine.training.train import train
from polypengine.training.tuning import HardViewTuning, difficulty
from polypengine.uniam.dictionary import Dictionary
from tests.support.clips import write_set

TINY = MastSettings("vit_tiny_patch16_224", 64, finish=True)
SHORT = replace(TUNING, steps=3, batch_size=2, encoder_rate=1e-3)
CPU = torch.device("cpu")


@pytest.fixture
def stills(tmp_path):
    write_set(tmp_path / "stills/images", tmp_path / "stills/masks", 12)
    return tmp_path / "stills"


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    path = tmp_path_factory.mktemp("parent") / "parent.safetensors"
    torch.manual_seed(0)
    save_model(path, Mast(TINY), ModelHeader(TINY, record={"made": "earlier"}))
    return path


@pytest.mark.parametrize("draw", distractors.DISTRACTORS)
def test_a_distractor_is_never_labelled_polyp_and_leaves_most_of_one_in_view(draw):
    picture, mask = np.full((112, 112, 3), (190, 90, 80), np.uint8), np.zeros((112, 112), "f4")
    picture[:, :8], mask[35:75, 35:75] = 0, 1
    drawn = hidden = 0
    for seed in range(30):
        view = draw(View(picture, mask), default_rng(seed))
        changed = np.abs(view.picture.astype(int) - picture).max(axis=2) > 3
        assert (view.mask <= mask).all() and view.mask.sum() >= 0.6 * mask.sum()
        assert view.picture[:, :4].max() == 0, "nothing is drawn on the black border"
        assert np.array_equal(view.picture, draw(View(picture, mask), default_rng(seed)).picture)
        drawn += changed.sum() > 20
        hidden += view.mask.sum() < mask.sum()
    assert drawn >= 20 and (hidden == 0) == (draw is distractors.draw_bubbles)


def test_distractors_are_as_common_with_a_polyp_as_without(stills, monkeypatch):
    calls = []
    monkeypatch.setattr(pairs, "DISTRACTORS", [lambda view, rng: calls.append(1) or view] * 3)
    views, counts = Pairs(find_sets([stills]), TINY, 0), {True: [], False: []}
    for number in range(300):
        calls.clear()
        counts[bool(views.tuning_view(number).mask.max() > 0.5)].append(len(calls))
    assert min(map(len, counts.values())) > 80
    assert np.mean(counts[True]) == pytest.approx(np.mean(counts[False]), abs=0.15)
    assert np.mean(counts[True]) > 0.3


def test_false_alarms_and_misses_are_difficult():
    empty, polyp = torch.zeros(2, 1, 32, 32, dtype=torch.uint8)
    polyp[:, 8:16, 8:16] = 255
    silent, found = torch.full((1, 32, 32), -8.0), torch.where(polyp > 0, 8.0, -8.0)
    assert difficulty(silent, empty) < 0.05 and difficulty(found, polyp) == 0
    assert difficulty(found, empty) > 0.95 and difficulty(silent, polyp) == 1


@pytest.mark.slow
def test_a_difficult_view_is_drawn_six_times_as_often(stills, parent, tmp_path, monkeypatch):
    scores = iter(torch.tensor([[0.0], [1.0], [0.0]]))
    monkeypatch.setattr(tuning, "difficulty", lambda logits, mask: next(scores))
    views = Pairs(find_sets([stills]), TINY, 0)
    objective = HardViewTuning(tmp_path / "cache", load_model(parent)[0], Tuning(2, 3), TUNING)
    objective.fill(views, ignore_progress)
    drawn = torch.cat([batch[-2] for batch in objective.batches(range(40))])
    share = (drawn == torch.tensor(views.tuning_view(1).picture)).flatten(1).all(1).float().mean()
    assert share == pytest.approx(6 / 8, abs=0.07)


@pytest.mark.slow
@pytest.mark.parametrize("blocks", [1, 2, 5])
def test_cached_states_give_the_encoders_own_taps(stills, parent, tmp_path, blocks):
    network = load_model(parent)[0]
    objective = HardViewTuning(tmp_path / "cache", network, Tuning(blocks, 2), SHORT)
    objective.fill(Pairs(find_sets([stills]), TINY, 0), ignore_progress)
    *cached, pictures, _ = next(objective.batches(range(1)))
    with torch.no_grad():
        split = SplitModel(network, blocks)
        taps = zip(split.taps(pictures, cached), network.encoder(pictures), strict=True)
        assert all((ours - true).abs().mean() < 0.05 for ours, true in taps)


@pytest.mark.slow
def test_the_command_tunes_only_the_last_blocks_and_the_heads(stills, parent, tmp_path, cli):
    out = tmp_path / "tuned.safetensors"
    words = ["--tune-blocks", 2, "--hard-views", 6, "--steps", 3, "--encoder-rate", 1e-3]
    code, text, _ = cli("train", stills, "--init", parent, "--out", out, *words, "--json")
    assert code == 0
    header = json.loads(text)
    assert header["parent"] == fingerprint(parent) and header["settings"]["input_size"] == 64
    assert header["record"]["tuning"] == {"blocks": 2, "views": 6}
    assert header["record"]["extends"] == {"made": "earlier"}

    before, after = load_file(parent), load_file(out)
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert {name.split(".")[3] for name in moved if name.startswith("encoder.")} == {"10", "11"}
    assert {"neck", "decoder", "finish"} <= {name.split(".")[0] for name in moved}
    assert not any("running_" in name for name in moved)
    Dictionary.load(out, load_model(out)[0].encoder)  # refuses one made for another encoder


@pytest.mark.slow
def test_interrupted_tuning_ends_with_the_same_file(stills, parent, tmp_path):
    def run(name, blocks=2, on_progress=ignore_progress):
        options = {"start": parent, "device": CPU, "checkpoint_seconds": 0}
        options |= {"tuning": Tuning(blocks, 4), "on_progress": on_progress}
        train(find_sets([stills]), tmp_path / name, TINY, SHORT, **options)
        return (tmp_path / name).read_bytes()

    def interrupt(progress):
        if (progress.stage, progress.done) == ("Training", 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("resumed", on_progress=interrupt)
    with pytest.raises(InputError, match="other data or settings"):
        run("resumed", blocks=3)
    assert run("resumed") == run("straight")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--hard-views", 5], "needs --tune-blocks"),
        (["--tune-blocks", 0], "at least 1"),
        (["--tune-blocks", 12], "at most 11"),
        (["--tune-blocks", 2, "--frozen"], "cannot be combined"),
        (["--tune-blocks", 2, "--extend"], "cannot be combined"),
        (["--tune-blocks", 2, "--encoder-rate", 0], "encoder rate above 0"),
        (["--tune-blocks", 2, "--init", "random"], "only a model file"),
    ],
)
def test_tuning_that_cannot_work_is_refused(stills, parent, tmp_path, cli, words, cause):
    code, _, error = cli("train", stills, "--init", parent, "--out", tmp_path / "m", *words)
    assert code != 0 and cause in error
    assert [path.name for path in tmp_path.glob("m*")] == []

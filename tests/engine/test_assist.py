from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from polypengine.assist.clicks import ClickSession
from polypengine.assist.features import FeatureSource
from polypengine.assist.grid import Prompt, PromptKind
from polypengine.assist.outlining.outliner import Outliner
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.assist.sam import Sam
from polypengine.assist.sam_files import check_sam, download_sam
from polypengine.errors import InputError, UserError
from polypengine.evaluation.clicker import clicking, next_click
from polypengine.evaluation.overlap import dice
from polypengine.inference.stream import FrameStream
from polypengine.masks.packing import pack, unpack
from polypengine.masks.shapes import bounds
from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO, resource
from polypengine.shipped import DEMO_POLYP_FRAME as POLYP
from tests.support.clips import disc

SIZE = (720, 480)


@pytest.fixture(scope="module", params=["without SAM", "with SAM"])
def source(request, segmenter):
    sam = None
    if request.param == "with SAM":
        sam = Sam(request.getfixturevalue("sam_folder"), torch.device("cpu"))
    with open_recording(resource(DEMO)) as demo:
        yield FeatureSource(FrameStream(segmenter, demo.read, demo.field_of_view()), sam, keep=20)


def polyp(source, index=POLYP):
    return source(index).mask(source(index).logits)


def blinded(features):
    """As if the model had missed the polyp."""
    return replace(features, logits=np.full_like(features.logits, -20))


def test_the_simulated_click_is_at_the_centre_of_the_largest_error():
    truth = disc(40, 48, 20)
    assert next_click(truth & False, truth) == (40.5, 48.5, PromptKind.ADD)
    assert next_click(disc(40, 48, 18) | disc(120, 30, 9), truth) == (
        120.5,
        30.5,
        PromptKind.REMOVE,
    )
    assert next_click(truth, truth) is None


@pytest.mark.slow
def test_clicks_and_a_box_find_a_polyp_that_the_model_missed(source):
    truth, features = polyp(source), blinded(source(POLYP))
    scores = [
        dice(m, truth)
        for m in islice(clicking(ClickSession(features, source.sam, None).mask, truth), 3)
    ]
    assert scores[0] > 0.7 and scores[2] > 0.88
    x, y, width, height = bounds(truth)
    box = [Prompt(x + width, y + height, PromptKind.BOX_START), Prompt(x, y, PromptKind.BOX_END)]
    assert dice(ClickSession(features, source.sam, None).mask(box), truth) > 0.92


def test_every_click_is_obeyed_and_can_be_taken_back(source):
    session, rng, prompts, masks = (
        ClickSession(source(POLYP), source.sam, None),
        np.random.default_rng(0),
        [],
        [],
    )
    for _ in range(8):
        prompts.append(
            Prompt(rng.uniform(400, 700), rng.uniform(200, 470), PromptKind(rng.integers(2)))
        )
        masks.append(session.mask(prompts))
        assert all(masks[-1][int(y), int(x)] == kind for x, y, kind in prompts)
    assert np.array_equal(session.mask(prompts[:3]), masks[2])
    clamped = session.mask([Prompt(-50, 9000, PromptKind.ADD)])
    assert clamped[-10:, 160:190].any() and not clamped[:, :160].any(), "inside the field of view"


def test_a_right_click_removes_a_stray_piece_and_leaves_drawn_pixels_exact(source):
    drawn = polyp(source) ^ disc(560, 330, 2, SIZE)
    session = ClickSession(source(POLYP), source.sam, drawn | disc(260, 100, 20, SIZE))
    assert np.array_equal(session.mask([Prompt(260, 100, PromptKind.REMOVE)]), drawn)


class BlindDemo:
    """Five frames of the demo for the outliner, with the real tokens and no detection."""

    def __init__(self, demo, segmenter):
        self.read = lambda index: demo.read(POLYP - 2 + index)
        self.seen = [
            segmenter.analyse(self.read(i), demo.field_of_view(), None, tokens=True).prediction
            for i in range(5)
        ]

    def __len__(self):
        return 5

    def predict(self, index):
        return replace(self.seen[index], logits=self.seen[index].logits * 0 - 48, presence=-6)

    def predict_crop(self, index, crop):
        return replace(self.predict(index), field=crop)


@pytest.mark.slow
def test_outlining_follows_a_lesion_that_the_model_does_not_see(source, segmenter):
    with open_recording(resource(DEMO)) as demo:
        frames, closed = BlindDemo(demo, segmenter), np.arange(5) == 2
        masks = {2: pack(frames.seen[2].mask())}
        request = OutlineRequest(masks, closed & False, closed, closed | True)
        outlines = list(Outliner(frames).outline(request, sam=source.sam))
    scores = [dice(unpack(one.mask, SIZE), frames.seen[one.index].mask()) for one in outlines]
    assert len(scores) == 4 and min(scores) > 0.9


def test_a_wrong_folder_or_a_failed_download_says_so_and_leaves_no_sam(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"config\.json is missing"):
        check_sam(tmp_path)

    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(UserError, match=r"could not be downloaded \(no route\)"):
        download_sam(tmp_path / "sam")
    assert not (tmp_path / "sam").exists()


def test_a_download_that_is_not_the_pinned_one_is_thrown_away(tmp_path, monkeypatch):
    def download(repository, name, revision, local_dir):
        assert len(revision) == 40  # a commit, and not a branch that could move
        local_dir.mkdir(exist_ok=True)
        (local_dir / name).write_text("<html>Sign in to use this network</html>")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    (tmp_path / "sam").mkdir()
    (earlier := tmp_path / "sam/config.json").touch()
    with pytest.raises(UserError, match="expected checksum"):
        download_sam(tmp_path / "sam")
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [earlier]

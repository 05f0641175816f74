"""A Ray cluster with a card that does not work. Ray is replaced by calls in this process."""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import pytest

from polypengine.errors import UserError
from polypstudio.batch import cluster

pytestmark = pytest.mark.slow


class TaskError(Exception):
    def __init__(self, cause):
        self.cause = cause


def actors(worker_class):
    def start(*arguments):
        segment = worker_class(*arguments).segment
        return SimpleNamespace(segment=SimpleNamespace(remote=partial(partial, segment)))

    return SimpleNamespace(remote=start)


def result_of(call):
    try:
        return call()
    except UserError as error:
        raise TaskError(error) from None


RAY = SimpleNamespace(
    cluster_resources=lambda: {"GPU": 1},
    nodes=lambda: [{"Alive": True, "Resources": {"CPU": 1}}],
    remote=lambda **_: actors,
    put=lambda value: value,
    wait=lambda calls: (calls[:1], calls[1:]),
    get=result_of,
    exceptions=SimpleNamespace(RayTaskError=TaskError),
)


@pytest.mark.parametrize(
    ("device", "code", "message"),
    [("auto", 0, "so it uses its CPU"), ("cuda", 2, "cuda cannot be used: cuDNN error")],
)
def test_a_bad_card_fails_recordings_only_if_a_gpu_was_demanded(
    card, cli, monkeypatch, tiny_model, clip, tmp_path, device, code, message
):
    monkeypatch.setattr(cluster, "_connected", lambda address: nullcontext(RAY))
    card.refuse("conv", lambda: RuntimeError("cuDNN error"))
    options = "--model", tiny_model, "--device", device, "--ray", "local"
    result = cli("segment", clip.path, "--out", tmp_path / "out", *options)
    assert result[0] == code and message in result[2]
    assert len([*tmp_path.glob("out/*/masks/*.png")]) == (0 if code else len(clip))

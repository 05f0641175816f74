"""Spreads recordings over Ray actors, one for each GPU or group of cores."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from polypengine.errors import UserError, describe
from polypengine.progress import ignore_progress
from polypstudio.batch.archive import Result, SegmentRequest, SegmentSettings, segment_request

if TYPE_CHECKING:
    from polypengine.inference.segmenter import Segmenter

_RETRIES = 2
"""A recording that takes its worker down more often than this is reported."""


class _Worker:
    """One Ray actor, which loads the model when it first has work."""

    def __init__(self, settings: SegmentSettings, device: str, cores: int) -> None:
        self._settings, self._device, self._cores = settings, device, cores
        self._folder = tempfile.TemporaryDirectory()
        self._segmenter: Segmenter | None = None
        self._notices: list[str] = []

    def segment(self, request: SegmentRequest, model: bytes) -> Result:
        load = partial(self._load, model)
        result = segment_request(request, self._settings, load, ignore_progress)
        if self._notices and "error" not in result:  # nobody sees a worker's own log
            result["warning"] = " ".join(filter(None, [result["warning"], *self._notices]))
            self._notices.clear()
        return result

    def _load(self, model: bytes) -> "Segmenter":
        import torch

        from polypengine.devices import choose_device, cuda_problem
        from polypengine.inference.segmenter import Segmenter

        if self._segmenter is None:
            torch.set_num_threads(self._cores)
            path, device = Path(self._folder.name, "model.safetensors"), choose_device(self._device)
            path.write_bytes(model)
            if self._device == "auto" and device.type == "cpu":
                self._notices.append(
                    f"A worker's GPU cannot be used ({cuda_problem()}), so it uses its CPU."
                )
            self._segmenter = Segmenter(
                path, device, self._notices.append, float32=self._settings.float32
            )
        return self._segmenter


def segment_on_cluster(
    address: str,
    requests: Sequence[SegmentRequest],
    settings: SegmentSettings,
    model: Path,
    device: str,
    cores: int,
) -> Iterator[tuple[SegmentRequest, Result]]:
    """Results as they finish. Every machine must see the inputs and the output at one path."""
    if device not in ("auto", "cpu", "cuda"):
        raise UserError("Ray hands out the GPUs, so the device must be auto, cpu or cuda")
    with redirect_stdout(sys.stderr), _connected(address) as ray:  # Ray logs to stdout
        gpus = 0 if device == "cpu" else int(ray.cluster_resources().get("GPU", 0))
        if device == "cuda" and not gpus:
            raise UserError("the Ray cluster has no GPU")
        machines = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        cores = max(1, min(cores, max(machines)))
        room = sum(machine // cores for machine in machines)
        if not (gpus or room):
            raise UserError("the Ray cluster has no machine that takes work")
        actor = ray.remote(
            num_cpus=0 if gpus else cores,
            num_gpus=int(gpus > 0),
            max_restarts=-1,
            max_task_retries=_RETRIES,
        )(_Worker)
        weights, waiting = ray.put(model.read_bytes()), list(requests)
        idle = [
            # With `auto`, a worker whose card does not work uses its CPU.
            actor.remote(settings, device if gpus else "cpu", cores)
            for _ in range(min(gpus or room, len(requests)))
        ]
        running: dict[Any, tuple[Any, SegmentRequest]] = {}
        while waiting or running:
            while waiting and idle:
                worker, request = idle.pop(), waiting.pop(0)
                placed = replace(request, path=request.path.absolute(), out=request.out.absolute())
                running[worker.segment.remote(placed, weights)] = worker, request
            finished = ray.wait(list(running))[0][0]
            worker, request = running.pop(finished)
            idle.append(worker)
            try:
                result = ray.get(finished)
            except ray.exceptions.RayTaskError as error:
                result = {"error": describe(error.cause)}
            except ray.exceptions.RayError:
                result = {"error": f"its worker died {_RETRIES + 1} times, or could not start"}
            yield request, result


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback only, also on Linux
    try:
        import ray
    except ImportError:
        raise UserError("--ray needs an extra: pip install 'polypstudio[cluster]'") from None
    options: dict[str, Any] = {"include_dashboard": False} if address == "local" else {}
    with tempfile.TemporaryDirectory() as home:
        # Even with statistics off, a new Ray head asks the cloud providers' metadata addresses
        # where it is, unless this file in the home folder tells it.
        Path(home, "ray_bootstrap_config.yaml").write_bytes(b"provider: {type: local}")
        homes = dict.fromkeys(("HOME", "USERPROFILE"), home) if address == "local" else {}
        try:
            with patch.dict(os.environ, homes):
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UserError(f"no Ray cluster answers at {address}: {describe(error)}") from None
        try:
            yield ray
        finally:
            ray.shutdown()

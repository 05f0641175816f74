"""Runs a model on frames, on a GPU for as long as that works and then on the CPU."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.errors import describe
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.passes import Backend, Output
from polypengine.inference.prediction import HEAT_STEP, PatchAttention, Prediction, quantised
from polypengine.inference.torch_backend import TorchBackend
from polypengine.mast.attention import Attention
from polypengine.media.field_of_view import Box
from polypengine.media.frame_stats import frame_stats
from polypengine.models.header import fingerprint, read_header
from polypengine.models.model_file import load_model

_log = logging.getLogger(__name__)
_FAINTEST_POLYP = 0.25
"""A polyp that covers less of one patch than this gets a dimmer heatmap."""
_converted: OrderedDict[str, OnnxBackend] = OrderedDict()
"""The last two models, so that analysis, clicks and export share one copy."""
_converting = threading.Lock()


class Shot(NamedTuple):
    """A frame, and the part of it to look at."""

    picture: Picture
    field: Box


@dataclass(frozen=True)
class Reference:
    """What a later frame needs of this one. It lives on the CPU, so it outlasts a GPU failure."""

    deep: Tensor
    """(1, 32, n, n)."""
    polyp: Tensor
    """(N,): how much of each patch is polyp."""


@dataclass(frozen=True)
class Analysis:
    prediction: Prediction
    reference: Reference
    attention: PatchAttention | None
    tokens: Floats | None
    """The encoder's three taps side by side, (m, m, C), if they were asked for."""
    output: Output


class Segmenter:
    def __init__(
        self,
        model: Path,
        device: torch.device,
        on_notice: Callable[[str], None] = _log.warning,
        *,
        float32: bool = False,
        conversions: Path | None = None,
    ) -> None:
        """``float32`` forgoes int8 on a CPU and half precision on a GPU.

        A model that is converted for the CPU is kept in the folder ``conversions``.
        """
        self._model, self._on_notice = model, on_notice
        self._float32, self._conversions = float32, conversions
        self.device, self.header = device, read_header(model)
        try:
            self._backend = self._load()
        except RuntimeError as error:
            self._fall_back(error)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

    @property
    def batch_size(self) -> int:
        return self._backend.batch_size

    def analyse(
        self, picture: Picture, field: Box, reference: Reference | None, *, tokens: bool = False
    ) -> Analysis:
        """Encode and decode one frame. With no ``reference``, the frame is its own."""
        return self.analyse_many([Shot(picture, field)], [reference or 0], tokens=tokens)[0]

    def analyse_many(
        self, shots: Sequence[Shot], references: Sequence[Reference | int], *, tokens: bool = False
    ) -> list[Analysis]:
        """One batch. A reference that is a number is the shot at that place."""
        others = [one if isinstance(one, int) else one.deep[0] for one in references]
        outputs = self._run([field.crop(picture) for picture, field in shots], others, tokens)
        own = [self._reference(output) for output in outputs]
        return [
            _analysis(shot, output, mine, own[other] if isinstance(other, int) else other)
            for shot, output, mine, other in zip(shots, outputs, own, references, strict=True)
        ]

    def alone(self, crops: Sequence[Picture]) -> list[Output]:
        """The bare results for any number of pictures, each its own reference."""
        size = 2 * self.batch_size
        batches = (crops[first : first + size] for first in range(0, len(crops), size))
        return [out for batch in batches for out in self._run(batch, range(len(batch)), False)]

    def _run(
        self, crops: Sequence[Picture], others: Sequence[Tensor | int], tokens: bool
    ) -> list[Output]:
        try:
            return self._backend.run(crops, others, tokens)
        except RuntimeError as error:
            self._fall_back(error)
            return self._backend.run(crops, others, tokens)

    def _load(self) -> Backend:
        if self.device.type == "cpu" and not self._float32 and (backend := self._int8()):
            return backend
        half = self.device.type == "cuda" and not self._float32
        return TorchBackend(load_model(self._model)[0], self.device, half=half)

    def _int8(self) -> OnnxBackend | None:
        key = fingerprint(self._model)
        folder = self._conversions and self._conversions / key
        with _converting:
            backend = _converted.pop(key, None)
            if backend is None and folder:
                backend = OnnxBackend.kept(folder, self.header.settings.input_size)
            if backend is None:
                network = load_model(self._model)[0]
                try:
                    backend = OnnxBackend.converted(network, folder)
                except RuntimeError as error:
                    self._on_notice(f"The model runs slowly, unconverted. ({describe(error)})")
            if backend is not None:
                _converted[key] = backend
            if len(_converted) > 2:
                _converted.popitem(last=False)
        return backend

    def _fall_back(self, error: RuntimeError) -> None:
        if self.device.type == "cpu":
            raise error
        what = "ran out of memory" if isinstance(error, torch.OutOfMemoryError) else "failed"
        self._on_notice(f"The GPU {what}, so analysis goes on with the CPU. ({describe(error)})")
        # After a CUDA error, weights cannot be copied back from the card.
        self.device = torch.device("cpu")
        self._backend = self._load()
        if torch.cuda.is_initialized():
            with suppress(RuntimeError):
                torch.cuda.empty_cache()

    def _reference(self, output: Output) -> Reference:
        probability = output.plain.clamp(max=output.presence)[None].sigmoid()
        probability = probability * (probability > self.header.cutoff)
        polyp = F.adaptive_avg_pool2d(probability, output.deep.shape[-1])
        return Reference(output.deep[None].clone(), polyp.flatten())


def _analysis(shot: Shot, output: Output, own: Reference, other: Reference) -> Analysis:
    heat, attention, patches = np.zeros((3, 0, 0), np.uint8), None, output.deep.shape[-1]
    if output.attention.numel():
        blocks = Attention(*(output.attention * patches**2))
        maps = _heatmaps(blocks, own.polyp, other.polyp).numpy() / HEAT_STEP
        heat = maps.round().clip(0, 255).astype(np.uint8).reshape(3, patches, patches)
        rows = (blocks.within, blocks.inward, blocks.outward)
        attention = PatchAttention(*(block.view([patches] * 4).numpy() for block in rows))
    logits = quantised(output.logits.numpy(), float(output.presence))
    size = shot.picture.shape[1], shot.picture.shape[0]
    prediction = Prediction(logits, heat, shot.field, size, frame_stats(output.square.numpy()))
    tokens = None if output.tokens is None else output.tokens.numpy()
    return Analysis(prediction, own, attention, tokens, output)


def _heatmaps(blocks: Attention, polyp: Tensor, reference_polyp: Tensor) -> Tensor:
    """Blocks (N, N), averaged over the polyps' patches (N,), to the three `Heatmaps` (3, N)."""
    queries = (polyp, blocks.within), (reference_polyp, blocks.inward), (polyp, blocks.outward)
    return torch.stack([w @ block / w.sum().clamp(min=_FAINTEST_POLYP) for w, block in queries])

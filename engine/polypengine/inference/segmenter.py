"""Runs a model on frames, on a GPU for as long as that works and then on the CPU."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.devices import release_gpu_memory
from polypengine.errors import describe
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.passes import Backend, Output
from polypengine.inference.prediction import (
    HEAT_STEP,
    LOGIT_LIMIT,
    PatchAttention,
    Prediction,
    quantised,
)
from polypengine.inference.tokens import compact_tokens
from polypengine.inference.torch_backend import TorchBackend
from polypengine.mast.attention import Attention
from polypengine.media.field_of_view import Box
from polypengine.media.frame_stats import frame_stats
from polypengine.media.outline import SMALLEST_OUTLINE_SHARE, find_outline
from polypengine.models.header import fingerprint, read_header, verify
from polypengine.models.model_file import load_model

_log = logging.getLogger(__name__)
_FAINTEST_POLYP = 0.25
"""A polyp that covers less of one patch than this gets a dimmer heatmap."""
_FAINTEST_MASK_LOGIT = -6.0
"""Below this no usual cut-off gives a mask, so the endoscope's outline is not looked for."""

_converted: LRUCache[str, OnnxBackend] = LRUCache(maxsize=2)
"""The last two models, so that analysis, clicks and export share one copy."""
_converting = threading.Lock()


class FrameInput(NamedTuple):
    """A frame to analyse, and its field of view."""

    picture: Picture
    field: Box


@dataclass(frozen=True)
class Reference:
    """The features that let a frame serve as a later frame's reference.

    They are kept on the CPU, so they outlast a GPU failure.
    """

    deep: Tensor
    """(1, 32, n, n)."""
    polyp: Tensor
    """(N,): how much of each patch is polyp."""


@dataclass(frozen=True)
class Analysis:
    """One frame's prediction, with the features and raw outputs behind it, all on the CPU."""

    prediction: Prediction
    reference: Reference
    attention: PatchAttention | None
    tokens: Floats | None
    """The encoder's three taps side by side, (m, m, C), if they were asked for."""
    output: Output


class Segmenter:
    """A loaded model that segments frames. Any number of threads may share it.

    If the GPU fails, it reports that once, releases the GPU's memory, and repeats the batch on
    the CPU, where it stays. `device` is where it runs now.
    """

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
        self._using_gpu = threading.Lock()
        try:
            self._backend = self._load(device)
            return
        except RuntimeError as error:
            if device.type == "cpu":
                raise
            notice = _failure_notice(error)
        self._move_to_cpu()
        self._on_notice(notice)

    @property
    def device_name(self) -> str:
        device = self.device
        return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"

    @property
    def batch_size(self) -> int:
        return self._backend.batch_size

    def analyse(
        self, picture: Picture, field: Box, reference: Reference | None, *, tokens: bool = False
    ) -> Analysis:
        """Encode and decode one frame. With no ``reference``, the frame is its own."""
        return self.analyse_many([FrameInput(picture, field)], [reference or 0], tokens=tokens)[0]

    def analyse_many(
        self,
        frames: Sequence[FrameInput],
        references: Sequence[Reference | int],
        *,
        tokens: bool = False,
        screen: bool = False,
    ) -> list[Analysis]:
        """One batch. A reference that is a number is the frame at that place.

        With ``screen`` the encoder sees a smaller picture: enough to find a polyp, but not to
        outline it well.
        """
        others = [one if isinstance(one, int) else one.deep[0] for one in references]
        crops = [field.crop(picture) for picture, field in frames]
        outputs = self._run(crops, others, tokens, screen)
        own = [self._reference(output) for output in outputs]
        paired = [own[other] if isinstance(other, int) else other for other in references]
        encoder = self.header.settings.encoder
        return [_analysis(*one, encoder) for one in zip(frames, outputs, own, paired, strict=True)]

    def alone(self, crops: Sequence[Picture]) -> list[Output]:
        """The bare results for any number of pictures, each its own reference."""
        size = 2 * self.batch_size
        batches = (crops[first : first + size] for first in range(0, len(crops), size))
        return [out for batch in batches for out in self._run(batch, range(len(batch)), False)]

    def _run(
        self,
        crops: Sequence[Picture],
        others: Sequence[Tensor | int],
        tokens: bool,
        screen: bool = False,
    ) -> list[Output]:
        notice = None
        with self._using_gpu:
            if self.device.type != "cpu":
                try:
                    return self._backend.run(crops, others, tokens, screen)
                except RuntimeError as error:
                    notice = _failure_notice(error)
                # Only now is the traceback gone, which held the GPU's tensors.
                self._move_to_cpu()
        if notice:
            self._on_notice(notice)
        return self._backend.run(crops, others, tokens, screen)

    def _load(self, device: torch.device) -> Backend:
        if device.type == "cpu" and not self._float32 and (backend := self._int8()):
            return backend
        half = device.type == "cuda" and not self._float32
        return TorchBackend(load_model(self._model)[0], device, half=half)

    def _int8(self) -> OnnxBackend | None:
        verify(self._model)  # a kept conversion is used without loading the file
        key = fingerprint(self._model)
        folder = self._conversions and self._conversions / key
        with _converting:
            backend = _converted.get(key)
            if backend is None and folder:
                backend = OnnxBackend.from_saved(folder, self.header.settings.input_size)
            if backend is None:
                network = load_model(self._model)[0]
                try:
                    backend = OnnxBackend.converted(network, folder)
                except RuntimeError as error:
                    self._on_notice(f"The model runs slowly, unconverted. ({describe(error)})")
            if backend is not None:
                _converted[key] = backend
        return backend

    def _move_to_cpu(self) -> None:
        # The file is read again, because after a CUDA error nothing can be copied from the card.
        cpu = torch.device("cpu")
        self._backend, self.device = self._load(cpu), cpu
        release_gpu_memory()

    def _reference(self, output: Output) -> Reference:
        probability = output.plain.clamp(max=output.presence)[None].sigmoid()
        probability = probability * (probability > self.header.cutoff)
        polyp = F.adaptive_avg_pool2d(probability, output.deep.shape[-1])
        return Reference(output.deep[None].clone(), polyp.flatten())


def _failure_notice(error: RuntimeError) -> str:
    what = "ran out of memory" if isinstance(error, torch.OutOfMemoryError) else "failed"
    return f"The GPU {what}, so analysis goes on with the CPU. ({describe(error)})"


def _analysis(
    frame: FrameInput, output: Output, own: Reference, other: Reference, encoder: str
) -> Analysis:
    heat, attention, patches = np.zeros((3, 0, 0), np.uint8), None, output.deep.shape[-1]
    if output.attention.numel():
        blocks = Attention(*(output.attention * patches**2))
        maps = _heatmaps(blocks, own.polyp, other.polyp).numpy() / HEAT_STEP
        heat = maps.round().clip(0, 255).astype(np.uint8).reshape(3, patches, patches)
        rows = (blocks.within, blocks.inward, blocks.outward)
        attention = PatchAttention(*(block.view([patches] * 4).numpy() for block in rows))
    logits, square = output.logits.numpy(), output.square.numpy()
    tokens = None if output.tokens is None else output.tokens.numpy()
    prediction = Prediction(
        quantised(logits),
        heat,
        frame.field,
        (frame.picture.shape[1], frame.picture.shape[0]),
        frame_stats(square),
        presence=float(output.presence.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)),
        outline=_outline(square, frame.field) if logits.max() > _FAINTEST_MASK_LOGIT else None,
        tokens=None if tokens is None else compact_tokens(tokens, encoder),
    )
    return Analysis(prediction.inside_outline(), own, attention, tokens, output)


def _outline(square: Picture, field: Box) -> NDArray[np.int32] | None:
    """`Prediction.outline` from the model's input. None where it is the whole box, or unsure."""
    side = len(square)
    inside = find_outline([square], Box(0, 0, side, side))
    if not SMALLEST_OUTLINE_SHARE < inside.mean() < 1:
        return None
    contours, _ = cv2.findContours(
        inside.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    corners = cv2.convexHull(np.concatenate(contours))[:, 0]
    scale = (np.array(field[2:]) - 1) / (side - 1)
    return np.asarray((corners * scale).round(), np.int32)


def _heatmaps(blocks: Attention, polyp: Tensor, reference_polyp: Tensor) -> Tensor:
    """Blocks (N, N), averaged over the polyps' patches (N,), to the three `Heatmaps` (3, N)."""
    queries = (polyp, blocks.within), (reference_polyp, blocks.inward), (polyp, blocks.outward)
    return torch.stack([w @ block / w.sum().clamp(min=_FAINTEST_POLYP) for w, block in queries])

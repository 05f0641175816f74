"""Runs a model on single frames, on a GPU for as long as that works and then on the CPU."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.arrays import Floats, Picture
from polypengine.errors import describe
from polypengine.inference.prediction import HEAT_STEP, LOGIT_STEP, PatchAttention, Prediction
from polypengine.mast.attention import Attention
from polypengine.mast.decoder import resample
from polypengine.mast.model_file import load_model
from polypengine.media.field_of_view import Box
from polypengine.media.glance import glance
from polypengine.media.images import resize

_log = logging.getLogger(__name__)
_FAINTEST_POLYP = 0.25
"""A polyp that covers less of one patch than this gets a dimmer heatmap."""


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


class Segmenter:
    def __init__(
        self,
        model: Path,
        device: torch.device,
        on_notice: Callable[[str], None] = _log.warning,
    ) -> None:
        self._model, self._on_notice = model, on_notice
        self.device = device
        self._network, self.header = load_model(model)
        try:
            self._network.to(device)
        except RuntimeError as error:
            self._fall_back(error)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU"

    def analyse(
        self, picture: Picture, field: Box, reference: Reference | None, *, tokens: bool = False
    ) -> Analysis:
        """Encode and decode one frame. With no ``reference``, the frame is its own."""
        try:
            return self._analyse(picture, field, reference, tokens)
        except RuntimeError as error:
            self._fall_back(error)
            return self._analyse(picture, field, reference, tokens)

    def _fall_back(self, error: RuntimeError) -> None:
        if self.device.type == "cpu":
            raise error
        what = "ran out of memory" if isinstance(error, torch.OutOfMemoryError) else "failed"
        self._on_notice(f"The GPU {what}, so analysis goes on with the CPU. ({describe(error)})")
        # After a CUDA error, weights cannot be copied back from the card.
        self._network, _ = load_model(self._model)
        self.device = torch.device("cpu")
        if torch.cuda.is_initialized():
            with suppress(RuntimeError):
                torch.cuda.empty_cache()

    @torch.inference_mode()
    def _analyse(
        self, picture: Picture, field: Box, reference: Reference | None, tokens: bool
    ) -> Analysis:
        side = self.header.settings.input_size
        square = resize(field.crop(picture), side, side)
        batch = torch.tensor(square, device=self.device)[None]
        encoded = self._network.encode(batch)
        other = encoded.as_reference if reference is None else reference.deep.to(self.device)
        outputs, blocks = self._network.decode(encoded.levels, other)

        logits, deep = outputs[-1].cpu(), encoded.as_reference.cpu()
        patches = deep.shape[-1]
        probability = logits.sigmoid()
        polyp = F.adaptive_avg_pool2d(probability * (probability > self.header.cutoff), patches)
        own = Reference(deep, polyp.flatten())
        heat, attention = np.zeros((3, 0, 0), np.uint8), None
        if blocks is not None:
            blocks = Attention(*(block[0].cpu() * patches**2 for block in blocks))
            maps = _heatmaps(blocks, own.polyp, (reference or own).polyp) / HEAT_STEP
            heat = maps.round().clamp(0, 255).to(torch.uint8).view(3, patches, patches).numpy()
            rows = (blocks.within, blocks.inward, blocks.outward)
            attention = PatchAttention(*(block.view([patches] * 4).numpy() for block in rows))
        quantised = (logits[0, 0] / LOGIT_STEP).round().clamp(-127, 127).to(torch.int8).numpy()
        # Copies: torch's small buffers, kept among its large ones, would pin freed memory.
        size = picture.shape[1], picture.shape[0]
        prediction = Prediction(quantised.copy(), heat.copy(), field, size, glance(square))
        return Analysis(prediction, own, attention, _joined(encoded.taps) if tokens else None)


def _joined(taps: list[Tensor]) -> Floats:
    """Three maps (1, C, h, w) to (m, m, 3C), at the middle one's size."""
    alike = [resample(tap, taps[1]) for tap in taps]
    return torch.cat(alike, dim=1)[0].permute(1, 2, 0).contiguous().cpu().numpy()


def _heatmaps(blocks: Attention, polyp: Tensor, reference_polyp: Tensor) -> Tensor:
    """Blocks (N, N), averaged over the polyps' patches (N,), to the three `Heatmaps` (3, N)."""
    queries = (polyp, blocks.within), (reference_polyp, blocks.inward), (polyp, blocks.outward)
    return torch.stack([w @ block / w.sum().clamp(min=_FAINTEST_POLYP) for w, block in queries])

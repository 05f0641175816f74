"""A model in two parts: the encoder's first blocks, which stay frozen, and all that follows."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from polypengine.devices import cpu_has
from polypengine.mast.frozen import frozen_states
from polypengine.mast.network import Mast

LEARNING_BLOCKS = 2
"""How many of the encoder's last blocks adaptation changes."""


class SplitModel:
    """Runs the frozen blocks once for a picture, and the rest as often as its weights change.

    With no ``learning_blocks``, or an encoder that is not a plain ViT, no block is frozen, and
    each list of states is empty.
    """

    def __init__(self, network: Mast, learning_blocks: int | None = LEARNING_BLOCKS) -> None:
        self.network, encoder = network, network.encoder
        self.device = encoder.mean.device
        self.kept_blocks: list[int] = []
        """The frozen blocks whose outputs the rest of the model needs."""
        if learning_blocks is not None and encoder.is_plain:
            last = encoder.tapped[-1] - learning_blocks
            self.kept_blocks = sorted({last, *(one for one in encoder.tapped if one < last)})

    @cached_property
    def frozen_hash(self) -> str:
        """Models with the same hash can share their states."""
        if not self.kept_blocks:
            return ""
        vit, digest = self.network.encoder.backbone, hashlib.sha256(bytes(self.kept_blocks))
        blocks = vit.blocks[: self.kept_blocks[-1] + 1]
        for tensor in (vit.pos_embed, *vit.patch_embed.parameters(), *blocks.parameters()):
            digest.update(tensor.detach().half().cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()

    def states(self, pictures: Tensor) -> list[Tensor]:
        """uint8 (B, S, S, 3) to the kept blocks' tokens, each (B, N, C)."""
        return self._frozen(pictures) if self.kept_blocks else []

    def taps(self, pictures: Tensor, states: Sequence[Tensor]) -> list[Tensor]:
        """The encoder's three maps. The pictures are used only if no block is frozen."""
        encoder = self.network.encoder
        if not self.kept_blocks:
            return list(encoder(pictures))
        known = dict(zip(self.kept_blocks, (state.float() for state in states), strict=True))
        later, last = [one for one in encoder.tapped if one not in known], self.kept_blocks[-1]
        known |= zip(later, encoder.states_after(known[last], last, later), strict=True)
        return [encoder.as_tap(known[block]) for block in encoder.tapped]

    def outputs(self, pictures: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits (B, 1, h, w) and presence logits (B,), with each frame as its own reference."""
        taps = self.taps(pictures, states)
        levels = self.network.neck(taps)
        plain = self.network.decode(levels, levels[-1])[0][-1]
        return self.network.refine(plain, taps, levels[0], pictures)

    @torch.no_grad()
    def predict(self, pictures: Tensor, states: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """`outputs` on the CPU, with the logits as (B, h, w)."""
        self.network.eval()
        mixed = self.device.type == "cpu" and cpu_has("avx512_bf16")
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            on_device = [state.to(self.device) for state in states]
            logits, presence = self.outputs(pictures.to(self.device), on_device)
        return logits[:, 0].float().cpu(), presence.float().cpu()

    @cached_property
    def _frozen(self) -> Callable[[Tensor], list[Tensor]]:
        return frozen_states(self.network.encoder.eval(), self.kept_blocks)

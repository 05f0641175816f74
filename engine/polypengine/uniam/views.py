"""The two views of a patch: its feature, and where it attends.

Both come from the encoder's middle block. By its last, a model that was taught to ignore graphics
has made a menu look like any other background.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from polypengine.mast.encoder import Encoder
from polypengine.mast.frozen import frozen_states

_RADIUS_PATCHES = 3
"""The attention view covers the 7x7 patches round each one."""


class Views(NamedTuple):
    """The attention view and the feature view of N patches."""

    attention: Tensor
    """(N, heads x 49)."""
    feature: Tensor
    """(N, C)."""

    def rows(self, which: Tensor | slice) -> "Views":
        return Views(self.attention[which], self.feature[which])

    def centred(self, centre: "Views") -> "Views":
        """Each view with its mean subtracted, scaled to unit length."""
        return Views(*(unit(view, mean) for view, mean in zip(self, centre, strict=True)))


def joined(parts: list[Views]) -> Views:
    return Views(*(torch.cat(view) for view in zip(*parts, strict=True)))


def unit(vectors: Tensor, centre: Tensor) -> Tensor:
    return F.normalize(vectors.float() - centre, dim=-1)


def viewer(encoder: Encoder) -> Callable[[Tensor], list[Views]]:
    """A function from uint8 pictures (B, S, S, 3) to their patches' views, on the CPU."""
    vit, middle = encoder.backbone, encoder.tapped[-1] // 2
    states, block = frozen_states(encoder, [middle - 1, middle]), vit.blocks[middle]
    around = _neighbours(vit.patch_embed.grid_size[0]).to(encoder.mean.device)

    @torch.no_grad()
    def view(before: Tensor, after: Tensor) -> Views:
        heads, prefix = block.attn.num_heads, vit.num_prefix_tokens
        qkv = block.attn.qkv(block.norm1(before)).unflatten(1, (3, heads, -1))
        queries, keys, _ = qkv.permute(1, 2, 0, 3)
        scores = block.attn.q_norm(queries) * block.attn.scale @ block.attn.k_norm(keys).mT
        near = scores.softmax(-1)[:, prefix:, prefix:].gather(2, around.expand(heads, -1, -1))
        attention = near.sqrt().transpose(0, 1).flatten(1)
        return Views(attention.cpu(), vit.norm(after[prefix:]).cpu())

    return lambda pictures: list(map(view, *states(pictures)))


def _neighbours(side: int) -> Tensor:
    """(N, 49): the patches round each. The picture is mirrored at its edge."""
    places = torch.arange(side * side, dtype=torch.float32).view(1, 1, side, side)
    padded = F.pad(places, [_RADIUS_PATCHES] * 4, mode="reflect")
    return F.unfold(padded, 2 * _RADIUS_PATCHES + 1)[0].T.long()

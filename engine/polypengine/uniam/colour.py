"""Matches a scope's colours to the source's, by one 3x3 matrix folded into the encoder."""

import torch
from torch import Tensor

from polypengine.mast.encoder import Encoder


def colour_moments(picture: Tensor) -> Tensor:
    """(3, 3): the second moments of a uint8 picture's lit pixels, glare apart, in 0..1."""
    pixels = picture[::3, ::3].reshape(-1, 3).double() / 255
    lit = pixels[(pixels.amax(1) > 0.12) & (pixels.amin(1) < 0.9)]
    return (lit.T @ lit / max(1, len(lit))).float()


def transport(moments: Tensor, wanted: Tensor) -> Tensor:
    """The matrix that gives colours the ``wanted`` moments and moves them least. Black stays."""
    root = _power(moments, 0.5)
    inverse = _power(moments, -0.5)
    return (inverse @ _power(root @ wanted.double() @ root, 0.5) @ inverse).float()


def recoloured(picture: Tensor, matrix: Tensor) -> Tensor:
    return (picture.float() @ matrix.T).clamp(0, 255).round().to(torch.uint8)


@torch.no_grad()
def fold(encoder: Encoder, matrix: Tensor) -> None:
    """Make a plain ViT see every colour c as ``matrix`` c. Its first layer is linear."""
    layer = encoder.backbone.patch_embed.proj
    mean, std, matrix = encoder.mean.flatten(), encoder.std.flatten(), matrix.to(layer.weight)
    layer.bias += layer.weight.sum((2, 3)) @ ((matrix @ mean - mean) / std)
    layer.weight.copy_(torch.einsum("ochw,cd->odhw", layer.weight, matrix * std / std[:, None]))


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix.double())
    raised: Tensor = vectors * values.clamp(min=1e-8) ** exponent @ vectors.T
    return raised

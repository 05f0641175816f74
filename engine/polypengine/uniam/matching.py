"""Compressive attention matching: sparse codes over prototypes, and scores from the residuals."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

SPARSITY = 0.05
"""The weight of the codes' L1 norm."""


def sparse_codes(
    vectors: Tensor, prototypes: Tensor, sparsity: float = SPARSITY, iterations: int = 60
) -> Tensor:
    """For each row v of (N, D), the c >= 0 that minimises ½|v - cP|² + sparsity |c|₁, by FISTA."""
    gram = prototypes @ prototypes.T
    step = 1 / float(torch.linalg.eigvalsh(gram)[-1].clamp(min=1e-12))
    pull = (vectors @ prototypes.T - sparsity) * step
    keep = torch.eye(len(gram), device=gram.device) - gram * step
    codes = extrapolated = torch.zeros_like(pull)
    momentum = 1.0
    for _ in range(iterations):
        before, codes = codes, torch.addmm(pull, extrapolated, keep).relu_()
        previous, momentum = momentum, (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        extrapolated = before.lerp(codes, 1 + (previous - 1) / momentum)
    return codes


def residuals(vectors: Tensor, prototypes: Tensor) -> Tensor:
    """(N, K): how far each vector is from its reconstruction by class k alone."""
    codes = sparse_codes(vectors, prototypes)
    squared = vectors.square().sum(1, keepdim=True) - 2 * codes * (vectors @ prototypes.T)
    return (squared + codes.square() * prototypes.square().sum(1)).clamp(min=0).sqrt()


def commonness(errors: Tensor) -> Tensor:
    """The mean residual of the classes that do not match, less that of the one that does."""
    matched = errors.amin(1)
    return (errors.sum(1) - matched) / max(1, errors.shape[1] - 1) - matched


def class_means(vectors: Tensor, classes: Tensor, count: int) -> Tensor:
    """Unit prototypes (K, D). An empty class gets zeros, which nothing matches."""
    sums = vectors.new_zeros(count, vectors.shape[1]).index_add_(0, classes, vectors)
    return F.normalize(sums, dim=1)


def cluster(vectors: Tensor, count: int, seed: int, start: Tensor | None = None) -> Tensor:
    """Each unit vector's class by k-means on the sphere, from k-means++ or from ``start``."""
    if start is None:
        generator = torch.Generator().manual_seed(seed)
        nearest = torch.full((len(vectors),), -1.0)
        start = torch.zeros(len(vectors), dtype=torch.long)
        for number in range(count):
            pick = torch.multinomial((1 - nearest).square() + 1e-9, 1, generator=generator)
            similarity = vectors @ vectors[pick[0]]
            start[similarity > nearest] = number
            nearest = torch.maximum(nearest, similarity)
    classes = start
    for _ in range(20):
        classes = (vectors @ class_means(vectors, classes, count).T).argmax(1)
    return classes

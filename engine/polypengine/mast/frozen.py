"""Runs the encoder's frozen blocks as cheaply as the device allows."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from polypengine.mast.encoder import Encoder
from polypengine.mast.int8 import Graph, convertible, int8_states


def frozen_states(encoder: Encoder, blocks: Sequence[int]) -> Callable[[Tensor], list[Tensor]]:
    """`Encoder.states` without gradients, in int8 on a CPU where the encoder allows it."""
    device = encoder.mean.device
    if device.type != "cpu" or not convertible(encoder):
        return torch.no_grad()(lambda pictures: encoder.states(pictures.to(device), blocks))
    graph = Graph(int8_states(encoder, blocks))

    def states(pictures: Tensor) -> list[Tensor]:
        cores = torch.get_num_threads()
        threads = max(1, cores // len(pictures))
        with ThreadPoolExecutor(cores) as pool:
            each = list(pool.map(lambda picture: graph([picture], threads), pictures.split(1)))
        return [torch.cat(parts) for parts in zip(*each, strict=True)]

    return states

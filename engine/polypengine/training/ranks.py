"""Training in several processes under torchrun. Without torchrun there is one, of rank 0."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def barrier() -> None:
    if world_size() > 1:
        distributed.barrier()


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes."""
    if world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / world_size()
        distributed.all_reduce(flat)
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Join torchrun's process group if there is one, and yield this process's device."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    on_nccl = device.type == "cuda" and distributed.is_nccl_available()
    distributed.init_process_group("nccl" if on_nccl else "gloo", timeout=timedelta(hours=2))
    try:
        yield device
    finally:
        distributed.destroy_process_group()

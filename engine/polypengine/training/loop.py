"""The one optimisation loop. What it minimises is up to an `Objective`."""

import io
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from polypengine.devices import cpu_has
from polypengine.errors import InputError, UserError
from polypengine.files import atomic_write
from polypengine.mast.network import Mast
from polypengine.progress import OnProgress, Progress
from polypengine.training import ranks

_WEIGHT_DECAY = 0.05
_BLOCK_DECAY = 0.85
"""Each encoder block's learning rate is this multiple of the next block's."""
_CRITIC_RATE = 1e-3
_WARM_UP_SHARE = 0.05
_AVERAGED_SHARE = 0.1
"""The moving average of the weights spans about this share of the run's steps."""


class Objective(Protocol):
    """The batches and the loss of one kind of training."""

    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        """One batch for each step, which depends only on the step's number.

        Its tensors have the same first dimension, along which it can be split.
        """

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor: ...


@dataclass(frozen=True)
class Schedule:
    """The length, learning rates and trainable parameters of one call to `fit`."""

    steps: int
    head_rate: float
    encoder_rate: float
    """The last block's rate. Zero freezes the encoder."""
    seed: int
    checkpoint_seconds: float = 60
    only: tuple[str, ...] | None = None
    """If given, only parameters with these name prefixes learn, and batch statistics are fixed."""
    cpu_bfloat: bool = False
    """Use mixed precision also on a CPU that has bfloat16."""


def fit(
    network: Mast,
    objective: Objective,
    schedule: Schedule,
    checkpoint: Path,
    on_progress: OnProgress,
    critic: nn.Module | None = None,
) -> None:
    """Train in place, from ``checkpoint`` if it exists, and leave the averaged weights.

    A ``critic`` is a module of the objective's, such as a discriminator, that is trained too.
    """
    device = network.encoder.mean.device
    on_cuda = device.type == "cuda"
    bfloat = not on_cuda or torch.cuda.is_bf16_supported(including_emulation=False)
    precision = torch.bfloat16 if bfloat else torch.float16
    mixed = on_cuda or (schedule.cpu_bfloat and cpu_has("avx512_bf16"))
    scaler = torch.amp.GradScaler(device.type, enabled=not bfloat)

    _set_trainable(network, schedule)
    critic = critic or nn.Identity()
    groups = _parameter_groups(network, schedule)
    if own := list(critic.parameters()):
        groups.append({"params": own, "peak_lr": _CRITIC_RATE})
    optimiser = torch.optim.AdamW(groups)
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    live = {**trained, **dict(network.named_buffers())}
    average = {name: t.detach().clone() for name, t in live.items() if t.is_floating_point()}

    first, pieces = 0, 1
    if checkpoint.exists():
        saved = _read_checkpoint(checkpoint, device)
        first, average = saved["step"], saved["average"]
        network.load_state_dict(saved["live"], strict=False)
        critic.load_state_dict(saved.get("critic", {}))
        optimiser.load_state_dict(saved["optimiser"])
        if saved["scaler"]:
            scaler.load_state_dict(saved["scaler"])

    def backward(batch: list[Tensor]) -> float:
        """Accumulate a batch's gradient and return its loss. Split the batch if memory runs out."""
        nonlocal pieces
        while True:
            optimiser.zero_grad()
            total = 0.0
            try:
                for piece in zip(*(tensor.chunk(pieces) for tensor in batch), strict=True):
                    with torch.autocast(device.type, precision, enabled=mixed):
                        loss = objective.loss(network, [tensor.to(device) for tensor in piece])
                    loss = loss * (len(piece[0]) / len(batch[0]))
                    torch.autograd.backward(scaler.scale(loss))
                    total += loss.item()
                return total
            except torch.OutOfMemoryError:
                if pieces >= len(batch[0]):
                    raise UserError(
                        "the GPU has too little free memory; close other programs or use the CPU"
                    ) from None
                pieces *= 2

    saved_at = time.monotonic()
    steps = range(first, schedule.steps)
    for step, batch in zip(steps, objective.batches(steps), strict=True):
        # Seeding each step makes dropout and drop path the same after a resume.
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * _rate_factor(step, schedule.steps)
        loss = torch.tensor(backward(batch), device=device)
        if ranks.world_size() > 1:
            # A process whose batch left a parameter unused must still add its share.
            for parameter in trained.values():
                parameter.grad = (
                    torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                )
            ranks.average([loss, *(p.grad for p in trained.values() if p.grad is not None)])
        if not loss.isfinite():
            raise UserError(
                f"the loss stopped being a number at step {step + 1}, so no model was written"
            )
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        scaler.step(optimiser)
        scaler.update()

        share = 1 / max(1.0, min(step + 1, _AVERAGED_SHARE * schedule.steps))
        for name, tensor in average.items():
            tensor.lerp_(live[name].detach(), share)
        due = time.monotonic() - saved_at >= schedule.checkpoint_seconds
        if (due or step + 1 == schedule.steps) and ranks.rank() == 0:
            state = {
                "step": step + 1,
                "live": {name: tensor.detach() for name, tensor in live.items()},
                "average": average,
                "critic": critic.state_dict(),
                "optimiser": optimiser.state_dict(),
                "scaler": scaler.state_dict(),
            }
            # Built in memory: torch reports a full disk as a RuntimeError of its own.
            buffer = io.BytesIO()
            torch.save(state, buffer)
            with atomic_write(checkpoint) as scratch:
                scratch.write_bytes(buffer.getbuffer())
            saved_at = time.monotonic()
        on_progress(Progress("Training", step + 1, schedule.steps, loss.item()))

    ranks.average(list(average.values()))  # batch norm's statistics differ between processes
    network.load_state_dict(average, strict=False)
    network.eval()


def _set_trainable(network: Mast, schedule: Schedule) -> None:
    network.train().requires_grad_(True)
    if network.finish is not None:
        network.finish.requires_grad_(False)  # `RefinementTraining` trains it afterwards
    if schedule.only is not None:
        for name, parameter in network.named_parameters():
            parameter.requires_grad_(name.startswith(schedule.only))
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
    if schedule.encoder_rate == 0:
        for encoder in network.encoders():
            encoder.requires_grad_(False).eval()


def _read_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location=device, weights_only=True))
    except Exception:  # torch names no error for a damaged file, and raises many
        raise InputError(path, "the checkpoint is damaged; delete it to start again") from None


def _rate_factor(step: int, steps: int) -> float:
    """The learning rate's multiplier: a linear warm-up times a cosine decay."""
    return (
        min(1.0, (step + 1) / (_WARM_UP_SHARE * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
    )


def _parameter_groups(network: Mast, schedule: Schedule) -> list[dict[str, Any]]:
    rates = {
        parameter: schedule.encoder_rate * _BLOCK_DECAY**depth
        for encoder in network.encoders()
        for depth, block in enumerate(encoder.depth_groups())
        for parameter in block
    }
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            decay = _WEIGHT_DECAY if parameter.ndim in (2, 4) else 0.0
            groups.setdefault((rates.get(parameter, schedule.head_rate), decay), []).append(
                parameter
            )
    return [
        {"params": parameters, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), parameters in groups.items()
    ]

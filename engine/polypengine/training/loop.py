"""The one optimisation loop. What it minimises is up to an `Objective`."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from polypengine.errors import InputError, UserError
from polypengine.files import written_aside
from polypengine.mast.network import Mast
from polypengine.progress import OnProgress, Progress

_WEIGHT_DECAY = 0.05
_BLOCK_DECAY = 0.85
_WARM_UP = 0.05
_AVERAGED_SHARE = 0.1
"""The weight average forgets over about this share of the run."""


class Objective(Protocol):
    def batches(self, steps: range) -> Iterator[list[Tensor]]:
        """One batch for each step, which depends only on the step's number."""

    def loss(self, network: Mast, batch: list[Tensor]) -> Tensor: ...


@dataclass(frozen=True)
class Schedule:
    steps: int
    head_rate: float
    encoder_rate: float
    """The last block's rate. Zero freezes the encoder."""
    seed: int
    checkpoint_seconds: float = 60


def fit(
    network: Mast,
    objective: Objective,
    schedule: Schedule,
    checkpoint: Path,
    on_progress: OnProgress,
) -> None:
    """Train in place, from ``checkpoint`` if it exists, and leave the averaged weights."""
    device = network.encoder.mean.device
    on_cuda = device.type == "cuda"
    bfloat = not on_cuda or torch.cuda.is_bf16_supported(including_emulation=False)
    precision = torch.bfloat16 if bfloat else torch.float16
    scaler = torch.amp.GradScaler(device.type, enabled=not bfloat)

    network.train()
    for encoder in network.encoders():
        encoder.requires_grad_(schedule.encoder_rate > 0).train(schedule.encoder_rate > 0)
    optimiser = torch.optim.AdamW(_parameter_groups(network, schedule))
    trained = {name: p for name, p in network.named_parameters() if p.requires_grad}
    live = {**trained, **dict(network.named_buffers())}
    average = {name: t.detach().clone() for name, t in live.items() if t.is_floating_point()}

    first = 0
    if checkpoint.exists():
        saved = _read_checkpoint(checkpoint, device)
        first, average = saved["step"], saved["average"]
        network.load_state_dict(saved["live"], strict=False)
        optimiser.load_state_dict(saved["optimiser"])
        if saved["scaler"]:
            scaler.load_state_dict(saved["scaler"])

    saved_at = time.monotonic()
    steps = range(first, schedule.steps)
    for step, batch in zip(steps, objective.batches(steps), strict=True):
        torch.manual_seed(schedule.seed * 1_000_003 + step)  # drop path, the same after a resume
        for group in optimiser.param_groups:
            group["lr"] = group["peak_lr"] * _rate_factor(step, schedule.steps)
        with torch.autocast(device.type, precision, enabled=on_cuda):
            loss = objective.loss(network, [tensor.to(device) for tensor in batch])
        if not loss.isfinite():
            raise UserError(f"the loss stopped being a number at step {step + 1}; lower the rates")
        optimiser.zero_grad()
        torch.autograd.backward(scaler.scale(loss))
        scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
        scaler.step(optimiser)
        scaler.update()

        share = 1 / max(1.0, min(step + 1, _AVERAGED_SHARE * schedule.steps))
        for name, tensor in average.items():
            tensor.lerp_(live[name].detach(), share)
        if time.monotonic() - saved_at >= schedule.checkpoint_seconds:
            state = {
                "step": step + 1,
                "live": {name: tensor.detach() for name, tensor in live.items()},
                "average": average,
                "optimiser": optimiser.state_dict(),
                "scaler": scaler.state_dict(),
            }
            with written_aside(checkpoint) as scratch, scratch.open("wb") as file:
                torch.save(state, file)
            saved_at = time.monotonic()
        on_progress(Progress("Training", step + 1, schedule.steps, loss.item()))

    network.load_state_dict(average, strict=False)
    network.eval()


def _read_checkpoint(path: Path, device: torch.device) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location=device, weights_only=True))
    except Exception:  # torch names no error for a damaged file, and raises many
        raise InputError(path, "the checkpoint is damaged; delete it to start again") from None


def _rate_factor(step: int, steps: int) -> float:
    """A linear warm-up under a cosine."""
    return min(1.0, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * step / steps)) / 2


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

"""Saving and loading a model: one safetensors file, which can run no code."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load, save

from polypengine.errors import InputError, UserError
from polypengine.files import atomic_write
from polypengine.mast.network import Mast
from polypengine.models.header import (
    DICTIONARY,
    ModelHeader,
    is_model_file,
    read_header,
    verify,
    with_checksum,
)

_HALF_MAX = torch.finfo(torch.float16).max


def require_new_model_path(path: Path) -> None:
    if path.exists():
        raise InputError(path, "this already exists, and a model is never overwritten")


def save_model(
    path: Path,
    network: Mast,
    header: ModelHeader,
    dictionary: Mapping[str, torch.Tensor] | None = None,
) -> None:
    """Write the weights in float16, apart from any that would overflow it."""
    require_new_model_path(path)
    tensors = {}
    extra = {DICTIONARY + name: tensor for name, tensor in (dictionary or {}).items()}
    for name, tensor in {**network.state_dict(), **extra}.items():
        halve = tensor.is_floating_point() and tensor.abs().max() < _HALF_MAX
        tensors[name] = (tensor.half() if halve else tensor).cpu().contiguous()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as scratch:
        scratch.write_bytes(with_checksum(header, lambda metadata: save(tensors, metadata)))


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Python opens the file, because safetensors refuses a name that is not UTF-8."""
    return load(path.read_bytes())


def load_model(path: Path) -> tuple[Mast, ModelHeader]:
    """The model in float32 on the CPU, ready for inference."""
    header = read_header(path)
    try:
        network = Mast(header.settings)
    except UserError as error:
        raise InputError(path, str(error)) from None
    weights = {k: v for k, v in load_tensors(path).items() if not k.startswith(DICTIONARY)}
    _load(path, network, weights)
    verify(path)
    return network.eval(), header


def load_encoder_weights(path: Path, network: Mast) -> None:
    """Fill the network's encoders from a model file, or from a timm model's bare weights."""
    whole_model = is_model_file(path)
    weights = load_tensors(path)
    if whole_model:
        verify(path)
        prefix = "encoder.backbone."
        weights = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
    for encoder in network.encoders():
        _load(path, encoder.backbone, encoder.adapt_weights(weights))


def _load(path: Path, module: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(path, "the weights are damaged: some are not numbers")
    try:
        module.load_state_dict(weights)
    except RuntimeError:
        raise InputError(path, "the weights do not fit the model's settings") from None

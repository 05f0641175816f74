"""Which device to compute on, and why a GPU that is present cannot be used."""

import gc
import math
import re
import shutil
import subprocess
import threading
from contextlib import suppress

import torch
from torch.nn import functional as F

from polypengine.errors import UserError, describe

GRAPH_CAPTURE = threading.Lock()
"""Held while a CUDA graph is captured. torch allows one capture at a time in a process, and
emptying its memory cache from another thread can spoil that one."""
_PROBE_SUM = 8**3 * 22**2
"""What the sum in `cuda_problem` comes to."""


def choose_device(name: str = "auto") -> torch.device:
    """``auto`` is CUDA where it works and else the CPU. A named GPU must work."""
    if name == "auto":
        return torch.device("cpu" if cuda_problem() else "cuda")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise UserError(f"{name!r} is not a device; use auto, cpu, cuda or cuda:N")
    if name != "cpu" and (problem := cuda_problem(name)):
        raise UserError(f"{name} cannot be used: {problem}")
    return torch.device(name)


def cuda_problem(name: str = "cuda") -> str | None:
    """Why torch cannot compute on that GPU, or None if it can."""
    if torch.version.cuda is None:
        return "this build of torch has no CUDA"
    if not torch.cuda.is_available():
        return f"torch finds no GPU with a driver for CUDA {torch.version.cuda}"
    try:
        # A card that the build has no kernels for is listed, and fails only when used. torch's
        # own kernels, cuDNN's convolutions and cuBLAS's products can each fail alone.
        ones = torch.ones(1, 8, 8, 8, device=name)
        planes = F.conv2d(ones, ones[:, :, :3, :3].repeat(8, 1, 1, 1), padding=1)
        total = (planes.flatten(0, 2) @ ones[0, 0]).sum().item()
    except RuntimeError as error:
        return describe(error)
    return None if math.isclose(total, _PROBE_SUM, rel_tol=0.01) else "it computes wrong results"


def release_gpu_memory() -> None:
    """Give the driver back the memory of tensors that are no longer used."""
    if torch.cuda.is_initialized():
        gc.collect()
        with GRAPH_CAPTURE, suppress(RuntimeError):  # after a fatal error, every call fails
            torch.cuda.empty_cache()


def cpu_has(*features: str) -> bool:
    """Whether the processor has any of these, as far as this version of torch can tell."""
    known = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return any(known.get(feature) for feature in features)


def nvidia_gpus() -> list[str]:
    """The cards that NVIDIA's driver reports, whether or not torch can use them."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return []
    query = [program, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(
            query, capture_output=True, encoding="utf-8", timeout=20, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.stdout.strip().splitlines()

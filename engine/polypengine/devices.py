"""Which device to compute on, and why a GPU that is present cannot be used."""

import re
import shutil
import subprocess

import torch

from polypengine.errors import UserError, describe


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
        # A card that the build has no kernels for is listed, and fails only when used.
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        return describe(error)
    return None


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

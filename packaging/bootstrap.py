"""Sets up `.venv` with everything that PolypStudio needs. It uses only the standard library."""

import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from setup_log import failure, run_logged

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"


def venv_python(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


PYTHON = venv_python(VENV)
SCRIPTS = PYTHON.parent

TORCH = ["torch==2.14.1", "torchvision==0.29.1"]
TORCH_INDEX = "https://download.pytorch.org/whl/"
GPU_BUILDS = {"cu130": (13, 7.5, 99.0), "cu126": (12, 5.0, 9.9)}
"""For each build, best first: the CUDA version that the driver needs, and the lowest and highest
compute capability that it runs on. From `torch.cuda.PYTORCH_RELEASES_CODE_CC`."""
RETRY_SECONDS = 24 * 3600
"""How long after failing to get the GPU's build it is tried again."""
_RETRY_NOTE = ".retry-torch"
_LOG = "setup.log"
_BRIEFLY = ("--retries", 1, "--timeout", 20)

QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}
"""Each library that Qt loads on Linux, and its Debian package."""


def say(text: str) -> None:
    print(f"==> {text}", file=sys.stderr, flush=True)


def succeeds(*command: object, quiet: bool = False) -> bool:
    """The command's output goes to the log, or if ``quiet`` nowhere."""
    words = [str(word) for word in command]
    if not quiet:
        return run_logged(words, VENV / _LOG, _pip_progress() if "pip" in words else {})
    try:
        return subprocess.call(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) == 0
    except OSError:
        return False


def _pip_progress() -> dict[str, str]:
    """From 24.1, pip can report a download's progress as lines. An older one refuses the option."""
    found = re.match(r"pip (\d+)\.(\d+)", output_of(PYTHON, "-m", "pip", "--version"))
    return (
        {"PIP_PROGRESS_BAR": "raw"} if found and (int(found[1]), int(found[2])) >= (24, 1) else {}
    )


def fail(problem: str) -> NoReturn:
    sys.exit(failure(problem, VENV / _LOG))


def missing_libraries() -> list[str]:
    def loads(name: str) -> bool:
        try:
            ctypes.CDLL(name)
        except OSError:
            return False
        return True

    return [name for name in QT_LIBRARIES if not loads(name)] if sys.platform == "linux" else []


def install_commands(libraries: list[str]) -> list[list[str]]:
    """What root must run on this Linux; nothing if its package manager is unknown."""
    if shutil.which("apt-get"):
        packages = [QT_LIBRARIES[name] for name in libraries]
        return [["apt-get", "update"], ["apt-get", "install", "-y", *packages]]
    manager = next((name for name in ("dnf", "zypper") if shutil.which(name)), None)
    return (
        [[manager, "install", "-y", *(f"{name}()(64bit)" for name in libraries)]] if manager else []
    )


def ensure_qt_libraries() -> None:
    """Install them where that needs no password, and otherwise print the command."""
    if not (missing := missing_libraries()):
        return
    commands = install_commands(missing)
    is_root = sys.platform != "win32" and os.geteuid() == 0
    if commands and (is_root or succeeds("sudo", "-n", "true", quiet=True)):
        say("Installing Qt's system libraries")
        for command in commands:
            succeeds(*([] if is_root else ["sudo", "-n"]), *command)
        if not missing_libraries():
            return
        print(failure("They could not be installed.", VENV / _LOG), file=sys.stderr)
    advice = " && ".join(shlex.join(["sudo", *command]) for command in commands)
    say(f"The window needs more system libraries:\n\n    {advice or ' '.join(missing)}\n")


def output_of(*command: object) -> str:
    """What a command prints, or nothing if it fails."""
    try:
        words = [str(word) for word in command]
        output = subprocess.check_output(words, stderr=subprocess.DEVNULL, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.decode(errors="replace")


def driver_cuda() -> int | None:
    """The newest major version of CUDA that the NVIDIA driver supports, if there is a driver."""
    found = re.search(r"CUDA[A-Za-z ]* Version: *(\d+)", output_of("nvidia-smi"))
    return int(found[1]) if found else None


def compute_capabilities() -> list[float]:
    """Each card's, as far as the driver tells."""
    report = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader")
    return [float(one) for one in re.findall(r"^\s*(\d+\.\d)\s*$", report, re.MULTILINE)]


def torch_variant(cuda: int | None, capabilities: Sequence[float] = ()) -> str:
    """The build that runs on every card, or else on the newest card that any build runs on."""
    for cards in (capabilities, *([one] for one in sorted(capabilities, reverse=True))):
        for variant, (needed, lowest, highest) in GPU_BUILDS.items():
            if (cuda or 0) >= needed and all(lowest <= one <= highest for one in cards):
                return variant
    return "cpu"


def wanted_variant() -> str:
    """The build for this computer, unless `POLYPSTUDIO_TORCH` names one."""
    if chosen := os.environ.get("POLYPSTUDIO_TORCH"):
        if chosen not in ("cpu", *GPU_BUILDS):
            sys.exit(f"POLYPSTUDIO_TORCH must be cpu, {' or '.join(GPU_BUILDS)}, not {chosen!r}")
        return chosen
    cuda = driver_cuda()
    return torch_variant(cuda, compute_capabilities() if cuda else ())


def variant_on_pypi() -> str:
    return "cu130" if sys.platform == "linux" else "cpu"


def installed_variant() -> str | None:
    """The build of torch in `.venv`. PyPI's has no label in its version."""
    code = "from importlib.metadata import version; print(version('torch'))"
    version = output_of(PYTHON, "-c", code).strip()
    return (version.partition("+")[2] or variant_on_pypi()) if version else None


def install_torch(variant: str) -> bool:
    """Install that build, or failing that any. Returns whether it is that build.

    PyPI's torch has no CUDA on Windows and 5 GB of it on Linux, so it comes second.
    """
    pip = [PYTHON, "-m", "pip", "install"]
    if variant != variant_on_pypi():
        exact = [f"{requirement}+{variant}" for requirement in TORCH]
        if succeeds(*pip, *_BRIEFLY, "--index-url", TORCH_INDEX + variant, *exact):
            return True
        say("PyTorch's own index did not have it, so another build is used")
    elif installed_variant() not in (None, variant):
        # To pip, 2.14.1+cpu satisfies ==2.14.1, but not ===2.14.1.
        say(f"Replacing torch with its {variant} build")
        if succeeds(*pip, *(requirement.replace("==", "===") for requirement in TORCH)):
            return True
    if not succeeds(*pip, *TORCH):
        fail("torch could not be installed.")
    return installed_variant() == variant


def ensure_pip() -> None:
    has_pip = succeeds(PYTHON, "-m", "pip", "--version", quiet=True)
    if not has_pip and not succeeds(sys.executable, "-m", "venv", VENV):
        fail("Python cannot make a venv. On Debian or Ubuntu: sudo apt-get install python3-venv")
    # Debian 12's pip 23.0 rejects wheels on PyTorch's index, over the spelling of their names.
    succeeds(PYTHON, "-m", "pip", "install", *_BRIEFLY, "pip>=24")


def ensure_torch(variant: str) -> None:
    """Install torch, and leave a note to try again if the GPU did not get its build."""
    note = VENV / _RETRY_NOTE
    if install_torch(variant) or variant == "cpu":  # every build runs on a CPU
        note.unlink(missing_ok=True)
    else:
        note.touch()
        say(
            f"Your GPU needs torch's {variant} build, which is tried again in a day, "
            f"or at the next start if you delete {note}"
        )


def prepare(extras: str = "") -> None:
    """Bring `.venv` up to date. This takes no time and no network when it already is."""
    ensure_qt_libraries()
    variant = wanted_variant()
    recipe = (ROOT / "pyproject.toml").read_bytes() + repr((TORCH, variant, str(ROOT))).encode()
    stamp = VENV / f".ready-{hashlib.sha256(recipe).hexdigest()[:12]}-{extras}"
    if stamp.exists() or (not extras and any(VENV.glob(f"{stamp.name}*"))):
        if variant != "cpu" and installed_variant() != variant and not _tried_lately():
            say(f"Trying again to install torch's {variant} build")
            ensure_pip()
            ensure_torch(variant)
        return
    say(f"Step 1 of 3: preparing {VENV}")
    ensure_pip()
    for old in VENV.glob(".ready-*"):
        old.unlink()
    say(f"Step 2 of 3: installing torch ({variant}), the largest download")
    ensure_torch(variant)
    say("Step 3 of 3: installing PolypStudio and the other packages that it needs")
    if not succeeds(PYTHON, "-m", "pip", "install", "-e", f"{ROOT}[{extras}]" if extras else ROOT):
        fail("PolypStudio could not be installed.")
    stamp.touch()
    say("Ready. Later starts skip these steps.")


def _tried_lately() -> bool:
    note = VENV / _RETRY_NOTE
    return note.exists() and abs(time.time() - note.stat().st_mtime) < RETRY_SECONDS

"""Sets up `.venv` with everything that PolypStudio needs. It uses only the standard library."""

import ctypes
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"


def venv_python(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


PYTHON = venv_python(VENV)
SCRIPTS = PYTHON.parent

TORCH = ["torch==2.14.1", "torchvision==0.29.1"]
TORCH_INDEX = "https://download.pytorch.org/whl/"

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
    output = subprocess.DEVNULL if quiet else None
    try:
        return subprocess.call([str(word) for word in command], stdout=output, stderr=output) == 0
    except OSError:
        return False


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
    advice = " && ".join(shlex.join(["sudo", *command]) for command in commands)
    say(f"The window needs more system libraries:\n\n    {advice or ' '.join(missing)}\n")


def driver_cuda() -> int | None:
    """The newest major version of CUDA that the NVIDIA driver supports, if there is a driver."""
    try:
        report = subprocess.check_output(["nvidia-smi"], stderr=subprocess.DEVNULL, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(rb"CUDA[A-Za-z ]* Version: *(\d+)", report)
    return int(found[1]) if found else None


def torch_variant(cuda: int | None) -> str:
    return "cpu" if cuda is None or cuda < 12 else "cu126" if cuda == 12 else "cu130"


def install_torch(variant: str) -> None:
    """PyPI's torch has no CUDA on Windows and 5 GB of it on Linux, so it comes second."""
    pip = [PYTHON, "-m", "pip", "install"]
    exact = [f"{requirement}+{variant}" for requirement in TORCH]
    on_pypi = "cu130" if sys.platform == "linux" else "cpu"
    if variant != on_pypi:
        say(f"Installing torch ({variant})")
        if succeeds(
            *pip, "--retries", 1, "--timeout", 20, "--index-url", TORCH_INDEX + variant, *exact
        ):
            return
        say("PyTorch's own index did not have it, so PyPI's build is taken")
        if variant != "cpu":
            say("`python run.py doctor` tells whether that build can use your GPU")
    if not succeeds(*pip, *TORCH):
        sys.exit("torch could not be installed; pip's message is above")


def prepare(extras: str = "") -> None:
    """Bring `.venv` up to date. This takes no time and no network when it already is."""
    ensure_qt_libraries()
    variant = torch_variant(driver_cuda())
    recipe = (ROOT / "pyproject.toml").read_bytes() + repr((TORCH, variant, str(ROOT))).encode()
    stamp = VENV / f".ready-{hashlib.sha256(recipe).hexdigest()[:12]}-{extras}"
    if stamp.exists() or (not extras and any(VENV.glob(f"{stamp.name}*"))):
        return
    if not succeeds(PYTHON, "-m", "pip", "--version", quiet=True):
        say(f"Making {VENV}")
        if not succeeds(sys.executable, "-m", "venv", VENV):
            sys.exit(
                "Python cannot make a venv. On Debian or Ubuntu: sudo apt-get install python3-venv"
            )
    for old in VENV.glob(".ready-*"):
        old.unlink()
    install_torch(variant)
    say("Installing PolypStudio")
    if not succeeds(PYTHON, "-m", "pip", "install", "-e", f"{ROOT}[{extras}]" if extras else ROOT):
        sys.exit("PolypStudio could not be installed; pip's message is above")
    stamp.touch()

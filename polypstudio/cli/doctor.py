"""Check the installation: versions, device, model and display. It segments a few demo frames."""

import platform
import time
from argparse import ArgumentParser, Namespace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from polypstudio import __version__
from polypstudio.cli import common

_LIBRARIES = ("torch", "timm", "av", "numpy", "opencv-python-headless", "PySide6-Essentials")


def configure(parser: ArgumentParser) -> None:
    common.add_model_options(parser)
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    """Exits 1 if something that should work does not. A server with no display is not a fault."""
    from polypengine.assist.sam import Sam
    from polypengine.devices import cuda_problem, nvidia_gpus
    from polypengine.inference.stream import FrameStream
    from polypengine.media.opening import open_recording
    from polypengine.models.header import fingerprint
    from polypstudio.paths import sam_folder
    from polypstudio.ui.display import display_problem, has_display

    segmenter = common.load_segmenter(args)
    with open_recording(resource(DEMO)) as demo:
        stream = FrameStream(segmenter, demo.read, demo.field_of_view())
        stream.analyse(DEMO_POLYP_FRAME)
        began, frames = time.perf_counter(), range(DEMO_POLYP_FRAME + 1, DEMO_POLYP_FRAME + 4)
        scores = [stream.analyse(index, coarse=True).prediction.score for index in frames]
        rate = len(scores) / (time.perf_counter() - began)
        if sam_folder().is_dir():
            Sam(sam_folder(), segmenter.device).embed(demo.read(DEMO_POLYP_FRAME))

    problems = []
    gpus, no_display = nvidia_gpus(), display_problem()
    if gpus and (why := cuda_problem()):
        problems.append(
            f"torch cannot use {gpus[0]}: {why}. Update the NVIDIA driver, or install the build of "
            "torch for it from https://pytorch.org/get-started/locally/"
        )
    if no_display and has_display():
        problems.append(no_display)
    found = sum(score > segmenter.header.cutoff for score in scores)
    if not found:
        problems.append("the model does not find the demo's polyp")
    result: dict[str, Any] = {
        "polypstudio": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        **{name: _version(name) for name in _LIBRARIES},
        "nvidia": "; ".join(gpus) or "no driver found",
        "device": segmenter.device_name,
        "model": f"{args.model} ({fingerprint(args.model)})",
        "sam": str(sam_folder())
        if sam_folder().is_dir()
        else "not downloaded; clicks work without it",
        "display": no_display or "ready",
        "demo": f"a polyp in {found} of {len(scores)} frames, at {rate:.1f} frames a second",
    }
    lines = [f"{key:24}{value}" for key, value in result.items()]
    lines += [f"Problem: {problem}" for problem in problems] or ["No problems found."]
    common.report(args, {**result, "problems": problems}, "\n".join(lines))
    return 1 if problems else 0


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "unknown"

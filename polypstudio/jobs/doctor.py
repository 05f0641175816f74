"""The report on this installation, which `polypstudio doctor` and the window both give."""

import platform
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polypengine.diagnostics.results import CheckResult, anonymised
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypengine.shipped import DEMO_POLYP_FRAME, MODEL, resource
from polypstudio import __version__
from polypstudio.formatting import counted
from polypstudio.paths import conversions_folder, sam_folder

if TYPE_CHECKING:
    import torch

    from polypengine.inference.segmenter import Segmenter
    from polypengine.media.recording import Recording

_LIBRARIES = ("torch", "timm", "av", "numpy", "opencv-python-headless", "PySide6-Essentials")


@dataclass(frozen=True)
class DoctorRequest:
    """What to check. ``scratch`` is an empty folder, which the caller removes afterwards."""

    model: Path
    device: str
    scratch: Path
    thorough: bool
    display: str = "ready"


@dataclass
class DoctorReport:
    """Facts about the installation, the results of any thorough checks, and what is wrong."""

    facts: dict[str, str] = field(default_factory=dict)
    checks: list[tuple[str, str, CheckResult]] = field(default_factory=list)
    """Each with its name and title."""
    problems: list[str] = field(default_factory=list)
    finished: bool = False

    def to_json(self) -> dict[str, Any]:
        checks = {name: asdict(result) for name, _, result in self.checks}
        return {**self.facts, **({"checks": checks} if checks else {}), "problems": self.problems}

    def text(self) -> str:
        lines = [f"{key:24}{value}" for key, value in self.facts.items()]
        if self.checks:
            lines += ["", *(f"{title:24}{r.status}: {r.detail}" for _, title, r in self.checks), ""]
        lines += [f"Problem: {problem}" for problem in self.problems]
        if not self.finished:
            lines.append("Not every check has been done.")
        elif not self.problems:
            lines.append("No problems found.")
        return "\n".join(lines)


def examine(
    request: DoctorRequest, on_progress: OnProgress = ignore_progress
) -> Iterator[DoctorReport]:
    """Yields the report each time that it grows. A thorough one holds no path and no user name."""
    from polypengine.models.header import fingerprint, read_header

    read_header(request.model)  # a bad file is refused before torch is imported

    from polypengine.assist.sam import Sam
    from polypengine.devices import nvidia_gpus
    from polypengine.diagnostics.checks import CheckSetup, thorough_checks
    from polypengine.diagnostics.demo import open_demo
    from polypengine.inference.segmenter import Segmenter

    gpus, sam = nvidia_gpus(), sam_folder() if sam_folder().is_dir() else None
    device, problems = _device(request.device, gpus)
    segmenter = Segmenter(request.model, device, problems.append, conversions=conversions_folder())
    with open_demo(request.scratch) as demo:
        found = _try_demo(segmenter, demo, problems)
        if request.thorough:
            model = "shipped" if request.model == resource(MODEL) else "the user's own"
            sam_place = sam and "installed"
            problems = [anonymised(one, [request.model]) for one in problems]
        else:
            model, sam_place = str(request.model), sam and str(sam)
            if sam:
                Sam(sam, segmenter.device, on_notice=problems.append).embed(demo.read(0))
        facts = {
            "polypstudio": __version__,
            "python": platform.python_version(),
            "system": platform.platform(),
            **{name: _version(name) for name in _LIBRARIES},
            "nvidia": "; ".join(gpus) or "no driver found",
            "device": segmenter.device_name,
            "model": f"{model} ({fingerprint(request.model)})",
            "sam": sam_place or "not downloaded; clicks work without it",
            "display": request.display,
            "demo": found,
        }
        report = DoctorReport(facts, problems=problems, finished=not request.thorough)
        yield report
        if not request.thorough:
            return
        del segmenter  # the checks measure the GPU's memory
        setup = CheckSetup(
            request.model,
            device,
            sam,
            demo,
            DEMO_POLYP_FRAME,
            request.scratch,
            conversions_folder(),
        )
        checks = thorough_checks(setup)
        for done, check in enumerate(checks):
            on_progress(Progress(check.title, done, len(checks)))
            result = check.run()
            report.checks.append((check.name, check.title, result))
            if result.status == "failed":
                report.problems.append(f"{check.title}: {result.detail}")
            report.finished = check is checks[-1]
            yield report


def _device(name: str, gpus: list[str]) -> tuple["torch.device", list[str]]:
    """The device to check, and the problem with a GPU that is there but does not work."""
    import torch

    from polypengine.devices import choose_device, cuda_problem

    cards = {f"cuda:{index}" for index in range(torch.cuda.device_count())}
    card = name if name in cards else "cuda"
    if not (gpus or torch.cuda.is_available()) or not (why := cuda_problem(card)):
        return choose_device(name), []
    problem = (
        f"torch cannot use {gpus[0] if len(gpus) == 1 else 'the GPU'}: {why}. Update the NVIDIA "
        "driver, or install the build of torch for it from https://pytorch.org/get-started/locally/"
    )
    return choose_device("cpu" if name in (card, "auto") else name), [problem]


def _try_demo(segmenter: "Segmenter", demo: "Recording", problems: list[str]) -> str:
    from polypengine.inference.stream import FrameStream

    stream = FrameStream(segmenter, demo.read, demo.field_of_view())
    stream.analyse(DEMO_POLYP_FRAME, coarse=True)
    began, frames = time.perf_counter(), range(DEMO_POLYP_FRAME + 1, DEMO_POLYP_FRAME + 4)
    scores = [stream.analyse(index, coarse=True).prediction.score for index in frames]
    rate = len(scores) / (time.perf_counter() - began)
    if not (found := sum(score > segmenter.header.cutoff for score in scores)):
        problems.append("the model does not find the demo's polyp")
    return f"a polyp in {found} of {counted(len(scores), 'frame')}, at {rate:.1f} frames a second"


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "unknown"

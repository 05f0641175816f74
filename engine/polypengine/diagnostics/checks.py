"""The checks of `polypstudio doctor --thorough`, each of which runs the product's own code."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from polypengine.adaptation.adapt import adapt
from polypengine.adaptation.plan import AdaptStage, default_plan
from polypengine.adaptation.recordings import training_recording
from polypengine.arrays import Mask
from polypengine.assist.grid import Prompt, PromptKind, to_grid
from polypengine.assist.sam import Sam
from polypengine.devices import release_gpu_memory
from polypengine.diagnostics.results import CheckResult, anonymised
from polypengine.diagnostics.speed import PAPER, Stopwatch
from polypengine.errors import UserError, describe
from polypengine.evaluation.overlap import dice
from polypengine.inference.modes import MODES, Mode, open_stream
from polypengine.inference.segmenter import Segmenter
from polypengine.mast.settings import MastSettings
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypengine.models.header import has_dictionary
from polypengine.progress import Progress
from polypengine.shipped import MODEL, resource
from polypengine.wording import counted

_CPU = torch.device("cpu")
_EMPTY_FRAMES, _POLYP_FRAMES = 3, 9
_SAME_MASK_DICE = 0.95
"""Rounding to int8 or half precision keeps every mask of the demo above this."""
_SAME_POLYP_DICE = 0.7
"""Two models that outline the same polyp agree at least so far."""
_ADAPTATION_STEPS, _ADAPTATION_FRAMES = 10, 32
_ONE_FRAME_AIM, _FILE_AIM = 8, 25
"""Times the baseline, on a GPU."""


@dataclass(frozen=True)
class CheckSetup:
    """What the checks run on."""

    model: Path
    device: torch.device
    sam: Path | None
    recording: Recording
    """It begins with no polyp in view."""
    polyp_frame: int
    """From here on, a polyp is in full view."""
    scratch: Path
    conversions: Path | None = None
    baseline: MastSettings = PAPER
    timing_seconds: float = 3.0


class Check(NamedTuple):
    """One check. Programs know it by its name, and people by its title."""

    name: str
    title: str
    run: Callable[[], CheckResult]
    """Any error in it becomes a failed result."""


def thorough_checks(setup: CheckSetup) -> list[Check]:
    """They are to be run in this order."""
    checks = _Checks(setup)
    listed: list[tuple[str, str, Callable[[], CheckResult]]] = [
        *(
            (f"masks-{mode}", f"Masks in {mode} mode", partial(checks.masks, mode))
            for mode in MODES
        ),
        ("speed", "Speed", checks.speed),
        ("sam", "SAM", checks.sam),
        ("adaptation", "Adaptation", checks.adaptation),
        ("fall-back", "Fall-back to the CPU", checks.fall_back),
    ]
    return [Check(name, title, partial(_guarded, run, setup)) for name, title, run in listed]


def _guarded(run: Callable[[], CheckResult], setup: CheckSetup) -> CheckResult:
    """Also adds the engine's warnings, such as that CUDA graphs cannot be captured."""
    log, warnings = logging.getLogger("polypengine"), BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    log.addHandler(warnings)
    private = [setup.model, setup.scratch, *filter(None, (setup.sam, setup.conversions))]
    try:
        result = run()
    except Exception as error:  # finding errors is the purpose, and the other checks still count
        result = CheckResult("failed", anonymised(describe(error), private))
    finally:
        log.removeHandler(warnings)
    notes = dict.fromkeys(anonymised(one.getMessage(), private) for one in warnings.buffer)
    return replace(result, detail="; ".join([result.detail, *notes]))


class _EnoughStepsError(Exception):
    """Ends an adaptation before it writes a model."""


class _Checks:
    """The checks, and the segmenters and reference masks that they share."""

    def __init__(self, setup: CheckSetup) -> None:
        self._setup, self._on_gpu = setup, setup.device.type == "cuda"
        self._field = setup.recording.field_of_view() or Box(0, 0, *setup.recording.size)
        polyp = range(setup.polyp_frame, setup.polyp_frame + _POLYP_FRAMES)
        self._pictures = [setup.recording.read(i) for i in (*range(_EMPTY_FRAMES), *polyp)]
        self._tested: Segmenter | None = None
        self._expected: dict[Mode, list[Mask]] = {}

    def masks(self, mode: Mode) -> CheckResult:
        lowest = self._lowest_dice(self._masks(self._segmenter(), mode), mode)
        return CheckResult(
            "passed" if lowest >= _SAME_MASK_DICE else "failed",
            f"lowest Dice {lowest:.3f} in {counted(len(self._pictures), 'frame')}, "
            "against float32 on the CPU",
            {"lowest_dice": lowest},
        )

    def speed(self) -> CheckResult:
        """A slow computer is not a fault, so this fails only on an error."""
        setup, segmenter = self._setup, self._segmenter()
        watch = Stopwatch(setup.recording, self._field, setup.scratch, setup.timing_seconds)
        base = watch.baseline(setup.device, setup.baseline)
        one, file = watch.single_frames(segmenter), watch.whole_file(segmenter, "standard")
        aims = [f", aim {aim}x" if self._on_gpu else "" for aim in (_ONE_FRAME_AIM, _FILE_AIM)]
        kind = "a folder of images" if setup.recording.path.is_dir() else "a video"
        return CheckResult(
            "passed",
            f"frames a second: baseline {base:.1f}; one at a time {one:.1f} "
            f"({one / base:.1f}x{aims[0]}); {kind} {file:.1f} ({file / base:.1f}x{aims[1]})",
            {"baseline_fps": base, "one_frame_fps": one, "file_fps": file},
        )

    def sam(self) -> CheckResult:
        if self._setup.sam is None:
            return CheckResult("skipped", "not downloaded; clicks work without it")
        polyps = self._reference_masks("standard")[_EMPTY_FRAMES:][:2]
        grids = [to_grid(self._field.crop(mask)) > 0.5 for mask in polyps]
        found = self._sam_masks(self._setup.sam, self._setup.device, grids[0])
        box, track = map(dice, found, grids)
        figures, passed = {"box_dice": box, "track_dice": track}, min(box, track) > _SAME_POLYP_DICE
        detail = f"Dice with the model's mask: {box:.3f} from a box, {track:.3f} when tracked"
        if self._on_gpu:
            same = min(map(dice, found, self._sam_masks(self._setup.sam, _CPU, grids[0])))
            figures["cpu_dice"], passed = same, passed and same >= _SAME_MASK_DICE
            detail += f"; with SAM's on the CPU: {same:.3f}"
        return CheckResult("passed" if passed else "failed", detail, figures)

    def adaptation(self) -> CheckResult:
        """The first steps of this device's default plan. No model is kept."""
        setup, losses = self._setup, list[float]()
        plan = default_plan(self._on_gpu).sized(_ADAPTATION_FRAMES, 2 * _ADAPTATION_STEPS)
        # The clip is synthetic, so its frames must not be left out as poor or unfamiliar.
        plan = replace(plan, views=2 * plan.batch_size, without=("screening", "rejection"))
        model = setup.model if has_dictionary(setup.model) else resource(MODEL)

        def on_progress(progress: Progress) -> None:
            if progress.stage_id == AdaptStage.TRAINING and progress.loss is not None:
                losses.append(progress.loss)
                if len(losses) == _ADAPTATION_STEPS:
                    raise _EnoughStepsError

        self._release()
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats(setup.device)
        recordings, out = [training_recording(setup.recording, "demo")], setup.scratch / "adapted"
        with suppress(_EnoughStepsError):
            adapt(recordings, model, model, out, plan, setup.device, on_progress)
        steps = f"{counted(len(losses), 'step')} of {counted(plan.batch_size, 'frame')}"
        detail = f"{steps}, last loss {losses[-1]:.2f}"
        figures = {"steps": len(losses), "last_loss": losses[-1]}
        if self._on_gpu:
            figures["peak_bytes"] = torch.cuda.max_memory_reserved(setup.device)
            total = torch.cuda.mem_get_info(setup.device)[1]
            detail += (
                f"; at most {figures['peak_bytes'] / 1e9:.2f} of the GPU's {total / 1e9:.1f} GB"
            )
        elif sys.platform == "linux":
            import resource as usage

            figures["peak_bytes"] = 1024 * usage.getrusage(usage.RUSAGE_SELF).ru_maxrss
            detail += f"; at most {figures['peak_bytes'] / 1e9:.2f} GB in all checks so far"
        return CheckResult("passed", detail, figures)

    def fall_back(self) -> CheckResult:
        """Takes the GPU's memory away in the middle of a careful analysis."""
        if not self._on_gpu:
            return CheckResult("skipped", "the model already runs on the CPU")
        setup, notices = self._setup, list[str]()
        self._release()
        before = torch.cuda.memory_allocated(setup.device)
        segmenter = Segmenter(
            setup.model, setup.device, notices.append, conversions=setup.conversions
        )
        weights = torch.cuda.memory_allocated(setup.device) - before
        segmenter.analyse(self._pictures[0], self._field, None)
        if notices:
            raise UserError(notices[0])
        held = torch.cuda.memory_allocated(setup.device)
        with _no_gpu_memory(setup.device):
            masks = self._masks(segmenter, "careful")
        if segmenter.device != _CPU:
            raise UserError("the GPU could not be made to run out of memory")
        freed = held - torch.cuda.memory_allocated(setup.device)
        lowest = self._lowest_dice(masks, "careful")
        return CheckResult(
            "passed" if lowest >= _SAME_MASK_DICE and freed >= weights else "failed",
            f"lowest Dice {lowest:.3f} after running out of memory; {freed / 1e6:.0f} MB released, "
            f"where the weights take {weights / 1e6:.0f}",
            {"lowest_dice": lowest, "released_bytes": freed},
        )

    def _segmenter(self) -> Segmenter:
        """The model as the product runs it here, except that leaving the GPU is an error."""
        setup = self._setup
        if self._tested is None or self._tested.device != setup.device:
            self._tested = Segmenter(
                setup.model, setup.device, _fail, conversions=setup.conversions
            )
        return self._tested

    def _release(self) -> None:
        self._tested = None
        if self._on_gpu:
            release_gpu_memory()

    @cached_property
    def _exact(self) -> Segmenter:
        return Segmenter(self._setup.model, _CPU, float32=True)

    def _masks(self, segmenter: Segmenter, mode: Mode) -> list[Mask]:
        count = len(self._pictures)
        stream = open_stream(mode, segmenter, self._pictures.__getitem__, count, self._field)
        return [one.mask(segmenter.header.cutoff) for one in stream.predictions(count)]

    def _reference_masks(self, mode: Mode) -> list[Mask]:
        if mode not in self._expected:
            self._expected[mode] = self._masks(self._exact, mode)
        if not self._expected[mode][_EMPTY_FRAMES].any():
            raise UserError("the model does not find the demo's polyp, even on the CPU")
        return self._expected[mode]

    def _lowest_dice(self, masks: Sequence[Mask], mode: Mode) -> float:
        return min(map(dice, masks, self._reference_masks(mode)))

    def _sam_masks(self, folder: Path, device: torch.device, polyp: Mask) -> list[Mask]:
        """From a box round the polyp, and from tracking it into the next frame."""
        sam = Sam(folder, device, on_notice=_fail)
        first, second = (sam.embed(self._field.crop(p)) for p in self._pictures[_EMPTY_FRAMES:][:2])
        rows, columns = np.nonzero(polyp)
        box = [
            Prompt(float(columns.min()), float(rows.min()), PromptKind.BOX_START),
            Prompt(float(columns.max()), float(rows.max()), PromptKind.BOX_END),
        ]
        tracked = sam.tracker(first, polyp.astype(np.float32)).step(second)
        return [sam.masks(first, box)[0][0] > 0, tracked > 0]


def _fail(notice: str) -> None:
    raise UserError(notice)


@contextmanager
def _no_gpu_memory(device: torch.device) -> Iterator[None]:
    """Within this, torch refuses this process any more memory. Other programs are not affected."""
    release_gpu_memory()
    before = torch.cuda.get_per_process_memory_fraction(device.index)
    torch.cuda.set_per_process_memory_fraction(1e-6, device.index)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(before, device.index)

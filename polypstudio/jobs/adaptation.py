"""Adaptation in a child process, so that the window survives it and review goes on."""

import ctypes
import multiprocessing
import os
import shutil
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeAlias

from filelock import FileLock, Timeout

from polypengine.adaptation.plan import default_plan, share_done, suggestion_seconds
from polypengine.adaptation.pool import POOL
from polypengine.adaptation.recordings import FrameKey
from polypengine.progress import Progress
from polypengine.training.checkpoints import checkpoint_dir
from polypstudio.log import explain, start_log
from polypstudio.paths import models_folder
from polypstudio.predictions.models import SUFFIX, source_model

_BELOW_NORMAL = 0x4000
_Message: TypeAlias = Progress | str | list[FrameKey]


@dataclass(frozen=True)
class AdaptRequest:
    """What the child process is asked to do."""

    project: Path | None
    """None to resume the run that was to write ``out``."""
    model: Path
    out: Path
    device: str
    frames: int | None = None
    steps: int | None = None
    suggest: int = 0
    """If this is above 0, it only chooses that many frames to check, and writes nothing."""


def new_model_path() -> Path:
    return models_folder() / f"adapted-{datetime.now():%Y-%m-%d-%H%M%S}{SUFFIX}"


def interrupted() -> Path | None:
    """The model that an unfinished run was to write. A run with nothing to go on is removed."""
    found = None
    with suppress(Timeout, OSError), _lock():
        for work in sorted(models_folder().glob(checkpoint_dir(Path(f"*{SUFFIX}")).name)):
            if (work / POOL).exists() and not work.with_suffix("").exists():
                found = work.with_suffix("")
            else:
                shutil.rmtree(work, ignore_errors=True)
    return found


def discard(out: Path) -> None:
    shutil.rmtree(checkpoint_dir(out), ignore_errors=True)


class AdaptationJob:
    """One adaptation in a child process. It starts at once.

    Call `poll` now and then until it has `ended`.
    """

    def __init__(self, request: AdaptRequest, on_gpu: bool) -> None:
        self.request, self.ended = request, False
        self.error: str | None = None
        self.progress: Progress | None = None
        self.notices: list[str] = []
        self.curves: dict[str, list[tuple[int, float]]] = {}
        self.share = 0.0
        self.suggested: list[FrameKey] = []
        self._stages = default_plan(on_gpu).sized(request.frames, request.steps).seconds(on_gpu)
        if request.suggest:
            self._stages = suggestion_seconds(on_gpu)
        self._began, self._earned = time.monotonic(), 0.0
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_work, args=(request, theirs), daemon=True)
        self.process.start()
        theirs.close()

    @property
    def seconds_left(self) -> float:
        """The plan's estimate, corrected more and more by the pace so far."""
        total = sum(self._stages.values())
        pace = (time.monotonic() - self._began + 0.1 * total) / ((self._earned + 0.1) * total)
        return (1 - self.share) * total * pace

    def poll(self) -> None:
        try:
            while not self.ended and self._pipe.poll():
                self._take(*self._pipe.recv())
        except (EOFError, OSError):
            self.stop()
            if self.error is None and not (self.suggested or self.request.out.exists()):
                self.error = "The job stopped without a word, perhaps for lack of memory."

    def stop(self) -> None:
        """What it has done so far stays on disk."""
        self.process.kill()
        self.process.join()
        self._pipe.close()
        self.ended = True

    def abandon(self) -> None:
        self.stop()
        discard(self.request.out)

    def _take(self, kind: str, value: _Message) -> None:
        if isinstance(value, Progress):
            share = max(self.share, share_done(self._stages, value) or 0)
            # What a resumed run skips says nothing of its pace.
            self._earned += min(share - self.share, 0.03)
            self.progress, self.share = value, share
            for name, term in (value.terms or {}).items():
                self.curves.setdefault(name, []).append((value.done, term))
        elif isinstance(value, list):
            self.suggested = value
        elif kind == "notice":
            self.notices.append(value)
        else:
            self.error = value


def _lock() -> FileLock:
    models_folder().mkdir(parents=True, exist_ok=True)
    return FileLock(models_folder() / ".adapting", timeout=0)


def _work(request: AdaptRequest, pipe: Connection) -> None:
    def send(kind: str, value: _Message) -> None:
        try:
            pipe.send((kind, value))
        except OSError:  # the window has gone, and will offer to resume
            os._exit(1)

    start_log()
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), _BELOW_NORMAL)
    else:
        os.nice(10)
    try:
        from polypengine.adaptation.adapt import adapt, resume
        from polypengine.adaptation.suggestions import suggest
        from polypengine.devices import choose_device
        from polypstudio.project.store import Project
        from polypstudio.project.training_data import project_sources

        device, on_progress = choose_device(request.device), partial(send, "progress")
        with _lock():
            if request.project is None:
                resume(request.out, device, on_progress)
                return
            plan = default_plan(device.type == "cuda").sized(request.frames, request.steps)
            with (
                Project.open(request.project, read_only=True) as project,
                project.snapshot() as copy,
            ):
                sources = project_sources(copy, partial(send, "notice"), on_progress)
                start = source_model(request.model)
                if count := request.suggest:
                    found = suggest(sources, request.model, start, count, device, on_progress)
                    send("suggested", [FrameKey(one.recording.key, one.frame) for one in found])
                    return
                adapt(sources, request.model, start, request.out, plan, device, on_progress)
    except Timeout:
        send("error", "Another window is adapting a model; wait for it to finish.")
    except Exception as error:
        send("error", explain(error))

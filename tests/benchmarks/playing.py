"""Playing, stepping back and seeking in 1080p, with a mask and a heatmap cached for every frame.

python -m tests.benchmarks.playing SCRATCH_FOLDER
"""

import os
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from polypengine.media.fingerprint import content_fingerprint
from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO_POLYP_FRAME, MODEL, resource
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from tests.benchmarks.driver import run_program
from tests.benchmarks.recordings import long_recording


def fill_cache(path):
    """One real prediction stands for all, so that every frame has its final overlay to draw."""
    model = ModelChoice(resource(MODEL))
    with open_recording(path) as recording:
        field = recording.field_of_view()
        analysis = (
            ModelService(model, print)
            .segmenter()
            .analyse(recording.read(DEMO_POLYP_FRAME), field, None)
        )
        cache = open_analysed(recording, content_fingerprint(path), field, model).cache
        for index in range(len(recording)):
            cache.put(index, replace(analysis.prediction, mode="standard"))
        cache.flush()


def from_keyframe(path, frames):
    """The seconds that PyAV alone needs to reach each of these frames."""
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        for index in frames:
            began, pts = (
                time.perf_counter(),
                round(index / 25 / stream.time_base) + stream.start_time,
            )
            container.seek(pts, stream=stream)
            next(f for f in container.decode(stream) if f.pts >= pts).to_ndarray(format="rgb24")
            yield time.perf_counter() - began


def session(window):
    playback, painted, paint = window.workspace.playback, {}, type(window.canvas).paintEvent

    def note_paint(canvas, event):
        paint(canvas, event)
        if playback.shown and canvas.scene().layers:
            painted.setdefault(playback.shown.index, time.perf_counter())

    def go(index, took):
        painted.clear()
        began = time.perf_counter()
        playback.seek(index)
        yield lambda: index in painted
        took.append(1000 * (painted[index] - began))
        yield 0.1

    type(window.canvas).paintEvent = note_paint
    yield lambda: playback.status.device and playback.settled
    playback.play()
    yield 10
    playback.pause()
    print(f"frames shown with their overlay: {len(painted)} of {max(painted) + 1} in 10 s")
    steps, seeks = [], []
    frames = random.Random(0).sample(range(len(window.workspace.current.recording)), 30)
    for index in frames:
        yield from go(index, seeks)
    for _ in range(120):
        yield from go(playback.index - 1, steps)
    print(
        "a step back, ms: median, 95th percentile, worst",
        np.percentile(steps, [50, 95, 100]).round(),
    )
    bare = 1000 * np.mean(list(from_keyframe(window.workspace.current.recording.path, frames)))
    print(f"a seek, to its drawing: {np.mean(seeks):.0f} ms; bare decoding {bare:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["POLYPSTUDIO_HOME"]:
        Path(sys.argv[1]).mkdir(exist_ok=True)
        fill_cache(video := long_recording(Path(sys.argv[1]), 3))
        run_program(video, session)

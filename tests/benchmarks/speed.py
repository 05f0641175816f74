"""The paper's shape and the product side by side, from a video file to masks on disk.

python -m tests.benchmarks.speed VIDEO [DEVICE]
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from polypengine.devices import choose_device
from polypengine.diagnostics.speed import PAPER, Stopwatch
from polypengine.inference.batch import segment_recording
from polypengine.inference.modes import MODES
from polypengine.inference.onnx_backend import OnnxBackend
from polypengine.inference.passes import HeadPass
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.masks.files import write_mask
from polypengine.mast.network import Mast
from polypengine.media.opening import open_recording
from polypengine.models.model_file import load_model
from polypengine.shipped import MODEL, resource
from polypstudio.predictions.cache import PredictionCache

BASELINE_SECONDS = 15


class Stages(Counter):
    @contextmanager
    def timing(self, name):
        began = time.perf_counter()
        yield
        self[name] += time.perf_counter() - began

    def wrap(self, name, function):
        def timed(*args, **options):
            with self.timing(name):
                return function(*args, **options)

        return timed

    def show(self, frames):
        return ", ".join(f"{name} {1000 * s / frames:.1f}" for name, s in self.items()) + " ms"


def one_at_a_time(segmenter, recording, field, frames, out):
    stages, backend = Stages(), segmenter._backend
    originals = dict(vars(backend))
    for name in ("encoder", "neck", "head") if isinstance(backend, OnnxBackend) else ():
        setattr(backend, f"_{name}", stages.wrap(name, getattr(backend, f"_{name}")))
    stream = FrameStream(segmenter, stages.wrap("decode", recording.read), field)
    for index in range(frames + 3):
        if index == 3:
            stages.clear()
            began = time.perf_counter()
        prediction = stream.analyse(index).prediction
        with stages.timing("mask"):
            write_mask(out / "product.png", prediction.mask())
    took = time.perf_counter() - began
    stages["the rest" if isinstance(backend, OnnxBackend) else "model"] = took - stages.total()
    vars(backend).update(originals)
    return frames / took, stages.show(frames)


@torch.no_grad()
def sizes():
    shipped, paper = load_model(resource(MODEL))[0], Mast(PAPER).eval()

    def streaming(picture):
        levels, deep, taps = shipped.encode(picture)
        HeadPass(shipped)(picture, deep, *taps, *levels)

    for name, network, run in (
        ("baseline", paper, lambda p: paper(p, p)),
        ("product", shipped, streaming),
    ):
        picture = torch.zeros(1, *[network.settings.input_size] * 2, 3, dtype=torch.uint8)
        network.requires_grad_(False)
        # The counter knows attention only in its plain form.
        with (
            torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
            FlopCounterMode(display=False) as counter,
        ):
            run(picture)
        billions = counter.get_total_flops() / 1e9
        millions = sum(parameter.numel() for parameter in network.parameters()) / 1e6
        print(f"{name}: {millions:.1f} M parameters, {billions:.1f} GFLOPs a frame")


def main(video, device, out):
    segmenter = Segmenter(resource(MODEL), device)
    with open_recording(video) as recording:
        field, few = (
            recording.field_of_view(),
            min(len(recording) - 3, 24 if device.type == "cpu" else 300),
        )
        print(
            f"{segmenter.device_name}, {torch.get_num_threads()} threads; {recording.size}, "
            f"{len(recording)} frames at {recording.frame_rate:.0f} a second"
        )
        paper = Stopwatch(recording, field, out, BASELINE_SECONDS).baseline(device)

        def row(name, rate, note=""):
            print(f"{name:28}{rate:7.1f} a second {rate / paper:6.1f}x  {note}", flush=True)

        row("baseline", paper)
        row("standard, one at a time", *one_at_a_time(segmenter, recording, field, few, out))
        for mode in MODES:
            if device.type == "cuda":  # so that capturing the graphs is not timed
                warm_up = out / f"{mode}-warm-up"
                segment_recording(recording, segmenter, warm_up, field=field, cutoff=0.5, mode=mode)
            cache, began = (
                PredictionCache(out / f"{mode}-cache", len(recording)),
                time.perf_counter(),
            )
            segment_recording(
                recording,
                segmenter,
                out / mode,
                field=field,
                cutoff=0.5,
                mode=mode,
                on_prediction=cache.put,
            )
            cache.flush()
            rate = len(recording) / (time.perf_counter() - began)
            share = (cache.scores > 0.5).mean()
            hourly = (
                sum(f.stat().st_size for f in cache.folder.iterdir()) / recording.times[-1] * 3600
            )
            row(
                f"{mode}, whole file",
                rate,
                f"a polyp in {share:.0%}; cache {hourly / 1e6:.0f} MB an hour",
            )
        with recording.reader() as reader:
            began = time.perf_counter()
            for index in range(len(reader)):
                reader.read(index)
            row("decoding alone", len(reader) / (time.perf_counter() - began))
    if device.type == "cuda":
        print(f"at most {torch.cuda.max_memory_reserved(device) / 1e6:.0f} MB on the GPU")
    sizes()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), choose_device(*sys.argv[2:]), Path(folder))

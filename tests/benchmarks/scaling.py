"""How the time and memory of a whole background analysis grow, from 3 minutes of video to 30.

python -m tests.benchmarks.scaling SCRATCH_FOLDER

The model is a tiny one with random weights and the video is small, since the shipped model costs
the same for every frame and would hide what does not.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from polypengine.inference.summary import EXACT
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.media.opening import open_recording
from polypengine.models.header import ModelHeader
from polypengine.models.model_file import save_model
from polypstudio.jobs.analyser import Analyser
from polypstudio.jobs.model_service import ModelService
from polypstudio.predictions.analysed import open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from tests.benchmarks.recordings import long_recording


def analyse(path, model):
    with open_recording(path) as recording:
        analysed = open_analysed(recording, path.stem, recording.field_of_view(), model)
    analyser, began, peak = Analyser(model, id, id, print), time.process_time(), 0
    analyser.watch(analysed)
    analyser.start()
    while (analysed.cache.quality != EXACT).any():
        peak = max(peak, psutil.Process().memory_info().rss)
        time.sleep(0.5)
    analyser.stop()
    return time.process_time() - began, peak / 2**20


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["POLYPSTUDIO_HOME"], scratch = home, Path(sys.argv[1])
        scratch.mkdir(exist_ok=True)
        settings = MastSettings("vit_tiny_patch16_224", 64)
        save_model(Path(home, "tiny"), Mast(settings), ModelHeader(settings))
        model = ModelChoice(Path(home, "tiny"), "cpu")
        ModelService(model, print).segmenter()
        short, long = (analyse(long_recording(scratch, m, (320, 180)), model) for m in (3, 30))
        for name, place in (("processor seconds", 0), ("peak memory, MiB", 1)):
            print(
                f"{name}: {short[place]:.0f}, {long[place]:.0f}: {long[place] / short[place]:.2f}x"
            )

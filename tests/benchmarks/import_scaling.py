"""Imports 1,000 and 10,000 frames in each format, each in a process of its own.

python -m tests.benchmarks.import_scaling [WORDS]

WORDS picks the formats whose names hold them. The time is the whole process's, and is also given
without loading the program. A stand-in makes the boxes' masks, as the models take the same time for
each box and would hide everything else. It needs Linux.
"""

import contextlib
import importlib
import io
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.support import annotations
from tests.support.clips import write_video
from tests.support.imports import pretend_box_masks, write_masks

SIZE, COUNTS, CORNERS = (320, 240), (1000, 10_000), 24


def polygons(frame):
    angles = np.linspace(0, 2 * np.pi, CORNERS, endpoint=False)
    centre = 160 + 90 * np.sin(frame / 50), 120 + 60 * np.cos(frame / 70)
    return [(centre + 35 * np.stack([np.cos(angles), np.sin(angles)], axis=1)).round(2)]


def mask_images(folder, frames, size):
    for n, (points,) in frames.items():
        write_masks(folder, {f"{n}.png": annotations.inside(points, size)})
    return folder


def labelme_zip(folder, frames, size):
    return shutil.make_archive(folder, "zip", annotations.labelme(folder, frames, size))


WRITERS = {one.__name__: one for one in (*annotations.WRITERS, mask_images, labelme_zip)}


def run_import(project, video, masks):
    from polypstudio.cli.main import main as polypstudio
    from polypstudio.project.store import Project

    importlib.import_module("polypstudio.exchange.importing.plan")
    importlib.import_module("polypstudio.jobs.boxes").box_masks = pretend_box_masks
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert polypstudio(["import", project, video, "--masks", masks]) == 0
    seconds, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with Project.open(Path(project)) as stored:
        (row,) = stored.recordings()
        assert len([*stored.frames(row.uuid)]) == row.frame_count
    print(seconds, seconds - began, peak / 1000)


def write(name, folder, count):
    print(WRITERS[name](Path(folder), {n: polygons(n) for n in range(int(count))}, SIZE))


def in_a_process(*arguments):
    """Inputs are written in one too, since a child's peak memory starts at its parent's."""
    command = [sys.executable, "-m", __spec__.name, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def main(words=""):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POLYPSTUDIO_HOME"] = scratch
        videos = [write_video(Path(scratch, f"{count}.mp4"), count, size=SIZE) for count in COUNTS]
        for name in (name for name in WRITERS if words in name):
            found = []
            for count, video in zip(COUNTS, videos, strict=True):
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    masks = in_a_process("--write", name, Path(folder, "job"), count)
                    line = in_a_process("--import", Path(folder, "a.polyp"), video, masks)
                found.append([*map(float, line.split())])
            (few, few_alone, low), (many, many_alone, high) = found
            print(
                f"{name}: {few:.2f} and {many:.2f} CPU seconds, {many / few:.1f} times "
                f"({many_alone / few_alone:.1f} without loading); "
                f"{low:.0f} and {high:.0f} MB, {high / low:.2f} times",
                flush=True,
            )


if __name__ == "__main__":
    steps = {"--write": write, "--import": run_import}
    step = steps.get(next(iter(sys.argv[1:]), ""))
    step(*sys.argv[2:]) if step else main(*sys.argv[1:])

"""Imports the true boxes of a set's masks, and scores the masks that come of them.

python -m tests.benchmarks.import_boxes SET... [--sam DIR] [--every N]

A set is a folder with images/ and masks/, or a folder of such clips. Each piece of a true mask
gives one box. The folder of a clip is imported as a sequence, and any other as stills.
"""

import argparse
import contextlib
import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from polypengine.masks.files import read_mask
from polypengine.masks.shapes import islands
from polypengine.media.images import list_images
from polypstudio.cli.main import main as polypstudio
from polypstudio.project.store import Project
from tests.support.annotations import write_text

SPECK_PIXELS = 16
"""Nobody draws a box round less. Such pieces still count in the score."""


def scores(folder, scratch, sam, every, stills):
    """Dice on each frame with a polyp, and for each of the others whether it got a mask."""
    files = list_images(folder / "masks")
    chosen = range(0, len(files), every)
    for index in chosen:
        pieces = [p.box for p in islands(read_mask(files[index])) if p.pixels.sum() >= SPECK_PIXELS]
        lines = [f"{x} {y} {x + width} {y + height}" for x, y, width, height in pieces]
        write_text(scratch / f"boxes/{files[index].stem}.txt", "\n".join([str(len(lines)), *lines]))
    command = ["import", scratch / "a.polyp", folder / "images", "--masks", scratch / "boxes"]
    command += ["--stills"] * stills + ["--sam", sam] * bool(sam)
    with contextlib.redirect_stdout(io.StringIO()):
        assert polypstudio([*map(str, command)]) == 0
    dice, alarms = [], []
    with Project.open(scratch / "a.polyp") as project:
        (row,) = project.recordings()
        for index in chosen:
            truth, frame = read_mask(files[index]), project.frame(row.uuid, index)
            assert frame is None or not frame.state.checked
            mask = np.any([*project.masks(frame).values()], axis=0) if frame else truth & False
            if truth.any():
                dice.append(2 * (mask & truth).sum() / (mask.sum() + truth.sum()))
            else:
                alarms.append(mask.any())
    return dice, alarms


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--sam", type=Path)
    parser.add_argument("--every", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["POLYPSTUDIO_HOME"] = home
        for root in args.sets:
            stills, began, dice, alarms = (root / "masks").is_dir(), time.process_time(), [], []
            for folder in [root] if stills else sorted(root.iterdir()):
                scratch = Path(tempfile.mkdtemp(dir=home))
                more = scores(folder, scratch, args.sam, args.every, stills)
                dice, alarms = dice + more[0], alarms + more[1]
            seconds = (time.process_time() - began) / len(dice)
            print(
                f"{root.name}: Dice {np.mean(dice):.3f} on {len(dice)} frames, "
                f"{np.mean(np.less(dice, 0.7)):.1%} of them under .7; a mask on {sum(alarms)} of "
                f"{len(alarms)} with no polyp; {seconds:.2f} CPU seconds a frame",
                flush=True,
            )


if __name__ == "__main__":
    main()

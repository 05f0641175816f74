"""How much lettering de-identification blanks, and how much tissue it costs.

python -m tests.benchmarks.lettering train|test [added] [stills] [real] [tissue] [time]

The frames come from POLYPSTUDIO_DATA. Clips with added lettering are encoded with H.264 first.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageFont

from polypengine.media.images import list_images, read_image
from polypengine.media.opening import open_recording
from polypstudio.exchange.blanking import Blanker, search_recording
from polypstudio.project.opening import row_for
from tests.support.clips import write_images, write_video
from tests.support.screens import write

DATA = Path(os.environ.get("POLYPSTUDIO_DATA", ""))
WITHOUT_LETTERING = {
    "train": [f"train/video/seq{number:02d}" for number in (1, 2, 6, 7, 8, 10)],
    "test": [f"test/video-c6/seq{number}" for number in range(16, 24)]
    + ["test/video-dense/seq03", "test/video-dense/seq04"],
}
STILLS = {"train": "train/polypgen-c1", "test": "test/polypgen-c6"}
FONTS = ["DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "LiberationSerif-Regular"]
FONTS += ["LiberationSansNarrow-Regular", "LiberationSerif-BoldItalic", "NimbusMonoPS-Regular.otf"]
SIZE_SHARES = 0.022, 0.028, 0.035, 0.05, 0.08
COLOURS = [(255, 255, 255), (255, 255, 0), (0, 255, 0), (0, 220, 255), (190, 190, 190)]
COLOURS += [(255, 150, 40), (0, 0, 0)]
TEXTS = ["DOE, Jane", "Müller Jürgen", "ID 4711-0815", "*03.07.1958 F", "Dr Ng", "Иванов Пётр"]


def pictures_of(clip, most=None):
    return [read_image(path) for path in list_images(DATA / clip / "images")[:most]]


def shown_in(path, stills=False):
    """What an export of every frame shows of each."""
    with open_recording(path, stills=stills) as recording:
        row = row_for(recording, [])
        blanker = Blanker(row, recording, search_recording(row, recording), len(recording))
        for index in range(len(recording)):
            yield blanker(index, recording.read(index)).shown


def style(rng, height):
    size = round(height * rng.choice(SIZE_SHARES))
    return ImageFont.truetype(rng.choice(FONTS), size), COLOURS[rng.integers(len(COLOURS))]


def with_panel(picture, height):
    """At that height, beside a black panel."""
    width = round(picture.shape[1] * height / len(picture) / 2) * 2
    scaled = cv2.resize(picture, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.pad(scaled, ((0, 0), (height // 6 * 2, 0), (0, 0)))


def added(split, folder):
    left = defaultdict(list)
    for seed, clip in enumerate(WITHOUT_LETTERING[split]):
        rng, height = np.random.default_rng(seed), (432, 576, 1080, 432, 720)[seed % 5]
        real = pictures_of(clip, 48)
        frames = [with_panel(real[index % len(real)], height) for index in range(48)]
        start = rng.integers(5, 40)
        places = {
            "panel": (0.01, 0.3),
            "corner": (0.215, 0.02),
            "across the edge": (0.15, 0.5),
            "over tissue": (rng.uniform(0.35, 0.55), rng.uniform(0.15, 0.3)),
            "running clock": (rng.uniform(0.35, 0.55), rng.uniform(0.75, 0.85)),
            "for three frames": (rng.uniform(0.5, 0.6), rng.uniform(0.42, 0.62)),
        }
        masks = defaultdict(dict)
        for kind, (x, y) in places.items():
            (font, colour), text = style(rng, height), rng.choice(TEXTS)
            for index, frame in enumerate(frames):
                if kind == "running clock":
                    text = f"10:{9 + index // 30:02d}:{index * 7 % 60:02d}"
                if kind != "for three frames" or start <= index < start + 3:
                    place = x * frame.shape[1], y * height
                    masks[kind][index] = np.nonzero(write(frame, text, place, font, colour))
        path = write_video(
            folder / f"{seed}.mp4",
            len(frames),
            options={"preset": "veryfast", "crf": "23"},
            size=frames[0].shape[1::-1],
            picture=lambda index, _, frames=frames: frames[index],
        )
        missed = defaultdict(int)
        for index, shown in enumerate(shown_in(path)):
            for kind, by_frame in masks.items():
                missed[kind] += shown[by_frame[index]].sum() if index in by_frame else 0
        for kind, by_frame in masks.items():
            total = sum(len(rows) for rows, _ in by_frame.values())
            left[kind].append((missed[kind], total))
    for kind, lines in left.items():
        _print_blanked(kind, lines)
    _print_blanked("all added", [line for lines in left.values() for line in lines])


def stills(split, folder):
    rng, pictures, inks = np.random.default_rng(0), pictures_of(STILLS[split], 80), []
    for picture in pictures:
        height, width = picture.shape[:2]
        place = rng.uniform(0.1, 0.55) * width, rng.uniform(0.1, 0.85) * height
        inks.append(write(picture, rng.choice(TEXTS), place, *style(rng, height)))
    write_images(folder / "stills", {f"{n}.png": one for n, one in enumerate(pictures)})
    shown = shown_in(folder / "stills", stills=True)
    lines = [((one & ink).sum(), ink.sum()) for one, ink in zip(shown, inks, strict=True)]
    _print_blanked("stills, each with its own", lines)


def real(split, folder):
    """The ink is what stays near white through the clip, or does so in the clock's place."""
    pictures = np.array(pictures_of("test/video-dense/seq11")).min(axis=3)
    ink = (pictures > 170) & ((pictures > 170).mean(axis=0) > 0.1)
    ink[:, :, 150:] = False  # all the lettering is at the left, and highlights are elsewhere
    ink &= cv2.dilate((pictures.min(axis=0) > 150).astype(np.uint8), np.ones((5, 21))) > 0
    shown = np.array(list(shown_in(DATA / "test/video-dense/seq11/images")))
    print(f"seq11: {1 - (ink & shown).sum() / ink.sum():.2%} of the lettering is blanked")


def tissue(split, folder):
    """Tissue is what is brighter than 40 in a frame, leaving out thin marks in the border."""
    for clip in [*WITHOUT_LETTERING[split], STILLS[split]]:
        lost = total = 0
        pictures = pictures_of(clip, 88)
        shown = shown_in(DATA / clip / "images", stills=clip == STILLS[split])
        for picture, one in zip(pictures, shown, strict=False):
            lit = (picture.max(axis=2) > 40).astype(np.uint8)
            lit = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5))) > 0
            lost, total = lost + (lit & ~one).sum(), total + lit.sum()
        print(f"{clip}: {lost / total:.2%} of the tissue is lost", flush=True)


def timed(split, folder):
    real = pictures_of(WITHOUT_LETTERING[split][0], 40)
    for height, count in ((432, 400), (432, 8000), (1080, 400)):
        frames = [with_panel(picture, height) for picture in real]
        for frame in frames:
            write(frame, "DOE, Jane", (height, height // 4), height // 30)
        path = write_video(
            folder / f"{height}-{count}.mp4",
            count,
            options={"preset": "ultrafast", "g": "50"},
            size=frames[0].shape[1::-1],
            picture=lambda index, _, frames=frames: frames[index // 5 % len(frames)],
        )
        with open_recording(path) as recording:
            row, began = row_for(recording, []), time.process_time()
            search_recording(row, recording)
        print(f"{count:,} frames of {height} px: {time.process_time() - began:.1f} s of CPU time")


def _print_blanked(title, lines):
    left, ink = np.array(lines).T
    whole = np.count_nonzero(left <= 0.01 * ink)
    share = 1 - left.sum() / ink.sum()
    print(f"{title}: {share:.2%} of the ink; {whole} of {len(lines)} lines to 99 %", flush=True)


if __name__ == "__main__":
    if "POLYPSTUDIO_DATA" not in os.environ:
        sys.exit("Skipped: POLYPSTUDIO_DATA does not name the folder of real frames.")
    parts = {"added": added, "stills": stills, "real": real, "tissue": tissue, "time": timed}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or parts:
            parts[name](sys.argv[1], Path(scratch))

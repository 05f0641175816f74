"""Imports damaged and oversized inputs for a 1080p video, each in a process capped at 3 GB.

python -m tests.benchmarks.import_limits [WORDS]

The cap is on address space, which needs Linux. WORDS picks the inputs whose titles hold them.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

from polypengine import manifest
from polypstudio.exchange import entries
from tests.support.clips import write_video
from tests.support.imports import coco_content

CAP, SIZE = 3 * 10**9, (1920, 1080)


def text(make):
    def write(folder):
        with (folder / "c.json").open("w", encoding="utf-8") as file:
            file.writelines(make())
        return folder / "c.json"

    return write


def one_frame(segmentations):
    def make():
        objects = [(0, 0, [], {"segmentation": one}) for one in segmentations()]
        return [json.dumps(coco_content(["0.png"], objects, size=SIZE))]

    return text(make)


def squares(count):
    places = [(30 * (n % 60), 20 * (n // 60)) for n in range(count)]
    return [[[x, y, x + 9, y, x + 9, y + 9, x, y + 9]] for x, y in places]


def zigzag(count, height):
    return [[[v for n in range(count) for v in (2 + n * 1900 / count, 2 + n % 2 * height)]]]


def many_images(count):
    yield '{"annotations": [], "images": [{"id": 0, "file_name": "a_0_b"}'
    yield from (f',{{"id": {n}, "file_name": "a_{n}_b"}}' for n in range(1, count))
    yield "]}"


def repeated(item, count):
    yield "["
    yield from (f"{item}," * 1000 for _ in range(count // 1000))
    yield "0]"


def image(make, name="0.png"):
    def write(folder):
        make().save(folder / name)
        return folder / name

    return write


def noise():
    return np.random.default_rng(0).integers(0, 256, (*SIZE[::-1], 3), np.uint8)


def hdf5(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("clip/masks", (10**9, 90_000, 90_000), "u1", chunks=(1, 64, 64))
    return folder / "a.h5"


def listed_manifest(folder):
    (folder / manifest.NAME).write_text(json.dumps([{manifest.KEY: 1}]), encoding="utf-8")
    return folder


INPUTS = {
    "one object, for comparison": one_frame(lambda: squares(1)),
    "250 objects on a frame, the most allowed": one_frame(lambda: squares(entries.MAX_OBJECTS)),
    "50,000 corners, the most allowed": one_frame(lambda: zigzag(entries.MAX_CORNERS, 19)),
    "3,000 objects on a frame": one_frame(lambda: squares(3000)),
    "100,000 corners": one_frame(lambda: zigzag(100_000, 1000)),
    "49,000 corners, each edge 1,000 pixels long": one_frame(lambda: zigzag(49_000, 1000)),
    "an RLE size of [64]": one_frame(lambda: [{"size": [64], "counts": [64]}]),
    "an RLE of 2 million counts": one_frame(
        lambda: [{"size": SIZE[::-1], "counts": [1] * (SIZE[0] * SIZE[1])}]
    ),
    "JSON nested 5,000 deep": text(lambda: ["[" * 5000, "]" * 5000]),
    "JSON of 300 MB": text(lambda: repeated('"' + "a" * 297 + '"', 10**6)),
    "JSON of 20 million values": text(lambda: repeated("0", 20 * 10**6)),
    "JSON of 7 million lists, just within the limit": text(lambda: repeated("[]", 7_400_000)),
    "JSON of 250 MB, just within the limit": text(lambda: repeated('"😀' + "a" * 243 + '"', 10**6)),
    "600,000 images": text(lambda: many_images(600_000)),
    "500,000 images with unclear names": text(lambda: many_images(entries.MAX_ENTRIES)),
    "a manifest that is a list": listed_manifest,
    "a PNG of 30,000 x 30,000": image(lambda: Image.new("1", (30_000, 30_000))),
    "a PNG of 8,192 x 8,192 in a folder": lambda folder: (
        image(lambda: Image.new("RGBA", (8192, 8192), "red"))(folder).parent
    ),
    "a PNG of noise": image(lambda: Image.fromarray(noise())),
    "an HDF5 file of a billion huge masks": hdf5,
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))


def measure(video, masks, project):
    """The exit code, CPU seconds, peak memory in MB, and the last line of the errors."""
    command = [sys.executable, "-m", "polypstudio", "import", project, video, "--masks", masks]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=capped
    ) as process:
        lines = process.stderr.read().splitlines() or [""]
        _, status, usage = os.wait4(process.pid, 0)
    seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
    return os.waitstatus_to_exitcode(status), seconds, megabytes, lines[-1]


def main(words=""):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POLYPSTUDIO_HOME"] = scratch
        video = write_video(Path(scratch) / "clip.mp4", 2, size=SIZE)
        for title in (title for title in INPUTS if words in title):
            with tempfile.TemporaryDirectory(dir=scratch, prefix="masks") as name:
                folder = Path(name) / "masks"
                folder.mkdir()
                # Written by another process, since a child's peak memory starts at its parent's.
                if (writer := os.fork()) == 0:
                    (Path(name) / "path").write_text(str(INPUTS[title](folder)), encoding="utf-8")
                    os._exit(0)
                os.waitpid(writer, 0)
                masks = (Path(name) / "path").read_text(encoding="utf-8")
                code, seconds, megabytes, cause = measure(video, masks, Path(name) / "a.polyp")
            cause = cause.replace(str(folder), "")[:150]
            print(f"{title}: exit {code}, {seconds:.1f} s, {megabytes:,.0f} MB\n    {cause}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Writes H.264 video that any player opens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from polypengine.arrays import Picture
from polypengine.files import atomic_write
from polypengine.media.images import resize

_TICK = Fraction(1, 90_000)


@contextmanager
def video_writer(
    path: Path, size: tuple[int, int], rate: float, *, preset: str = "veryfast"
) -> Iterator[Callable[[Picture, float], None]]:
    """Yield a function that adds a picture at a time in seconds. The file appears at the end."""
    width, height = (side + side % 2 for side in size)  # 4:2:0 needs even sides
    with (
        atomic_write(path) as scratch,
        scratch.open("wb") as file,
        av.open(file, "w", "mp4") as container,
    ):
        options = {"crf": "20", "preset": preset}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        stream.codec_context.time_base = _TICK
        stream.codec_context.colorspace = 6  # BT.601, which the conversion from RGB uses
        last = -1

        def add(picture: Picture, seconds: float) -> None:
            nonlocal last
            scale = min(size[0] / picture.shape[1], size[1] / picture.shape[0])
            columns, rows = (max(1, round(side * scale)) for side in picture.shape[1::-1])
            canvas = np.zeros((height, width, 3), np.uint8)
            canvas[:rows, :columns] = resize(picture, columns, rows)
            frame = av.VideoFrame.from_ndarray(canvas, "rgb24")
            frame.time_base = _TICK
            frame.pts = last = max(last + 1, round(seconds / _TICK))
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode(None))

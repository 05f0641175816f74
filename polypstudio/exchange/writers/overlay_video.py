"""A video for each recording, with the masks drawn in and each frame's state written on it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cv2

from polypengine.arrays import Picture
from polypengine.masks.drawing import draw_mask
from polypengine.media.writer import video_writer
from polypstudio.exchange.items import ExportPart, Item, Writer
from polypstudio.exchange.writers.pictures import new_file


@contextmanager
def overlay_writer(root: Path) -> Iterator[Writer]:
    part: ExportPart | None = None
    add: Callable[[Picture, float], None]
    written = 0

    def write(item: Item) -> dict[str, Any]:
        nonlocal part, add, written
        name = f"{item.part.name}/overlay.mp4"
        if item.part is not part:
            stack.close()
            part, written = item.part, 0
            add = stack.enter_context(
                video_writer(new_file(root, name), part.size, part.frame_rate)
            )
        picture = item.picture.copy()
        for value, mask in item.masks.items():
            draw_mask(
                picture, mask, colour=part.colours[value], outline=max(2, len(picture) // 300)
            )
        unchecked = "" if item.checked else ", not checked"
        caption = f"frame {item.frame}: {item.state.replace('_', ' ')}{unchecked}"
        scale = len(picture) / 900
        origin = round(20 * scale), round(len(picture) - 20 * scale)
        for colour, weight in (((0, 0, 0), 6), ((255, 255, 255), 2)):
            thickness = max(1, round(weight * scale))
            cv2.putText(
                picture,
                caption,
                origin,
                cv2.FONT_HERSHEY_SIMPLEX,
                scale,
                colour,
                thickness,
                cv2.LINE_AA,
            )
        add(picture, written / part.frame_rate)
        written += 1
        return {"image": f"{name}[{written - 1}]", "mask": ""}

    with ExitStack() as stack:
        yield write

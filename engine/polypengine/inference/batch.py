"""Segments a whole recording into a folder of masks."""

import csv
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from polypengine.files import atomic_write, spreadsheet_text
from polypengine.inference.modes import Mode, open_stream
from polypengine.inference.prediction import ALARM_SHARE, Prediction
from polypengine.inference.segmenter import Segmenter
from polypengine.masks.drawing import draw_heatmap, draw_mask
from polypengine.masks.files import PROBABILITY_FOLDER, probability_levels, write_mask
from polypengine.media.field_of_view import Box
from polypengine.media.images import write_png
from polypengine.media.recording import Recording
from polypengine.names import readable_name
from polypengine.progress import OnProgress, Progress, ignore_progress

_Result = TypeVar("_Result")
TABLE = "frames.csv"
_WRITER_THREADS = 4
_MASKS_IN_FLIGHT = 64


@dataclass(frozen=True)
class SegmentedRecording:
    """How many frames were segmented, and how many of them count as detections."""

    frames: int
    frames_with_polyp: int


def segment_recording(
    recording: Recording,
    segmenter: Segmenter,
    out: Path,
    *,
    field: Box | None,
    cutoff: float,
    overlay: bool = False,
    probabilities: bool = False,
    mode: Mode = "standard",
    on_prediction: Callable[[int, Prediction], None] | None = None,
    on_progress: OnProgress = ignore_progress,
) -> SegmentedRecording:
    """Write ``masks/`` and what else is asked for; then ``frames.csv``, which marks it finished.

    Decoding, the model and writing overlap.
    """
    (out / "masks").mkdir(parents=True)
    if probabilities:
        (out / PROBABILITY_FOLDER).mkdir()
    with_polyp = 0
    with ExitStack() as stack:
        scratch = stack.enter_context(atomic_write(out / TABLE))
        table = csv.writer(stack.enter_context(scratch.open("w", encoding="utf-8", newline="")))
        table.writerow(
            ["frame", "name", "seconds", "score", "polyp", "mask_pixels", "interpolated"]
        )
        add_to_video = None
        if overlay:
            from polypengine.media.writer import video_writer

            writer = video_writer(out / "overlay.mp4", recording.size, recording.frame_rate)
            add_to_video = stack.enter_context(writer)
        reader = stack.enter_context(recording.reader())
        stream = open_stream(mode, segmenter, reader.read, len(reader), field, reader.size)
        predictions = stack.enter_context(closing(stream.predictions(len(reader))))
        pool = stack.enter_context(ThreadPoolExecutor(_WRITER_THREADS, thread_name_prefix="writer"))

        def write(index: int, prediction: Prediction) -> tuple[int, Prediction, int]:
            mask, file = prediction.mask(cutoff), f"{recording.frame_name(index)}.png"
            write_mask(out / "masks" / file, mask)
            if probabilities:
                levels = probability_levels(prediction.probabilities())
                write_png(out / PROBABILITY_FOLDER / file, levels)
            return index, prediction, int(np.count_nonzero(mask))

        for index, prediction, pixels in _in_order(
            pool.submit(write, *numbered) for numbered in enumerate(predictions)
        ):
            found = int(pixels > ALARM_SHARE * prediction.field.width * prediction.field.height)
            with_polyp += found
            name, seconds = (
                spreadsheet_text(readable_name(recording.frame_name(index))),
                recording.times[index],
            )
            figures = f"{seconds:.3f}", f"{prediction.score:.4f}", found, pixels
            table.writerow([index, name, *figures, int(prediction.interpolated)])
            if add_to_video is not None:
                picture = recording.read(index)
                if heatmaps := prediction.heatmaps():
                    heat = heatmaps.of_kind("mixture", segmenter.header.settings.mutual_weight)
                    draw_heatmap(picture, heat, prediction.field)
                draw_mask(picture, prediction.mask(cutoff), outline=max(2, len(picture) // 300))
                add_to_video(picture, seconds)
            if on_prediction is not None:
                on_prediction(index, prediction)
            on_progress(Progress(out.name, index + 1, len(recording)))
    return SegmentedRecording(len(recording), with_polyp)


def _in_order(futures: Iterable[Future[_Result]]) -> Iterator[_Result]:
    """The futures' results in order, with at most `_MASKS_IN_FLIGHT` started ahead."""
    waiting: deque[Future[_Result]] = deque()
    for future in futures:
        waiting.append(future)
        while waiting and (waiting[0].done() or len(waiting) > _MASKS_IN_FLIGHT):
            yield waiting.popleft().result()
    yield from (future.result() for future in waiting)

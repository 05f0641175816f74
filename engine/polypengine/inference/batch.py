"""Segments a whole recording into a folder of masks."""

import csv
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from polypengine.files import spreadsheet_text, written_aside
from polypengine.inference.prediction import ALARM_SHARE
from polypengine.inference.segmenter import Segmenter
from polypengine.inference.stream import FrameStream
from polypengine.masks.drawing import draw_heatmap, draw_mask
from polypengine.masks.files import write_mask
from polypengine.media.field_of_view import Box
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress


@dataclass(frozen=True)
class Segmented:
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
    on_progress: OnProgress = ignore_progress,
) -> Segmented:
    """Write ``masks/`` and any ``overlay.mp4``; then ``frames.csv``, which marks it finished."""
    (out / "masks").mkdir(parents=True)
    stream = FrameStream(segmenter, recording.read, field, recording.size)
    with_polyp = 0
    with ExitStack() as stack:
        scratch = stack.enter_context(written_aside(out / "frames.csv"))
        table = csv.writer(stack.enter_context(scratch.open("w", encoding="utf-8", newline="")))
        table.writerow(["frame", "name", "seconds", "score", "polyp", "mask_pixels"])
        add_to_video = None
        if overlay:
            from polypengine.media.writer import video_writer

            writer = video_writer(out / "overlay.mp4", recording.size, recording.frame_rate)
            add_to_video = stack.enter_context(writer)
        for index, seconds in enumerate(recording.times):
            prediction = stream.analyse(index).prediction
            mask, name = prediction.mask(cutoff), recording.frame_name(index)
            write_mask(out / "masks" / f"{name}.png", mask)
            pixels = int(mask.sum())
            found = int(pixels > ALARM_SHARE * prediction.field.width * prediction.field.height)
            with_polyp += found
            score = f"{prediction.score:.4f}"
            table.writerow([index, spreadsheet_text(name), f"{seconds:.3f}", score, found, pixels])
            if add_to_video is not None:
                picture = recording.read(index)
                if heatmaps := prediction.heatmaps():
                    heat = heatmaps.of_kind("mixture", segmenter.header.settings.mutual_weight)
                    draw_heatmap(picture, heat, prediction.field)
                draw_mask(picture, mask, outline=max(2, len(picture) // 300))
                add_to_video(picture, seconds)
            on_progress(Progress(out.name, index + 1, len(recording)))
    return Segmented(len(recording), with_polyp)

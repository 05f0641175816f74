"""Exports a project: all of it appears at the end, or none of it."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from polypengine import manifest
from polypengine.errors import InputError, describe
from polypengine.files import require_unused_folder
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.formats import coco, hdf5, overlay_video, pictures, yolo
from polypstudio.exchange.items import Predictions, Writer, chosen_frames, describe_part, items
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.tables import tables
from polypstudio.project import links
from polypstudio.project.opening import open_project_recording
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project


@dataclass(frozen=True)
class Exported:
    recordings: int
    frames: int


def count_frames(project: Project, options: ExportOptions) -> dict[RecordingRow, int]:
    """The recordings that have something to export, and how many frames each."""
    rows = [
        r
        for r in project.recordings()
        if options.recordings is None or r.uuid in options.recordings
    ]
    counts = {row: len(chosen_frames(project, row, options)) for row in rows}
    return {row: count for row, count in counts.items() if count}


def export(
    live: Project,
    out: Path,
    options: ExportOptions,
    predictions: Predictions | None = None,
    on_progress: OnProgress = ignore_progress,
) -> Exported:
    """``predictions`` is needed only for ``options.predicted``."""
    require_unused_folder(out)
    with live.snapshot() as project:
        counts = count_frames(project, options)
        if not counts:
            raise InputError(
                live.path, "no frame has been checked yet, so there is nothing to export"
            )
        paths = {row: links.locate(links.link(project, row), on_progress) for row in counts}
        if options.deidentify:  # the order of real names would give them away
            paths = dict(sorted(paths.items(), key=lambda pair: pair[0].uuid))
        done, total = 0, sum(counts.values())
        with _staged(out) as root, tables(root, options) as table, _writer(root, options) as write:
            for row, path in paths.items():
                with open_project_recording(project, row, on_progress, known=path)[1] as recording:
                    part = describe_part(project, row, recording, options.deidentify)
                    table.add_recording(project, row, part)
                    with closing(
                        items(project, row, recording, part, options, predictions)
                    ) as frames:
                        for item in frames:
                            table.add_frame(item, write(item))
                            done += 1
                            on_progress(Progress("Exporting", done, total))
    return Exported(len(counts), total)


def _writer(root: Path, options: ExportOptions) -> AbstractContextManager[Writer]:
    if options.format == "png":
        return pictures.png_writer(root, options.lesion_values)
    return {
        "coco": coco.coco_writer,
        "yolo": yolo.yolo_writer,
        "sunseg": pictures.sun_seg_writer,
        "hdf5": hdf5.hdf5_writer,
        "video": overlay_video.overlay_writer,
    }[options.format](root)


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A folder that says it is unfinished, even after a kill. The manifest moves last."""
    existed, stage = out.exists(), out / manifest.UNFINISHED
    stage.mkdir(parents=True)
    try:
        yield stage
        for path in sorted(stage.iterdir(), key=lambda path: path.name == manifest.NAME):
            path.rename(out / path.name)
    except OSError as error:
        raise InputError(out, f"the export failed: {error.strerror or describe(error)}") from error
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                out.rmdir()  # only if nothing arrived

"""Exports a project: all of it appears at the end, or none of it."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from polypengine.errors import InputError
from polypengine.files import require_unused_folder
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange import cropping
from polypstudio.exchange.blanking import Blanker, RecordingSearch, search_recording
from polypstudio.exchange.blanking_summary import (
    BlankedRecording,
    typed_values,
)
from polypstudio.exchange.counts import ExportCounts, count_splits
from polypstudio.exchange.data_card import CARD, DataCard
from polypstudio.exchange.items import (
    Item,
    Predictions,
    Writer,
    chosen_frames,
    describe_part,
    items,
)
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.sharing import typed_values_warning
from polypstudio.exchange.staging import staged
from polypstudio.exchange.tables import tables
from polypstudio.exchange.writers import coco, hdf5, overlay_video, pictures, yolo
from polypstudio.formatting import counted
from polypstudio.project import links
from polypstudio.project.opening import open_project_recording
from polypstudio.project.procedures import patients_in_two_splits, split_warning
from polypstudio.project.rows import RecordingRow
from polypstudio.project.store import Project


@dataclass(frozen=True)
class Exported:
    """How much an export wrote, and what de-identifying it did."""

    recordings: int
    frames: int
    counts: ExportCounts
    out_of_body_left_out: int = 0
    blanked: list[BlankedRecording] = field(default_factory=list)
    typed_values: list[str] = field(default_factory=list)
    frames_with_cut_mask: int = 0
    training_warnings: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        """What the user should know before sharing it or training on it."""
        lines = [line for recording in self.blanked for line in recording.warnings()]
        if self.frames_with_cut_mask:
            frames = counted(self.frames_with_cut_mask, "frame")
            lines.append(f"Cropping cut off part of a mask in {frames}.")
        if self.out_of_body_left_out:
            lines.append(f"Left out {counted(self.out_of_body_left_out, 'out-of-body frame')}.")
        lines += filter(None, [typed_values_warning(self.typed_values)])
        return lines + self.training_warnings


def count_frames(project: Project, options: ExportOptions) -> dict[RecordingRow, int]:
    """The recordings that have something to export, and how many frames each."""
    rows = [
        r
        for r in project.recordings()
        if options.recordings is None or r.uuid in options.recordings
    ]
    counts = {row: len(chosen_frames(project, row, options)) for row in rows}
    return {row: count for row, count in counts.items() if count}


def split_problem(project: Project, exported: Iterable[RecordingRow]) -> str:
    """Names the exported patients who are in two splits. It is for the user, and not the export."""
    patients = {row.patient.casefold() for row in exported}
    rows = (row for row in project.recordings() if row.patient.casefold() in patients)
    return split_warning(patients_in_two_splits(rows))


def count_out_of_body(project: Project, options: ExportOptions) -> int:
    """How many frames are left out only because they are marked as out of body."""
    if options.out_of_body or not options.deidentify:
        return 0
    with_them = count_frames(project, replace(options, out_of_body=True))
    return sum(with_them.values()) - sum(count_frames(project, options).values())


def count_export(project: Project, options: ExportOptions) -> ExportCounts:
    rows = count_frames(project, options)
    frames = {row.uuid: chosen_frames(project, row, options) for row in rows}
    return count_splits(project, frames, options)


def export(
    live: Project,
    out: Path,
    options: ExportOptions,
    predictions: Predictions | None = None,
    on_progress: OnProgress = ignore_progress,
    searches: Mapping[str, RecordingSearch] | None = None,
) -> Exported:
    """``predictions`` is needed only for ``options.predicted``.

    ``searches`` holds, by UUID, the searches for lettering that a preview has already made.
    """
    require_unused_folder(out)
    with live.snapshot() as project:
        frame_counts, left_out = count_frames(project, options), count_out_of_body(project, options)
        if not frame_counts:
            cause = "no frame has been checked yet"
            if left_out:
                cause = "every frame is marked as out of body, and de-identifying leaves those out"
            raise InputError(live.path, f"{cause}, so there is nothing to export")
        paths = {row: links.locate(links.link(project, row), on_progress) for row in frame_counts}
        if options.deidentify:  # the order of real names would give them away
            paths = dict(sorted(paths.items(), key=lambda pair: pair[0].uuid))
        counts = count_export(project, options)
        card, blanked = DataCard(options, counts), list[BlankedRecording]()
        done, total, cut_masks = 0, sum(frame_counts.values()), 0
        with (
            staged(out, "the export") as root,
            tables(project, root, options) as table,
            _writer(root, options, [*counts.classes]) as write,
        ):
            for stored, path in paths.items():
                row, recording = open_project_recording(project, stored, on_progress, known=path)
                part = describe_part(project, row, recording, options)
                table.add_recording(row, part)
                source = items(project, row, recording, part, options, predictions)
                with recording, closing(source):
                    blanker = None
                    if options.deidentify:
                        search = (searches or {}).get(row.uuid)
                        search = search or search_recording(row, recording, on_progress)
                        more = options.hidden_areas
                        blanker = Blanker(row, recording, search, frame_counts[stored], more)
                        blanked.append(BlankedRecording(row.name, part.name))
                    for whole in source:
                        item = _blanked(whole, blanker, blanked[-1]) if blanker else whole
                        if options.crop:
                            item = cropping.cropped(
                                item, cropping.field_of_view(row, whole.picture)
                            )
                            cut_masks += item.mask_pixels < whole.mask_pixels
                        table.add_frame(item, write(item))
                        card.add(item)
                        done += 1
                        on_progress(Progress("Exporting", done, total))
            (root / CARD).write_text(card.text(blanked, left_out, cut_masks), encoding="utf-8")
        typed = typed_values(project, frame_counts) if options.deidentify else []
        notes = [*counts.warnings(options), *filter(None, [split_problem(project, frame_counts)])]
    return Exported(len(frame_counts), total, counts, left_out, blanked, typed, cut_masks, notes)


def _blanked(item: Item, blanker: Blanker, summary: BlankedRecording) -> Item:
    blanking = blanker(item.frame, item.picture)
    summary.add(item.frame, blanking, item.masks.values())
    return replace(item, picture=blanking.apply(item.picture))


def _writer(
    root: Path, options: ExportOptions, classes: list[str]
) -> AbstractContextManager[Writer]:
    match options.format:
        case "png":
            return pictures.png_writer(root, options)
        case "coco":
            return coco.coco_writer(root, options, classes)
        case "yolo" | "yolo-boxes":
            return yolo.yolo_writer(root, options, classes)
    return {
        "sunseg": pictures.sun_seg_writer,
        "hdf5": hdf5.hdf5_writer,
        "video": overlay_video.overlay_writer,
    }[options.format](root)

"""The manifest and the two CSV tables that go with every export."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from polypengine import manifest
from polypengine.files import spreadsheet_text
from polypstudio import __version__
from polypstudio.exchange.items import PREDICTED, Item, Part
from polypstudio.exchange.options import ExportOptions
from polypstudio.project.record import LABELS
from polypstudio.project.rows import PENDING, RecordingRow
from polypstudio.project.store import Project

_FRAME_COLUMNS = ["recording", "frame", "name", "seconds", "split", "state", "origin", "reviewer"]
_FRAME_COLUMNS += ["model", "blind", "lesions", "mask_pixels", "image", "mask"]
_CROP_COLUMNS = ["crop_x", "crop_y", "crop_width", "crop_height"]
_LESION_COLUMNS = ["recording", "patient", "lesion", "uuid", "colour", "first_frame", "last_frame"]
_LESION_COLUMNS += ["frames", *LABELS]


class Tables:
    """Frames go straight to disk, so memory does not grow with the export."""

    def __init__(
        self, options: ExportOptions, record: TextIO, frames: TextIO, lesions: TextIO
    ) -> None:
        self._options, self._record = options, record
        self._frames = csv.DictWriter(frames, _FRAME_COLUMNS + _CROP_COLUMNS * options.crop)
        self._lesions = csv.DictWriter(lesions, _LESION_COLUMNS)
        self._frames.writeheader()
        self._lesions.writeheader()
        self._recordings: list[dict[str, Any]] = []
        self._separator = "\n"
        record.write(f'{{"{manifest.KEY}": {manifest.FORMAT}, "frames": [')

    def add_recording(self, project: Project, row: RecordingRow, part: Part) -> None:
        lesions, spans = [], project.spans(row.uuid)
        for lesion in part.lesions.values():
            first, last, frames = spans.get(lesion.uuid, (None, None, 0))
            entry = {"lesion": lesion.number, "uuid": lesion.uuid, "colour": lesion.colour}
            entry |= {"first_frame": first, "last_frame": last, "frames": frames}
            entry |= part.records[lesion.number]
            lesions.append(entry)
            self._lesions.writerow(
                _cells({"recording": part.name, "patient": part.patient, **entry})
            )
        about = {"name": part.name, "patient": part.patient, "split": part.split}
        source = (
            {} if self._options.deidentify else {"uuid": row.uuid, "fingerprint": row.fingerprint}
        )
        shape = {key: getattr(row, key) for key in ("frame_count", "width", "height", "decoding")}
        shape |= {
            "stills": bool(row.stills),
            "field_of_view": row.field,
            "predicted_value": part.predicted_value,
        }
        numbers = {entry["uuid"]: entry["lesion"] for entry in lesions}
        marks = [
            {
                "kind": mark.kind,
                "first": mark.first,
                "last": mark.last,
                "lesion": numbers.get(mark.lesion),
            }
            for mark in project.marks(row.uuid)
            if mark.kind != PENDING  # it says nothing of the frames
        ]
        self._recordings.append({**about, **source, **shape, "lesions": lesions, "marks": marks})

    def add_frame(self, item: Item, files: dict[str, Any]) -> None:
        entry = {"recording": item.part.name, "frame": item.frame, "name": item.name}
        entry |= {"seconds": item.seconds, "split": item.part.split}
        entry |= {
            key: getattr(item, key) for key in ("state", "origin", "reviewer", "model", "blind")
        }
        entry["lesions"] = [] if item.state == PREDICTED else list(item.masks)
        entry["mask_pixels"] = item.mask_pixels
        entry |= files
        if item.crop:
            entry |= zip(_CROP_COLUMNS, item.crop, strict=True)
        self._record.write(self._separator + json.dumps(entry))
        self._separator = ",\n"
        self._frames.writerow(_cells(entry))

    def finish(self) -> None:
        options = self._options
        rest = {
            "recordings": self._recordings,
            "format": options.format,
            "lesion_values": options.format == "png" and options.lesion_values,
            "every": options.every,
            "flat": options.flat,
            "cropped": options.crop,
            "classes_from": options.classes,
            "deidentified": options.deidentify,
            "loses": options.loses,
            "version": __version__,
        }
        self._record.write("]," + json.dumps(rest, indent=1).removeprefix("{") + "\n")


def _cells(entry: dict[str, Any]) -> dict[str, Any]:
    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return " ".join(map(str, value))
        return spreadsheet_text(value) if isinstance(value, str) else value

    return {key: cell(value) for key, value in entry.items()}


@contextmanager
def tables(root: Path, options: ExportOptions) -> Iterator[Tables]:
    with (
        (root / manifest.NAME).open("w", encoding="utf-8") as record,
        (root / "frames.csv").open("w", encoding="utf-8", newline="") as frames,
        (root / "lesions.csv").open("w", encoding="utf-8", newline="") as lesions,
    ):
        written = Tables(options, record, frames, lesions)
        yield written
        written.finish()

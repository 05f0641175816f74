"""The manifest and the three CSV tables that go with every export."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from polypengine import manifest
from polypengine.files import spreadsheet_text
from polypstudio import __version__
from polypstudio.exchange.items import PREDICTED, ExportPart, Item
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.records import sharing_for
from polypstudio.project.procedure_clock import withdrawal_seconds
from polypstudio.project.procedures import Procedure, procedure_of
from polypstudio.project.record import CUSTOM, LESION, PROCEDURE
from polypstudio.project.rows import PENDING, Origin, RecordingRow
from polypstudio.project.store import Project

_FRAME_COLUMNS = ["recording", "frame", "name", "seconds", "split", "state", "origin", "reviewer"]
_FRAME_COLUMNS += ["model", "blind", "lesions", "mask_pixels", "image", "mask"]
_FRAME_COLUMNS += ["procedure", "tags", "adjudicated", "adjudicated_lesions"]
_CROP_COLUMNS = ["crop_x", "crop_y", "crop_width", "crop_height"]
_LESION_COLUMNS = ["recording", "patient", "lesion", "uuid", "colour", "first_frame", "last_frame"]
_PROCEDURE_COLUMNS = ["procedure", "patient", "split", "recordings", "reader", "done"]


class Tables:
    """Frames go straight to disk, so memory does not grow with the export."""

    def __init__(
        self, project: Project, options: ExportOptions, record: TextIO, tables: Sequence[TextIO]
    ) -> None:
        self._project, self._options, self._record = project, options, record
        self._sharing = sharing_for(project, options.deidentify)
        keys = {scope: [one.key for one in own] for scope, own in self._sharing.fields.items()}
        columns = (
            _FRAME_COLUMNS + _CROP_COLUMNS * options.crop,
            [*_LESION_COLUMNS, "frames", *keys[LESION], "procedure"],
            [*_PROCEDURE_COLUMNS, "withdrawal_seconds", *keys[PROCEDURE]],
        )
        self._frames, self._lesions, self._procedure_table = map(csv.DictWriter, tables, columns)
        for table in (self._frames, self._lesions, self._procedure_table):
            table.writeheader()
        self._procedures: dict[str, dict[str, Any]] = {}
        self._recordings: list[dict[str, Any]] = []
        self._separator = "\n"
        record.write(f'{{"{manifest.KEY}": {manifest.FORMAT}, "frames": [')

    def add_recording(self, row: RecordingRow, part: ExportPart) -> None:
        """A lesion that spans two files has a line for each, with the same UUID."""
        project, procedure = self._project, procedure_of(self._project, row)
        if procedure.uuid not in self._procedures:
            self._add_procedure(procedure, part)
        lesions, spans = [], project.spans(row.uuid)
        whose = {"recording": part.name, "patient": part.patient, "procedure": part.procedure}
        for lesion in part.lesions.values():
            first, last, frames = spans.get(lesion.uuid, (None, None, 0))
            entry = {"lesion": lesion.number, "uuid": lesion.uuid, "colour": lesion.colour}
            entry |= {"first_frame": first, "last_frame": last, "frames": frames}
            entry |= part.records[lesion.number]
            lesions.append(entry)
            self._lesions.writerow(_cells(whose | entry))
        about: dict[str, Any] = {"name": part.name, "patient": part.patient, "split": part.split}
        place = [one.uuid for one in procedure.recordings].index(row.uuid)
        about |= {"procedure": part.procedure, "place": place}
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
                "reason": self._sharing.reason(mark.reason),
            }
            for mark in project.marks(row.uuid)
            if mark.kind != PENDING  # it says nothing of the frames
        ]
        self._recordings.append({**about, **source, **shape, "lesions": lesions, "marks": marks})

    def _add_procedure(self, procedure: Procedure, part: ExportPart) -> None:
        seconds = withdrawal_seconds(self._project, procedure.recordings[0])
        reader, done = (
            self._sharing.name("reviewer", procedure.row.reader),
            bool(procedure.row.done),
        )
        values = part.procedure, part.patient, part.split, len(procedure.recordings), reader, done
        entry: dict[str, Any] = dict(zip(_PROCEDURE_COLUMNS, values, strict=True))
        entry["withdrawal_seconds"] = seconds and round(seconds, 3)
        self._procedures[procedure.uuid] = entry | self._sharing.record(PROCEDURE, procedure.row)
        self._procedure_table.writerow(_cells(self._procedures[procedure.uuid]))

    def add_frame(self, item: Item, files: dict[str, Any]) -> None:
        entry = {"recording": item.part.name, "frame": item.frame, "name": item.name}
        entry |= {"seconds": item.seconds, "split": item.part.split}
        entry |= {
            key: getattr(item, key) for key in ("state", "origin", "reviewer", "model", "blind")
        }
        entry["lesions"] = [] if item.state == PREDICTED else list(item.masks)
        entry["mask_pixels"] = item.mask_pixels
        entry |= files | {"procedure": item.part.procedure, "tags": [*item.tags]}
        entry["adjudicated"] = item.adjudicated
        entry["adjudicated_lesions"] = [
            number for number, origin in item.mask_origins.items() if origin == Origin.ADJUDICATED
        ]
        if item.crop:
            entry |= zip(_CROP_COLUMNS, item.crop, strict=True)
        self._record.write(self._separator + json.dumps(entry))
        self._separator = ",\n"
        self._frames.writerow(_cells(entry))

    def finish(self) -> None:
        options = self._options
        rest = {
            "recordings": self._recordings,
            "procedures": [*self._procedures.values()],
            "fields": self._custom_fields(),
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

    def _custom_fields(self) -> list[dict[str, Any]]:
        """A list's values may be names, so a de-identified export leaves them out."""
        return [
            {"scope": scope, "name": one.label, "kind": one.kind, "names": one.names}
            | {"choices": [] if self._options.deidentify else one.choices}
            for scope, own in self._sharing.fields.items()
            for one in own
            if one.key.startswith(CUSTOM)
        ]


def _cells(entry: dict[str, Any]) -> dict[str, Any]:
    def cell(value: Any) -> Any:
        if isinstance(value, list):
            return " ".join(map(str, value))
        return spreadsheet_text(value) if isinstance(value, str) else value

    return {key: cell(value) for key, value in entry.items()}


@contextmanager
def tables(project: Project, root: Path, options: ExportOptions) -> Iterator[Tables]:
    with (
        (root / manifest.NAME).open("w", encoding="utf-8") as record,
        (root / "frames.csv").open("w", encoding="utf-8", newline="") as frames,
        (root / "lesions.csv").open("w", encoding="utf-8", newline="") as lesions,
        (root / "procedures.csv").open("w", encoding="utf-8", newline="") as procedures,
    ):
        written = Tables(project, options, record, (frames, lesions, procedures))
        yield written
        written.finish()

"""A lesion's record as it leaves in an export, and the classes that one of its fields makes."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from polypengine.errors import UserError
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.sharing import Sharing
from polypstudio.project.record import LESION, LIST
from polypstudio.project.store import Project

Record: TypeAlias = dict[str, Any]

POLYP = "polyp"
"""The only class, unless the classes come from a field."""
UNCLASSIFIED = "unclassified"
"""The class of a lesion whose field is empty, and of the model's masks."""


def sharing_for(project: Project, deidentify: bool) -> Sharing:
    """The one source of the tables' values, COCO's attributes and the classes."""
    return Sharing(project, deidentify, keep_typed=True)


def class_fields(project: Project) -> dict[str, str]:
    """The keys of a lesion's record that can give classes, which are its lists, with labels."""
    return {one.key: one.label for one in project.fields(LESION) if one.kind == LIST}


def class_field(project: Project, typed: str) -> str:
    """The field that a user means by its key or its label."""
    fields = class_fields(project)
    for field, label in fields.items():
        if typed.strip().casefold() in (field.casefold(), label.casefold()):
            return field
    raise UserError(f"classes cannot come from {typed!r}; choose from {', '.join(fields)}")


def class_of(record: Record, options: ExportOptions) -> str:
    return str(record.get(options.classes) or UNCLASSIFIED) if options.classes else POLYP


def ordered_classes(project: Project, used: Iterable[str], options: ExportOptions) -> list[str]:
    """In the order of the field's list, with the unclassified last. There is at least one."""
    if not options.classes:
        return [POLYP]
    (field,) = (one for one in project.fields(LESION) if one.key == options.classes)
    places = {value: place for place, value in enumerate(field.values)}
    return sorted(
        {*used} or {UNCLASSIFIED},
        key=lambda name: (name == UNCLASSIFIED, places.get(name, len(places)), name),
    )

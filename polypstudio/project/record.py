"""The fields of a lesion's and a procedure's record, and the lists that a project starts with."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, cast

Value: TypeAlias = str | float | None

LESION, PROCEDURE = "lesion", "procedure"
"""What a field can belong to."""
TEXT, NUMBER, LIST = "text", "number", "list"
CUSTOM = "custom_"
"""The key of a project's own field is this and its name. Exports use keys as column names."""

LABELS = {
    "segment": "Segment",
    "size_mm": "Size (mm)",
    "paris": "Paris",
    "nice": "NICE",
    "jnet": "JNET",
    "histology": "Histology",
    "dysplasia": "Dysplasia",
    "removal": "Removal",
    "note": "Note",
}

CHOICES = {
    field: tuple(values.split(", "))
    for field, values in {
        "segment": "terminal ileum, ileocaecal valve, caecum, ascending, hepatic flexure, "
        "transverse, splenic flexure, descending, sigmoid, rectum, anastomosis",
        "paris": "0-Ip, 0-Isp, 0-Is, 0-IIa, 0-IIb, 0-IIc, 0-IIa+IIc, 0-IIc+IIa, 0-IIa+Is, 0-III",
        "nice": "1, 2, 3",
        "jnet": "1, 2A, 2B, 3",
        "histology": "tubular adenoma, tubulovillous adenoma, villous adenoma, hyperplastic, "
        "sessile serrated lesion, traditional serrated adenoma, adenocarcinoma, inflammatory, "
        "normal mucosa, other, pending, not retrieved",
        "dysplasia": "none, low grade, high grade",
        "removal": "none, biopsy, cold forceps, cold snare, hot snare, EMR, ESD",
    }.items()
}

REJECTION_REASONS = (
    "fold",
    "stool",
    "bubble",
    "reflection",
    "instrument",
    "ileocaecal valve",
    "suction mark",
    "resection site",
    "normal mucosa",
    "other",
)

MAX_SIZE_MM = 300
SIZE_CLASSES = "up to 5 mm", "over 5 and under 10 mm", "10 mm or more"

SAME_LESION_SECONDS = 20.0
"""After this long without a mask, what comes next is taken to be another lesion."""

COLOURS = ("#bbdd00", "#7722dd", "#3377bb", "#dd1199", "#aa55ff")
"""The lesions' colours, which repeat after the fifth.

They differ from mucosa, glare, the model's cyan and the states' colours, for colour-blind readers
too.
"""


def size_class(millimetres: float) -> str:
    return SIZE_CLASSES[(millimetres > 5) + (millimetres >= 10)]


def colour_of(number: int) -> str:
    return COLOURS[(number - 1) % len(COLOURS)]


def rgb_of(colour: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(colour[1:])
    return red, green, blue


@dataclass(frozen=True)
class Field:
    """One field of a record, built in or the project's own."""

    key: str
    label: str
    kind: str
    choices: tuple[str, ...] = ()
    """The values that the program or the protocol lists."""
    typed: tuple[str, ...] = ()
    """The values that users have added since, by typing them."""
    names: bool = False
    """Whether the values are people's names."""

    @property
    def values(self) -> list[str]:
        return [*self.choices, *self.typed]


def _lesion_field(key: str) -> Field:
    kind = LIST if key in CHOICES else NUMBER if key == "size_mm" else TEXT
    return Field(key, LABELS[key], kind, CHOICES.get(key, ()))


BUILT_IN = {
    LESION: (*map(_lesion_field, LABELS), Field("jar", "Specimen jar", TEXT)),
    PROCEDURE: (Field("boston", "Boston score", NUMBER), Field("note", "Note", TEXT)),
}


def value_text(value: Value) -> str:
    """A field's value as a form or a table shows it."""
    return "" if value is None else value if isinstance(value, str) else f"{value:.12g}"


class Record:
    """Reads and replaces a row's fields by key, whether they are built in or custom."""

    __slots__ = ()
    custom: str
    """JSON: the values of the project's own fields, by name."""

    def value(self, key: str) -> Value:
        """None where a custom field is empty."""
        is_custom, name = key.startswith(CUSTOM), key.removeprefix(CUSTOM)
        return cast(Value, json.loads(self.custom).get(name) if is_custom else getattr(self, key))

    def text(self, key: str) -> str:
        return value_text(self.value(key))

    def with_value(self, key: str, value: Value) -> Self:
        changes: dict[str, Any] = {key: value}
        if key.startswith(CUSTOM):
            values = json.loads(self.custom) | {key.removeprefix(CUSTOM): value}
            kept = {name: one for name, one in values.items() if one not in (None, "")}
            changes = {"custom": json.dumps(kept, sort_keys=True, ensure_ascii=False)}
        return replace(self, **changes)  # type: ignore[type-var]

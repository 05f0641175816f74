"""What a project holds, one frozen dataclass for each table, and a `Change` to those rows."""

import json
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeAlias

from polypengine.masks.packing import PackedMask
from polypengine.media.field_of_view import Box
from polypstudio.project.reading_rows import ReadingRow
from polypstudio.project.record import CUSTOM, Field, Record, rgb_of

_LARGE_CHANGE_ROWS = 2000


class State(StrEnum):
    """What is known of a frame. The values are stored in projects and written in exports."""

    UNREVIEWED = "unreviewed"
    """Never stored: a frame with no row has this state."""
    APPROVED = "approved"
    CORRECTED = "corrected"
    PROPAGATED = "propagated"
    NO_POLYP = "no_polyp"
    UNUSABLE = "unusable"

    @property
    def checked(self) -> bool:
        """Whether a person has given the frame its label."""
        return self not in (State.UNREVIEWED, State.PROPAGATED)

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()


CHECKED = tuple(state for state in State if state.checked)
STATE_CODES = {state: code for code, state in enumerate(State)}
"""A small number for each state, for arrays in memory. The numbers are never stored."""


class Origin(StrEnum):
    """How a frame or a mask came by its label."""

    DRAWN = "drawn"
    CORRECTED = "corrected"
    APPROVED_SINGLY = "approved_singly"
    APPROVED_IN_BULK = "approved_in_bulk"
    APPROVED_ON_SHEET = "approved_on_sheet"
    IMPORTED = "imported"
    PROPAGATED = "propagated"
    ADJUDICATED = "adjudicated"


SPLITS = ("train", "validation", "test")

ACCEPTED, REJECTED = "accepted", "rejected"
"""Verdicts on the model's findings."""
PENDING = "pending"
"""A finding whose ends a person has set, and which still awaits its verdict."""
SIGHTED = "sighted"
"""A lesion's first and last frame, as a person marked them."""
SAMPLED = "sampled"
"""A stretch in which a person saw samples, and no polyp in any of them."""
LANDMARKS = ("caecum", "exit")
TAGS = {
    "white_light": "White light",
    "narrow_band": "Narrow-band",
    "dye": "Dye",
    "instrument": "Instrument",
}
"""The kinds of mark that say how a stretch was filmed, each with its label."""


@dataclass(frozen=True, slots=True)
class RecordingRow:
    """One recording of a project: its name, what its file holds, and whose it is."""

    TABLE: ClassVar = "recordings"
    KEY: ClassVar = ("uuid",)

    uuid: str
    name: str
    fingerprint: str
    content_size: int
    frame_count: int
    width: int
    height: int
    stills: bool
    field_of_view: str | None
    """JSON: [x, y, width, height]."""
    hidden_areas: str = "[]"
    """JSON: a list of boxes that de-identification blanks."""
    patient: str = ""
    split: str = ""
    kept_areas: str = "[]"
    """JSON: a list of boxes in which the user said that what looks like lettering may stay."""
    procedure: str = ""
    """The key that a procedure's recordings share, as they do their patient and split."""
    place: int = 0
    """Its order among them."""
    decoding: int = 1
    """The version of the rules by which its file becomes frames."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "procedure", self.procedure or self.uuid)

    @property
    def field(self) -> Box | None:
        return Box(*json.loads(self.field_of_view)) if self.field_of_view else None

    @property
    def hidden(self) -> list[Box]:
        return [Box(*box) for box in json.loads(self.hidden_areas)]

    @property
    def kept(self) -> list[Box]:
        return [Box(*box) for box in json.loads(self.kept_areas)]


@dataclass(frozen=True, slots=True)
class ProcedureRow(Record):
    """What has been said of one procedure. Until then it has no row."""

    TABLE: ClassVar = "procedures"
    KEY: ClassVar = ("uuid",)

    uuid: str
    name: str = ""
    """Empty while it goes by its first recording's name."""
    reader: str = ""
    """Who is to review it."""
    done: bool = False
    boston: float | None = None
    note: str = ""
    custom: str = "{}"


@dataclass(frozen=True, slots=True)
class Lesion(Record):
    """One polyp in one procedure, with its clinical record."""

    TABLE: ClassVar = "lesions"
    KEY: ClassVar = ("uuid",)

    uuid: str
    recording: str
    """One recording of its procedure. It may have masks and marks in the others too."""
    number: int
    colour: str
    segment: str = ""
    size_mm: float | None = None
    paris: str = ""
    nice: str = ""
    jnet: str = ""
    histology: str = ""
    dysplasia: str = ""
    removal: str = ""
    note: str = ""
    jar: str = ""
    custom: str = "{}"

    @property
    def name(self) -> str:
        return f"Lesion {self.number}"

    @property
    def rgb(self) -> tuple[int, int, int]:
        return rgb_of(self.colour)


@dataclass(frozen=True, slots=True)
class FrameRow:
    """A frame that is not unreviewed: its state, and who or what gave it that state."""

    TABLE: ClassVar = "frames"
    KEY: ClassVar = ("recording", "frame")

    recording: str
    frame: int
    seconds: float
    width: int
    height: int
    state: State
    origin: Origin
    reviewer: str
    model: str
    """The fingerprint of the model whose prediction this began as, or empty."""
    blind: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "state", State(self.state))
        object.__setattr__(self, "origin", Origin(self.origin))

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height


@dataclass(frozen=True, slots=True)
class MaskRow:
    """One lesion's mask in one frame, packed."""

    TABLE: ClassVar = "masks"
    KEY: ClassVar = ("recording", "frame", "lesion")

    recording: str
    frame: int
    lesion: str
    origin: Origin
    reviewer: str
    x: int
    y: int
    width: int
    height: int
    area: int
    bits: bytes = field(repr=False)

    @property
    def packed(self) -> PackedMask:
        return PackedMask(self.x, self.y, self.width, self.height, self.area, self.bits)


@dataclass(frozen=True, slots=True)
class Term:
    """A value that this project adds to one of the lesion record's lists."""

    TABLE: ClassVar = "terms"
    KEY: ClassVar = ("field", "value")

    field: str
    value: str


@dataclass(frozen=True, slots=True)
class CustomField:
    """A field that this project's protocol adds to the record of lesions or of procedures."""

    TABLE: ClassVar = "custom_fields"
    KEY: ClassVar = ("scope", "name")

    scope: str
    name: str
    kind: str
    choices: str = "[]"
    """JSON: the values of a list."""
    place: int = 0
    names: bool = False
    """Whether the list's values are people's names."""

    @property
    def field(self) -> Field:
        choices = tuple(json.loads(self.choices))
        return Field(CUSTOM + self.name, self.name, self.kind, choices, names=bool(self.names))


@dataclass(frozen=True, slots=True)
class Mark:
    """What a person said of a stretch of time. It checks no frame and holds no mask."""

    TABLE: ClassVar = "marks"
    KEY: ClassVar = ("uuid",)

    uuid: str
    recording: str
    kind: str
    """A verdict, `SIGHTED`, `SAMPLED`, one of `LANDMARKS` or `TAGS`, or a kind of poor frame."""
    first: int
    last: int
    best: int
    """The frame that stands for it."""
    lesion: str | None
    reviewer: str
    reason: str = ""
    """Why a finding was rejected, if the reviewer said."""

    @property
    def frames(self) -> slice:
        return slice(self.first, self.last + 1)


Row: TypeAlias = (
    RecordingRow
    | ProcedureRow
    | Lesion
    | FrameRow
    | MaskRow
    | Term
    | CustomField
    | Mark
    | ReadingRow
)


class RowChange(NamedTuple):
    """One row before and after; None where it does not exist."""

    before: Row | None
    after: Row | None


@dataclass(frozen=True)
class Change:
    """One edit: one transaction, one undo step and one audit row."""

    tool: str
    """What the audit table and the Undo entry call it. No logic may depend on this text."""
    row_changes: tuple[RowChange, ...]
    recording: str | None = None
    frame: int | None = None
    """Where the user is taken to see it undone."""

    @property
    def is_large(self) -> bool:
        """Whether saving it takes long enough to be felt."""
        return len(self.row_changes) > _LARGE_CHANGE_ROWS

    @cached_property
    def kinds(self) -> frozenset[type]:
        """The kinds of row that it touches."""
        return frozenset(type(before or after) for before, after in self.row_changes)

    def inverse(self) -> "Change":
        row_changes = tuple(RowChange(after, before) for before, after in self.row_changes)
        return Change(f"undo {self.tool}", row_changes, self.recording, self.frame)

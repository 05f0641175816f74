"""The rows that hold two readings of the same recordings, and the decisions between them."""

from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from polypengine.masks.packing import PackedMask

FIRST, SECOND = 1, 2


@dataclass(frozen=True, slots=True)
class Assignment:
    """In a reading copy that is limited to some frames: a run of those frames."""

    TABLE: ClassVar = "assignments"
    KEY: ClassVar = ("recording", "first")

    recording: str
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class ReadRecording:
    """One reading of one recording. Its labels and values are never edited."""

    TABLE: ClassVar = "readings"
    KEY: ClassVar = ("recording", "reading")

    reading: int
    """`FIRST` or `SECOND`."""
    recording: str
    readers: str
    """JSON: their names."""
    limited: bool
    """Whether the reader was given only some of the frames."""
    record: str
    """JSON: the procedure's record, by field."""


@dataclass(frozen=True, slots=True)
class ReadLesion:
    """A lesion as one reading has it. One that spans two recordings has a row for each."""

    TABLE: ClassVar = "reading_lesions"
    KEY: ClassVar = ("recording", "reading", "lesion")

    reading: int
    recording: str
    lesion: str
    number: int
    record: str
    """JSON: by field."""
    passages: str
    """JSON: the first and last frame of each stretch in which the reader marked it."""


@dataclass(frozen=True, slots=True)
class ReadFrame:
    """A frame that one reading checked."""

    TABLE: ClassVar = "reading_frames"
    KEY: ClassVar = ("recording", "reading", "frame")

    reading: int
    recording: str
    frame: int
    seconds: float
    width: int
    height: int
    state: str
    origin: str
    reviewer: str
    model: str
    blind: bool


@dataclass(frozen=True, slots=True)
class ReadMask:
    """One lesion's checked mask in one reading."""

    TABLE: ClassVar = "reading_masks"
    KEY: ClassVar = ("recording", "reading", "frame", "lesion")

    reading: int
    recording: str
    frame: int
    lesion: str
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
class Decision:
    """How an adjudicator settled one disagreement."""

    TABLE: ClassVar = "decisions"
    KEY: ClassVar = ("recording", "subject")

    recording: str
    subject: str
    """Names the frame, the lesion or the field that the readings disagree on."""
    choice: str
    reviewer: str


ReadingRow: TypeAlias = Assignment | ReadRecording | ReadLesion | ReadFrame | ReadMask | Decision

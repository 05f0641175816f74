"""What an export is asked for, and what each format loses."""

from dataclasses import dataclass
from typing import NamedTuple

from polypengine.media.field_of_view import Box


class Format(NamedTuple):
    """An export format, as the user sees it."""

    title: str
    loses: str
    """What does not survive, in a sentence for the user; empty if nothing."""


FORMATS = {
    "png": Format("PNG images and masks", ""),
    "coco": Format("COCO", ""),
    "yolo": Format(
        "YOLO segmentation",
        "YOLO has no holes, so they are filled, and each piece of a lesion is its own object.",
    ),
    "sunseg": Format(
        "SUN-SEG layout",
        "The images are JPEG, and the masks, though exact, do not tell lesions apart.",
    ),
    "hdf5": Format("HDF5", ""),
    "video": Format(
        "Overlay video",
        "The video is for viewing: it plays the exported frames in a row, and holds no masks.",
    ),
}


@dataclass(frozen=True)
class ExportOptions:
    """Which frames an export takes, its format, and what de-identification hides."""

    format: str = "png"
    lesion_values: bool = False
    """PNG masks hold each lesion's number, rather than 255 for all."""
    propagated: bool = False
    predicted: bool = False
    every: int = 1
    deidentify: bool = False
    hidden_areas: tuple[Box, ...] = ()
    """Blanked in every recording by de-identification, besides each one's own."""
    recordings: tuple[str, ...] | None = None
    """UUIDs; None for all."""
    skip_poor: bool = False
    """Leave out the stretches that are marked blurred, dark, frozen or out of body."""
    out_of_body: bool = False
    """Keep the frames marked as out of body when de-identifying, though they can show faces."""

    @property
    def loses(self) -> str:
        if self.format == "png" and not self.lesion_values:
            return "Binary masks do not tell lesions apart."
        return FORMATS[self.format].loses

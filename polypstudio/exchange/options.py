"""What an export is asked for, and what each format loses."""

from dataclasses import dataclass
from typing import NamedTuple

from polypengine.media.field_of_view import Box


class ExportFormat(NamedTuple):
    """An export format, as the user sees it."""

    title: str
    loses: str
    """What does not survive, in a sentence for the user; empty if nothing."""


FORMATS = {
    "png": ExportFormat("PNG images and masks", ""),
    "coco": ExportFormat("COCO", ""),
    "yolo": ExportFormat(
        "YOLO segmentation",
        "YOLO has no holes, so they are filled, and each piece of a lesion is its own object.",
    ),
    "yolo-boxes": ExportFormat("YOLO boxes", "Each lesion is one box, and the masks are left out."),
    "sunseg": ExportFormat(
        "SUN-SEG layout",
        "The images are JPEG, and the masks, though exact, do not tell lesions apart.",
    ),
    "hdf5": ExportFormat("HDF5", ""),
    "video": ExportFormat(
        "Overlay video",
        "The video is for viewing: it plays the exported frames in a row, and holds no masks.",
    ),
}
YOLO_FORMATS = ("yolo", "yolo-boxes")
CLASS_FORMATS = ("coco", *YOLO_FORMATS)
"""The formats that give each object a class."""
FLAT_FORMATS = ("png", *CLASS_FORMATS)
"""The formats that can do without a folder or a group for each recording."""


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
    flat: bool = False
    """Recordings share one folder, in which each file's name starts with its recording's."""
    crop: bool = False
    """Cut the pictures and masks to the field of view."""
    rejected: bool = False
    """Add the unreviewed frames of rejected findings, with no mask, as hard negatives."""
    classes: str = ""
    """The field of the lesion record that gives the classes; empty for the one class "polyp"."""
    cutoff: float | None = None
    """The cut-off at which the caller makes the predicted masks, for the data card."""

    @property
    def loses(self) -> str:
        if self.format == "png" and not self.lesion_values:
            return "Binary masks do not tell lesions apart."
        return FORMATS[self.format].loses

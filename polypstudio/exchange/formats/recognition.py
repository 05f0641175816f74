"""The annotation formats that are read, and the names of some that are not."""

import re
from pathlib import Path

from polypengine.errors import InputError
from polypstudio.exchange.formats import (
    boxes,
    class_masks,
    coco,
    cvat,
    label_studio,
    labelme,
    via,
    voc,
    yolo,
)
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Format

FORMATS = (
    coco.FORMAT,
    class_masks.FORMAT,
    labelme.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    via.FORMAT,
    yolo.FORMAT,
    voc.FORMAT,
    boxes.KVASIR,
    boxes.TABLE,
    boxes.LIST,
)
READ = (
    "PolypStudio reads mask images, COCO, labelme, X-AnyLabeling, CVAT XML, YOLO, Pascal VOC, VIA, "
    "Label Studio's JSON, the box files of Kvasir-SEG and LDPolypVideo, and its own exports"
)
_BY_SUFFIX = {".nii": "NIfTI", ".nrrd": "NRRD", ".npy": "NumPy", ".npz": "NumPy", ".mat": "MATLAB"}
_ARCHIVES = (".rar", ".7z", ".tar", ".tgz")
SUFFIXES = frozenset({*(suffix for one in FORMATS for suffix in one.suffixes), *_BY_SUFFIX})


def format_of(file: Document) -> Format | None:
    """Raises `InputError` for JSON that cannot be parsed."""
    suffix = file.path.suffix.lower()
    return next((one for one in FORMATS if suffix in one.suffixes and one.recognises(file)), None)


def unread_format(file: Document) -> str | None:
    suffix = Path(file.path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".json":
        keys, inner = file.keys, file.inner_keys
        known = {
            "COCO results": file.is_list and "image_id" in inner,
            "CreateML": file.is_list and {"image", "annotations"} <= inner,
            "Datumaro": {"items", "categories"} <= keys,
            "Supervisely": {"objects", "size"} <= keys,
            "CVAT backup": file.is_list and {"shapes", "tracks"} <= inner,
        }
        return next((name for name, fits in known.items() if fits), None)
    if suffix == ".csv" and re.match(r"# Exported using VGG", file.start):
        return "VIA 3 CSV"
    return _BY_SUFFIX.get(suffix)


def refusal(file: Document) -> InputError:
    path = file.path
    if Path(path.name.lower().removesuffix(".gz")).suffix in _ARCHIVES:
        return InputError(path, f"only zip archives are opened, so unpack this one first. {READ}")
    name = unread_format(file)
    cause = f"the {name} format is not read" if name else "no masks are known in this kind of file"
    return InputError(path, f"{cause}. {READ}")

"""Names the annotation format of a file, so that one that is not read is refused by its name."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from polypengine.errors import InputError
from polypengine.manifest import read_json

READ = "PolypStudio reads mask images, COCO files and its own exports"
COCO = "COCO"

_BY_SUFFIX = {".nii": "NIfTI", ".nrrd": "NRRD", ".npy": "NumPy", ".npz": "NumPy", ".mat": "MATLAB"}
SUFFIXES = (".json", ".xml", ".txt", ".csv", *_BY_SUFFIX)
_NUMBER = r"[ \t,]+-?[0-9.]+(e-?[0-9]+)?"
_BY_TEXT = {
    "CVAT XML": r"(?s).*?<annotations[\s>]",
    "Pascal VOC XML": r"(?s).*?<annotation[\s>]",
    "VGG Image Annotator (VIA)": r".*region_shape_attributes",
    "YOLO": r"\s*[0-9]+([ \t]+(0?\.[0-9]+|[01]\.?0*|[0-9.]+e-[0-9]+)){4}(\s|$)",
    "box list": rf"(?i)\s*([0-9]+\s+)?[^\s,]+({_NUMBER}){{3}}|.*xmin",
}


def refusal(path: Path, name: str | None) -> InputError:
    if path.suffix.lower() == ".zip":
        return InputError(path, f"this is an archive; unpack it first. {READ}")
    cause = f"the {name} format is not read" if name else "no masks are known in this kind of file"
    return InputError(path, f"{cause}. {READ}")


def format_of(path: Path) -> str | None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".json":
        with suppress(InputError):
            return json_format(read_json(path))
        # A damaged or oversized file is read again, so that its own error is shown.
        return COCO if re.search("coco|instances|annotations", path.name.lower()) else None
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = file.read(2000)
    return next((name for name, pattern in _BY_TEXT.items() if re.match(pattern, start)), None)


def json_format(content: Any) -> str | None:
    top = _keys(content)
    values = content.values() if isinstance(content, dict) else content
    first = _keys(next(iter(values), None)) if isinstance(content, dict | list) else set()
    if {"images", "annotations"} <= top:
        return COCO
    if "shapes" in top:
        return "labelme"
    if "regions" in first or top & {"_via_img_metadata", "_via_settings"}:
        return "VGG Image Annotator (VIA)"
    if "data" in top | first and (top | first) & {"annotations", "completions", "predictions"}:
        return "Label Studio"
    if isinstance(content, list) and "image_id" in first:
        return "COCO results"
    if "items" in top and "categories" in top:
        return "Datumaro"
    if {"objects", "size"} <= top:
        return "Supervisely"
    return "box list" if "bbox" in first else None


def _keys(value: Any) -> set[str]:
    return {key.strip().casefold() for key in value} if isinstance(value, dict) else set()

"""Single images, and the order of a folder of them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.names import natural_key

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp"})
MAX_SIDE = 8192

# Pillow refuses a TIFF that has three samples a pixel but is tagged grey, as CVC-ClinicDB's are.
for _order in TiffImagePlugin.II, TiffImagePlugin.MM:
    for _extra_samples in (), (0, 0):
        _layout = _order, 1, (1,), 1, (8, 8, 8), _extra_samples
        TiffImagePlugin.OPEN_INFO.setdefault(_layout, ("RGB", "RGB"))


def require_usable_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise InputError(path, f"{width}x{height} is over the limit of {MAX_SIDE} pixels a side")


def natural_order(paths: Iterable[Path]) -> list[Path]:
    """Sort so that ``999`` comes before ``1004``, whatever the letter case."""
    return sorted(paths, key=lambda path: (natural_key(path.stem), path.name))


def list_images(folder: Path) -> list[Path]:
    """The folder's images in natural order, without hidden files and other strays."""
    return natural_order(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and path.is_file()
    )


@contextmanager
def opened_image(path: Path, page: int = 0) -> Iterator[Image.Image]:
    """Open an image. A failure to decode it within the block becomes an `InputError`."""
    with image_errors(path), Image.open(path) as image:
        if page:
            image.seek(page)
        require_usable_size(path, *image.size)
        yield image


@contextmanager
def image_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        raise InputError(path, "not an image, or a damaged one") from None
    except Image.DecompressionBombError:
        raise InputError(path, f"the image is over the limit of {MAX_SIDE} pixels a side") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or describe(error)
        raise InputError(path, f"the image cannot be read ({cause})") from None


def read_image(path: Path, page: int = 0) -> Picture:
    """The upright 8-bit RGB picture in an image file."""
    with opened_image(path, page) as image:
        return upright_picture(path, image)


def upright_picture(path: Path, image: Image.Image) -> Picture:
    require_usable_size(path, *image.size)
    upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # 16-bit grey, which Pillow's convert() would clip
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.array(upright.convert("RGB"))


def image_size(path: Path, page: int = 0) -> tuple[int, int]:
    """The upright (width, height), from the header alone."""
    with opened_image(path, page) as image:
        # The base class's method: PNG's own would decode the whole image to look for late EXIF.
        sideways = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        # Pillow has already turned a TIFF's size.
        return (image.height, image.width) if sideways and image.format != "TIFF" else image.size


def write_png(path: Path, pixels: NDArray[np.uint8] | NDArray[np.uint16]) -> None:
    """Write grey or RGB pixels. Python opens the file: OpenCV mangles names on Windows."""
    stored = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
    path.write_bytes(cv2.imencode(".png", stored)[1].tobytes())


def resize(picture: Picture, width: int, height: int) -> Picture:
    """Resize without aliasing."""
    if picture.shape[:2] == (height, width):
        return picture
    shrinking = picture.shape[1] >= width and picture.shape[0] >= height
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(picture, (width, height), interpolation=method), np.uint8)

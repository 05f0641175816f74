"""Decodes the frames of a DICOM file that stores each one separately."""

import math
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import apply_color_lut, convert_color_space, pixel_array

from polypengine.arrays import Picture
from polypengine.errors import InputError, describe
from polypengine.media.dicom.file import DicomFile
from polypengine.media.images import require_usable_size

_LOSSLESS_JPEG = (uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_READ_BY_PYDICOM = (
    *uid.UncompressedTransferSyntaxes,
    *(uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.RLELossless),
    *(uid.JPEG2000, uid.JPEG2000Lossless),
)
_PALETTE = "PALETTE COLOR"
_ADVICE = "Export the file again from its source, uncompressed"


def require_pictures(file: DicomFile) -> None:
    if not all(file.size):
        raise InputError(file.path, "the DICOM file holds no picture")
    require_usable_size(file.path, *file.size)
    if file.syntax not in (*_READ_BY_PYDICOM, *_LOSSLESS_JPEG, *_JPEG_LS):
        raise InputError(file.path, f"its compression, {file.syntax.name}, is not read. {_ADVICE}")


def has_odd_palette(file: DicomFile) -> bool:
    """Whether its colour table is big-endian, or has 8-bit entries in 16-bit words."""
    image = file.image
    with suppress(Exception):  # a damaged value is reported when a frame is read
        if (
            image.PhotometricInterpretation == _PALETTE
            and "RedPaletteColorLookupTableData" in image
        ):
            return file.syntax == uid.ExplicitVRBigEndian or _has_narrow_entries(file)
    return False


def _has_narrow_entries(file: DicomFile) -> bool:
    order = ">" if file.syntax == uid.ExplicitVRBigEndian else "<"
    entries = (file.image.get("RedPaletteColorLookupTableDescriptor") or [0])[0] or 1 << 16
    tables = [file.image.get(f"{c}PaletteColorLookupTableData") for c in ("Red", "Green", "Blue")]
    return all(
        len(table or b"") == 2 * entries and np.frombuffer(table, f"{order}u2").max() < 256
        for table in tables
    )


def read_frame(file: DicomFile, index: int, *, odd_palette: bool) -> Picture:
    """The picture at its stored size. ``odd_palette`` is whether to allow for one."""
    image = file.image
    try:
        pixels, bits = _samples(file, index), image.BitsStored
        if image.PhotometricInterpretation == _PALETTE:
            pixels = apply_color_lut(pixels, image)[..., :3]
            bits = 8 * pixels.itemsize
            if odd_palette and file.syntax == uid.ExplicitVRBigEndian:
                pixels = pixels.byteswap()  # pydicom reads the table as little-endian
            if odd_palette and _has_narrow_entries(file):
                bits = 8
    except InputError:
        raise
    except Exception as error:  # the decoders raise many kinds on damaged pixels
        cause = f"frame {index} cannot be decoded ({describe(error)})"
        if file.syntax.is_compressed:  # pydicom's own message is a list of its plug-ins
            cause = f"frame {index} is damaged, or is an unusual kind of {file.syntax.name}"
            cause += f". {_ADVICE}"
        raise InputError(file.path, cause) from None
    picture = (pixels >> max(0, bits - 8)).astype(np.uint8)
    if image.PhotometricInterpretation == "MONOCHROME1":
        picture = 255 - picture
    elif image.PhotometricInterpretation.startswith("YBR_FULL") and _needs_imagecodecs(file):
        picture = convert_color_space(picture, "YBR_FULL", "RGB")
    return picture if picture.ndim == 3 else np.dstack([picture] * 3)


def _needs_imagecodecs(file: DicomFile) -> bool:
    deep_jpeg = file.syntax == uid.JPEGExtended12Bit and file.image.BitsStored > 8
    return deep_jpeg or file.syntax in (*_LOSSLESS_JPEG, *_JPEG_LS)


def _samples(file: DicomFile, index: int) -> NDArray[Any]:
    """pydicom turns luminance and chrominance into RGB; the other decoders leave them."""
    if not _needs_imagecodecs(file):
        with file.open() as content:
            return pixel_array(content, index=index, transfer_syntax_uid=file.syntax)
    with file.open_fragments() as content:
        frame = get_frame(content, index, number_of_frames=file.count)
    if b"\xff\xd9" not in frame[-8:]:  # the JPEG decoder would fill what is missing with grey
        raise ValueError("its data is cut off")
    (width, height), colour = file.size, file.image.SamplesPerPixel == 3
    shape = (height, width, 3) if colour else (height, width)
    # With a buffer to fill, a frame that claims to be larger is refused before it takes memory.
    out: Any = bytearray(2 * math.prod(shape))
    if file.syntax in _JPEG_LS:
        samples = imagecodecs.jpegls_decode(frame, out=out)
    else:
        space = "RGB" if colour else None  # the same for both, so that nothing is converted
        samples = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space, out=out)
    if samples.shape != shape:
        raise ValueError("its size is not the header's")
    return samples

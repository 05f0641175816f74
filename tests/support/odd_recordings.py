"""Recordings of the kinds that the first decoding misread or refused."""

import av
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

SIZE = 48, 32
STEPS_MS = [0, 100, 400, 40]
FLAT_COLOUR = 100, 100, 200
"""Y, Cb and Cr."""


def picture(index, size=SIZE):
    """Smooth, and different after any turn or flip."""
    y, x = np.mgrid[: size[1], : size[0]]
    channels = 20 + 200 * x / size[0], 30 + 180 * y / size[1], np.full(x.shape, 40 + 50 * index)
    return np.dstack(channels).astype(np.uint8)


def dicom(syntax, data, count=1, colours="RGB", bits=8, **fields):
    """``data`` is bytes, or a list of compressed frames."""
    made = Dataset()
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = syntax
    made.SOPClassUID, made.SOPInstanceUID = uid.VLEndoscopicImageStorage, "1.2.3"
    made.Columns, made.Rows, made.NumberOfFrames = *SIZE, count
    made.PhotometricInterpretation, made.PixelRepresentation = colours, 0
    made.SamplesPerPixel, made.PlanarConfiguration = 3 if colours[0] in "RY" else 1, 0
    made.BitsAllocated, made.BitsStored, made.HighBit = 8 if bits <= 8 else 16, bits, bits - 1
    made.add_new("PixelData", "OB", encapsulate(data) if isinstance(data, list) else data)
    made.update(fields)
    return made


def save(dataset, path):
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def uncompressed(count=1, syntax=uid.ExplicitVRLittleEndian, first=0, **fields):
    data = b"".join(picture(first + index).tobytes() for index in range(count))
    return dicom(syntax, data, count, **fields)


def palette(syntax, table):
    """Its indices are the red of the first picture, and all three colours have this table."""
    made = dicom(syntax, picture(0)[..., 0].tobytes(), colours="PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        made.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        made.add_new(f"{colour}PaletteColorLookupTableData", "OW", table.tobytes())
    return made


def write_stack(path, pictures, **options):
    path.parent.mkdir(exist_ok=True)
    first, *rest = map(Image.fromarray, pictures)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def write_shown(path, degrees=0, **flips):
    """Four pictures, which a player turns anticlockwise and then flips."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "10"})
        stream.width, stream.height = SIZE
        stream.set_display_rotation(degrees, **flips)
        for index in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(index), "rgb24")))
        container.mux(stream.encode())
    return path


def write_flat_colour(path, size, colorspace=None):
    planes = np.concatenate(
        [
            np.full(size[0] * size[1] // n, v, np.uint8)
            for n, v in zip((1, 4, 4), FLAT_COLOUR, strict=True)
        ]
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast", "qp": "1"})
        stream.width, stream.height = size
        if colorspace:
            stream.codec_context.colorspace = colorspace
        for _ in range(2):
            frame = av.VideoFrame.from_ndarray(planes.reshape(-1, size[0]), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path

"""Small recordings whose frames show their own number, as a row of black and white bars."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from polypengine.media.opening import open_recording
from polypengine.media.writer import video_writer
from polypengine.shipped import DEMO, resource

BITS = 10
B_FRAMES = "keyint=24:min-keyint=24:scenecut=0:bframes=3:b-adapt=0"


def numbered(index, size=(160, 96)):
    """The top half holds the bits and the bottom half their inverse, which shows a wrong turn."""
    width, height = size
    bits = (index >> (np.arange(width) * BITS // width)) & 1
    rows = np.where(np.arange(height)[:, None] < height // 2, bits, 1 - bits)
    return np.repeat((30 + 190 * rows).astype(np.uint8)[..., None], 3, axis=2)


def number_of(picture):
    height, width = picture.shape[:2]
    columns = ((np.arange(BITS) + 0.5) * width / BITS).astype(int)
    top, bottom = picture[[height // 4, 3 * height // 4]][:, columns, 1] > 125
    assert (top != bottom).all(), "the picture is not one of ours, or is not upright"
    return int((top << np.arange(BITS)).sum())


def write_video(
    path,
    count=90,
    codec="libx264",
    options=None,
    *,
    size=(160, 96),
    rate=25,
    pix_fmt="yuv420p",
    times=None,
    turn=0,
    aspect=1,
    muxer=None,
    picture=numbered,
    audio_seconds=0,
):
    if options is None:
        options = {"x264-params": B_FRAMES} if codec == "libx264" else {}
    tick = Fraction(1, 1000 if times else rate)
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate, options)
        stream.width, stream.height, stream.pix_fmt = *size, pix_fmt
        stream.codec_context.time_base = tick
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if turn:
            stream.set_display_rotation(turn)
        sound = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        for index in range(count):
            upright = picture(index, size[::-1] if turn % 180 else size)
            frame = av.VideoFrame.from_ndarray(np.rot90(upright, -turn // 90).copy(), "rgb24")
            frame.time_base, frame.pts = tick, times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if sound:
            silence = np.zeros((1, 8000 * audio_seconds), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, "fltp", "mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*sound.encode(frame), *sound.encode(None)])
    return path


def write_dicom(path, syntax, pixel_data, count, size=(160, 96), colours="YBR_PARTIAL_420"):
    """``pixel_data`` is bytes, or a list of fragments."""
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    data.SOPClassUID, data.SOPInstanceUID = uid.VideoEndoscopicImageStorage, uid.generate_uid()
    data.PatientName, data.PatientID = "Secret^Person", "SECRET-4711"
    data.Columns, data.Rows, data.NumberOfFrames, data.FrameTime = *size, count, 40
    data.SamplesPerPixel, data.PlanarConfiguration, data.PhotometricInterpretation = 3, 0, colours
    data.BitsAllocated, data.BitsStored, data.HighBit, data.PixelRepresentation = 8, 8, 7, 0
    data.PixelData = encapsulate(pixel_data) if isinstance(pixel_data, list) else pixel_data
    data["PixelData"].VR = "OB"
    data.save_as(path, enforce_file_format=True)
    return path


def write_images(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / name)
    return folder


def disc(x, y, radius, size=(160, 96)):
    rows, columns = np.ogrid[: size[1], : size[0]]
    return (columns - x) ** 2 + (rows - y) ** 2 <= radius**2


def write_set(images, masks, count=4, size=(96, 80), seed=0):
    """Pale discs on a red wall; every fourth frame has none."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        mask = disc(*rng.integers(25, 55, 2), 18, size) & (index % 4 != 3)
        picture = np.where(mask[..., None], (230, 190, 150), (150, 60, 50))
        picture = (picture + rng.integers(-15, 15, picture.shape)).astype(np.uint8)
        write_images(images, {f"{index}.jpg": picture})
        write_images(masks, {f"{index}.png": mask})


def write_demo(path, frames):
    """These frames of the demo, as a video of 10 frames a second."""
    with open_recording(resource(DEMO)) as demo, video_writer(path, demo.size, 10) as add:
        for place, index in enumerate(frames):
            add(demo.read(index), place / 10)
    return path

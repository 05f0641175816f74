import imagecodecs
import numpy as np
import pytest
from pydicom import examples, uid
from pydicom.pixels import convert_color_space

from polypengine.errors import InputError
from polypengine.media.dicom import file as dicom_file
from polypengine.media.fingerprint import content_fingerprint, content_size
from polypengine.media.opening import open_recording
from tests.support.odd_recordings import (
    STEPS_MS,
    dicom,
    palette,
    picture,
    save,
    uncompressed,
    write_shown,
)

PICTURES = [picture(index) for index in range(3)]
ENCODERS = {
    uid.JPEGLosslessSV1: lambda p, **more: imagecodecs.jpeg8_encode(p, lossless=True, **more),
    uid.JPEGLossless: lambda p, **more: imagecodecs.jpeg8_encode(
        p, lossless=True, predictor=6, **more
    ),
    uid.JPEGLSLossless: lambda p, **_: imagecodecs.jpegls_encode(p),
}


def frames(path):
    with open_recording(path) as recording:
        return np.array([recording.read(index) for index in range(len(recording))])


@pytest.mark.parametrize("syntax", ENCODERS)
def test_lossless_compression_is_exact(tmp_path, syntax):
    def read(pictures, bits=8, **fields):
        data = [bytes(ENCODERS[syntax](one, bitspersample=bits)) for one in pictures]
        return frames(save(dicom(syntax, data, len(data), bits=bits, **fields), tmp_path / "a"))

    assert np.array_equal(read(PICTURES), PICTURES)
    luminance = [convert_color_space(one, "RGB", "YBR_FULL") for one in PICTURES]
    assert np.abs(read(luminance, colours="YBR_FULL") - np.int16(PICTURES)).max() <= 1
    grey = PICTURES[0][..., 0]
    deep = read([grey.astype(np.uint16) << 4], 12, colours="MONOCHROME2")
    assert np.array_equal(deep[0], np.dstack([grey] * 3))


def test_twelve_bit_jpeg(tmp_path):
    grey = PICTURES[0][..., 0]
    data = imagecodecs.jpeg8_encode(grey.astype(np.uint16) << 4, 95, bitspersample=12)
    made = dicom(uid.JPEGExtended12Bit, [bytes(data)], colours="MONOCHROME2", bits=12)
    assert np.abs(frames(save(made, tmp_path / "a"))[0, ..., 1] - np.int16(grey)).max() <= 1


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
@pytest.mark.parametrize("damage", ["cut off", "larger", "smaller"])
def test_a_damaged_frame_is_named_in_a_whole_sentence(tmp_path, syntax, damage):
    size = {"larger": (480, 320), "smaller": (24, 16)}.get(damage, (48, 32))
    data = bytes(ENCODERS[syntax](picture(0, size)))
    data = data[: len(data) // 2] if damage == "cut off" else data
    with pytest.raises(InputError, match=r"frame 0 is damaged.*JPEG.*uncompressed$"):
        open_recording(save(dicom(syntax, [data]), tmp_path / "a.dcm"))


def test_a_damaged_value_in_the_header_is_ignored_or_reported(tmp_path):
    path = save(uncompressed(4, FrameTimeVector=STEPS_MS, PixelAspectRatio=[2, 3]), tmp_path / "a")
    content = path.read_bytes().replace(b"\x65\x10DS", b"\x65\x10ZZ").replace(b"4\0IS", b"4\0ZZ")
    path.write_bytes(content)
    with open_recording(path) as recording:
        assert (recording.times[-1], recording.size) == (0.12, (48, 32))
    path.write_bytes(content.replace(b"(\0\4\0CS", b"(\0\4\0ZZ"))
    with pytest.raises(InputError, match="cannot be decoded"):
        open_recording(path)


def test_a_compression_that_is_not_read_is_named(tmp_path):
    with pytest.raises(InputError, match=r"High-Throughput JPEG 2000.* is not read.*uncompressed"):
        open_recording(save(dicom(uid.HTJ2K, [b"\0\0"]), tmp_path / "a.dcm"))


def test_a_deflated_file_is_read_within_a_limit(tmp_path, monkeypatch):
    path = save(uncompressed(3, uid.DeflatedExplicitVRLittleEndian), tmp_path / "a.dcm")
    assert np.array_equal(frames(path), PICTURES)
    monkeypatch.setattr(dicom_file, "MAX_INFLATED_BYTES", 5000)
    with pytest.raises(InputError, match="over the limit"):
        open_recording(path)


@pytest.mark.parametrize("dropped", [128, 132])
def test_a_file_with_no_preamble(tmp_path, dropped):
    def bare(dataset):
        path = save(dataset, tmp_path / "IM1")
        path.write_bytes(path.read_bytes()[dropped:])
        return frames(path)

    assert np.array_equal(bare(uncompressed(3)), PICTURES)
    assert np.array_equal(bare(uncompressed(3, uid.DeflatedExplicitVRLittleEndian)), PICTURES)
    data = [bytes(imagecodecs.jpegls_encode(one)) for one in PICTURES]
    assert np.array_equal(bare(dicom(uid.JPEGLSLossless, data, 3)), PICTURES)
    video = write_shown(tmp_path / "a.mp4")
    assert np.array_equal(bare(dicom(uid.MPEG4HP41, [video.read_bytes()], 4)), frames(video))


@pytest.mark.parametrize(("implicit", "little"), [(True, True), (False, True), (False, False)])
def test_a_file_with_no_file_header_at_all(tmp_path, implicit, little):
    made = uncompressed(3)
    del made.file_meta
    made.save_as(tmp_path / "IM1", implicit_vr=implicit, little_endian=little)
    assert np.array_equal(frames(tmp_path / "IM1"), PICTURES)


@pytest.mark.parametrize(
    ("syntax", "order"), [(uid.ExplicitVRBigEndian, ">"), (uid.ExplicitVRLittleEndian, "<")]
)
@pytest.mark.parametrize("scale", [256, 1])
def test_a_palette_in_either_byte_order_and_entry_width(tmp_path, syntax, order, scale):
    table = (np.arange(256)[::-1] * scale).astype(f"{order}u2")
    (found,) = frames(save(palette(syntax, table), tmp_path / "a.dcm"))
    assert np.array_equal(found, 255 - PICTURES[0][..., [0, 0, 0]])


def test_a_folder_of_stills(tmp_path):
    folder = tmp_path / "series"
    for index, name in enumerate(["1.2.9", "1.2.10", "IM3.DCM"]):
        save(uncompressed(first=index), folder / name)
    save(uncompressed(2), folder / "clip.dcm")
    save(examples.rt_plan, folder / "0-report")
    (folder / "README").write_text("not DICOM", encoding="utf-8")
    assert np.array_equal(frames(folder), PICTURES)
    with open_recording(folder) as stills:
        assert stills.stills and "clips are left out (1)" in stills.warning
        assert [stills.frame_name(index) for index in range(3)] == ["1.2.9", "1.2.10", "IM3"]
        before = content_size(folder), content_fingerprint(folder)
        save(uncompressed(first=3), folder / "IM3.DCM")
        assert content_size(folder) == before[0] > 0 and content_fingerprint(folder) != before[1]
        with pytest.raises(InputError, match="has changed"):
            stills.read(2)
    save(uncompressed(2), tmp_path / "clips/a.dcm")
    with pytest.raises(InputError, match="open each of its DICOM clips"):
        open_recording(tmp_path / "clips")


@pytest.mark.parametrize("embedded", [False, True])
def test_frame_times_and_pixel_shape_are_used(tmp_path, embedded):
    fields = {"FrameTimeVector": STEPS_MS, "CineRate": 25, "PixelAspectRatio": [2, 3]}
    made = uncompressed(4, **fields)
    if embedded:
        made = dicom(uid.MPEG4HP41, [write_shown(tmp_path / "a.mp4").read_bytes()], 4, **fields)
    with open_recording(save(made, tmp_path / "a.dcm")) as recording:
        assert recording.times == pytest.approx([0, 0.1, 0.5, 0.54])
        assert (recording.size, recording.stored_size) == ((72, 32), (48, 32))
        assert np.abs(recording.read(2) - np.int16(picture(2, (72, 32)))).mean() < 3


@pytest.mark.parametrize(
    ("fields", "last"),
    [
        ({"FrameTimeVector": STEPS_MS[1:]}, 0.54),
        ({"FrameTimeVector": [50, 50, 50, 50]}, 0.15),
        ({"FrameTimeVector": [0, 100]}, 0.12),
        ({"FrameTimeVector": [0, 0, -5, 0]}, 0.12),
        ({"FrameTimeVector": STEPS_MS, "FrameTime": 20, "FrameIncrementPointer": 0x00181063}, 0.06),
        ({"PixelAspectRatio": [0, 1]}, 0.12),
        ({"PixelAspectRatio": [1, 5000]}, 0.12),
        ({"PixelAspectRatio": 2}, 0.12),
    ],
)
def test_odd_times_and_shapes_are_used_only_if_they_make_sense(tmp_path, fields, last):
    with open_recording(save(uncompressed(4, **fields), tmp_path / "a.dcm")) as recording:
        assert (recording.times[-1], recording.size) == (pytest.approx(last), (48, 32))

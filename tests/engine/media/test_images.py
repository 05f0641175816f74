import cv2
import numpy as np
import pytest
from PIL import Image

from polypengine.files import distinct_names
from polypengine.masks.files import read_mask
from polypengine.media.field_of_view import Box, find_field_of_view
from polypengine.media.fingerprint import content_fingerprint
from polypengine.media.images import image_size, read_image
from polypengine.media.opening import open_recording
from tests.support.clips import disc, number_of, numbered, write_images


def test_a_folder_as_people_save_it(tmp_path):
    folder = write_images(
        tmp_path / "病例" / "Müller 1",
        {
            "999.JPG": numbered(0),
            "1004.png": numbered(1)[..., 0],
            "10003.PNG": np.dstack([numbered(2), np.full((96, 160), 255, np.uint8)]),
            "10004.tif": numbered(3)[..., 0].astype(np.uint16) * 257,
            "10005.png": numbered(4)[..., 0].astype(np.uint16) * 257,
        },
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(numbered(5))).save(folder / "10006.jpeg", exif=exif)
    for stray in ("Thumbs.db", "._999.JPG", "notes.txt"):
        (folder / stray).write_bytes(b"stray")
    (folder / "old.png").mkdir()
    with open_recording(folder) as recording:
        assert [number_of(recording.read(i)) for i in range(len(recording))] == list(range(6))
        assert np.array_equal(recording.read(4), numbered(4))
        assert recording.frame_name(2) == "10003"
        assert not recording.stills


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_size_from_the_header_is_the_upright_size(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(numbered(5))).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert image_size(path) == read_image(path).shape[1::-1] == (160, 96)


def test_images_of_different_sizes_are_stills_and_clashing_stems_stay_apart(tmp_path):
    folder = write_images(tmp_path, {"a.png": numbered(0), "a.jpg": numbered(1, (80, 80))})
    with open_recording(folder) as recording:
        assert recording.stills and recording.field_of_view() is None
        assert len({recording.frame_name(0), recording.frame_name(1)}) == 2


def test_the_fingerprint_follows_content_not_names(tmp_path):
    one = write_images(tmp_path / "one", {"1.bmp": numbered(1), "2.bmp": numbered(2)})
    renamed = write_images(tmp_path / "two", {"a.bmp": numbered(1), "b.bmp": numbered(2)})
    other = write_images(tmp_path / "three", {"1.bmp": numbered(1), "2.bmp": numbered(3)})
    assert content_fingerprint(one) == content_fingerprint(renamed) != content_fingerprint(other)


def test_inputs_that_share_a_stem_get_their_parents_names(tmp_path):
    paths = ["x/a/v.mp4", "y/a/v.mp4", "x/b/V.avi", "x/w.mp4", "x/w.avi", "x/lone.mp4"]
    names = distinct_names([tmp_path / path for path in paths])
    assert names == ["x_a_v", "y_a_v", "b_V", "w_mp4", "w_avi", "lone"]


MASK = disc(60, 48, 30) | disc(125, 40, 14)
LEFT = np.arange(160) < 100


def palette(colours, **options):
    image = Image.fromarray(MASK.astype(np.uint8))
    image.putpalette(colours)
    image.info.update(options)
    return image


def coloured(inside, outside):
    return Image.fromarray(np.where(MASK[..., None], inside, outside).astype(np.uint8))


MASK_FORMS = {
    "0-255.png": Image.fromarray(MASK * np.uint8(255)),
    "0-1.png": Image.fromarray(MASK.astype(np.uint8)),
    "labels.png": Image.fromarray((MASK * np.where(LEFT, 1, 200)).astype(np.uint8)),
    "1-bit.png": Image.fromarray(MASK),
    "1-bit.bmp": Image.fromarray(MASK),
    "16-bit.png": Image.fromarray(MASK * np.uint16(65535)),
    "16-bit-0-1.tif": Image.fromarray(MASK.astype(np.uint16)),
    "float.tif": Image.fromarray(MASK.astype(np.float32)),
    "palette.png": palette([0, 0, 0, 128, 0, 0]),
    "palette-viridis.png": palette([68, 1, 84, 253, 231, 37]),
    "palette-clear.png": palette([255, 255, 255, 0, 0, 128], transparency=0),
    "palette.gif": palette([0, 0, 0, 255, 255, 255]),
    "rgba-opaque.png": coloured((255, 255, 255, 255), (0, 0, 0, 255)),
    "rgba-clear.png": coloured((255, 0, 0, 128), (255, 255, 255, 0)),
    "rgba-black-ink.png": coloured((0, 0, 0, 255), (0, 0, 0, 0)),
    "red-and-green.png": coloured(np.where(LEFT[:, None], (255, 0, 0), (0, 255, 0)), 0),
    "ringing.jpg": Image.fromarray(MASK * np.uint8(255)),
    "ringing-rgb.jpg": coloured((255, 255, 255), 0),
}


@pytest.mark.parametrize("name", MASK_FORMS)
def test_every_form_of_a_mask_is_the_same_mask(tmp_path, name):
    MASK_FORMS[name].save(tmp_path / name)
    assert np.array_equal(read_mask(tmp_path / name), MASK)


def test_a_jpeg_mask_saved_again_as_png_and_one_in_colour(tmp_path):
    MASK_FORMS["ringing.jpg"].save(tmp_path / "a.jpg")
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.png")
    assert np.array_equal(read_mask(tmp_path / "a.png"), MASK)
    MASK_FORMS["red-and-green.png"].save(tmp_path / "b.jpg", quality=90)
    assert (read_mask(tmp_path / "b.jpg") != MASK).sum() < 0.01 * MASK.sum()


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "jpg"), ("1", "png"), ("RGBA", "png"), ("P", "png")]
)
def test_an_empty_mask_is_empty(tmp_path, mode, suffix):
    Image.new(mode, (40, 30)).save(tmp_path / f"a.{suffix}")
    assert not read_mask(tmp_path / f"a.{suffix}").any()


def recorder_frame(seed, panel):
    rng = np.random.default_rng(seed)
    frame = np.full((432, 768, 3), panel, np.uint8)
    tissue = cv2.resize(
        rng.uniform(0.4, 1, (9, 9, 1)) * (230, 120, 90), (480, 420), interpolation=cv2.INTER_CUBIC
    )
    y, x = np.ogrid[:420, :480]
    octagon = abs(y - 210) + abs(x - 240) < 370
    frame[6:426, 270:750][octagon] = tissue.clip(0, 255)[octagon]
    frame[280:, 60:270] = (40, 180, 140)  # the scope guide, which touches the picture
    frame[20:110, 130:230] = frame[100:190, 400:500]  # a thumbnail
    cv2.putText(frame, "Name 01.02.1950", (10, 180), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255,) * 3, 2)
    return frame


@pytest.mark.parametrize("panel", [(0, 0, 0), (18, 18, 18), (20, 30, 110), (90, 90, 90)])
@pytest.mark.parametrize("frames", [1, 8])
def test_the_field_of_view_leaves_out_panel_text_and_insets(panel, frames):
    found = find_field_of_view(recorder_frame(seed, panel) for seed in range(frames))
    assert tuple(found) == pytest.approx((270, 6, 480, 420), abs=12)


def test_with_no_picture_the_field_of_view_is_the_whole_frame():
    assert find_field_of_view([np.zeros((90, 120, 3), np.uint8)]) == Box(0, 0, 120, 90)
    assert find_field_of_view([np.full((1, 1, 3), 200, np.uint8)]) == Box(0, 0, 1, 1)

"""Which frame, and whose recording, a mask is for."""

import os
import shutil
import tempfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from tests.support.annotations import via_2
from tests.support.clips import write_images
from tests.support.imports import (
    BLACK,
    COUNT,
    NO_POLYP,
    SIZE,
    approved,
    corners,
    labels,
    photograph,
    polyp,
    square,
    write_clip,
    write_coco,
    write_masks,
)

HASH = "c0ffee" * 5


def outlined(tmp_path, files):
    """``files`` maps each image's name to the frame that it shows."""
    objects = [(place, 0, corners(n)) for place, n in enumerate(files.values())]
    return write_coco(tmp_path / "c.json", list(files), objects)


def folder_of(tmp_path, names):
    return write_images(
        tmp_path / "shots", {f"{x}.png": photograph(n) for n, x in enumerate(names)}
    )


@pytest.mark.parametrize(
    "name",
    [
        "left-{0:04d}_jpg.rf." + HASH + "a5.jpg",
        "left_mp4-{}_jpg.rf." + HASH + "03.jpg",
        "upload/3/0a1b2c3{0}-frame_{0:04d}.png",
        "images/default/frame_{:06d}.PNG",
        "D:\\study\\LEFT\\{}.jpg",
        "left.mp4_frame{}",
        "output_{:03d}.png",
        "video_frame_{}.png",
        "{}_corrected.png",
    ],
)
def test_names_that_hold_a_frame(importer, tmp_path, name):
    stored = importer.stores(outlined(tmp_path, {name.format(n): n for n in (1, 2)}))
    assert stored == {n: approved(square(n)) for n in (1, 2)}


@pytest.mark.parametrize("name", ["{}_{:04d}.png", "{}/{:04d}.png", "{}/images/frame_{}.png"])
def test_another_videos_masks_are_left_out(importer, tmp_path, name):
    file = outlined(tmp_path, {name.format("left", 1): 1, name.format("right", 5): 5})
    assert importer.stores(file) == {1: approved(square(1))} and "right" in importer.notes


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("right_{:04d}.png", "--names", "right_{frame}"),
        ("left2_{}.png", "--names", "left2_{frame}"),
        ("frame_{}_v3.png", "--names", "frame_{frame}_v3"),
        ("left_{}_polyp_0.png", "--names", "left_{frame}_polyp_0"),
        ("{}s.png", "--names", "{frame}s"),
        ("right/{}.png", "--from", "right"),
    ],
)
def test_names_that_leave_a_doubt_are_settled_by_the_user(importer, tmp_path, name, option, value):
    file = outlined(tmp_path, {name.format(n): n for n in (1, 2)})
    error = importer.refuses(file, "--skip-unmatched")
    assert option in error and value in error
    assert importer.stores(file, option, value) == {n: approved(square(n)) for n in (1, 2)}


@pytest.mark.parametrize("other", ["video", "output"])
def test_an_ordinary_word_is_a_name_if_a_video_beside_this_one_has_it(importer, tmp_path, other):
    shutil.copy(importer.recording, tmp_path / f"{other}.mp4")
    folder = write_masks(tmp_path / "m", {f"{other}_frame_{n}.png": polyp(n) for n in (1, 2)})
    assert f"--names '{other}_frame_{{frame}}'" in importer.refuses(folder, "--skip-unmatched")


def test_the_number_in_the_recordings_name_is_no_frame(importer, tmp_path):
    importer.recording = write_clip(tmp_path / "case7.mp4")
    assert "no frame" in importer.refuses(write_masks(tmp_path / "m", {"case7_mask.png": polyp(0)}))
    other = write_masks(tmp_path / "case8-masks", {"1.png": polyp(1)})
    assert "--from case8-masks" in importer.refuses(other)
    assert "--from left" in importer.refuses(shutil.copytree(other, tmp_path / "left/masks"))
    own = write_masks(tmp_path / "case7-masks", {"Case07_1.png": polyp(1)})
    assert importer.stores(own) == {1: approved(polyp(1))}


def test_label_studios_brush_masks_are_refused(importer, tmp_path):
    brush = write_masks(tmp_path / "b", {"task-6-annotation-2-by-1-tag-polyp-0.png": polyp(5)})
    assert "Label Studio" in importer.refuses(brush, "--skip-unmatched")


def test_a_skipped_second_mask_keeps_its_frame_from_no_polyp(importer, tmp_path):
    folder = write_masks(tmp_path / "m", {"1.png": BLACK, "1_b.png": polyp(1), "2.png": BLACK})
    assert importer.stores(folder, "--skip-unmatched") == {2: NO_POLYP}


@pytest.mark.parametrize("first", [1, 100])
@pytest.mark.parametrize("on_a_folder", [False, True])
def test_masks_that_do_not_count_from_zero(importer, tmp_path, first, on_a_folder):
    if on_a_folder:
        importer.recording = folder_of(tmp_path, [f"{n:04d}" for n in range(COUNT)])
    folder = write_masks(tmp_path / "m", {f"{n + first:04d}.png": polyp(n) for n in range(COUNT)})
    for options in ([], ["--skip-unmatched"]):
        error = importer.refuses(folder, *options)
        assert f"use --first-frame {first} " in error and "--skip-unmatched" not in error
    stored = importer.stores(folder, "--first-frame", first)
    assert stored == {n: approved(polyp(n)) for n in range(COUNT)}


def test_masks_that_begin_at_one_and_end_early_get_a_note(importer, tmp_path):
    assert list(importer.stores(write_masks(tmp_path / "m", {"1.png": polyp(1)}))) == [1]
    assert "that is the second one" in importer.notes


def test_the_user_may_insist_on_counting_from_zero(importer, tmp_path):
    folder = write_masks(tmp_path / "m", {"7.png": polyp(7), "8.png": polyp(8)})
    assert importer.stores(folder, "--first-frame", 0, "--skip-unmatched") == {
        7: approved(polyp(7))
    }


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["anna_1", "berta_2"], ["anna_2"]),
        (["1_12_5", "1_12_6"], ["11_2_5"]),
        (["ab3xk1", "zq9ww2", "mm4tt3"], ["2"]),
        (["3", "4", "5", "6", "7"], ["2", "3", "4"]),
        (["1", "2", "3", "4"], ["000001", "000002"]),
    ],
)
def test_a_folders_images_are_not_guessed(importer, tmp_path, images, masks):
    importer.recording = folder_of(tmp_path, images)
    importer.refuses(write_masks(tmp_path / "m", {f"{name}.png": polyp(0) for name in masks}))


def test_the_user_says_how_masks_find_their_images(importer, tmp_path):
    importer.recording = folder_of(tmp_path, ["1", "2", "3"])
    folder = write_masks(tmp_path / "m", {"000001.png": polyp(1)})
    assert "--match position" in importer.refuses(folder)
    assert importer.stores(folder, "--match", "position") == {1: approved(polyp(1))}


def test_roboflows_names_find_the_original_images(importer, tmp_path):
    importer.recording = folder_of(tmp_path, ["a 1.5", "b 7"])
    file = outlined(tmp_path, {f"b-7_png.rf.{HASH}01.jpg": 1, f"a-1-5_png.rf.{HASH}07.jpg": 0})
    assert importer.stores(file) == {n: approved(square(n)) for n in (0, 1)}


def test_frames_that_were_sampled_and_numbered_anew_are_noticed(importer, tmp_path):
    names = {f"left_mp4-{n}_jpg.rf.{HASH}0{n}.jpg": 3 * n for n in range(3)}
    folder = write_images(tmp_path / "train", {name: photograph(n) for name, n in names.items()})
    outlined(tmp_path, names).rename(folder / "_annotations.coco.json")
    assert "is not frame 1 of this recording" in importer.refuses(folder)
    assert list(importer.stores(folder, "--ignore-pictures")) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["png", "coco", "hdf5", "yolo", "sunseg"])
@pytest.mark.parametrize("options", [[], ["--deidentify"]])
@pytest.mark.slow
def test_an_export_fits_a_copy_of_its_video_and_no_other(importer, tmp_path, cli, kind, options):
    importer.stores(write_masks(tmp_path / "m", {"2.png": square(2)}))
    out = tmp_path / "out"
    assert cli("export", importer.project, "--out", out, "--format", kind, *options)[0] == 0
    importer.project, original = tmp_path / "b.polyp", importer.recording.read_bytes()
    for name in ("right.mp4", "elsewhere/left.mp4"):
        importer.recording = write_clip(tmp_path / name, start=3)
        importer.refuses(out, "--skip-unmatched")
    importer.recording = tmp_path / "copy.mp4"
    importer.recording.write_bytes(original + b"\0\0\0\x08free")
    assert importer.stores(out) == {2: approved(square(2))}


STEMS = ["left", "case7", "7", "2024-01-05 10.30", "image1"]
PREFIXES = ["", "frame_", "img", "mask-", "{own}_", "{own}.mp4-", "{own}_frame_", "seq_", "v2_"]
PREFIXES += ["video_frame_", "output_"]
ENDINGS = ["", "", "_mask", "_GT", ".jpg", "_1", "_v2", " (1)", "_160x96", f"_png.rf.{HASH}{{n}}4"]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4")


@pytest.mark.slow
@settings(
    max_examples=int(os.environ.get("POLYPSTUDIO_EXAMPLES", 120)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    stem=st.sampled_from(STEMS),
    images=st.sampled_from([None, None, "{:06d}", "frame_{}", "{own}_{:03d}"]),
    prefix=st.sampled_from(PREFIXES),
    digits=st.sampled_from([1, 4, 6]),
    ending=st.sampled_from(ENDINGS),
    first=st.sampled_from([0, 0, 1, 40]),
    frames=st.dictionaries(st.integers(0, COUNT - 1), st.booleans(), min_size=1),
    foreign=st.sampled_from([None, None, "right_", "case8_", "{own}_2_", "{own}b_"]),
    as_coco=st.booleans(),
    skip=st.booleans(),
)
def test_an_import_is_exactly_right_or_refused(
    cli, clip, stem, images, prefix, digits, ending, first, frames, foreign, as_coco, skip
):
    """No name can show that it counts from 1 unless the last frame has a mask, so that one has."""
    frames = {0: True, COUNT - 1: True} | frames if first else frames
    scheme = f"{prefix}{{:0{digits}d}}{ending}.png"
    names = {scheme.format(n + first, own=stem, n=n): n for n in frames}
    strays = [f"{foreign}5.png".format(own=stem)] if foreign else []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        if images:
            pictures = {f"{images}.png".format(n, own=stem): photograph(n) for n in range(COUNT)}
            recording = write_images(root / stem, pictures)
        else:
            recording = shutil.copy(clip, root / f"{stem}.mp4")
        if as_coco:
            objects = [(i, 0, corners(n)) for i, n in enumerate(names.values()) if frames[n]]
            objects += [(len(names), 0, corners(0, 60))] * len(strays)
            masks = write_coco(root / "job.json", [*names, *strays], objects)
        else:
            drawn = {name: square(n) & frames[n] for name, n in names.items()}
            masks = write_masks(root / "drawn", drawn | dict.fromkeys(strays, square(0, 60)))
        options = ["--skip-unmatched"] * skip
        code, _, error = cli("import", root / "a.polyp", recording, "--masks", masks, *options)
        stored = labels(root / "a.polyp")
    right = {n: approved(square(n)) if drawn else NO_POLYP for n, drawn in frames.items()}
    event("refused" if code else "right" if stored == right else "skipped some")
    if code:
        assert code == 2 and not stored and "Nothing was imported" in error
    elif skip and "no frame matches" in error:
        assert stored.items() <= right.items()
    else:
        assert stored == right
    plain = prefix in ("", "frame_", "mask-") and ending in ("", "_mask") and not (first or foreign)
    assert not plain or stored == right


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.tif", "p{}.tif"),
        ("001-000{}.png", "001-000{}_Polyp.png"),
        ("clip_3_{}_fram.jpg", "clip_3_{}_mask.jpg"),
        ("shot{}.jpg", "0a1b2c3{0}-shot{0}.png"),
    ],
)
def test_masks_that_share_a_prefix_or_an_ending(importer, tmp_path, image, mask):
    images = {image.format(n): photograph(n) for n in (1, 2, 3)}
    importer.recording = write_images(tmp_path / "frames", images)
    masks = write_masks(tmp_path / "truth", {mask.format(n): polyp(n) for n in (1, 2, 3)})
    assert importer.stores(masks) == {n - 1: approved(polyp(n)) for n in (1, 2, 3)}


def test_two_images_with_one_stem_are_told_apart_by_their_suffixes(importer, tmp_path):
    images = {"a.jpg": photograph(1), "a.png": photograph(2)}
    importer.recording = write_images(tmp_path / "frames", images)
    assert "no frame matches" in importer.refuses(write_masks(tmp_path / "m", {"a.png": polyp(1)}))
    objects = [(0, 0, corners(2)), (1, 0, corners(1))]
    labels = importer.stores(
        write_coco(tmp_path / "c.json", ["a.png", "a.jpg"], objects), "--stills"
    )
    assert labels == {0: approved(square(1)), 1: approved(square(2), first=2)}


@pytest.fixture
def wide(importer, tmp_path):
    """A video that is stored at 160x96, and shown twice as wide."""
    importer.recording = tmp_path / "wide.mp4"
    with av.open(importer.recording, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=SIZE[0], height=SIZE[1])
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        for frame in (av.VideoFrame.from_ndarray(photograph(0), "rgb24"), None):
            container.mux(stream.encode(frame))
    return {0: approved(square(0).repeat(2, axis=1))}


def test_masks_at_the_stored_size_are_widened_like_the_frames(importer, tmp_path, wide):
    assert importer.stores(write_masks(tmp_path / "m", {"0.png": square(0)})) == wide
    assert importer.stores(write_coco(tmp_path / "c.json", ["0.png"], [(0, 0, corners(0))])) == wide
    other = write_masks(tmp_path / "other", {"0.png": square(0)[:, :100]})
    assert "is 100x96, but its frame is 320x96" in importer.refuses(other)


def test_pixels_of_an_unstated_size_are_asked_about_on_such_a_video(importer, tmp_path, wide):
    file = via_2(tmp_path, {0: [np.reshape(corners(0), (-1, 2))]}, SIZE)
    assert "--drawn-on stored if they were drawn at 160x96" in importer.refuses(file)
    assert importer.stores(file, "--drawn-on", "stored") == wide

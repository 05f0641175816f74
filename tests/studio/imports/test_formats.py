"""Every format gives the same labels for the same polyps, however its files are handed over."""

import json
import shutil

import numpy as np
import pytest

from tests.support import annotations
from tests.support.annotations import (
    BOX_WRITERS,
    OUTLINE_WRITERS,
    WRITERS,
    labelme_file,
    labelme_shape,
    write_text,
    yolo_line,
)
from tests.support.clips import write_images
from tests.support.imports import (
    NO_POLYP,
    SIZE,
    approved,
    corners,
    inner,
    photograph,
    proposed,
    square,
    write_coco,
)

pytestmark = pytest.mark.usefixtures("box_tool")


def points(n, y=20):
    return np.reshape(corners(n, y), (-1, 2))


FRAMES = {0: [points(0)], 2: [points(2), points(2, 60)], 3: []}


def expected(writer):
    if writer in BOX_WRITERS:
        return {0: proposed(inner(square(0))), 2: proposed(inner(square(2)), inner(square(2, 60)))}
    labels = {0: approved(square(0)), 2: approved(square(2), square(2, 60))}
    return labels | ({3: NO_POLYP} if writer is annotations.coco else {})


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_its_folder_and_its_zip_give_the_same_labels(importer, tmp_path, writer):
    written = writer(tmp_path / "job", FRAMES, SIZE)
    zipped = shutil.make_archive(tmp_path / "export", "zip", tmp_path, "job")
    for place, masks in enumerate(dict.fromkeys([written, tmp_path / "job", zipped])):
        importer.project = tmp_path / f"{place}.polyp"
        assert importer.stores(masks) == expected(writer)


@pytest.mark.parametrize("writer", WRITERS)
def test_files_saved_on_windows_give_the_same_labels(importer, tmp_path, writer):
    written = writer(tmp_path / "job", FRAMES, SIZE)
    for file in (tmp_path / "job").rglob("*.*"):
        if file.suffix != ".png" and (text := file.read_text("utf-8")):
            file.write_text(f"{text}\n\n", "utf-8-sig", newline="\r\n")
    assert importer.stores(written) == expected(writer)


@pytest.mark.parametrize("writer", [w for w in WRITERS if w is not annotations.cvat_video])
def test_a_frame_with_no_outline_is_no_polyp_when_the_user_says_so(importer, tmp_path, writer):
    labels = importer.stores(writer(tmp_path / "job", FRAMES, SIZE), "--empty", "no-polyp")
    assert labels == expected(writer) | {3: NO_POLYP}


@pytest.mark.parametrize("writer", OUTLINE_WRITERS[:5] + BOX_WRITERS[1:3])
def test_shapes_for_pictures_of_another_size_are_refused(importer, tmp_path, writer):
    assert "the mask is 320x192" in importer.refuses(writer(tmp_path / "job", FRAMES, (320, 192)))


@pytest.mark.parametrize("writer", [w for w in WRITERS if w is not annotations.class_masks])
def test_a_file_that_is_cut_off_is_named_in_one_line(importer, tmp_path, writer):
    written = writer(tmp_path / "job", {0: [points(0)], 2: [points(2)]}, SIZE)
    file = written if written.is_file() else next(written.rglob("*2.*"))
    text = file.read_text("utf-8").rstrip()
    file.write_text(text[:4] if "yolo" in writer.__name__ else text[:-4], encoding="utf-8")
    error = importer.refuses(written)
    assert file.name in error and error.count("\n") == 1


def test_two_polyps_keep_their_lesions_when_they_swap_places_in_the_file(importer, tmp_path):
    frames = {0: [points(0), points(0, 60)], 1: [points(1, 60), points(1)], 2: [points(2, 60)]}
    labels = importer.stores(annotations.yolo(tmp_path / "job", frames, SIZE))
    assert labels[1] == approved(square(1), square(1, 60))
    assert labels[2] == approved(square(2, 60), first=2)


def test_a_folder_of_two_formats_asks_which(importer, tmp_path):
    labelme_file(tmp_path / "job", 1, [labelme_shape(corners(1))])
    write_text(tmp_path / "job/2.txt", yolo_line(corners(2)))
    assert "--format labelme if" in importer.refuses(tmp_path / "job")
    assert "no voc files" in importer.refuses(tmp_path / "job", "--format", "voc")
    assert importer.stores(tmp_path / "job", "--format", "yolo") == {2: approved(square(2))}


def hashed(n):
    return f"left_mp4-{n:04d}_jpg.rf.{'c0ffee' * 5}a{n + 4}"


@pytest.mark.parametrize("kind", ["coco", "yolo", "csv", "masks"])
def test_roboflows_splits_are_read_together(importer, tmp_path, kind):
    root = tmp_path / "polyps.v2i"
    write_text(root / "README.roboflow.txt", "polyps - v2 2024-01-01\n")
    for n, split in enumerate(["train", "valid", "test"]):
        folder, image = root / split, f"{hashed(n)}.jpg"
        write_images(folder / "images" if kind == "yolo" else folder, {image: photograph(n)})
        if kind == "coco":
            write_coco(folder / "_annotations.coco.json", [image], [(0, 0, corners(n))])
        elif kind == "yolo":
            write_text(root / "data.yaml", "nc: 2\nnames: ['snare', 'polyp']\n")
            lines = [yolo_line(corners(n), number=1), yolo_line(corners(n, 60))]
            write_text(folder / f"labels/{hashed(n)}.txt", "\n".join(lines))
        elif kind == "csv":
            row = ",".join(map(str, [image, *SIZE, "polyp", *annotations.sides(points(n))]))
            header = "filename,width,height,class,xmin,ymin,xmax,ymax"
            write_text(folder / "_annotations.csv", f"{header}\n{row}\n")
        else:
            write_text(
                folder / "_classes.csv", "Pixel Value, Class\n0, background\n1, snare\n2, polyp"
            )
            levels = (2 * square(n) + square(n, 60)).astype(np.uint8)
            write_images(folder, {f"{hashed(n)}_mask.png": levels})
    label = (lambda mask: proposed(inner(mask))) if kind == "csv" else approved
    zipped = shutil.make_archive(tmp_path / "download", "zip", root)
    for place, masks in enumerate([root, zipped]):
        importer.project = tmp_path / f"{place}.polyp"
        assert importer.stores(masks) == {n: label(square(n)) for n in range(3)}


def test_a_split_whose_file_is_damaged_is_named(importer, tmp_path):
    write_coco(tmp_path / "job/train/_annotations.coco.json", ["0.png"], [(0, 0, corners(0))])
    damaged = write_text(tmp_path / "job/valid/_annotations.coco.json", '{"images": [')
    assert importer.stores(tmp_path / "job") == {0: approved(square(0))}
    assert f"Left out: {damaged}: not valid JSON" in importer.notes


def ld_polyp_video(root):
    for video in (7, 8):
        images = {f"{n:04d}.png": photograph(video * 3 + n) for n in (1, 2)}
        write_images(root / f"TrainValid/Images/{video}", images)
        frames = {1: [points(video)], 2: []}
        annotations.ld_polyp_video(root / f"TrainValid/Annotations/{video}", frames, SIZE)
    return root / "TrainValid/Images/7"


@pytest.mark.parametrize("part", ["", "TrainValid/Annotations", "TrainValid/Annotations/7"])
def test_one_video_of_a_set_takes_only_its_own_boxes(importer, tmp_path, part):
    importer.recording = ld_polyp_video(tmp_path / "set")
    assert importer.stores(tmp_path / "set" / part) == {0: proposed(inner(square(7)))}


def test_the_boxes_of_the_sets_next_video_are_refused(importer, tmp_path):
    importer.recording = ld_polyp_video(tmp_path)
    assert "is not frame" in importer.refuses(tmp_path / "TrainValid/Annotations/8")


def test_one_split_of_a_set_takes_only_its_own_labels(importer, tmp_path):
    for n, split in enumerate(["train", "val"]):
        write_images(tmp_path / "set/images" / split, {"1.png": photograph(n)})
        write_text(tmp_path / f"set/labels/{split}/1.txt", yolo_line(corners(n)))
    importer.recording = tmp_path / "set/images/val"
    assert importer.stores(tmp_path / "set") == {0: approved(square(1))}


def test_pixels_of_smaller_pictures_are_not_taken_for_the_frames(importer, tmp_path):
    file = annotations.via_2(tmp_path / "job", {1: [points(1)]}, SIZE)
    write_images(tmp_path / "job", {"1.png": photograph(1)[::2, ::2]})
    assert "48 pixels high" in importer.refuses(file)


def test_kvasirs_masks_come_before_its_boxes(importer, tmp_path):
    annotations.kvasir(tmp_path / "set", {1: [points(1)]}, SIZE)
    write_images(tmp_path / "set/masks", {"1.png": square(1) * np.uint8(255)})
    assert importer.stores(tmp_path / "set", "--json") == {1: approved(square(1))}
    assert json.loads(importer.out)["from_boxes"] == 0

"""Photographs, categories, colours, empty frames and predictions."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from polypengine.errors import InputError
from polypengine.masks.files import PictureError, read_mask, read_regions
from polypstudio.exchange.importing.categories import is_polyp
from polypstudio.project.rows import Change, RowChange
from polypstudio.project.store import Project
from tests.support.clips import disc, write_images
from tests.support.imports import (
    BLACK,
    COUNT,
    NO_POLYP,
    approved,
    corners,
    photograph,
    polyp,
    proposed,
    square,
    write_clip,
    write_coco,
    write_json,
    write_masks,
)

FRAMES = [f"frame_{n:06d}.png" for n in range(COUNT)]
SQUARES = {n: approved(square(n)) for n in range(3)}


def photographs(folder, suffix="jpg"):
    return write_images(folder, {f"f{n}.{suffix}": photograph(n) for n in range(3)})


@pytest.mark.parametrize("name", ["_annotations.coco.json", "Annotations.JSON", "sub/labels.json"])
@pytest.mark.parametrize("on_the_folder", [False, True])
def test_the_coco_file_among_photographs_is_read(importer, tmp_path, name, on_the_folder):
    folder = photographs(tmp_path / "train")
    objects = [(n, 0, corners(n)) for n in range(3)]
    write_coco(folder / name, [f"f{n}.jpg" for n in range(3)], objects)
    importer.recording = folder if on_the_folder else importer.recording
    assert importer.stores(folder) == SQUARES


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("found.json", '[{"image_id": 1, "score": 0.5}]', "COCO results"),
        ("default.json", '{"items": [], "categories": {}}', "Datumaro"),
        ("f0.jpg.json", '{"objects": [], "size": {}}', "Supervisely"),
        ("all.json", '[{"image": "f0.jpg", "annotations": []}]', "CreateML"),
        ("via.csv", "# Exported using VGG Image Annotator", "VIA 3 CSV"),
        ("f0.nrrd", "NRRD0004", "NRRD"),
    ],
)
def test_another_tools_file_is_refused_by_its_formats_name(importer, tmp_path, name, text, kind):
    folder = photographs(tmp_path / "work")
    (folder / name).write_text(text, encoding="utf-8")
    for masks in (folder, folder / name):
        error = importer.refuses(masks, "--skip-unmatched")
        assert kind in error and "reads mask images, COCO" in error and error.count("\n") == 1


def test_masks_are_still_read_beside_another_tools_file(importer, tmp_path):
    folder = write_masks(tmp_path / "m", {"1.png": polyp(1)})
    write_json(folder / "1.json", {"shapes": []})
    assert importer.stores(folder) == {1: approved(polyp(1))}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_photographs_are_never_masks(importer, tmp_path, suffix):
    folder = photographs(tmp_path / "shots", suffix)
    write_images(folder, {f"f5.{suffix}": 0 * photograph(0)})
    assert "photographs, not masks" in importer.refuses(folder, "--skip-unmatched")
    assert "a photograph" in importer.refuses(folder / f"f1.{suffix}", "--threshold", 100)


def test_masks_among_their_photographs(importer, tmp_path):
    folder = write_masks(photographs(tmp_path / "both"), {"f1_mask.png": polyp(1)})
    write_images(folder, {"f5.jpg": 0 * photograph(0)})
    assert "f0.jpg: this is a photograph" in importer.refuses(folder)
    assert importer.stores(folder, "--skip-unmatched") == {1: approved(polyp(1))}


def test_a_grey_picture_is_a_mask_only_when_the_user_says_so(importer, tmp_path):
    grey = photograph(1)[..., 1]
    folder = write_images(tmp_path / "grey", {"1.png": grey})
    assert "--threshold" in importer.refuses(folder, "--skip-unmatched")
    assert importer.stores(folder, "--threshold", 125) == {1: approved(grey > 125)}


def test_an_overexposed_grey_frame_is_no_probability_map(importer, tmp_path):
    levels = np.linspace(130, 300, 96).clip(max=255) + np.zeros((96, 1))
    levels += np.random.default_rng(0).normal(0, 2, levels.shape)
    frame = np.pad(levels.clip(0, 255).astype(np.uint8), ((0, 0), (64, 0)))
    assert "--threshold" in importer.refuses(write_images(tmp_path / "m", {"1.jpg": frame}))


def test_real_frames_are_photographs_and_their_masks_are_masks(real_data, tmp_path):
    for frame in sorted((real_data / "train").rglob("images/*.webp"))[::300]:
        with pytest.raises(PictureError):
            read_mask(frame)
        with Image.open(frame.parents[1] / f"masks/{frame.stem}.png") as image:
            image.convert("RGB").save(tmp_path / "a.jpg")
            assert np.array_equal(read_mask(tmp_path / "a.jpg"), image)


def three_kinds(tmp_path, categories, used=(0, 1, 2)):
    objects = [(n, kind, corners(n)) for n, kind in enumerate(used)]
    return write_coco(tmp_path / "c.json", FRAMES[:3], objects, categories)


def test_each_kind_of_polyp_is_imported_as_a_lesion_of_its_own(importer, tmp_path):
    file = three_kinds(tmp_path, ["adenoma", "Hyperplastic", "sessile_serrated"])
    assert importer.stores(file) == {n: approved(square(n), first=n + 1) for n in range(3)}


def test_the_children_of_a_parent_category_are_imported(importer, tmp_path):
    file = three_kinds(tmp_path, ["polyps", "neoplastic", "non-neoplastic"], (1, 2, 1))
    expected = {n: approved(square(n), first=1 + n % 2) for n in range(3)}
    assert importer.stores(file) == expected


def test_a_frame_that_lost_an_object_is_never_no_polyp(importer, tmp_path):
    file = three_kinds(tmp_path, ["polyp", "non-polyp", "polypectomy snare"])
    assert importer.stores(file, "--empty", "no-polyp") == {0: approved(square(0))}
    assert "non-polyp, polypectomy snare" in importer.notes and "2 frames" in importer.notes


@pytest.mark.parametrize(
    "names", [["polyp", "Is", "IIa"], ["0", "1", "2"], ["snare", "clip", "bubbles"]]
)
def test_categories_whose_names_do_not_say_are_listed_and_chosen(importer, tmp_path, names):
    file = three_kinds(tmp_path, names)
    error = importer.refuses(file, "--skip-unmatched")
    assert "--category" in error and all(f"{name} (1 object)" in error for name in names)
    assert "no category 'polip'" in importer.refuses(file, "--category", "polip")
    assert importer.stores(file, "--category", names[1].upper()) == {1: approved(square(1))}


@pytest.mark.parametrize(
    ("verdict", "names"),
    [
        (True, ["Polyps", "pólipo", "polyp_1", "non-polypoid lesion", "tubular adenoma", "SSL"]),
        (False, ["no polyp", "NonPolyp", "not a polyp", "polyp snare", "biopsy forceps"]),
        (None, ["pseudopolyp", "polypectomy site", "polyp stalk", "flat", "vascular lesion", ""]),
    ],
)
def test_what_a_categorys_name_says(verdict, names):
    assert [is_polyp(name) for name in names] == [verdict] * len(names)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([161, 10, 190, 10, 190, 40], "outside the frame"),
        ([5, -30, 40, -30, 40, -1], "outside the frame"),
        ([10, 10, 20, 20, 30, 30], "covers no pixel"),
        ([0.1, 0.1, 0.9, 0.1, 0.9, 0.9], "from 0 to 1"),
        ([10, 10, 40, 10, 40, 40, 10], "malformed"),
    ],
)
def test_an_outline_that_gives_no_mask_is_a_problem(importer, tmp_path, points, cause):
    file = write_coco(tmp_path / "c.json", FRAMES[:2], [(0, 0, corners(0)), (1, 0, points)])
    assert cause in importer.refuses(file)
    assert importer.stores(file, "--skip-unmatched") == {0: approved(square(0))}


def test_frames_with_no_outline_are_counted_first_and_can_stay_unreviewed(importer, tmp_path):
    file = write_coco(tmp_path / "job.json", FRAMES, [(n, 0, corners(n)) for n in (0, 4)])
    assert importer.stores(file, "--dry-run") == {} and not importer.project.exists()
    assert "2 with a polyp, 6 as no polyp, and 0 left alone" in importer.out
    outlined = {n: approved(square(n)) for n in (0, 4)}
    assert importer.stores(file, "--empty", "unreviewed", "--json") == outlined
    counts = {"imported": 2, "with_polyp": 2, "no_polyp": 0, "left_alone": 6}
    assert json.loads(importer.out).items() >= counts.items()
    assert importer.stores(file) == dict.fromkeys(range(COUNT), NO_POLYP) | outlined


def test_proposals_are_unchecked_and_leave_only_with_propagated(importer, tmp_path, cli):
    folder = write_masks(tmp_path / "m", {"1.png": polyp(1), "2.png": BLACK})
    for _ in range(2):
        assert importer.stores(folder, "--as", "proposals") == {1: proposed(polyp(1))}
    assert cli("export", importer.project, "--out", tmp_path / "none")[0] == 2
    assert cli("export", importer.project, "--out", tmp_path / "out", "--propagated")[0] == 0
    assert importer.stores(tmp_path / "out/left/masks/000001.png") == {1: proposed(polyp(1))}
    (tmp_path / "out/manifest.json").write_text("[]", encoding="utf-8")
    assert "--as proposals" in importer.refuses(tmp_path / "out/left/masks")
    assert importer.stores(folder) == {1: approved(polyp(1)), 2: NO_POLYP}


def test_annotations_with_scores_may_be_a_models(importer, tmp_path):
    file = write_coco(tmp_path / "c.json", FRAMES[:2], [(0, 0, corners(0), {"score": 0.8})])
    assert "--as proposals" in importer.refuses(file)
    assert importer.stores(file, "--as", "proposals") == {0: proposed(square(0))}


@pytest.mark.slow
def test_our_own_predictions_are_unchecked(importer, tmp_path, cli):
    assert (
        cli(
            "segment", importer.recording, "--out", tmp_path / "run", "--mode", "fast", "--float32"
        )[0]
        == 0
    )
    run = tmp_path / "run/left"
    write_masks(run / "masks", {f"{n:06d}.png": polyp(n) & (n == 3) for n in range(COUNT)})
    copy = shutil.copytree(run, tmp_path / "copy/left", ignore=shutil.ignore_patterns(".*"))
    for masks in (run, run / "masks", run / "masks/000003.png", copy):
        assert importer.stores(masks) == {3: proposed(polyp(3))}
        importer.project.unlink()
    assert importer.stores(run, "--as", "checked")[3] == approved(polyp(3))
    importer.recording = write_clip(tmp_path / "right.mp4", start=3)
    assert "--from left" in importer.refuses(run)


def painted(*layers, ground=0):
    pixels = np.full((*BLACK.shape, np.size(ground)), ground, np.uint8)
    for mask, colour in layers:
        pixels[mask] = colour
    return Image.fromarray(pixels.squeeze())


def with_palette(image, colours):
    image.putpalette([part for index in range(256) for part in colours.get(index, (0, 0, 0))])
    return image


ONE, TWO = polyp(2), polyp(5, 70)
RIM = disc(50, 30, 16) & ~ONE
BORDER = np.pad(BLACK[4:-4, 4:-4], 4, constant_values=True)
STRIP = [((np.arange(96) == 90 + row)[:, None] & ~BLACK, 8 + row) for row in range(5)]
RED, GREEN, BROWN, CREAM = (250, 50, 80), (0, 200, 0), (120, 70, 20), (224, 224, 192)
LESION_ALONE = {
    "brown": painted((ONE, RED), ground=BROWN),
    "white": painted((ONE, RED), ground=(255, 255, 255)),
    "video black": painted((ONE, 235), ground=16),
    "classes from 1": painted((ONE, 2), ground=1),
    "ignored border": with_palette(painted((ONE, 1), (BORDER, 255)), {1: RED, 255: CREAM}),
    "ignored rim": with_palette(painted((ONE, 1), (RIM, 255)), {1: RED, 255: (255, 255, 255)}),
    "ignored rim in RGB": painted((ONE, RED), (RIM, CREAM), ground=(0, 0, 0)),
    "residue": painted((ONE, 255), *STRIP),
    "no colours": with_palette(painted((ONE, 1)), {}),
}
IN_DOUBT = {
    "1": painted((ONE, 1), (BORDER, 255)),
    "0": painted((ONE, 0), ground=255),
    "255": painted((ONE, 255), (RIM, 128)),
    "200": painted((ONE, 200), (TWO, 9)),
    "#fa3250": painted((ONE, RED), (~disc(80, 48, 85), 0), ground=BROWN),
}


def saved(folder, **images):
    folder.mkdir()
    for name, image in images.items():
        image.save(folder / name.replace("_", "."), quality=95)
    return folder


@pytest.mark.parametrize("kind", LESION_ALONE)
def test_a_background_an_ignored_part_and_residue_are_not_polyp(importer, tmp_path, kind):
    assert importer.stores(saved(tmp_path / "m", f0_png=LESION_ALONE[kind])) == {0: approved(ONE)}


@pytest.mark.parametrize("colour", IN_DOUBT)
def test_colours_that_leave_a_doubt_are_chosen_by_the_user(importer, tmp_path, colour):
    folder = saved(tmp_path / "m", f0_png=IN_DOUBT[colour])
    assert "--category" in importer.refuses(folder, "--skip-unmatched")
    assert importer.stores(folder, "--category", colour) == {0: approved(ONE)}


def test_evaluation_refuses_doubtful_colours_and_takes_a_binary_mask_as_it_is(tmp_path):
    folder = saved(tmp_path / "m", void_png=IN_DOUBT["1"], large_png=IN_DOUBT["0"])
    with pytest.raises(InputError, match="not clear which part"):
        read_mask(folder / "void.png")
    assert np.array_equal(read_mask(folder / "large.png"), ~ONE)


def test_which_images_with_no_polyp_say_no_polyp(importer, tmp_path):
    folder = saved(
        tmp_path / "m",
        f0_png=LESION_ALONE["brown"],
        f1_png=painted(ground=BROWN),
        f2_png=painted(*STRIP),
        f3_png=with_palette(painted((BORDER, 255)), {255: CREAM}),
        f4_jpg=painted((ONE, 3)),
        f5_jpg=painted(),
    )
    assert importer.stores(folder) == {0: approved(ONE), 1: NO_POLYP, 5: NO_POLYP}
    assert "fills the whole" in importer.refuses(saved(tmp_path / "n", f6_png=painted(ground=255)))


TWO_LESIONS = {
    "palette.png": with_palette(painted((ONE, 1), (TWO, 2)), {1: (128, 0, 0), 2: GREEN}),
    "labels.png": painted((ONE, 1), (TWO, 2)),
    "greys.png": painted((ONE, 128), (TWO, 255)),
    "greys.jpg": painted((ONE, 128), (TWO, 255)),
    "colours.png": painted((ONE, GREEN), (TWO, RED), ground=(0, 0, 0)),
    "colours.jpg": painted((ONE, GREEN), (TWO, RED), ground=(0, 0, 0)),
    "on-brown.jpg": painted((ONE, GREEN), (TWO, RED), ground=BROWN),
}


@pytest.mark.parametrize("name", TWO_LESIONS)
def test_two_colours_are_two_lesions(importer, tmp_path, name):
    image, suffix = TWO_LESIONS[name], name[-3:]
    stored = importer.stores(saved(tmp_path / "m", **{f"{n}_{suffix}": image for n in (0, 1)}))
    assert stored[0] == stored[1] and [number for number, _ in stored[0][1:]] == [1, 2]
    masks = [np.unpackbits(np.frombuffer(bits, np.uint8)) for _, bits in stored[0][1:]]
    for truth in (ONE, TWO):
        errors = min(np.count_nonzero(mask != truth.ravel()) for mask in masks)
        assert errors <= (0.08 * truth.sum() if suffix == "jpg" else 0)


@pytest.mark.parametrize("sigma", [0.4, 1, 4])
def test_a_soft_edge_is_no_second_lesion(tmp_path, sigma):
    truth = disc(80, 48, 30)
    Image.fromarray(cv2.GaussianBlur(truth * np.uint8(255), (0, 0), sigma)).save(tmp_path / "a.png")
    regions = read_regions(tmp_path / "a.png")
    assert len(regions.names) == 1 and not regions.doubt
    assert np.count_nonzero((regions.labels > 0) != truth) < 0.1 * truth.sum()


def record_histology(path):
    with Project.open(path) as project:
        lesions = project.lesions(project.recordings()[0].uuid)
        changes = [RowChange(one, replace(one, histology=f"kind {one.number}")) for one in lesions]
        project.apply(Change("edit", tuple(changes)), "tester")


def histologies(path):
    with Project.open(path) as project:
        return [one.histology for one in project.lesions(project.recordings()[0].uuid)]


@pytest.mark.parametrize("revised", [disc(52, 32, 14), TWO])
def test_revised_masks_stay_with_their_lesion(importer, tmp_path, revised):
    importer.stores(write_masks(tmp_path / "old", {"2.png": ONE, "3.png": ONE}))
    record_histology(importer.project)
    masks = {1: revised, 2: revised, 3: ONE, 4: revised}
    folder = write_masks(tmp_path / "new", {f"{n}.png": mask for n, mask in masks.items()})
    stored = importer.stores(folder, "--checked", "replace")
    assert stored == {n: approved(mask) for n, mask in masks.items()}
    assert histologies(importer.project) == ["kind 1"]


def test_revised_masks_of_two_lesions_stay_with_theirs(importer, tmp_path):
    importer.stores(saved(tmp_path / "old", f0_png=TWO_LESIONS["labels.png"]))
    record_histology(importer.project)
    one, two, three = disc(51, 30, 13), disc(96, 70, 13), polyp(8)
    binary = write_masks(tmp_path / "binary", {"0.png": one | two})
    assert importer.stores(binary, "--checked", "replace") == {0: approved(one, two)}
    swapped = saved(tmp_path / "swapped", f0_png=painted((three, 1), (TWO, 2), (ONE, 3)))
    assert importer.stores(swapped, "--checked", "replace") == {0: approved(ONE, TWO, three)}
    assert histologies(importer.project) == ["kind 1", "kind 2", ""]

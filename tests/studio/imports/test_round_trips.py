"""Each kind of export comes back as the labels that it was made of, and no more."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from polypengine import manifest
from polypengine.media.opening import open_recording
from polypengine.media.recording import Decoding
from polypstudio.project.opening import row_for
from polypstudio.project.rows import REJECTED, Change, Mark, RowChange
from polypstudio.project.store import Project
from tests.support.imports import (
    BLACK,
    NO_POLYP,
    approved,
    inner,
    proposed,
    square,
    write_clip,
    write_masks,
)
from tests.support.odd_recordings import write_shown

pytestmark = pytest.mark.usefixtures("box_tool")
LABELS = {1: approved(square(1)), 2: proposed(square(2)), 3: NO_POLYP}


@pytest.fixture
def export(importer, tmp_path, cli):
    """Of two recordings. This one's frames 5 and 6 are a rejected finding."""
    importer.stores(write_masks(tmp_path / "a", {"1.png": square(1), "3.png": BLACK}))
    importer.stores(write_masks(tmp_path / "b", {"2.png": square(2)}), "--as", "proposals")
    with Project.open(importer.project) as project:
        (row,) = project.recordings()
        first = project.lesions(row.uuid)[0]
        changes = [
            RowChange(None, Mark("m", row.uuid, REJECTED, 5, 6, 5, None, "Ann")),
            RowChange(row, replace(row, field_of_view="[16, 8, 128, 80]")),
            RowChange(first, replace(first, histology="hyperplastic")),
        ]
        project.apply(Change("prepare", tuple(changes), row.uuid), "Ann")
    other = write_clip(tmp_path / "left_2.mp4", start=3)
    masks = write_masks(tmp_path / "c", {"4.png": square(4)})
    assert cli("import", importer.project, other, "--masks", masks)[0] == 0

    def run(*options):
        out, usual = tmp_path / "out", ("--propagated", "--rejected")
        code, _, error = cli("export", importer.project, "--out", out, *usual, *options)
        assert code == 0, error
        importer.project = tmp_path / "back.polyp"
        return out

    return run


def shapes(labels):
    """Without the lesions' numbers."""
    return {n: (state, *(mask for _, mask in masks)) for n, (state, *masks) in labels.items()}


@pytest.mark.parametrize(
    "options",
    [
        "png --flat --crop",
        "coco --crop",
        "coco --flat --classes histology",
        "yolo --crop",
        "yolo --flat --classes histology",
        "hdf5 --crop",
        "sunseg --crop",
    ],
)
def test_an_export_and_its_zip_come_back_without_the_hard_negatives(importer, export, options):
    out = export("--format", *options.split())
    assert shapes(importer.stores(out, "--as", "checked", "--empty", "no-polyp")) == shapes(LABELS)
    assert "2 frames of rejected findings" in importer.notes
    importer.project = out.parent / "zipped.polyp"
    assert shapes(importer.stores(shutil.make_archive(out, "zip", out))) == shapes(LABELS)


def test_exported_boxes_come_back_as_proposals(importer, export):
    labels = {n: proposed(inner(square(n))) for n in (1, 2)} | {3: NO_POLYP}
    assert shapes(importer.stores(export("--format", "yolo-boxes", "--crop"))) == shapes(labels)


def test_one_file_of_an_export_keeps_its_state(importer, export):
    file = next(export("--format", "yolo").rglob("left/000002.txt"))
    assert shapes(importer.stores(file)) == shapes({2: LABELS[2]})


@pytest.mark.parametrize(
    ("options", "part"),
    [("coco", "annotations/instances_default.json"), ("hdf5", "export.h5")],
)
def test_a_file_that_was_copied_out_still_knows_its_states(importer, export, options, part):
    out = export("--format", options, "--crop")
    file = shutil.copy(out / part, out.parent)
    assert shapes(importer.stores(file, "--empty", "no-polyp")) == shapes(LABELS)


@pytest.mark.parametrize(("options", "part"), [("png", "left"), ("yolo", "labels/train/left")])
def test_hard_negatives_stay_unchecked_without_the_manifest(importer, export, options, part):
    out = export("--format", options)
    (out / manifest.NAME).unlink()
    assert "--as proposals" in importer.refuses(out / part)
    assert importer.stores(out / part, "--as", "checked", "--empty", "no-polyp").keys() == {1, 2}


@pytest.mark.parametrize(("options", "part"), [("png", "left/masks"), ("sunseg", "GT/left")])
def test_masks_that_were_copied_out_still_say_that_nobody_checked_them(
    importer, export, options, part
):
    out = export("--format", options)
    copy = shutil.copytree(out / part, out.parent / "copy")
    assert shapes(importer.stores(copy)) == shapes(LABELS)


@pytest.mark.parametrize("zipped", [False, True])
def test_yolo_labels_that_were_copied_out_still_say_that_nobody_checked_them(
    importer, export, zipped
):
    out = export("--format", "yolo")
    copy = shutil.copytree(out / "labels/train/left", out.parent / "copy")
    source = shutil.make_archive(copy, "zip", copy) if zipped else copy
    assert shapes(importer.stores(source, "--empty", "no-polyp")) == shapes(LABELS)


def test_scoring_against_an_export_warns_of_the_frames_that_nobody_checked(export, cli):
    out = export("--format", "sunseg")
    code, _, error = cli("evaluate", out, "--predictions", out / "GT")
    assert code == 0 and "Nobody checked 3 of the 6 frames of out" in error
    code, _, error = cli("finetune", out, "--out", out.parent / "new.safetensors")
    assert code == 2 and "Nobody checked 3 of the 6 frames of out" in error


@pytest.mark.parametrize("part", ["annotations", "annotations/instances_default.json"])
def test_the_coco_files_for_each_split(importer, export, part):
    out = export("--format", "coco", "--flat", "--crop", "--classes", "histology")
    categories = "--category", "hyperplastic", "--category", "unclassified"
    assert shapes(importer.stores(out / part, *categories)) == shapes(LABELS)


@pytest.mark.parametrize(("exported", "imported"), [(1, 2), (2, 1), (1, 1), (2, 2)])
@pytest.mark.parametrize("mirrored", [False, True])
def test_masks_of_a_file_that_was_decoded_otherwise_are_asked_about(
    importer, cli, tmp_path, exported, imported, mirrored
):
    importer.recording = write_shown(tmp_path / "shown.mp4", hflip=mirrored)

    def start_project(name, decoding):
        importer.project = tmp_path / name
        with Project.create(importer.project) as project:
            with open_recording(importer.recording, decoding=Decoding(decoding)) as recording:
                row = row_for(recording, [])
            project.apply(Change("add", (RowChange(None, row),)), "Ann")
        return np.tri(row.height, row.width, dtype=np.bool_)

    mask = start_project("first.polyp", exported)
    labels = importer.stores(write_masks(tmp_path / "masks", {"2.png": mask}))
    assert cli("export", importer.project, "--out", tmp_path / "out", "--format", "png")[0] == 0
    start_project("second.polyp", imported)
    if mirrored and exported != imported:
        assert "may have been mirrored" in importer.refuses(tmp_path / "out")
    else:
        assert importer.stores(tmp_path / "out") == labels

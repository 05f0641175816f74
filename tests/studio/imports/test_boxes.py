"""Imported boxes become unchecked masks."""

import json

import pytest

from polypengine.masks.files import read_mask
from polypengine.masks.shapes import bounds
from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, resource
from polypstudio.exchange.importing.boxes import BoxTool
from polypstudio.exchange.importing.pending import PendingImport
from polypstudio.project.store import Project
from tests.support.annotations import labelme_file, labelme_shape, write_text
from tests.support.clips import write_images
from tests.support.imports import (
    approved,
    corners,
    inner,
    labels,
    pretend_box_masks,
    proposed,
    square,
    write_clip,
    write_coco,
    write_masks,
)
from tests.support.projects import add_recording, masks_by_number


def write_boxes(folder, frames):
    for n in frames:
        write_text(
            folder / f"{n}.txt", "1\n{} {} {} {}\n".format(*corners(n)[:2], *corners(n)[4:6])
        )
    return folder


def test_coco_boxes_become_proposals_that_name_their_model(importer, tmp_path, box_tool):
    box = {"segmentation": [], "bbox": [25, 20, 20, 20]}
    file = write_coco(tmp_path / "c.json", ["1.png"], [(0, 0, [], box)])
    assert importer.stores(file, "--json") == {1: proposed(inner(square(1)))}
    assert json.loads(importer.out).items() >= {"from_boxes": 1, "proposals": 1}.items()
    with Project.open(importer.project) as project:
        assert project.frame(project.recordings()[0].uuid, 1).model
    importer.stores(file, "--json")
    assert json.loads(importer.out).items() >= {"imported": 0, "unchanged": 1}.items()


def test_a_frame_with_an_outline_and_a_box_is_unchecked(importer, tmp_path, box_tool):
    shapes = [labelme_shape(corners(1)), labelme_shape(corners(1, 60), "rectangle")]
    labels = importer.stores(labelme_file(tmp_path / "job", 1, shapes))
    assert labels == {1: proposed(square(1), inner(square(1, 60)))}


def test_boxes_leave_checked_frames_alone(importer, tmp_path, box_tool):
    checked = importer.stores(write_masks(tmp_path / "m", {"0.png": square(0), "2.png": square(6)}))
    boxes = write_boxes(tmp_path / "b", range(3))
    assert "already checked on 1 frame," in importer.refuses(boxes)
    labels = importer.stores(boxes, "--checked", "keep")
    assert labels == checked | {1: proposed(inner(square(1)))} and labels[0] == approved(square(0))


def test_a_dry_run_loads_no_model(importer, tmp_path, monkeypatch):
    monkeypatch.setattr("polypstudio.jobs.boxes.box_masks", None)
    assert importer.stores(write_boxes(tmp_path / "b", [0]), "--dry-run") == {}
    assert "1 with a polyp (1 of them unchecked)" in importer.out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2\n10 20 30 40", "announces 2 boxes, and lists 1"),
        ("1\n30 40 20 20", "ends before it begins"),
        ("1\n150 80 300 190", "mostly outside"),
    ],
)
def test_a_box_that_cannot_be_used(importer, tmp_path, text, cause):
    assert cause in importer.refuses(write_text(tmp_path / "0.txt", text))


def test_a_table_with_a_word_for_a_number_shows_the_row(importer, tmp_path):
    file = write_text(tmp_path / "0.csv", "xmin,ymin,xmax,ymax\n10,n/a,30,40\n")
    assert "“10,n/a,30,40” lacks a number" in importer.refuses(file)


def test_a_cancelled_import_writes_nothing_and_goes_on_from_there(tmp_path):
    def cancel(progress):
        if progress.done == 2:
            raise KeyboardInterrupt

    with Project.create(tmp_path / "a.polyp") as project:
        left, asked = add_recording(project, write_clip(tmp_path / "left.mp4")), []
        boxes = write_boxes(tmp_path / "b", range(3))
        pending = PendingImport.read(project, left.row, left.recording, boxes)
        with pretend_box_masks(None, left.recording, None) as mask:
            tool = BoxTool(lambda index, box: asked.append(index) or mask(index, box), "model")
            with pytest.raises(KeyboardInterrupt):
                pending.change("Ann", tool, cancel)
            project.apply(pending.change("Ann", tool), "Ann")
    assert asked == [0, 1, 2]
    assert labels(project.path) == {n: proposed(inner(square(n))) for n in range(3)}


@pytest.mark.slow
def test_the_real_box_tool_finds_the_demos_polyp_in_its_box(importer, tmp_path, cli):
    with open_recording(resource(DEMO)) as demo:
        importer.recording = write_images(
            tmp_path / "shots", {"0.png": demo.read(DEMO_POLYP_FRAME)}
        )
    assert cli("segment", importer.recording, "--out", tmp_path / "run")[0] == 0
    truth = read_mask(next((tmp_path / "run").rglob("masks/*.png")))
    x, y, width, height = bounds(truth)
    importer.stores(write_text(tmp_path / "b/0.txt", f"1\n{x} {y} {x + width} {y + height}"))
    with Project.open(importer.project) as project:
        (mask,) = masks_by_number(project, project.recordings()[0].uuid, 0).values()
    assert 2 * (mask & truth).sum() / (mask.sum() + truth.sum()) > 0.9
    assert mask.sum() < 0.9 * width * height

import json

import numpy as np
import pytest
from pycocotools import mask as rle

from polypengine.media.opening import open_recording
from polypstudio.exchange.entries import Entry
from polypstudio.exchange.importing.matching import match
from polypstudio.project.store import Project
from tests.support.clips import numbered, write_images, write_video
from tests.support.projects import RING, SPOT, dump, masks_by_number

EMPTY = np.zeros_like(RING)


@pytest.fixture
def importing(tmp_path, cli):
    video = write_video(tmp_path / "v.mp4", 10)
    return lambda masks, *more: cli("import", tmp_path / "a.polyp", video, "--masks", masks, *more)


def stored(tmp_path):
    """Each checked frame's state and pixels."""
    with Project.open(tmp_path / "a.polyp") as project:
        (row,) = project.recordings()
        return {
            index: (
                state,
                np.any(
                    [EMPTY, *masks_by_number(project, row.uuid, index).values()], axis=0
                ).tobytes(),
            )
            for index, state in project.query("SELECT frame, state FROM frames")
        }


def test_masks_are_approved_empty_ones_are_no_polyp_and_the_rest_stay_unreviewed(
    importing, tmp_path
):
    masks = write_images(tmp_path / "m", {"frame_2.png": RING, "000007_mask.PNG": EMPTY})
    (masks / "Thumbs.db").write_bytes(b"stray")
    assert importing(masks, "--reviewer", "Ann", "--patient", "P1", "--split", "test")[0] == 0
    assert stored(tmp_path) == {2: ("approved", RING.tobytes()), 7: ("no_polyp", EMPTY.tobytes())}
    with Project.open(tmp_path / "a.polyp") as project:
        before = dump(project)
        assert project.query("SELECT DISTINCT origin, reviewer FROM frames") == [
            ("imported", "Ann")
        ]
    assert json.loads(importing(masks, "--json")[1])["unchanged"] == 2
    with Project.open(tmp_path / "a.polyp") as project:
        assert dump(project) == before and project.recordings()[0].split == "test"


def test_everything_that_does_not_match_is_named_and_nothing_is_written(importing, tmp_path):
    files = {
        "1.png": RING,
        "2.png": RING[:50],
        "10.png": RING,
        "cover.png": RING,
        "3.png": RING,
        "03.bmp": RING,
    }
    masks = write_images(tmp_path / "m", files)
    (masks / "4.png").write_bytes((masks / "1.png").read_bytes()[:70])
    code, _, error = importing(masks)
    assert code == 2 and not (tmp_path / "a.polyp").exists()
    for text in (
        "2.png: the mask is 160x50",
        "10.png: no frame",
        "cover.png: no frame",
        "03.bmp: another",
        "4.png: the image",
    ):
        assert text in error
    assert importing(masks, "--skip-unmatched")[0] == 0
    assert list(stored(tmp_path)) == [1]


def test_a_persons_work_is_replaced_only_when_asked(importing, tmp_path):
    assert importing(write_images(tmp_path / "old", {"1.png": RING}))[0] == 0
    newer = write_images(tmp_path / "new", {"1.png": SPOT, "2.png": SPOT})
    code, _, error = importing(newer)
    assert code == 2 and "already checked" in error and list(stored(tmp_path)) == [1]
    importing(newer, "--checked", "keep")
    assert [pixels for _, pixels in stored(tmp_path).values()] == [RING.tobytes(), SPOT.tobytes()]
    importing(newer, "--checked", "replace")
    assert stored(tmp_path)[1][1] == SPOT.tobytes()


def test_masks_numbered_from_one(importing, tmp_path):
    assert (
        importing(
            write_images(tmp_path / "m", {"1.png": RING, "10.png": SPOT}), "--first-frame", 1
        )[0]
        == 0
    )
    assert list(stored(tmp_path)) == [0, 9]


def test_a_project_that_is_open_elsewhere_is_not_written(importing, tmp_path):
    with Project.create(tmp_path / "a.polyp") as project:
        code, _, error = importing(write_images(tmp_path / "m", {"1.png": RING}))
        assert code == 2 and "another copy" in error and not project.recordings()


@pytest.mark.parametrize(
    ("images", "masks", "expected"),
    [
        (["a", "B", "c"], ["b", "C_mask", "a.jpg", "d"], [1, 2, 0, None]),
        (["1", "2", "3"], ["2", "3"], [1, 2]),
        (["1", "2", "3"], ["000000", "000001", "000002"], [0, 1, 2]),
        (["case_010", "case_020"], ["mask_20", "10"], [1, 0]),
        (["anna_1", "anna_2"], ["berta_1", "berta_2"], [None, None]),
        (["Mu\u0308ller"], ["Müller"], [0]),
    ],
)
def test_matching_masks_to_a_folders_images(tmp_path, images, masks, expected):
    write_images(tmp_path, {f"{name}.png": numbered(0) for name in images})
    matching = match([Entry(name, name, dict) for name in masks], open_recording(tmp_path))
    assert matching.frames == expected and matching.question is None


def coco(path, segmentations, encoding="utf-8", **annotation):
    images = [
        {"id": i, "file_name": f"C:\\x\\frame_{i}.jpg", "width": 160, "height": 96}
        for i in range(len(segmentations) + 1)
    ]
    annotations = [
        {"image_id": i, "category_id": 1, "segmentation": s, **annotation}
        for i, s in enumerate(segmentations)
    ]
    annotations.append({"image_id": 0, "category_id": 2, "segmentation": [[0, 0, 9, 0, 9, 9]]})
    categories = [{"id": 1, "name": "Polyp"}, {"id": 2, "name": "snare"}]
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories}),
        encoding,
    )
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_coco_polygons_and_both_kinds_of_rle(importing, tmp_path, encoding):
    packed = rle.encode(np.asfortranarray(RING, np.uint8))
    runs = np.diff([0, *np.flatnonzero(np.diff(SPOT.flatten("F"))) + 1, SPOT.size]).tolist()
    forms = [
        [[10, 20, 30, 20, 30, 25, 10, 25]],
        {**packed, "counts": packed["counts"].decode()},
        {"size": [96, 160], "counts": runs},
    ]
    code, _, notes = importing(coco(tmp_path / "c.json", forms, encoding))
    box = EMPTY.copy()
    box[20:25, 10:30] = True
    assert code == 0 and "snare" in notes
    assert [pixels for _, pixels in stored(tmp_path).values()] == [
        m.tobytes() for m in (box, RING, SPOT, EMPTY)
    ]


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([], "neither a mask nor a box"),
        ([[1, 2, 3, 4]], "under three corners"),
        ([[1e12, 0, 5, 5, 0, 9]], "far outside"),
        ({"size": [96, 160], "counts": [5, 5]}, "do not add up"),
        ({"size": [96, 160], "counts": "55"}, "do not add up"),
        ({"size": [10, 10], "counts": [100]}, "the mask is 10x10"),
        ({"counts": [100]}, "malformed"),
    ],
)
def test_a_bad_coco_annotation_is_named(importing, tmp_path, segmentation, cause):
    code, _, error = importing(coco(tmp_path / "c.json", [segmentation]))
    assert (
        code == 2
        and "frame_0.jpg" in error
        and cause in error
        and not (tmp_path / "a.polyp").exists()
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"{", "not valid JSON"),
        ("a.json", b"[1]", "no masks are known"),
        ("a.h5", b"x", "not an HDF5 export"),
        ("a.txt", b"x", "no masks are known"),
        ("a.json", b"", "the file is empty"),
    ],
)
def test_a_file_that_holds_no_masks_is_refused(importing, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    code, _, error = importing(tmp_path / name)
    assert code == 2 and f"{name}: {cause}" in error and error.count("\n") == 1


def test_other_masks_saved_inside_an_export_are_not_mistaken_for_it(
    importing, reviewed, tmp_path, cli
):
    assert cli("export", reviewed.project.path, "--out", tmp_path / "out")[0] == 0
    assert importing(write_images(tmp_path / "out/second reader", {"8.png": SPOT}))[0] == 0
    assert list(stored(tmp_path)) == [8]

"""What is particular to each tool's files."""

import numpy as np
import pytest

from polypengine.masks.packing import unpack
from polypstudio.exchange.formats import documents, recognition
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Reading
from tests.support import annotations
from tests.support.annotations import (
    cvat_file,
    cvat_mask,
    cvat_polygon,
    labelme_file,
    labelme_shape,
    png_text,
    studio_polygon,
    studio_result,
    studio_task,
    via_3_project,
    write_text,
    yolo_line,
)
from tests.support.clips import write_images, write_video
from tests.support.imports import (
    NO_POLYP,
    SIZE,
    approved,
    corners,
    inner,
    photograph,
    proposed,
    square,
    write_json,
)

pytestmark = pytest.mark.usefixtures("box_tool")
ROWS, COLUMNS = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
CIRCLE = np.hypot(COLUMNS - 80, ROWS - 48) < 24
SLANTED = np.hypot((COLUMNS + ROWS - 128) / 40, (COLUMNS - ROWS - 32) / 12) < 2**0.5
"""An ellipse with radii 40 and 12 about (80, 48), turned clockwise by 45 degrees."""


def via(folder, **shape):
    image = {"filename": "0.png", "regions": [{"shape_attributes": shape}]}
    return write_json(folder / "via.json", {"0.png": image})


def via_3(folder, *shape):
    return write_json(folder / "via.json", via_3_project({1: "0.png"}, [(1, [], shape)]))


def cvat(folder, shape):
    return cvat_file(folder / "a.xml", f'<image id="0" name="0.png">{shape}</image>')


def studio(folder, *results):
    return write_json(folder / "tasks.json", [studio_task("0.png", results)])


ROUND_SHAPES = [
    (CIRCLE, lambda at: labelme_file(at, 0, [labelme_shape([80, 48, 80, 72], "circle")])),
    (CIRCLE, lambda at: via(at, name="circle", cx=80, cy=48, r=24)),
    (CIRCLE, lambda at: via_3(at, 3, 80, 48, 24)),
    (CIRCLE, lambda at: via_3(at, 9, 56, 48, 80, 24, 104, 48)),
    (SLANTED, lambda at: via(at, name="ellipse", cx=80, cy=48, rx=40, ry=12, theta=0.785)),
    (SLANTED, lambda at: cvat(at, '<ellipse cx="80" cy="48" rx="40" ry="12" rotation="45"/>')),
    (
        SLANTED,
        lambda at: studio(
            at, studio_result("ellipselabels", x=50, y=50, radiusX=25, radiusY=12.5, rotation=45)
        ),
    ),
]


@pytest.mark.parametrize(("mask", "write"), ROUND_SHAPES)
def test_circles_and_turned_ellipses(tmp_path, mask, write):
    file = Document(write(tmp_path))
    (entry,) = recognition.format_of(file).entries(file, Reading(None))
    (found,) = entry.load(SIZE).objects
    assert not found.is_box and (unpack(found.pixels, SIZE) ^ mask).sum() < 0.01 * mask.sum()


BOXES = [
    lambda at: labelme_file(at, 0, [labelme_shape([30, 40, 10, 20], "rectangle")]),
    lambda at: labelme_file(at, 0, [labelme_shape(corners(0), "rectangle")]),
    lambda at: via(at, name="rect", x=10, y=20, width=20, height=20),
    lambda at: via_3(at, 8, 10, 25, 15, 20, 30, 30, 20, 40),
    lambda at: cvat(at, '<box label="polyp" xtl="10" ytl="20" xbr="30" ybr="40" rotation="90"/>'),
    lambda at: studio(
        at,
        studio_result(
            "rectanglelabels", x=18.75, y=2000 / 96, width=12.5, height=2000 / 96, rotation=90
        ),
    ),
    lambda at: write_text(at / "0.txt", "polyp 10 20 30 40\n"),
    lambda at: write_text(at / "0.csv", "Class;X_min;Y_min;X_max;Y_max\npolyp;10;20;30;40\n;;;;\n"),
    lambda at: write_text(at / "obb/0.txt", yolo_line(corners(0))),
]


@pytest.mark.parametrize("write", BOXES)
def test_a_box_is_never_a_checked_mask(importer, tmp_path, write):
    assert importer.stores(write(tmp_path), "--as", "checked") == {0: proposed(inner(square(0)))}


def test_labelme_groups_masks_and_boxes_round_outlines(importer, tmp_path):
    ring = square(3) & ~np.roll(square(3), (15, 15), (0, 1))
    painted = png_text(ring[20:40, 55:75].astype(np.uint8))
    shapes = [
        labelme_shape(corners(0), group_id=1),
        labelme_shape([55, 20, 74, 39], "mask", mask=painted),
        labelme_shape(corners(0, 60), group_id=1),
        labelme_shape([54, 19, 76, 41], "rectangle"),
        labelme_shape([5, 5], "point", "snare"),
    ]
    labels = importer.stores(labelme_file(tmp_path / "job", 1, shapes))
    assert labels == {1: approved(square(0) | square(0, 60), ring)}


def test_labelmes_background_cuts_a_hole(importer, tmp_path):
    shapes = [labelme_shape(corners(0)), labelme_shape(corners(1), label="_background_")]
    labels = importer.stores(labelme_file(tmp_path / "job", 1, shapes))
    assert labels == {1: approved(square(0) & ~square(1))}


def test_class_masks_in_pascal_vocs_own_colours(importer, tmp_path):
    write_text(tmp_path / "job/labelmap.txt", "background:::\nsnare:::\npolyp:::\n")
    colours = 128 * np.dstack([square(0), square(4), square(4) & False]).astype(np.uint8)
    write_images(tmp_path / "job/SegmentationClass", {"0.png": colours})
    assert importer.stores(tmp_path / "job") == {0: approved(square(4))}


def test_boxes_beside_an_empty_folder_for_class_masks(importer, tmp_path):
    annotations.voc(tmp_path / "job", {0: [np.reshape(corners(0), (-1, 2))]}, SIZE)
    write_text(tmp_path / "job/labelmap.txt", "background:::\npolyp:::\n")
    (tmp_path / "job/SegmentationClass").mkdir()
    assert importer.stores(tmp_path / "job") == {0: proposed(inner(square(0)))}


def test_a_cvat_shape_outside_a_track_is_never_interpolated(importer, tmp_path):
    file = cvat(tmp_path, cvat_polygon(corners(0), 'label="polyp" keyframe="0"'))
    assert importer.stores(file) == {0: approved(square(0))}


def test_a_polyp_that_is_only_a_point_cannot_be_used(importer, tmp_path):
    file = labelme_file(tmp_path / "job", 1, [labelme_shape([5, 5], "point")])
    assert "“point” gives neither" in importer.refuses(file)
    assert importer.stores(file, "--skip-unmatched", "--empty", "no-polyp") == {}


def test_labelmes_own_picture_must_be_the_frame(importer, tmp_path):
    shapes = [labelme_shape(corners(1))]
    file = labelme_file(tmp_path / "job", 1, shapes, imageData=png_text(photograph(5)))
    assert "is not frame 1" in importer.refuses(file)


def test_labelme_files_that_were_renamed_with_their_images(importer, tmp_path):
    labelme_file(tmp_path / "job", 2, [labelme_shape(corners(2))], imagePath="..\\old\\5.png")
    write_images(tmp_path / "job", {"2.png": photograph(2)})
    assert importer.stores(tmp_path / "job") == {2: approved(square(2))}


def test_x_anylabelings_model_shapes_are_unchecked_until_they_pass_review(importer, tmp_path):
    for n, (score, checked) in enumerate([(0.9, False), (0.9, True), (None, "failed")]):
        labelme_file(tmp_path / "job", n, [labelme_shape(corners(n), score=score)], checked=checked)
    labels = {0: proposed(square(0)), 1: approved(square(1)), 2: proposed(square(2))}
    assert importer.stores(tmp_path / "job") == labels


def test_a_frame_that_is_tagged_as_a_polyp_never_becomes_no_polyp(importer, tmp_path):
    labelme_file(tmp_path / "job", 0, [], flags={"polyp": True})
    labelme_file(tmp_path / "job", 1, [], flags={"polyp": False, "no polyp": True})
    assert importer.stores(tmp_path / "job", "--empty", "no-polyp") == {1: NO_POLYP}


def track(number, *shapes, more=""):
    return f'<track id="{number}" label="polyp" {more}>{"".join(shapes)}</track>'


def at(frame, n, y=20, keyframe=1, outside=0):
    return cvat_polygon(corners(n, y), f'frame="{frame}" keyframe="{keyframe}" outside="{outside}"')


def test_cvat_tracks_are_lesions_and_only_their_key_frames_are_checked(importer, tmp_path):
    first = track(0, at(0, 0), at(1, 1, keyframe=0), at(2, 2, outside=1), at(5, 5))
    file = cvat_file(tmp_path / "a.xml", first + track(1, at(3, 3), at(4, 4)))
    labels = {0: approved(square(0)), 1: proposed(square(1)), 5: approved(square(5))}
    labels |= {n: approved(square(n), first=2) for n in (3, 4)}
    assert importer.stores(file, "--empty", "no-polyp") == labels
    assert "1 frame with a mask that the tool interpolated" in importer.notes
    assert importer.stores(file, "--as", "checked") == labels | {1: approved(square(1))}


def test_a_track_is_one_lesion_however_long_it_is_out_of_view(importer, tmp_path):
    importer.recording = write_video(tmp_path / "long.mp4", 600, size=SIZE)
    labels = importer.stores(cvat_file(tmp_path / "a.xml", track(0, at(0, 0), at(590, 1))))
    assert labels == {0: approved(square(0)), 590: approved(square(1))}


def test_cvat_masks_on_a_video_are_one_lesion_though_each_is_a_track(importer, tmp_path):
    tracks = [
        track(
            n,
            cvat_mask(square(n), f'frame="{n}" keyframe="1" outside="0"'),
            cvat_mask(square(n), f'frame="{n + 1}" keyframe="1" outside="1"'),
            more='source="auto"' * (n == 2),
        )
        for n in range(3)
    ]
    labels = {0: approved(square(0)), 1: approved(square(1)), 2: proposed(square(2))}
    assert importer.stores(cvat_file(tmp_path / "a.xml", "".join(tracks))) == labels


def test_a_cvat_project_numbers_its_videos_frames_one_after_another(importer, tmp_path):
    tasks = "".join(
        f"<task><id>{n}</id><size>8</size><start_frame>0</start_frame><source>{name}.mp4</source></task>"
        for n, name in enumerate(["right", "left"])
    )
    body = track(0, at(2, 5), more='task_id="0"') + track(1, at(9, 1), more='task_id="1"')
    file = cvat_file(tmp_path / "a.xml", body, f"<project><tasks>{tasks}</tasks></project>")
    assert importer.stores(file) == {1: approved(square(1))}


def test_the_cvat_task_of_another_video_is_asked_about(importer, tmp_path):
    file = cvat_file(tmp_path / "a.xml", track(0, at(1, 1)), "<task><source>b7.mp4</source></task>")
    assert "--from b7" in importer.refuses(file)
    assert importer.stores(file, "--from", "b7") == {1: approved(square(1))}


def test_cvat_tracks_on_a_folder_count_its_images_from_0(importer, tmp_path):
    images = {f"frame_{n + 1:06d}.png": photograph(n) for n in range(3)}
    importer.recording = write_images(tmp_path / "shots", images)
    file = cvat_file(
        tmp_path / "a.xml", track(0, at(1, 1)), "<job><stop_frame>2</stop_frame></job>"
    )
    assert importer.stores(file) == {1: approved(square(1))}


@pytest.mark.parametrize("ending", [" 0.87", " 0.87 1", " 0.87 12"])
def test_a_yolo_models_results_are_unchecked_and_counted_from_1(importer, tmp_path, ending):
    outline = [10, 20, 20, 20, *corners(0)[2:]]
    write_text(tmp_path / "labels/left_3.txt", yolo_line(outline) + ending)
    assert "--first-frame 1 if" in importer.refuses(tmp_path / "labels")
    assert importer.stores(tmp_path / "labels", "--first-frame", 1) == {2: proposed(square(0))}


def test_a_yolo_run_without_confidences_is_asked_about(importer, tmp_path):
    write_text(tmp_path / "runs/predict2/labels/0.txt", yolo_line(corners(0)))
    assert "--as proposals if" in importer.refuses(tmp_path / "runs/predict2/labels")


def test_yolo_classes_need_names_or_the_users_choice(importer, tmp_path):
    write_text(tmp_path / "job/1.txt", yolo_line(corners(1), number=1))
    assert "class 1 (1 object)" in importer.refuses(tmp_path / "job")
    write_text(tmp_path / "job/classes.txt", "snare\nadenoma\n")
    assert importer.stores(tmp_path / "job") == {1: approved(square(1))}


def test_yolo_in_pixels_is_refused(importer, tmp_path):
    assert "within 0 to 1" in importer.refuses(write_text(tmp_path / "1.txt", "0 20 30 20 20"))


def test_real_colons_ids_are_lesions(importer, tmp_path):
    def write(points):
        return annotations.voc_object(points, f"<unique_id>001-001_{points[0, 0] > 30}</unique_id>")

    frames = {n: [np.reshape(corners(n), (-1, 2))] for n in range(3)}
    labels = importer.stores(annotations.voc(tmp_path / "job", frames, SIZE, write))
    assert [label[1][0] for label in labels.values()] == [1, 1, 2]


def test_via_3_regions_on_a_video_have_times(importer, tmp_path):
    regions = [(1, [0.1196], [7, *corners(3)]), (1, [0.1, 0.2], []), (2, [0], [7, *corners(0)])]
    project = via_3_project({1: "left.mp4", 2: "right.mp4"}, regions)
    assert importer.stores(write_json(tmp_path / "via.json", project)) == {3: approved(square(3))}


def test_label_studio_tasks_that_nobody_finished_are_left_alone(importer, tmp_path):
    predictions = [{"result": [studio_polygon(corners(1))]}]
    tasks = [
        studio_task("0.png", []),
        studio_task("1.png", [], annotations=[], predictions=predictions),
        studio_task("2.png", [], annotations=[{"result": [], "was_cancelled": True}]),
        studio_task("3.png", [], annotations=[], predictions=[17]),
    ]
    file = write_json(tmp_path / "tasks.json", tasks)
    assert importer.stores(file, "--empty", "no-polyp", "--as", "checked") == {0: NO_POLYP}
    assert importer.stores(file, "--as", "proposals") == {0: NO_POLYP, 1: proposed(square(1))}


def test_label_studio_asks_whose_annotation(importer, tmp_path):
    both = [{"completed_by": n, "result": [studio_polygon(corners(n))]} for n in (4, 5)]
    file = write_json(tmp_path / "tasks.json", [studio_task("1.png", [], annotations=both)])
    assert "--annotator 5 if" in importer.refuses(file)
    assert importer.stores(file, "--annotator", 5) == {1: approved(square(5))}


def test_label_studios_other_ways_to_say_it(importer, tmp_path):
    value = studio_polygon(corners(1))["value"]
    short = {"image": "/data/local-files/?d=my%20files/1.png", "label": [value], "annotator": 1}
    write_json(tmp_path / "job/short.json", [short | {"annotation_id": 1}])
    apart = [
        {"id": f"r{y}", "value": value}
        for y, name in ((20, "polyp"), (60, "snare"))
        for value in (
            {"points": studio_polygon(corners(2, y))["value"]["points"]},
            {"labels": [name]},
        )
    ]
    write_json(tmp_path / "job/task.json", studio_task("2.png", apart))
    painted = png_text(square(3)[..., None] * np.full(4, 255, np.uint8))
    bitmask = studio_result("bitmasklabels", imageDataURL=f"data:image/png;base64,{painted}")
    stored = {"task": {"data": {"image": "s3://bucket/3.png"}}, "result": [bitmask]}
    write_json(tmp_path / "job/stored.json", stored)
    labels = importer.stores(tmp_path / "job")
    assert [label[1][1] for label in labels.values()] == [
        approved(square(n))[1][1] for n in (1, 2, 3)
    ]


@pytest.mark.parametrize(("count", "frames"), [(8, (2, 4)), (16, (3, 7))])
def test_label_studios_video_boxes_count_from_1_at_its_own_rate(importer, tmp_path, count, frames):
    box = {"y": 2000 / 96, "width": 12.5, "height": 2000 / 96}
    keys = [
        box | {"frame": frame, "x": corners(n)[0] / 1.6, "enabled": n == 1}
        for n, frame in zip((1, 3), frames, strict=True)
    ]
    value = {"framesCount": count, "duration": 0.32, "sequence": keys, "labels": ["polyp"]}
    file = write_json(tmp_path / "tasks.json", [studio_task("left.mp4", [{"value": value}])])
    assert importer.stores(file) == {n: proposed(inner(square(n))) for n in (1, 2, 3)}


def test_a_long_json_list_is_read_piece_by_piece(tmp_path, monkeypatch):
    items = [{"name": "é" * n, "values": [*range(n)]} for n in range(40)] + [12345, "]", []]
    file = write_json(tmp_path / "list.json", items)
    for chunk in (1, 7, 100):
        monkeypatch.setattr(documents, "_CHUNK", chunk)
        assert [*documents.json_items(file)] == items

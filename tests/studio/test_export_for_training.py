"""Exports as training tools read them."""

import csv
import json
from contextlib import contextmanager
from dataclasses import replace

import h5py
import numpy as np
import pytest
import supervision as sv
import yaml
from PIL import Image
from pycocotools.coco import COCO

from polypengine.datasets import find_sets
from polypengine.media.field_of_view import Box
from polypengine.models.header import fingerprint
from polypengine.shipped import MODEL, resource
from polypstudio.editing import lesions, recordings
from polypstudio.exchange.export import count_export, export
from polypstudio.exchange.options import ExportOptions
from polypstudio.project.names import pseudonym
from polypstudio.project.rows import REJECTED, SIGHTED, Change, Mark, RowChange
from tests.support.clips import disc, number_of, write_images, write_video
from tests.support.projects import NOTE, RING, SPOT, add_recording, apply, paint

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
NAME = "Müller 1"
FIELD = Box(16, 0, 144, 96)
ODD_CLASS = "yes: <b>#1</b> | 'é'"


def exported(context, out, **options):
    export(context.project, out, ExportOptions(**options))
    return out


def frames_of(out):
    with (out / "frames.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def card_of(out):
    return (out / "DATA_CARD.md").read_text(encoding="utf-8")


def record(context, number, field, text):
    lesion = context.project.lesions(context.row.uuid)[number - 1]
    apply(context, lesions.edit(context.project, lesion, field, text))


def mark(context, kind, first, last, lesion=None):
    row = Mark(f"{kind}{first}", context.row.uuid, kind, first, last, first, lesion, "Dr Other")
    apply(context, Change("mark", (RowChange(None, row),)))


def from_yolo(out, split):
    folders = (str(out / kind / split) for kind in ("images", "labels"))
    return sv.DetectionDataset.from_yolo(*folders, str(out / "data.yaml"))


@pytest.fixture
def other(reviewed, tmp_path):
    """A recording in the validation split, whose frame 2 has a mask as the first one's has."""
    video = write_video(tmp_path / "other.mp4", 4)
    made = add_recording(reviewed.project, video, patient="P-2", split="validation")
    paint(made, 2, SPOT)
    record(reviewed, 1, "histology", "hyperplastic")
    record(made, 1, "histology", "tubular adenoma")
    return made


@pytest.mark.parametrize("flat", [False, True])
def test_each_split_has_a_coco_file_where_cvat_looks(reviewed, other, tmp_path, flat):
    out = exported(reviewed, tmp_path / "out", format="coco", flat=flat)
    expected = {"train": {2: [RING, SPOT], 3: [RING], 5: []}, "val": {2: [SPOT]}}
    assert {path.name for path in (out / "annotations").iterdir()} == {
        f"instances_{split}.json" for split in expected
    }
    for split, masks in expected.items():
        file = out / f"annotations/instances_{split}.json"
        read = sv.DetectionDataset.from_coco(str(out / "images"), str(file))
        assert read.classes == ["polyp"] and len(read) == len(masks)
        for _, picture, found in read:
            assert np.array_equal(found.mask if len(found) else [], masks[number_of(picture)])
    files = [out / image["file_name"] for image in COCO(out / "annotations.json").imgs.values()]
    assert all(file.is_file() for file in files)
    assert len({file.stem for file in files}) == (4 if flat else 3)
    assert len({file.parent for file in files}) == (1 if flat else 2)


def test_coco_attributes(reviewed, other, tmp_path):
    out = exported(reviewed, tmp_path / "out", format="coco")
    train, val = (COCO(out / f"annotations/instances_{split}.json") for split in ("train", "val"))
    first, second, approved = (one["attributes"] for one in train.anns.values())
    assert approved == {
        "video": NAME,
        "procedure": NAME,
        "frame": 3,
        "track_id": first["track_id"],
        "patient": pseudonym(reviewed.project, "patient", "P-4711"),
        "state": "approved",
        "checked": True,
        "origin": "approved_singly",
        "size_mm": 4.5,
        "paris": "0-Is",
        "histology": "hyperplastic",
        "removal": "argon",
        "note": NOTE,
    }
    (held,) = (one["attributes"] for one in val.anns.values())
    assert len({first["track_id"], second["track_id"], held["track_id"]}) == 3
    assert all("attributes" not in one for one in COCO(out / "annotations.json").anns.values())


def test_a_subset_is_not_called_what_a_recording_is(reviewed, tmp_path):
    apply(reviewed, recordings.describe(reviewed.project, reviewed.row, "Train", "", "train"))
    out = exported(reviewed, tmp_path / "out", format="coco")
    assert [file.name for file in out.glob("annotations/*")] == ["instances_train_split.json"]


def test_supervision_reads_flat_yolo_outlines_and_boxes(reviewed, other, tmp_path):
    outlines = from_yolo(exported(reviewed, tmp_path / "a", format="yolo", flat=True), "train")
    found = {number_of(picture): objects for _, picture, objects in outlines}
    assert {frame: len(objects) for frame, objects in found.items()} == {2: 3, 3: 1, 5: 0}
    mask, truth = found[3].mask[0], disc(50, 48, 30)
    assert (mask & truth).sum() / (mask | truth).sum() > 0.93

    out = exported(reviewed, tmp_path / "b", format="yolo-boxes", flat=True)
    found = {number_of(picture): objects.xyxy for _, picture, objects in from_yolo(out, "train")}
    assert found[2] == pytest.approx(np.array([[20, 18, 81, 79], [114, 19, 137, 80]]), abs=1e-3)
    assert [path.name for path in (out / "images/val").iterdir()] == ["other_000002.png"]
    assert yaml.safe_load((out / "data.yaml").read_bytes()) == {
        "train": "images/train",
        "val": "images/val",
        "names": {0: "polyp"},
    }


def test_without_a_validation_split_yolo_validates_on_train_and_warns(
    reviewed, other, tmp_path, cli
):
    apply(other, recordings.describe(other.project, other.row, "other", "P-2", "test"))
    out = tmp_path / "out"
    code, _, warning = cli("export", reviewed.project.path, "--out", out, "--format", "yolo-boxes")
    data = yaml.safe_load((out / "data.yaml").read_bytes())
    assert (code, data["val"], data["test"]) == (0, "images/train", "images/test")
    assert "validation split (val) is empty" in warning and "is empty" in card_of(out)


def test_classes_come_from_a_field_of_the_record(reviewed, other, tmp_path, cli):
    def run(kind, *more):
        words = "--out", tmp_path / kind, "--format", kind, "--flat", "--classes", "Histology"
        code, _, warning = cli("export", reviewed.project.path, *words, *more)
        assert code == 0
        return tmp_path / kind, warning

    out, warning = run("coco")
    coco = COCO(out / "annotations/instances_train.json")
    names = [category["name"] for category in coco.cats.values()]
    assert names == ["tubular adenoma", "hyperplastic", "unclassified"]
    assert [one["category_id"] for one in coco.anns.values()] == [2, 3, 2]
    assert '"unclassified" holds 1 lesion with no histology' in warning

    record(reviewed, 2, "histology", ODD_CLASS)
    out, warning = run("yolo-boxes")
    train, val = from_yolo(out, "train"), from_yolo(out, "val")
    assert train.classes == ["tubular adenoma", "hyperplastic", ODD_CLASS] and not warning
    assert [found.class_id.tolist() for *_, found in (*train, *val)] == [[1, 2], [1], [], [0]]
    assert r"| yes: \<b\>#1\</b\> \| 'é' | 1 | 0 |" in card_of(out)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--format", "yolo", "--classes", "note"], "choose from segment"),
        (["--classes", "histology"], "--classes needs"),
        (["--format", "hdf5", "--flat"], "--flat needs"),
    ],
)
def test_options_that_do_not_fit_are_refused(reviewed, tmp_path, cli, words, cause):
    code, _, error = cli("export", reviewed.project.path, "--out", tmp_path / "out", *words)
    assert code == 2 and cause in error and not (tmp_path / "out").exists()


def test_no_model_learns_from_a_flat_exports_held_out_split(reviewed, other, tmp_path):
    (found,) = find_sets([exported(reviewed, tmp_path / "out", flat=True)])
    assert len(found) == 4
    assert [(clip.name, len(clip.samples)) for clip in found.for_training().clips] == [(NAME, 3)]


def test_flat_names_differ_however_recordings_and_images_are_called(context, tmp_path):
    for seed, (folder, image) in enumerate([("a", "b_000000.png"), ("a_b", "000000.png")]):
        picture = np.full((96, 160, 3), 50 + seed, np.uint8)
        paint(
            add_recording(context.project, write_images(tmp_path / folder, {image: picture})),
            0,
            SPOT,
        )
    out = exported(context, tmp_path / "out", flat=True)
    assert [(row["image"], row["mask"]) for row in frames_of(out)] == [
        ("images/a_000000.png", "masks/a_000000.png"),
        ("images/a_b_000000.png", "masks/a_b_000000.png"),
    ]
    assert len(list(out.glob("*/*.png"))) == 4


@pytest.mark.parametrize("kind", ["png", "coco", "yolo-boxes", "hdf5", "video"])
def test_cropping_moves_the_labels_with_the_picture(reviewed, tmp_path, kind):
    out = exported(reviewed, tmp_path / "out", format=kind, crop=True)
    row = frames_of(out)[1]
    assert [int(row[f"crop_{key}"]) for key in Box._fields] == [*FIELD]
    assert json.loads((out / "manifest.json").read_bytes())["frames"][1]["crop_x"] == 16
    if kind == "hdf5":
        with h5py.File(out / "export.h5") as file:
            assert np.array_equal(file[NAME]["masks"][1], FIELD.crop(RING))
            assert file[NAME]["crops"][1].tolist() == [*FIELD]
    elif kind != "video":
        assert np.array_equal(
            Image.open(out / row["image"]), FIELD.crop(reviewed.recording.read(3))
        )
    if kind == "png":
        assert np.array_equal(Image.open(out / row["mask"]), 255 * FIELD.crop(RING))
    elif kind == "coco":
        coco = COCO(out / "annotations/instances_train.json")
        assert np.array_equal(coco.annToMask(coco.anns[3]), FIELD.crop(RING))
        assert coco.imgs[2]["crop"] == [*FIELD]
    elif kind == "yolo-boxes":
        box = np.loadtxt(out / row["mask"])[1:] * (144, 96, 144, 96)
        assert box == pytest.approx([34.5, 48.5, 61, 61], abs=1e-3)


def test_cropping_says_when_it_cuts_a_mask_and_never_drops_one(context, tmp_path):
    paint(context, 0, disc(16, 48, 9))
    paint(context, 1, outside := disc(7, 48, 4))
    done = export(context.project, out := tmp_path / "out", ExportOptions(crop=True))
    assert done.warnings() == ["Cropping cut off part of a mask in 1 frame."]
    cut, widened = frames_of(out)
    assert (cut["crop_x"], widened["crop_x"]) == ("16", "3")
    assert np.array_equal(Image.open(out / widened["mask"]), 255 * outside[:, 3:])


def test_each_still_is_cropped_to_its_own_field_of_view(context, tmp_path):
    fields, pictures = [Box(40, 0, 100, 96), Box(10, 8, 90, 80)], {}
    for place, field in enumerate(fields):
        pictures[f"{place}.png"] = np.zeros((96, 160, 3), np.uint8)
        field.crop(pictures[f"{place}.png"])[:] = 190, 105, 85
    folder = write_images(tmp_path / "stills", pictures)
    stills = add_recording(context.project, folder, stills=True, field_of_view=None)
    for place in range(2):
        paint(stills, place, disc(70, 48, 9))
    out = exported(context, tmp_path / "out", crop=True)
    assert [Box(*(int(row[f"crop_{k}"]) for k in Box._fields)) for row in frames_of(out)] == fields


def test_rejected_findings_are_hard_negatives_marked_as_unchecked(reviewed, tmp_path):
    mark(reviewed, REJECTED, 3, 12)
    mark(reviewed, SIGHTED, 9, 10, reviewed.project.lesions(reviewed.row.uuid)[0].uuid)
    mark(reviewed, "out_of_body", 12, 12)

    def states(name, **options):
        rows = frames_of(exported(reviewed, tmp_path / name, **options))
        return {int(row["frame"]): row["state"] for row in rows}

    checked = {2: "corrected", 3: "approved", 5: "no_polyp"}
    assert states("plain") == checked
    negatives = dict.fromkeys([4, 7, 8, 11], "rejected")
    assert states("a", rejected=True, format="coco") == checked | negatives | {12: "rejected"}
    assert states("b", rejected=True, skip_poor=True) == checked | negatives
    assert states("c", rejected=True, deidentify=True) == checked | negatives
    row = frames_of(tmp_path / "b")[2]
    assert (row["origin"], row["reviewer"]) == ("rejected_finding", "Dr Other")
    assert not np.any(Image.open(tmp_path / "b" / row["mask"]))
    coco = COCO(tmp_path / "a/annotations/instances_train.json")
    assert coco.imgs[3]["checked"] is False and not coco.imgToAnns[3]
    assert "| not one by one | 5 |" in card_of(tmp_path / "a")
    assert "Dr Other" not in (tmp_path / "c/frames.csv").read_text(encoding="utf-8")


def test_the_counts_beforehand_are_those_of_the_files_and_the_card(reviewed, other, tmp_path, cli):
    mark(reviewed, REJECTED, 10, 29)
    options = ExportOptions("coco", rejected=True, predicted=True, classes="histology", cutoff=0.4)
    shipped = fingerprint(resource(MODEL))

    @contextmanager
    def predictions(row, recording):
        yield lambda index: (SPOT & (index == 0), shipped)

    counts = count_export(reviewed.project, options)
    assert counts.table()[1:] == [
        ["train", "1", "1", "2", "29", "2", "1", "6", "20"],
        ["validation", "1", "1", "1", "4", "1", "0", "3", "0"],
    ]
    out = tmp_path / "out"
    assert export(reviewed.project, out, options, predictions).counts == counts
    states = [row["state"] for row in frames_of(out) if row["split"] == "train"]
    assert (len(states), states.count("predicted"), states.count("rejected")) == (29, 6, 20)
    for line in (
        "| train | 1 | 1 | 2 | 29 | 2 | 1 | 6 | 20 |",
        "| polyp | drawn by a person | one by one | 2 |",
        "| polyp | predicted by the model | no | 2 |",
        f"| {shipped} | the model shipped with PolypStudio",
        "cut-off of 0.4",
        "not de-identified",
    ):
        assert line in card_of(out)
    every_other = replace(options, predicted=False, rejected=False, every=2)
    assert count_export(reviewed.project, every_other).splits["train"].frames == 2

    printed = cli("export", reviewed.project.path, "--out", tmp_path / "no", "--dry-run")[1]
    assert printed.splitlines()[1].split() == ["train", "1", "1", "2", "3", "2", "1"]
    assert not (tmp_path / "no").exists()


def test_a_deidentified_card_says_what_was_blanked_and_no_file_has_free_text(reviewed, tmp_path):
    options = {"format": "coco", "flat": True, "crop": True, "classes": "paris"}
    hidden = (Box(40, 20, 20, 10),)
    out = exported(reviewed, tmp_path / "out", deidentify=True, hidden_areas=hidden, **options)
    name = pseudonym(reviewed.project, "recording", reviewed.row.uuid)
    assert f"| {name} | 0 | 1 | 2 | 0 |" in card_of(out)
    picture = np.asarray(Image.open(out / f"images/{name}_000003.png"))
    assert picture.shape[:2] == (96, 144) and not picture[20:30, 24:44].any()
    content = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    for text in ("HYPERLINK", "Müller", "u00fcller", "P-4711", "Dr Test"):
        assert text.encode() not in content

import csv
import errno
import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pydicom import uid

from polypengine.datasets import find_sets
from polypengine.errors import InputError
from polypengine.masks.shapes import fill_holes
from polypengine.media.opening import open_recording
from polypengine.models.header import fingerprint
from polypengine.shipped import DEMO, MODEL, resource
from polypstudio.editing import recordings
from polypstudio.exchange.export import export
from polypstudio.exchange.options import FORMATS, ExportOptions
from polypstudio.jobs.worker import Cancelled
from polypstudio.project.store import Project
from tests.support.clips import disc, number_of, numbered, write_dicom, write_images, write_video
from tests.support.projects import NOTE, RING, SPOT, add_recording, apply, masks_by_number, paint
from tests.support.refusals import refuse_renames

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
NAME = "Müller 1"
VALUES = {2: RING * 1 + SPOT * 2, 3: RING * 1, 5: RING * 0}


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def exported(context, out, **options):
    export(context.project, out, ExportOptions(**options))
    return out


@pytest.mark.parametrize("lesion_values", [False, True])
def test_png_holds_exactly_the_checked_frames_and_their_masks(reviewed, tmp_path, lesion_values):
    out = exported(reviewed, tmp_path / "out", lesion_values=lesion_values)
    assert sorted(p.name for p in out.iterdir()) == [
        "DATA_CARD.md",
        NAME,
        "frames.csv",
        "lesions.csv",
        "manifest.json",
        "procedures.csv",
    ]
    for kind in ("images", "masks"):
        assert sorted(p.stem for p in (out / NAME / kind).iterdir()) == [
            "000002",
            "000003",
            "000005",
        ]
    for index, values in VALUES.items():
        image, mask = (
            np.asarray(Image.open(out / NAME / kind / f"{index:06d}.png"))
            for kind in ("images", "masks")
        )
        assert number_of(image) == index and np.array_equal(image, reviewed.recording.read(index))
        assert np.array_equal(mask, values if lesion_values else 255 * (values > 0))


def test_the_manifest_and_tables(reviewed, tmp_path):
    out = exported(reviewed, tmp_path / "out")
    expected = {
        "recording": NAME,
        "frame": 3,
        "seconds": 0.12,
        "split": "train",
        "state": "approved",
    }
    expected |= {"origin": "approved_singly", "reviewer": "Dr Test", "model": "0123456789abcdef"}
    assert json.loads((out / "manifest.json").read_bytes())["frames"][1].items() >= expected.items()
    assert (
        table(out / "frames.csv")[1].items()
        >= {key: str(value) for key, value in expected.items()}.items()
    )
    first = table(out / "lesions.csv")[0]
    assert (first["note"], first["size_mm"], first["first_frame"], first["last_frame"]) == (
        f"'{NOTE}",
        "4.5",
        "2",
        "3",
    )


def test_coco_is_exact_for_a_ring(reviewed, tmp_path):
    coco = COCO(exported(reviewed, tmp_path / "out", format="coco") / "annotations.json")
    assert len(coco.imgs) == 3 and {a["iscrowd"] for a in coco.anns.values()} == {0}
    for image, frame in zip(coco.imgs.values(), VALUES, strict=True):
        values = sum(a["lesion"] * coco.annToMask(a) for a in coco.imgToAnns[image["id"]])
        index = number_of(np.asarray(Image.open(tmp_path / "out" / image["file_name"])))
        assert index == frame and (values == VALUES[frame]).all()
    assert (coco.anns[1]["bbox"], coco.anns[1]["area"]) == ([20, 18, 61, 61], RING.sum())


def test_hdf5_is_exact(reviewed, tmp_path):
    with h5py.File(exported(reviewed, tmp_path / "out", format="hdf5") / "export.h5") as file:
        group = file[NAME]
        assert group["frames"][:].tolist() == [2, 3, 5]
        assert np.array_equal(group["masks"], list(VALUES.values()))
        assert np.array_equal(group["images"], [reviewed.recording.read(index) for index in VALUES])


def test_yolo_has_a_line_for_each_piece_and_keeps_the_split(reviewed, tmp_path):
    apply(reviewed, recordings.describe(reviewed.project, reviewed.row, NAME, "", "validation"))
    out = exported(reviewed, tmp_path / "out", format="yolo")
    lines = [
        (out / "labels/val" / NAME / f"{index:06d}.txt").read_text(encoding="utf-8").splitlines()
        for index in VALUES
    ]
    assert [len(found) for found in lines] == [3, 1, 0]
    corners = np.array(lines[1][0].split()[1:], float).reshape(-1, 2) * (160, 96)
    assert [*corners.min(axis=0), *corners.max(axis=0)] == pytest.approx([20, 18, 81, 79], abs=1e-3)
    assert "val: images/val" in (out / "data.yaml").read_text(encoding="utf-8")
    assert "no holes" in json.loads((out / "manifest.json").read_bytes())["loses"]


def test_the_overlay_video_shows_each_lesion_in_its_colour(reviewed, tmp_path):
    with open_recording(
        exported(reviewed, tmp_path / "out", format="video") / NAME / "overlay.mp4"
    ) as video:
        first, last = video.read(0).astype(int), video.read(2).astype(int)
        assert len(video) == 3 and number_of(last) == 5
    assert (
        (first[..., 1] - first[..., 2])[RING].mean() > 30 > abs(last[..., 1] - last[..., 2]).max()
    )


@pytest.mark.parametrize("kind", ["png", "coco", "hdf5", "sunseg", "yolo"])
@pytest.mark.parametrize("deidentify", [False, True])
@pytest.mark.slow
def test_an_export_imports_into_a_new_project(reviewed, tmp_path, cli, kind, deidentify):
    out = exported(
        reviewed, tmp_path / "out", format=kind, lesion_values=True, deidentify=deidentify
    )
    assert cli("import", tmp_path / "new.polyp", reviewed.recording.path, "--masks", out)[0] == 0
    with Project.open(tmp_path / "new.polyp") as project:
        (row,) = project.recordings()
        assert project.query("SELECT frame, state FROM frames") == [
            (2, "approved"),
            (3, "approved"),
            (5, "no_polyp"),
        ]
        for index, expected in VALUES.items():
            values = sum(
                number * mask for number, mask in masks_by_number(project, row.uuid, index).items()
            )
            if kind in ("sunseg", "yolo"):
                values, expected = (
                    values > 0,
                    fill_holes(expected > 0) if kind == "yolo" else expected > 0,
                )
            assert (values == expected).all()
        original = reviewed.project.lesions(reviewed.row.uuid)[0]
        assert project.lesions(row.uuid)[0] == replace(
            original, recording=row.uuid, note="" if deidentify else NOTE
        )


@pytest.mark.parametrize("kind", ["png", "coco", "hdf5", "sunseg", "yolo", "video"])
def test_stills_of_several_sizes(context, tmp_path, cli, kind):
    folder = write_images(
        tmp_path / "stills", {"=a.png": numbered(1), "b.png": numbered(2, (71, 51))}
    )
    stills, small = add_recording(context.project, folder), disc(20, 20, 9, (71, 51))
    paint(stills, 0, SPOT)
    paint(stills, 1, small)
    out = exported(stills, tmp_path / "out", format=kind)
    assert [row["name"] for row in table(out / "frames.csv")] == ["'=a", "b"]
    if kind != "video":
        assert cli("import", tmp_path / "new.polyp", folder, "--masks", out)[0] == 0
        with Project.open(tmp_path / "new.polyp") as project:
            assert np.array_equal(
                masks_by_number(project, project.recordings()[0].uuid, 1)[2], small
            )


@pytest.mark.parametrize("kind", ["png", "sunseg"])
@pytest.mark.slow
def test_evaluate_and_train_read_an_export_and_nothing_learns_from_test(
    reviewed, tmp_path, cli, kind
):
    held = add_recording(reviewed.project, write_video(tmp_path / "held.mp4", 4), split="test")
    paint(held, 1, SPOT)
    out = exported(reviewed, tmp_path / "out", format=kind, lesion_values=True)
    samples = [
        sample for clip in find_sets([out])[0].for_training().clips for sample in clip.samples
    ]
    assert all(
        np.array_equal(s.load()[1], v > 0) for s, v in zip(samples, VALUES.values(), strict=True)
    )
    figures = json.loads(cli("evaluate", out, "--json")[1])["out"]
    assert (figures["polyp_frames"], figures["polyp_free_frames"]) == (3, 1)
    quick = ["--size", 56, "--steps", 1, "--batch-size", 2, "--device", "cpu", "--json"]
    assert json.loads(cli("train", out, "--out", tmp_path / "m", *quick)[1])["record"]["sets"] == {
        "out": 3
    }
    if kind == "png":
        code, _, error = cli("train", out / "held", "--out", tmp_path / "n", *quick)
        assert code == 2 and "validation or test split" in error


@pytest.mark.slow
def test_options_add_propagated_and_predicted_frames_marked_as_such(tmp_path, cli):
    with Project.create(tmp_path / "a.polyp") as project:
        paint(add_recording(project, resource(DEMO)), 0, disc(300, 200, 30, (720, 480)))
        project.write("UPDATE frames SET state = 'propagated', origin = 'propagated'")
        code, _, error = cli("export", project.path, "--out", tmp_path / "none")
    assert code == 2 and "no frame has been checked" in error and not (tmp_path / "none").exists()
    assert (
        cli(
            "export",
            project.path,
            "--out",
            tmp_path / "out",
            "--propagated",
            "--predicted",
            "--every",
            60,
        )[0]
        == 0
    )
    rows = table(tmp_path / "out/frames.csv")
    assert [(row["frame"], row["state"]) for row in rows] == [
        ("0", "propagated"),
        ("60", "predicted"),
        ("120", "predicted"),
    ]
    assert (
        int(rows[1]["mask_pixels"]) > 10_000
        and rows[1]["model"] == fingerprint(resource(MODEL))
        and not rows[1]["reviewer"]
    )

    assert (
        "Left out: 2 predicted masks"
        in cli("import", tmp_path / "b.polyp", resource(DEMO), "--masks", tmp_path / "out")[2]
    )
    with Project.open(tmp_path / "b.polyp") as project:
        assert project.query("SELECT frame, state FROM frames") == [(0, "propagated")]


def found_in(folder, texts):
    """Those that are in the name or the bytes of anything in the folder."""
    content = b"\n".join(
        str(path.relative_to(folder)).encode() + (path.read_bytes() if path.is_file() else b"")
        for path in folder.rglob("*")
    )
    return [text for text in texts if text.encode() in content]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.slow
def test_a_deidentified_export_holds_no_name_note_or_path(reviewed, tmp_path, kind):
    video = write_video(tmp_path / "v.mp4", 5).read_bytes()
    others = (
        write_dicom(tmp_path / "Schmidt.dcm", uid.MPEG4HP41, [video], 5),
        write_images(tmp_path / "Meier", {"Meier_1.png": numbered(1)}),
    )
    for path in others:
        paint(add_recording(reviewed.project, path), 0, RING)
    assert b"secret" not in reviewed.project.path.read_bytes().lower(), (
        "DICOM's fields are not stored"
    )
    out = exported(reviewed, tmp_path / "out", format=kind, deidentify=True)
    assert len(table(out / "frames.csv")) == 5
    names = ["Müller", "Schmidt", "Meier", "P-4711", "Dr Test", "HYPERLINK"]
    names.append(reviewed.row.fingerprint)
    never = ["u00fcller", "Secret", tmp_path.name, reviewed.project.setting("pseudonym_key")]
    assert found_in(exported(reviewed, tmp_path / "named", format=kind), names) == names
    assert found_in(out, names + never) == []
    assert table(out / "frames.csv") == table(
        exported(reviewed, tmp_path / "again", format=kind, deidentify=True) / "frames.csv"
    )


def test_a_rename_that_is_refused_for_a_moment_costs_nothing(reviewed, tmp_path, monkeypatch):
    refuse_renames(monkeypatch, 3, after=1)
    out = exported(reviewed, tmp_path / "out")
    assert len(list(out.glob("*/images/*"))) == 3 and len(list(out.iterdir())) == 6


def test_a_finished_export_is_kept_if_it_cannot_be_moved(reviewed, tmp_path, monkeypatch):
    refuse_renames(monkeypatch, 99, after=1)
    with pytest.raises(InputError, match=r"is complete.*unfinished"):
        exported(reviewed, tmp_path / "out")
    assert len([path for path in (tmp_path / "out").rglob("*") if path.is_file()]) == 11
    assert (tmp_path / "out/unfinished/manifest.json").exists()


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("failure", [Cancelled(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_cancelled_or_failed_export_leaves_nothing(reviewed, tmp_path, kind, failure):
    def fail(progress):
        if progress.stage == "Exporting" and progress.done == 2:
            assert [path.name for path in (tmp_path / "out").iterdir()] == ["unfinished"]
            raise failure

    cancelled = isinstance(failure, Cancelled)
    with pytest.raises(Cancelled) if cancelled else pytest.raises(InputError, match="No space"):
        export(reviewed.project, tmp_path / "out", ExportOptions(kind), None, fail)
    assert not (tmp_path / "out").exists()


def test_an_export_never_overwrites_and_ignores_edits_made_meanwhile(reviewed, tmp_path):
    (tmp_path / "out").mkdir()
    export(
        reviewed.project,
        tmp_path / "out",
        ExportOptions(),
        None,
        lambda _: paint(reviewed, 5, SPOT),
    )
    assert reviewed.project.frame(reviewed.row.uuid, 5).state == "corrected"
    assert table(tmp_path / "out/frames.csv")[-1]["state"] == "no_polyp"
    with pytest.raises(InputError, match="not empty"):
        exported(reviewed, tmp_path / "out")

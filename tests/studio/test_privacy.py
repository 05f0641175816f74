"""A de-identified output holds no name."""

import base64
import io
import json
import re
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from polypengine.media.field_of_view import Box
from polypstudio.editing import lesions, recordings
from polypstudio.exchange import blanking
from polypstudio.exchange.export import export
from polypstudio.exchange.options import ExportOptions
from polypstudio.jobs.worker import Cancelled
from polypstudio.project.rows import Change, Mark, RowChange
from polypstudio.project.store import Project
from tests.support.clips import disc, write_images, write_video
from tests.support.projects import add_recording, apply, paint
from tests.support.screens import FIELD, SIZE, screen, shape, write

POLYP = disc(400, 200, 20, SIZE)


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(blanking, "_SAMPLES", 4)


@pytest.fixture
def project(tmp_path, remembered_lettering):
    with Project.create(tmp_path / "study.polyp") as made:
        yield made


def add(project, pictures, checked, name="Jane Doe", **details):
    folder = write_images(
        project.path.parent / name, {f"{n}.png": one for n, one in enumerate(pictures)}
    )
    context = add_recording(project, folder, **details)
    for index in checked:
        paint(context, index, POLYP)
    return context


def mark_out_of_body(context, first, last):
    mark = Mark("m", context.row.uuid, "out_of_body", first, last, first, None, "Dr Test")
    apply(context, Change("mark", (RowChange(None, mark),)))


@pytest.fixture
def exported(project, tmp_path, cli):
    """Runs the command, and returns the pictures by frame, its JSON and its warnings."""

    def run(*options):
        out = tempfile.mkdtemp(dir=tmp_path)
        code, text, warnings = cli(
            "export", project.path, "--out", out, "--deidentify", "--json", *options
        )
        assert code == 0, warnings
        files = (tmp_path / out).glob("*/images/*.png")
        pictures = {int(path.stem): np.asarray(Image.open(path)) for path in files}
        return pictures, json.loads(text), warnings

    return run


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["octagon", "circle"])
def test_names_in_a_panel_a_corner_and_over_tissue_and_a_clock_are_blanked(project, exported, kind):
    frames, inks = [screen(n, shape(kind)) for n in range(12)], []
    for index, frame in enumerate(frames):
        inks.append(
            write(frame, "DOE Jane", (10, 100))
            | write(frame, "4711", (FIELD.x + 1, FIELD.y + 1), 11)
            | write(frame, "Müller, Hans", (250, 70), 14, (255, 255, 0))
            | write(frame, f"10:41:{index * 5:02d}", (200, 150))
        )
    video = write_video(
        project.path.parent / "v.mp4", 12, size=SIZE, picture=lambda n, _: frames[n]
    )
    context = add_recording(project, video)
    for index in (1, 10):
        paint(context, index, POLYP)
    pictures, result, warnings = exported()
    for index, picture in pictures.items():
        assert not picture[inks[index]].any()
        assert np.array_equal(picture[POLYP], context.recording.read(index)[POLYP])
        assert picture.any(axis=2)[shape(kind)].mean() > 0.88
    (blanked,) = result["blanked"]
    assert len(blanked["lettering"]) >= 2 and "mask" not in warnings
    assert "ller" not in json.dumps(result) and b"ller, Hans" not in project.path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("checked, named", [(range(30), {13, 14}), ([2, 13], {13})])
def test_a_name_that_no_sample_shows_is_blanked(project, exported, checked, named):
    frames = [screen(n // 10) for n in range(30)]
    inks = {index: write(frames[index], "DOE Jane 4711", (220, 90)) for index in named}
    add(project, frames, checked)
    pictures, _, _ = exported()
    assert not any(pictures[index][ink].any() for index, ink in inks.items())
    assert pictures[2][inks[13]].all()


@pytest.mark.slow
@pytest.mark.parametrize("stills", [True, False])
def test_pictures_with_lettering_of_their_own_each_lose_only_that(
    project, exported, stills, monkeypatch
):
    monkeypatch.setattr(blanking, "_FEW_FRAMES", 0)
    frames = [screen(n) for n in range(6)]
    inks = [write(one, f"Patient {n}", (240, 25 + 40 * n)) for n, one in enumerate(frames)]
    details = {"stills": True, "field_of_view": None} if stills else {}
    add(project, frames, range(6), **details)
    pictures, _, _ = exported()
    for index, picture in pictures.items():
        assert not picture[inks[index]].any() and picture[inks[index - 2]].all()


@pytest.mark.slow
@pytest.mark.parametrize("panel", [(0, 0, 0), (120, 70, 60)])
def test_a_very_dark_still_does_not_keep_its_side_panel(project, exported, panel):
    frames = [screen(n, brightness=light) for n, light in enumerate((1, 0.06, 1, 0, 1))]
    frames[1][80:220, 5:145] = frames[3][80:220, 5:145] = panel
    for frame in frames:
        write(frame, "DOE Jane", (24, 120))
    add(project, frames, [1, 3], stills=True, field_of_view=None)
    pictures, _, warnings = exported()
    assert not pictures[1][:, : FIELD.x - 2].any() and not pictures[3].any()
    assert pictures[1][POLYP].any(axis=1).all()
    assert "all is black, in 1 frame (3)" in warnings


@pytest.mark.slow
def test_the_command_lists_what_it_blanked_and_honours_stored_areas(
    project, tmp_path, cli, exported
):
    frames = [screen(n) for n in range(2)]
    for frame in frames:
        ink = write(frame, "DOE Jane", (370, 190))
    context = add(project, frames, [1])
    code, text, warnings = cli("export", project.path, "--out", tmp_path / "out", "--deidentify")
    (place,) = re.findall(
        r"Jane Doe is recording-\w+\. .* 1 lettering area \(x,y,w,h: (.*)\)", text
    )
    found = Box(*map(int, place.split(",")))
    assert code == 0 and found.crop(ink).sum() == ink.sum()
    assert "a blanked area covers part of a mask in 1 frame (1)" in warnings

    apply(context, recordings.set_blanked_areas({context.row: ([Box(300, 20, 30, 10)], [found])}))
    pictures, result, warnings = exported("--hide", "250,250,999,999")
    expected = frames[1].copy()
    expected[20:30, 300:330] = expected[250:, 250:] = 0
    assert (pictures[1] != expected).any(axis=2).sum() < 100 and not pictures[1][
        expected == 0
    ].any()
    assert result["blanked"][0]["lettering"] == [] and not warnings


def test_a_removed_area_does_not_uncover_a_longer_line_in_its_place(context):
    row = replace(context.row, kept_areas="[[10, 10, 40, 12]]")
    same, longer = Box(11, 10, 40, 12), Box(10, 10, 90, 12)
    assert blanking.blanked_lettering(row, [same, longer]) == [longer]


@pytest.mark.slow
def test_out_of_body_frames_are_left_out_unless_asked_for(project, tmp_path, cli, exported):
    context = add(project, [screen(n) for n in range(3)], range(3))
    mark_out_of_body(context, 0, 1)
    pictures, result, warnings = exported()
    assert (list(pictures), result["out_of_body_left_out"]) == ([2], 2)
    assert "Left out 2 out-of-body frames" in warnings
    assert sorted(exported("--out-of-body")[0]) == [0, 1, 2]
    assert export(project, tmp_path / "named", ExportOptions()).frames == 3
    code, _, error = cli(
        "export", project.path, "--out", tmp_path / "no", "--deidentify", "--every", 3
    )
    assert code == 2 and "out of body" in error


@pytest.mark.slow
def test_a_deidentified_report_holds_no_name(project, tmp_path, cli):
    frames = [screen(n) for n in range(3)]
    for frame in frames:
        write(frame, "DOE Jane", (250, 70), 20)
    context = add(project, frames, [2], patient="P-4711")
    (lesion,) = project.lesions(context.row.uuid)
    for field, text in {"note": "seen with Smith", "removal": "argon"}.items():
        apply(context, lesions.edit(project, project.lesion(lesion.uuid), field, text))
    paint(context, 0, disc(300, 200, 40, SIZE), lesion.uuid)
    mark_out_of_body(context, 0, 0)

    def report(*options):
        out = tmp_path / f"out{len(options)}"
        code, _, notices = cli("report", project.path, "--out", out, *options)
        (path,) = out.iterdir()
        page = path.read_text(encoding="utf-8")
        (encoded,) = re.findall(r'base64,(.*?)"', page)
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))))
        assert code == 0
        return path.name + page.replace(encoded, ""), (picture.min(axis=2) > 200).sum(), notices

    secrets = ["Jane Doe", "P-4711", "Dr Test", "Smith", "mast-dinov2", "frame 0;"]
    page, white, _ = report()
    assert all(secret in page for secret in secrets) and white > 100
    page, white, notices = report("--deidentify")
    assert not any(secret in page for secret in secrets) and white == 0
    assert page.startswith("recording-") and "frame 2;" in page
    assert "1 lettering area" in notices
    assert 'check for names and patients\' numbers: "argon"' in notices


@pytest.mark.parametrize("kind", ["png", "coco"])
def test_an_export_puts_nothing_in_the_systems_temporary_folder(
    project, tmp_path, monkeypatch, kind
):
    """Whatever was there at any moment would stay after a kill."""
    add(project, [screen(0)], [0])
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    seen = []

    def look(progress):
        seen.extend(temporary.iterdir())
        if progress.stage == "Exporting":
            raise Cancelled

    with pytest.raises(Cancelled):
        export(project, tmp_path / "out", ExportOptions(kind, deidentify=True), None, look)
    assert not seen and not (tmp_path / "out").exists()

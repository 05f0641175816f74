"""A recording that is in a project keeps the frames that its masks were made on.

The fixture is a project that the first release made, with a mask on each recording's last frame.
`decoded.npz` holds that frame and all the times, as that release gave them.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from polypengine.errors import InputError
from polypengine.media.opening import open_recording
from polypengine.progress import ignore_progress
from polypengine.shipped import MODEL, resource
from polypstudio import api
from polypstudio.predictions.analysed import open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.opening import open_project_recording
from polypstudio.project.store import Project
from polypstudio.project.training_data import project_sources
from tests.support.clips import write_images
from tests.support.odd_recordings import picture, save, uncompressed, write_stack
from tests.support.projects import add_recording

FIXTURE = Path(__file__).parents[1] / "fixtures/decoding-1"
FILES = {
    path.stem: path.name for path in FIXTURE.iterdir() if path.stem not in ("decoded", "study")
}
REVISED = FILES.keys() - {"plain"}
with np.load(FIXTURE / "decoded.npz") as stored:
    RELEASED = dict(stored)


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "study") / "study.polyp"


def is_released_picture(name, pixels):
    """Another processor may round the conversion to RGB differently."""
    same_size = pixels.shape == RELEASED[name].shape
    return same_size and np.abs(pixels - RELEASED[name].astype(np.int16)).max() <= 3


def is_as_released(name, recording):
    same_times = recording.times.tolist() == pytest.approx(RELEASED[f"{name} times"].tolist())
    return same_times and is_released_picture(name, recording.read(len(recording) - 1))


def test_old_recordings_decode_as_they_did_and_new_ones_by_the_latest_rules(study, tmp_path):
    model = ModelChoice(resource(MODEL))
    with Project.open(study) as old, Project.create(tmp_path / "new.polyp") as new:
        assert {row.name for row in old.recordings()} == FILES.keys() and len(FILES) == 9
        for row in old.recordings():
            added = add_recording(new, study.parent / FILES[row.name]).row
            assert (row.decoding, added.decoding, added.fingerprint) == (1, 2, row.fingerprint)
            with (
                open_project_recording(old, row).recording as before,
                open_project_recording(new, added).recording as now,
                open_project_recording(old, row, known=now).recording as reopened,
            ):
                assert is_as_released(row.name, before) and is_as_released(row.name, reopened)
                assert is_as_released(row.name, now) == (row.name not in REVISED)
            assert bool(before.warning) == (row.name in REVISED - {"hd"})
            caches = {
                open_analysed(one, row.fingerprint, None, model).cache for one in (before, now)
            }
            assert len(caches) == 1 + (row.name in REVISED), row.name


def test_adapt_export_and_the_api_see_the_old_pictures(study, tmp_path, cli):
    with Project.open(study, read_only=True) as project:
        for source in project_sources(project, pytest.fail, ignore_progress):
            with source.media:
                assert is_as_released(source.name, source.media)
    assert cli("export", study, "--out", tmp_path / "out")[0] == 0
    manifest = json.loads((tmp_path / "out/manifest.json").read_bytes())
    assert [about["decoding"] for about in manifest["recordings"]] == [1] * len(FILES)
    for frame in manifest["frames"]:
        pixels = np.asarray(Image.open(tmp_path / "out" / frame["image"]))
        assert is_released_picture(frame["recording"], pixels)
    for frame in api.read_project(study):
        path = study.parent / FILES[frame.recording]
        with api.open_recording(path, decoding=frame.decoding) as recording:
            assert is_released_picture(frame.recording, recording.read(frame.frame))
    with pytest.raises(api.UserError, match="from 1 to 2"):
        api.open_recording(path, decoding=3)


def test_masks_are_imported_onto_the_old_frames(study, tmp_path, cli):
    masks = write_images(tmp_path / "masks", {"0.png": np.eye(32, 48, dtype=bool)})
    assert cli("import", study, study.parent / "embedded.dcm", "--masks", masks)[0] == 0
    with Project.open(study) as project:
        (row,) = (row for row in project.recordings() if row.name == "embedded")
        assert (row.decoding, project.frame(row.uuid, 0).size) == (1, (48, 32))


def test_the_window_shows_the_old_pictures_when_the_file_itself_is_opened(script, study):
    path = study.parent / "mirrored.mp4"
    script.open(path)
    assert script.space.current.row.decoding == 2
    assert not is_as_released("mirrored", script.space.current.recording.reader())
    automatic = script.project.path
    script.open(study)
    shutil.copyfile(FIXTURE / "study.polyp", automatic)
    script.open(path)
    script.go(3)
    assert script.project.path == automatic and len(script.project.recordings()) == len(FILES)
    assert is_released_picture("mirrored", script.playback.shown.picture)


def test_a_recording_of_a_later_decoding_is_refused(study):
    with Project.open(study) as project, open_recording(study.parent / "plain.mp4") as plain:
        row = next(row for row in project.recordings() if row.name == "plain")
        with pytest.raises(InputError, match="newer PolypStudio"):
            open_project_recording(project, replace(row, decoding=3), known=plain)


@pytest.mark.parametrize("name", ["series", "stack.tif"])
def test_dicom_stills_and_tiff_stacks_are_labelled_moved_and_exported(script, tmp_path, cli, name):
    for index in range(3):
        save(uncompressed(first=index, PatientName="Secret"), tmp_path / f"series/IM{index}")
    write_stack(tmp_path / "stack.tif", [picture(index) for index in range(3)])
    script.open(tmp_path / name)
    script.draw(2, np.eye(32, 48, dtype=bool))
    assert np.array_equal(script.playback.shown.picture, picture(2))
    project = script.project.path
    script.do(script.space.set_project, None)
    (tmp_path / name).rename(tmp_path / f"moved-{name}")
    assert cli("export", project, "--out", tmp_path / "out")[0] == 0
    (image,) = (tmp_path / "out").glob("*/images/*")
    assert np.array_equal(Image.open(image), picture(2)) and b"Secret" not in project.read_bytes()

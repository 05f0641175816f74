import os
import sys

import numpy as np
import pytest
import torch
from pydicom import uid

from polypengine.assist.grid import GRID, Prompt, PromptKind
from polypengine.assist.sam import Sam
from polypengine.datasets import find_sets
from polypengine.evaluation.overlap import dice
from polypengine.media.opening import open_recording
from polypengine.models.model_file import load_model
from polypengine.names import readable_name
from polypengine.shipped import MODEL, resource
from polypengine.uniam.dictionary import Dictionary
from tests.support.clips import (
    disc,
    number_of,
    numbered,
    write_dicom,
    write_images,
    write_set,
    write_video,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")


@pytest.fixture
def name():
    return os.fsdecode("Müller".encode("latin-1"))


def test_every_kind_of_recording_opens(tmp_path, name):
    folder = write_images(tmp_path / name, {f"{name}{n}.png": numbered(n) for n in range(3)})
    video = write_video(tmp_path / "a.mp4", 3).rename(folder / f"{name}.mp4")
    pixels = b"".join(numbered(n).tobytes() for n in range(3))
    for path in (
        folder,
        video,
        write_dicom(folder / f"{name}.dcm", uid.MPEG4HP41, [video.read_bytes()], 3),
        write_dicom(folder / name, uid.ExplicitVRLittleEndian, pixels, 3, colours="RGB"),
    ):
        with open_recording(path, index_folder=folder / "indexes") as recording:
            assert number_of(recording.read(2)) == 2


def test_a_model_and_its_dictionary_load(tmp_path, name):
    (path := tmp_path / f"{name}.safetensors").symlink_to(resource(MODEL))
    assert Dictionary.load(path, load_model(path)[0].encoder).is_polyp.any()


@pytest.mark.slow
def test_sam_loads_and_outlines(tmp_path, name, sam_folder):
    (tmp_path / name).symlink_to(sam_folder)
    sam, truth = Sam(tmp_path / name, torch.device("cpu"), 256), disc(100, 128, 50, (GRID, GRID))
    picture = np.where(truth[..., None], (230, 190, 150), (150, 60, 50)).astype(np.uint8)
    logits = sam.masks(sam.embed(picture), [Prompt(100, 128, PromptKind.ADD)])[0][0]
    assert dice(logits > 0, truth) > 0.9


def test_a_sets_name_can_be_written_as_utf8(tmp_path, name):
    write_set(tmp_path / name / "images", tmp_path / name / "masks")
    (found,) = find_sets([tmp_path / name])
    assert (found.name, len(found)) == ("M\N{REPLACEMENT CHARACTER}ller", 4)
    assert readable_name("Müller 病例") == "Müller 病例"

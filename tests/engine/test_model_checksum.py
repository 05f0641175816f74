import json
import shutil

import pytest
from safetensors.torch import load_file, save_file

from polypengine.errors import InputError
from polypengine.mast.network import Mast
from polypengine.mast.settings import MastSettings
from polypengine.models import header as headers
from polypengine.models.header import ModelHeader, read_metadata, verify
from polypengine.models.model_file import load_encoder_weights, load_model, save_model
from polypengine.shipped import MODEL, resource

TINY = MastSettings("vit_tiny_patch16_224", 64)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m.safetensors"
    save_model(path, Mast(TINY), ModelHeader(TINY, 0.25))
    return path


def zero_a_part(path):
    with path.open("rb+") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


@pytest.mark.parametrize("shipped", [False, True])
def test_a_model_with_a_zeroed_part_is_refused(saved, tmp_path, shipped):
    path = tmp_path / "copy"
    shutil.copy2(resource(MODEL) if shipped else saved, path)
    verify(path)
    zero_a_part(path)
    for use in (verify, load_model, lambda path: load_encoder_weights(path, Mast(TINY))):
        with pytest.raises(InputError, match=r"copy: the model file is damaged.*checksum"):
            use(path)


def test_the_checksum_covers_the_header(saved, tmp_path):
    (path := tmp_path / "copy").write_bytes(saved.read_bytes().replace(b": 0.25", b": 0.65", 1))
    with pytest.raises(InputError, match="checksum"):
        verify(path)


@pytest.mark.parametrize("version", [1, 2])
def test_a_users_model_from_before_checksums_loads(saved, tmp_path, version):
    stored = json.loads(read_metadata(saved)["polypstudio"]) | {"format": version}
    del stored["checksum"]
    save_file(load_file(saved), tmp_path / "old", {"polypstudio": json.dumps(stored)})
    assert load_model(tmp_path / "old")[1] == ModelHeader(TINY, 0.25)


def test_a_repeated_check_does_not_read_the_file(saved, monkeypatch):
    verify(saved)
    hashed = []
    monkeypatch.setattr(headers.hashlib, "sha256", lambda *data: hashed.append(data))
    verify(saved)
    assert hashed == []

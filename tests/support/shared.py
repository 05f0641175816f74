"""Work that is done once for all the processes of a test run, because it runs a model."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

_FOLDER = "POLYPSTUDIO_TEST_SHARED"


def pytest_configure(config):
    if _FOLDER not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="polypstudio-tests-")
        os.environ[_FOLDER] = folder.name
        config.add_cleanup(folder.cleanup)


def made_once(name, fill):
    """A folder that ``fill`` has filled, in this process or in another."""
    folder = Path(os.environ[_FOLDER]) / name
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            folder.mkdir()
            try:
                fill(folder)
            except BaseException:
                shutil.rmtree(folder)
                raise
    return folder


@pytest.fixture
def remembered_lettering(monkeypatch):
    """The real lettering networks see each picture once, however many tests export it."""
    from polypengine.lettering import networks

    run = networks._run

    def remembered(name, picture, width, height):
        key = repr((name, picture.shape, width, height)).encode() + picture.tobytes()
        folder = made_once(
            hashlib.sha256(key).hexdigest(),
            lambda folder: np.save(folder / "out.npy", run(name, picture, width, height)),
        )
        return np.load(folder / "out.npy")

    monkeypatch.setattr(networks, "_run", remembered)

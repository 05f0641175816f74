import os
import threading
from pathlib import Path

import pytest
from filelock import FileLock

from polypengine.shipped import MODEL, resource
from polypstudio.jobs.worker import wait_for_workers

os.environ["QT_QPA_PLATFORM"] = os.environ.get("POLYPSTUDIO_TEST_PLATFORM", "offscreen")
os.environ["WAKEPY_FAKE_SUCCESS"] = "1"  # no test, or its child process, asks the real system
if hasattr(os, "nice"):
    # Adapt's process lowers its priority, and would otherwise wait for the other tests.
    os.nice(19)
pytest_plugins = [f"tests.support.{name}" for name in ("shared", "window", "outliner", "workspace")]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Keeps the user's own settings, projects and cache out of reach, and finds leaked threads."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("POLYPSTUDIO_HOME", str(folder))
    yield folder
    assert not wait_for_workers(30), "a worker was never stopped"
    assert "backup" not in [thread.name for thread in threading.enumerate()]


@pytest.fixture(scope="session")
def segmenter():
    import torch

    from polypengine.inference.segmenter import Segmenter

    return Segmenter(resource(MODEL), torch.device("cpu"))


@pytest.fixture(scope="session")
def sam_folder(pytestconfig):
    """SAM 2.1 tiny, fetched once into pytest's cache by the program's own download."""
    from polypengine.assist.sam_files import download_sam
    from polypengine.errors import UserError

    folder = Path(os.environ.get("POLYPSTUDIO_SAM") or pytestconfig.cache.mkdir("sam") / "tiny")
    try:
        with FileLock(pytestconfig.cache.mkdir("sam") / "lock"):
            if not folder.is_dir():
                download_sam(folder)
    except UserError as error:
        pytest.skip(str(error))
    return folder


@pytest.fixture
def real_data():
    folder = Path(os.environ.get("POLYPSTUDIO_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("needs real colonoscopy frames: set POLYPSTUDIO_DATA")
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its exit code, stdout and stderr."""
    from polypstudio.cli.main import main

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def offline(tmp_path):
    """The environment for a process whose use of the network, and its children's, is logged."""
    root = Path(__file__).parents[1]
    (tmp_path / "user").mkdir()
    return {
        **{name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"},
        **dict.fromkeys(("HOME", "USERPROFILE", "XDG_CACHE_HOME"), str(tmp_path / "user")),
        "PYTHONPATH": os.pathsep.join([str(root / "tests/support/offline"), str(root)]),
        "OFFLINE_LOG": str(tmp_path / "network.log"),
    }

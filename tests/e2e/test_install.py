import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest.mock import patch

import pytest
from packaging.requirements import Requirement

from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from tests.support.clips import write_demo

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


@pytest.fixture
def bootstrap(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "packaging")
    import bootstrap

    return bootstrap


def test_a_checkout_finds_its_own_resources_not_an_installed_copy():
    assert [resource(name) for name in (MODEL, DEMO)] == [
        ROOT / "resources" / name for name in (MODEL, DEMO)
    ]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_segments_a_video_without_the_checkout(tmp_path, origin):
    if origin == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    what = next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", what], check=True, capture_output=True)
    # -S leaves out the editable install's path file, so only the wheel can supply the packages.
    paths = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])

    def run(*words):
        command = [sys.executable, "-S", "-m", "polypstudio", *words, "--json"]
        environment = {**os.environ, "PYTHONPATH": paths, "HF_HUB_OFFLINE": "1"}
        return json.loads(
            subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE).stdout
        )

    video = write_demo(tmp_path / "v.mp4", [0, DEMO_POLYP_FRAME])
    assert run("segment", video, "--out", "out")["v"]["frames_with_polyp"] == 1
    if origin == "git":
        return
    report = run("doctor")
    assert report["model"].startswith(str(tmp_path / "site")) and "3 of 3" in report["demo"]
    assert run("import", "a.polyp", f"site/polypengine/resources/{DEMO}")["frames"] == 125


class Computer:
    """Answers the commands of the set-up as a driver and pip would, and runs none of them."""

    def __init__(self, platform):
        self.platform, self.driver, self.cards = platform, None, []
        self.pip, self.torch, self.reachable = 23, None, {"pypi", "pytorch"}
        self.installs = 0

    def check_output(self, command, **_):
        if command[0] != "nvidia-smi":
            return (self.torch or "").encode()
        if self.driver is None:
            raise FileNotFoundError
        if len(command) > 1:
            return "".join(f"{card}\r\n" for card in self.cards).encode()
        return f"| Driver Version: 581.15   CUDA Version: {self.driver} |".encode()

    def succeeds(self, *command, quiet=False):
        self.installs += "install" in command
        if "pip>=24" in command and "pypi" in self.reachable:
            self.pip = 26
        wanted = next((Requirement(w) for w in command if str(w).startswith("torch=")), None)
        if wanted is None or (self.torch and self.torch in wanted.specifier):
            return True
        own_index = "--index-url" in command
        if ("pytorch" if own_index else "pypi") not in self.reachable or (
            own_index and self.pip < 24
        ):
            return False
        self.torch = str(wanted.specifier).lstrip("=")
        return True


@pytest.fixture
def computer(bootstrap, monkeypatch, tmp_path):
    computer = Computer("linux")
    monkeypatch.delenv("POLYPSTUDIO_TORCH", raising=False)
    monkeypatch.setattr(bootstrap, "VENV", tmp_path)
    monkeypatch.setattr(bootstrap, "ensure_qt_libraries", lambda: None)
    monkeypatch.setattr(bootstrap, "succeeds", computer.succeeds)
    monkeypatch.setattr(bootstrap.subprocess, "check_output", computer.check_output)
    on_pypi = bootstrap.variant_on_pypi

    def variant_on_pypi():
        with patch.object(sys, "platform", computer.platform):
            return on_pypi()

    monkeypatch.setattr(bootstrap, "variant_on_pypi", variant_on_pypi)
    return computer


@pytest.mark.parametrize(
    ("platform", "driver", "cards", "wanted"),
    [
        ("win32", "13.0", [8.6], "2.14.1+cu130"),
        ("win32", "12.4", [8.6], "2.14.1+cu126"),
        ("win32", None, [], "2.14.1"),
        ("linux", "13.0", [7.5], "2.14.1"),
        ("linux", None, [], "2.14.1+cpu"),
        ("linux", "11.4", [7.5], "2.14.1+cpu"),
        pytest.param("linux", "13.0", [6.1], "2.14.1+cu126", id="GTX 1080"),
        pytest.param("win32", "13.0", [12.0], "2.14.1+cu130", id="RTX 5080"),
        pytest.param("linux", "12.8", [12.0], "2.14.1+cpu", id="RTX 5080, old driver"),
        pytest.param("linux", "12.2", [3.7], "2.14.1+cpu", id="K80"),
        pytest.param("linux", "13.0", [8.9, 7.0], "2.14.1+cu126", id="one build for both"),
        pytest.param("linux", "13.0", [6.1, 12.0], "2.14.1", id="no build for both"),
        pytest.param("win32", "13.0", ["[N/A]"], "2.14.1+cu130", id="unknown card"),
    ],
)
def test_the_build_of_torch_follows_the_driver_and_the_card(
    bootstrap, computer, platform, driver, cards, wanted
):
    computer.platform, computer.driver, computer.cards = platform, driver, cards
    bootstrap.prepare()
    assert computer.torch == wanted
    computer.installs = 0
    bootstrap.prepare()
    assert computer.installs == 0


def test_the_table_of_builds_is_torchs_own(bootstrap):
    released = getattr(pytest.importorskip("torch").cuda, "PYTORCH_RELEASES_CODE_CC", {})
    if not {"12.6", "13.0"} <= released.keys():
        pytest.skip("this version of torch does not list these builds")
    for variant, cuda in (("cu126", "12.6"), ("cu130", "13.0")):
        if not isinstance(released[cuda], dict):
            pytest.skip("this version of torch lists its builds in another form")
        built = [number / 10 for number in released[cuda]["x86_64"]]
        _, lowest, highest = bootstrap.GPU_BUILDS[variant]
        assert lowest == min(built) and highest >= max(built)


@pytest.mark.parametrize(("platform", "wanted"), [("linux", "2.14.1"), ("win32", "2.14.1+cu130")])
def test_a_driver_that_is_added_later_replaces_the_cpu_build(bootstrap, computer, platform, wanted):
    computer.platform = platform
    bootstrap.prepare()
    assert bootstrap.installed_variant() == "cpu"
    computer.driver, computer.cards = "13.0", [8.6]
    bootstrap.prepare()
    assert computer.torch == wanted


@pytest.mark.parametrize("first", [None, "2.14.1+cpu"])
def test_a_build_that_could_not_be_had_is_tried_again_a_day_later(
    bootstrap, computer, monkeypatch, capsys, first
):
    computer.driver, computer.cards = "13.0", [8.6 if first else 6.1]
    computer.torch, computer.reachable = first, set() if first else {"pypi"}
    bootstrap.prepare()
    assert computer.torch == (first or "2.14.1") and "again in a day" in capsys.readouterr().err
    computer.reachable, computer.installs = {"pypi", "pytorch"}, 0
    bootstrap.prepare()
    assert computer.installs == 0
    monkeypatch.setattr(bootstrap, "RETRY_SECONDS", 0)
    bootstrap.prepare()
    assert computer.torch == ("2.14.1" if first else "2.14.1+cu126")
    computer.installs = 0
    bootstrap.prepare()
    assert computer.installs == 0


def test_a_build_can_be_chosen(bootstrap, computer, monkeypatch):
    monkeypatch.setenv("POLYPSTUDIO_TORCH", "cu126")
    bootstrap.prepare()
    assert computer.torch == "2.14.1+cu126"
    monkeypatch.setenv("POLYPSTUDIO_TORCH", "cuda")
    with pytest.raises(SystemExit, match="must be cpu, cu130 or cu126"):
        bootstrap.prepare()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux needs system libraries")
def test_without_root_the_exact_command_is_printed(bootstrap, monkeypatch, capsys):
    monkeypatch.setattr(bootstrap, "missing_libraries", lambda: ["libxcb-cursor.so.0"])
    monkeypatch.setattr(bootstrap.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(bootstrap.shutil, "which", lambda name: name == "apt-get")
    monkeypatch.setattr(bootstrap, "succeeds", lambda *_, **__: False)
    bootstrap.ensure_qt_libraries()
    assert (
        "sudo apt-get update && sudo apt-get install -y libxcb-cursor0" in capsys.readouterr().err
    )


PIP_OUTPUT = """Collecting torch==2.14.1
  Downloading torch-2.14.1-cp311-cp311-manylinux_2_28_x86_64.whl.metadata (30 kB)
Downloading https://example.org/whl/torch-2.14.1%2Bcpu-cp311-cp311-win_amd64.whl (200.0 MB)
Progress 50000000 of 200000000
Installing collected packages: mpmath, sympy, torch
"""


def test_progress_is_read_from_pips_output(bootstrap):
    from setup_log import Activity

    activity = Activity()
    assert [activity.read(line) or str(activity) for line in PIP_OUTPUT.splitlines()] == [
        "looking up torch",
        "looking up torch",
        "downloading torch",
        "downloading torch, 25 % of 200 MB",
        "unpacking 3 packages",
    ]


def test_output_goes_to_the_log_and_shows_only_on_failure(bootstrap, monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(bootstrap, "VENV", tmp_path / "venv")
    assert bootstrap.succeeds(sys.executable, "-c", f"print({PIP_OUTPUT!r})")
    assert not bootstrap.succeeds(tmp_path / "absent")
    assert not bootstrap.succeeds(sys.executable, "-c", "raise OSError(28, 'No space' + ' left')")
    assert capfd.readouterr() == ("", "")
    with pytest.raises(SystemExit) as stop:
        bootstrap.fail("It failed.")
    message, log = str(stop.value), tmp_path / "venv/setup.log"
    assert "No space left" in message and str(log) in message and "Collecting" not in message
    assert "Collecting torch" in log.read_text("utf-8")


def test_a_first_set_up_prints_a_few_steps_and_a_later_start_nothing(bootstrap, computer, capsys):
    bootstrap.prepare()
    assert [line[4:10] for line in capsys.readouterr().err.splitlines()] == [
        "Step 1",
        "Step 2",
        "Step 3",
        "Ready.",
    ]
    bootstrap.prepare()
    assert not capsys.readouterr().err

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from tests.support.clips import write_demo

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


@pytest.mark.parametrize(
    ("platform", "report", "wanted"),
    [
        ("win32", b"| Driver Version: 581.15   CUDA Version: 13.0 |", "torch==2.14.1+cu130"),
        ("win32", b"| Driver Version: 551.23   CUDA Version: 12.4 |", "torch==2.14.1+cu126"),
        ("win32", None, "torch==2.14.1"),
        ("linux", b"| Driver Version: 580.65   CUDA Version: 13.0 |", "torch==2.14.1"),
        ("linux", None, "torch==2.14.1+cpu"),
    ],
)
def test_the_build_of_torch_follows_the_driver(bootstrap, monkeypatch, platform, report, wanted):
    def nvidia_smi(*_, **__):
        if report is None:
            raise FileNotFoundError
        return report

    commands = []
    with monkeypatch.context() as patch:
        patch.setattr(bootstrap.sys, "platform", platform)
        patch.setattr(bootstrap.subprocess, "check_output", nvidia_smi)
        patch.setattr(bootstrap, "succeeds", lambda *command: commands.append(command) or True)
        bootstrap.install_torch(bootstrap.torch_variant(bootstrap.driver_cuda()))
    assert [command[-2] for command in commands] == [wanted]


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

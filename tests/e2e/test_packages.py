"""Packing, with a few small files in place of the frozen program."""

import importlib.util
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

PACKAGING = Path(__file__).parents[2] / "packaging"


@pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="dpkg-deb is not installed")
@pytest.mark.parametrize(
    ("variant", "name"), [("cpu", "polypstudio"), ("cuda13", "polypstudio-cuda13")]
)
def test_linux_gets_a_deb_and_an_archive_that_match_their_checksums(
    tmp_path, monkeypatch, variant, name
):
    monkeypatch.syspath_prepend(PACKAGING)
    spec = importlib.util.spec_from_file_location("installers", PACKAGING / "build.py")
    build = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(build)
    shutil.copytree(
        build.ROOT / "resources",
        tmp_path / "resources",
        ignore=shutil.ignore_patterns("*.safetensors"),
    )
    program, dist = tmp_path / f"build/linux-{variant}/PolypStudio", tmp_path / "dist"
    program.mkdir(parents=True)
    (program / "polypstudio").write_text("a program", encoding="utf-8")
    monkeypatch.setattr(build, "ROOT", tmp_path)
    monkeypatch.setattr(build, "DIST", dist)
    monkeypatch.setattr(sys, "argv", ["build.py", "--only", "package", "--variant", variant])
    with pytest.raises(SystemExit, match="has not passed its checks"):
        build.main()
    (program / build.NOTICES).write_text("notices", encoding="utf-8")
    build.main()

    def output(*command, cwd=dist):
        return subprocess.check_output(command, cwd=cwd, text=True)

    assert output("sha256sum", "--check", f"SHA256SUMS-linux-{variant}").count(": OK") == 2
    deb = f"{name}_{build.VERSION}_amd64.deb"
    assert "libxcb-cursor0" in output("dpkg-deb", "--field", deb, "Depends")
    others = {"polypstudio", "polypstudio-cuda", "polypstudio-cuda13"} - {name}
    assert {*output("dpkg-deb", "--field", deb, "Conflicts").strip().split(", ")} == others
    listed = output("dpkg-deb", "--contents", deb)
    assert "./usr/bin/polypstudio -> /opt/polypstudio/polypstudio" in listed
    assert "applications/polypstudio.desktop" in listed
    with tarfile.open(next(dist.glob("*.tar.gz"))) as archive:
        assert {(entry.uid, entry.uname) for entry in archive} == {(0, "")}
        archive.extractall(tmp_path, filter="data")
    assert (
        output("sha256sum", "--check", "SHA256SUMS", cwd=tmp_path / "PolypStudio").count("OK") == 2
    )

"""Builds this system's installers into `dist/`: python packaging/build.py [--variant cuda]"""

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from bootstrap import QT_LIBRARIES, ROOT, TORCH, TORCH_INDEX, ensure_qt_libraries, say, venv_python
from notices import NOTICES

HERE, DIST = ROOT / "packaging", ROOT / "dist"
VERSION = re.findall(r'"([\d.]+)"', (ROOT / "polypstudio/__init__.py").read_text("utf-8"))[0]
TORCH_BUILDS = {"cpu": "cpu", "cuda": "cu126"}
"""CUDA 12.6 serves older cards and drivers than 13 does, as a hospital's PC may have."""
_NSIS_LIMIT = 1_900_000_000
_CONTROL = """Package: polypstudio{suffix}
Version: {version}
Architecture: amd64
Maintainer: The PolypStudio project
Section: science
Priority: optional
Installed-Size: {kilobytes}
Depends: {depends}
Conflicts: {other}
Replaces: {other}
Description: find, outline and review polyps in colonoscopy video
 A research tool, not a medical device. It needs no network and no Python.
"""


def run(*command: object, env: dict[str, str] | None = None) -> None:
    subprocess.run([str(word) for word in command], check=True, cwd=ROOT, env=env)


def make_environment(work: Path, variant: str) -> Path:
    python, build = venv_python(work / "venv"), TORCH_BUILDS[variant]
    run(sys.executable, "-m", "venv", work / "venv")
    pins = [f"{requirement}+{build}" for requirement in TORCH]
    run(python, "-m", "pip", "install", "--index-url", TORCH_INDEX + build, *pins)
    run(python, "-m", "pip", "install", "-e", f"{ROOT}[installer]")
    return python


def freeze(python: Path, work: Path, variant: str, sam: Path | None) -> None:
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "engine")])}
    has_cuda = subprocess.check_output([python, "-c", "import torch; print(torch.version.cuda)"])
    if (has_cuda.strip() != b"None") != (variant == "cuda"):
        sys.exit(f"the torch of {python} is not a {variant} build")
    if sam is None:
        home = {**env, "POLYPSTUDIO_HOME": str(work)}
        answer = subprocess.check_output(
            [python, "-m", "polypstudio", "download", "sam", "--json"], env=home
        )
        sam = Path(json.loads(answer)["sam"])
    folders = "--workpath", work / "freeze", "--distpath", work
    env["POLYPSTUDIO_SAM"] = str(sam.absolute())
    run(python, "-m", "PyInstaller", "--noconfirm", *folders, HERE / "polypstudio.spec", env=env)
    icon = "import sys; from PIL import Image; Image.open(sys.argv[1]).save(sys.argv[2])"
    run(python, "-c", icon, ROOT / "resources/icon.png", work / "icon.ico")


def package_linux(work: Path, variant: str) -> list[Path]:
    program, root = work / "PolypStudio", work / "deb"
    portable = DIST / f"PolypStudio-{VERSION}-linux-{variant}.tar.gz"
    with tarfile.open(portable, "w:gz", compresslevel=5) as archive:
        archive.add(
            program,
            "PolypStudio",
            filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False),
        )

    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(program, root / "opt/polypstudio", symlinks=True, copy_function=os.link)
    for source, target in {
        HERE / "polypstudio.desktop": "applications/polypstudio.desktop",
        HERE / "polypstudio.xml": "mime/packages/polypstudio.xml",
        ROOT / "resources/icon.png": "icons/hicolor/256x256/apps/polypstudio.png",
        program / NOTICES: "doc/polypstudio/copyright",
    }.items():
        (root / "usr/share" / target).parent.mkdir(parents=True)
        shutil.copyfile(source, root / "usr/share" / target)
    for folder in ("usr/bin", "DEBIAN"):
        (root / folder).mkdir()
    (root / "usr/bin/polypstudio").symlink_to("/opt/polypstudio/polypstudio")
    glibc = f"libc6 (>= {platform.libc_ver()[1]})"
    suffix = "-cuda" if variant == "cuda" else ""
    control = _CONTROL.format(
        suffix=suffix,
        other="polypstudio" if suffix else "polypstudio-cuda",
        version=VERSION,
        kilobytes=size_of(program) // 1024,
        depends=", ".join([glibc, *QT_LIBRARIES.values(), "fonts-dejavu-core", "shared-mime-info"]),
    )
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")
    package = DIST / f"polypstudio{suffix}_{VERSION}_amd64.deb"
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z6", "--build", root, package)
    shutil.rmtree(root)
    return [package, portable]


def package_windows(work: Path, variant: str) -> list[Path]:
    program, installer = work / "PolypStudio", DIST / f"PolypStudio-{VERSION}-windows-{variant}.exe"
    size, made = size_of(program), [installer]
    values = {"VERSION": VERSION, "OUT": installer, "PROGRAM": program, "ICON": work / "icon.ico"}
    values["KILOBYTES"] = size // 1024
    if variant == "cuda" or size > _NSIS_LIMIT:
        payload = installer.with_name(f"{installer.stem}-files")
        shutil.rmtree(payload, ignore_errors=True)
        shutil.copytree(program, payload, copy_function=os.link)
        values["PAYLOAD"] = payload.name
        made += sorted(path for path in payload.rglob("*") if path.is_file())
    makensis = shutil.which("makensis") or r"C:\Program Files (x86)\NSIS\makensis.exe"
    defines = (f"-D{name}={value}" for name, value in values.items())
    run(makensis, "-V2", *defines, HERE / "installer.nsi")
    return made


def size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def checksums(files: list[Path], base: Path) -> str:
    """As `sha256sum --check` reads them."""
    lines = []
    for path in files:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        lines.append(f"{digest}  {path.relative_to(base).as_posix()}\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variant", choices=TORCH_BUILDS, default="cpu")
    parser.add_argument("--python", type=Path, help="freeze with this, which has all it needs")
    parser.add_argument("--sam", type=Path, help="a folder with SAM 2.1 tiny (default: download)")
    parser.add_argument("--only", choices=["freeze", "package"])
    parser.add_argument(
        "--system",
        choices=["linux", "windows"],
        default=platform.system().lower(),
        help="with --only package, to pack on Linux what was frozen under wine",
    )
    args = parser.parse_args()
    work = ROOT / "build" / f"{args.system}-{args.variant}"
    if args.only != "package":
        ensure_qt_libraries()
        python = args.python or make_environment(work, args.variant)
        freeze(python.absolute(), work, args.variant, args.sam)
    if args.only != "freeze":
        DIST.mkdir(exist_ok=True)
        program = work / "PolypStudio"
        inside = [p for p in sorted(program.rglob("*")) if p.is_file() and p.name != "SHA256SUMS"]
        (program / "SHA256SUMS").write_bytes(checksums(inside, program).encode())
        made = (package_linux if args.system == "linux" else package_windows)(work, args.variant)
        (DIST / f"SHA256SUMS-{work.name}").write_bytes(checksums(made, DIST).encode())
        installed = size_of(program) / 1e6
        for path in (path for path in made if path.parent == DIST):
            say(f"{path}: {path.stat().st_size / 1e6:.0f} MB, {installed:.0f} installed")


if __name__ == "__main__":
    main()

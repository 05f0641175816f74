"""Builds this system's installers into `dist/`: python packaging/build.py [--variant NAME]"""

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
TORCH_BUILDS = {"cpu": "cpu", "cuda": "cu126", "cuda13": "cu130"}
"""No one build serves every card: CUDA 12.6 lacks the RTX 50 series, and 13 the GTX 10 series."""
_CHECK_SAM = """import sys, pathlib, polypengine.assist.sam_files as sam
altered = sam.altered_files(pathlib.Path(sys.argv[1]))
sys.exit(f"{sys.argv[1]} is not the pinned SAM: {altered[0]} differs" if altered else 0)"""
_NSIS_LIMIT = 1_900_000_000
_CONTROL = """Package: {name}
Version: {version}
Architecture: amd64
Maintainer: The PolypStudio project
Section: science
Priority: optional
Installed-Size: {kilobytes}
Depends: {depends}
Conflicts: {others}
Replaces: {others}
Description: find, outline and review polyps in colonoscopy video
 A research tool, not a medical device. It needs no network and no Python.
"""


def run(*command: object, env: dict[str, str] | None = None) -> None:
    words = [str(word) for word in command]
    if subprocess.call(words, cwd=ROOT, env=env):
        sys.exit(f"The build stopped, because this failed: {' '.join(words).splitlines()[0]}")


def make_environment(work: Path, variant: str) -> None:
    python, build = venv_python(work / "venv"), TORCH_BUILDS[variant]
    run(sys.executable, "-m", "venv", work / "venv")
    pins = [f"{requirement}+{build}" for requirement in TORCH]
    run(python, "-m", "pip", "install", "--index-url", TORCH_INDEX + build, *pins)
    run(python, "-m", "pip", "install", "-e", f"{ROOT}[installer]")


def freeze(python: Path, work: Path, variant: str, sam: Path | None) -> None:
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "engine")])}
    cuda = subprocess.check_output([python, "-c", "import torch; print(torch.version.cuda)"])
    found = "cpu" if cuda.strip() == b"None" else f"cu{cuda.decode().strip().replace('.', '')}"
    if found != TORCH_BUILDS[variant]:
        sys.exit(f"{python} has torch's {found} build, and {variant} needs {TORCH_BUILDS[variant]}")
    if sam is None:
        home = {**env, "POLYPSTUDIO_HOME": str(work)}
        answer = subprocess.check_output(
            [python, "-m", "polypstudio", "download", "sam", "--json"], env=home
        )
        sam = Path(json.loads(answer)["sam"])
    run(python, "-c", _CHECK_SAM, sam.absolute(), env=env)
    folders = "--workpath", work / "freeze", "--distpath", work
    env["POLYPSTUDIO_SAM"] = str(sam.absolute())
    run(python, "-m", "PyInstaller", "--noconfirm", *folders, HERE / "polypstudio.spec", env=env)
    icon = "import sys; from PIL import Image; Image.open(sys.argv[1]).save(sys.argv[2])"
    run(python, "-c", icon, ROOT / "resources/icon.png", work / "icon.ico")


def check(python: Path, work: Path, variant: str) -> None:
    """The notices are written last, so only a program that has passed can be packed."""
    if variant != "cpu":
        run(python, HERE / "cuda_libraries.py", work / "PolypStudio")
    run(python, HERE / "notices.py", work / "PolypStudio", work / "bundled.json")


def debian_name(variant: str) -> str:
    return "polypstudio" if variant == "cpu" else f"polypstudio-{variant}"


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
    control = _CONTROL.format(
        name=debian_name(variant),
        others=", ".join(debian_name(other) for other in TORCH_BUILDS if other != variant),
        version=VERSION,
        kilobytes=size_of(program) // 1024,
        depends=", ".join([glibc, *QT_LIBRARIES.values(), "fonts-dejavu-core", "shared-mime-info"]),
    )
    (root / "DEBIAN/control").write_text(control, encoding="utf-8")
    package = DIST / f"{debian_name(variant)}_{VERSION}_amd64.deb"
    run("dpkg-deb", "--root-owner-group", "-Zzstd", "-z6", "--build", root, package)
    shutil.rmtree(root)
    return [package, portable]


def package_windows(work: Path, variant: str) -> list[Path]:
    program, installer = work / "PolypStudio", DIST / f"PolypStudio-{VERSION}-windows-{variant}.exe"
    size, made = size_of(program), [installer]
    values = {"VERSION": VERSION, "OUT": installer, "PROGRAM": program, "ICON": work / "icon.ico"}
    values["KILOBYTES"] = size // 1024
    if variant != "cpu" or size > _NSIS_LIMIT:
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
    parser.add_argument("--only", choices=["freeze", "check", "package"], help="freeze also checks")
    parser.add_argument(
        "--system",
        choices=["linux", "windows"],
        default=platform.system().lower(),
        help="with --only package, to pack on Linux what was frozen under wine",
    )
    args = parser.parse_args()
    work = ROOT / "build" / f"{args.system}-{args.variant}"
    program, python = work / "PolypStudio", (args.python or venv_python(work / "venv")).absolute()
    if args.only in (None, "freeze"):
        ensure_qt_libraries()
        if args.python is None:
            make_environment(work, args.variant)
        freeze(python, work, args.variant, args.sam)
    if args.only != "package":
        check(python, work, args.variant)
    if args.only in (None, "package"):
        if not (program / NOTICES).is_file():
            sys.exit(f"{program} has not been frozen, or has not passed its checks")
        DIST.mkdir(exist_ok=True)
        inside = [p for p in sorted(program.rglob("*")) if p.is_file() and p.name != "SHA256SUMS"]
        (program / "SHA256SUMS").write_bytes(checksums(inside, program).encode())
        made = (package_linux if args.system == "linux" else package_windows)(work, args.variant)
        (DIST / f"SHA256SUMS-{work.name}").write_bytes(checksums(made, DIST).encode())
        installed = size_of(program) / 1e6
        for path in (path for path in made if path.parent == DIST):
            say(f"{path}: {path.stat().st_size / 1e6:.0f} MB, {installed:.0f} installed")


if __name__ == "__main__":
    main()

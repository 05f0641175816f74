"""Finds the package that each file of a frozen program came from, and that package's licence."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

_LICENCE_FILE = re.compile(r"licen[sc]e|copying|notice", re.IGNORECASE)
_CODE = (".py", ".pyc", ".pyi", ".so", ".pyd", ".dll", ".h")
_WHOLE_TEXT_LINES = 10
"""Some packages put their licence's whole text in their metadata."""


@dataclass(frozen=True)
class Package:
    """Something that was installed, with those of its files that are in the program."""

    name: str
    version: str
    files: frozenset[Path]
    licence: str
    """As the package states it."""
    text: str
    source: str
    is_wheel: bool = False
    """A wheel can hold other projects' libraries, which its licence files may not mention."""


def real_path(path: object) -> Path:
    return Path(os.path.normcase(os.path.realpath(str(path))))


def find_owners(files: Collection[Path]) -> tuple[list[Package], set[Path]]:
    """The packages that own these files, which are `real_path`s, and the files that none owns."""
    left, packages = set(files), []
    for search in (_conda_packages, _wheels, _debian_packages, _python):
        for package in search(left):
            packages.append(package)
            left -= package.files
    return packages, left


def _conda_packages(files: set[Path]) -> Iterator[Package]:
    prefix = Path(sys.base_prefix)
    for record in sorted(prefix.glob("conda-meta/*.json")):
        about = json.loads(record.read_text("utf-8"))
        installed = [prefix / name for name in about["files"]]
        # A link's target belongs to the package that holds the target.
        if own := files.intersection(real_path(p) for p in installed if not p.is_symlink()):
            unpacked = Path(about.get("extracted_package_dir", ""), "info/licenses")
            text = _joined(sorted(unpacked.rglob("*"))) or _joined(
                _licence_files(installed, prefix)
            )
            source = f"as named by the recipe inside conda-forge's package {record.stem}"
            licence = about.get("license", "")
            yield Package(about["name"], about["version"], frozenset(own), licence, text, source)


def _wheels(files: set[Path]) -> Iterator[Package]:
    for wheel in distributions():
        installed = [Path(str(file.locate())) for file in wheel.files or ()]
        if own := files.intersection(map(real_path, installed)):
            name, about = re.sub(r"[-_.]+", "-", wheel.name).lower(), wheel.metadata
            classes = [c for c in about.get_all("Classifier", []) if c.startswith("License")]
            stated = about.get_all("License-Expression") or about.get_all("License") or classes
            licence = "; ".join(one.rpartition(" :: ")[2] for one in stated)
            text = _joined(_licence_files(installed, Path(str(wheel.locate_file("")))))
            if licence.count("\n") >= _WHOLE_TEXT_LINES:
                licence, text = "as below", text or licence
            source = f"the Python package {name} {wheel.version}, or the project that it names"
            yield Package(name, wheel.version, frozenset(own), licence, text, source, is_wheel=True)


def _debian_packages(files: set[Path]) -> Iterator[Package]:
    if not shutil.which("dpkg-query"):
        return
    # dpkg may know a file in /usr/lib as being in /lib.
    known = {name: file for file in files for name in (str(file), str(file).removeprefix("/usr"))}
    owned: dict[str, set[Path]] = {}
    for line in _dpkg("--search", *(name for name in known if name.startswith(("/usr", "/lib")))):
        name, _, path = line.partition(": ")
        if path in known and "diversion" not in name:
            owned.setdefault(name.split(", ")[0], set()).add(known[path])
    for name, own in sorted(owned.items()):
        fields = "${Package} ${Version} ${source:Package}=${source:Version}"
        short, version, source = _dpkg("--show", f"--showformat={fields}", name)[0].split()
        text = _joined([Path("/usr/share/doc", short, "copyright")])
        cited = sorted({*re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text)})
        text = "\n\n".join(filter(None, [text, _joined(map(Path, cited))]))
        yield Package(short, version, frozenset(own), "as below", text, f"apt-get source {source}")


def _dpkg(*words: str) -> list[str]:
    return subprocess.run(
        ["dpkg-query", *words], capture_output=True, encoding="utf-8"
    ).stdout.splitlines()


def _python(files: set[Path]) -> Iterator[Package]:
    """On Windows, Python's licence file also covers the libraries that it comes with."""
    base, library = real_path(sys.base_prefix), real_path(sysconfig.get_path("stdlib"))
    folder = base if os.name == "nt" else library
    own = {
        file
        for file in files
        if (file.is_relative_to(folder) and "site-packages" not in file.parts)
        or file.name.startswith("libpython3")
    }
    if own:
        version = ".".join(map(str, sys.version_info[:3]))
        text = _joined([folder / "LICENSE.txt"])
        source = f"https://www.python.org/ftp/python/{version}/"
        yield Package("python", version, frozenset(own), "Python-2.0", text, source)


def _licence_files(paths: Iterable[Path], root: Path) -> list[Path]:
    return [
        path
        for path in paths
        if _LICENCE_FILE.search(os.path.relpath(path, root)) and path.suffix not in _CODE
    ]


def _joined(paths: Iterable[Path]) -> str:
    texts = (path.read_text("utf-8", "replace").strip() for path in paths if path.is_file())
    return "\n\n".join(dict.fromkeys(filter(None, texts)))

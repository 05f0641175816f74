"""Writes the third-party notices, for exactly the files that a frozen program holds."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

NOTICES = "THIRD-PARTY-NOTICES.txt"
_LICENCE_FILE = re.compile(r"licen[sc]e|copying|notice", re.IGNORECASE)
_PREFACE = """PolypStudio is a research tool, not a medical device. It contains the following.

The MAST model: for research and education only; see
_internal/polypengine/resources/MODEL_CARD.md. Its encoder derives from DINOv2 (Meta, Apache-2.0).

SAM 2.1 tiny (Meta, Apache-2.0): https://github.com/facebookresearch/sam2

PP-OCRv6's text detector and recogniser (Baidu and the PaddleOCR rights holders, Apache-2.0), as
converted by RapidOCR; see _internal/polypengine/resources/lettering/NOTICE.md.

FFmpeg, as PyAV's wheels build it, with x264 and x265. Those two are under the GNU GPL, version 2
or later, whatever licence that FFmpeg reports. Sources: https://github.com/PyAV-Org/pyav-ffmpeg

Qt and PySide6, under the GNU LGPL, version 3. Their libraries are separate files in _internal,
which you may replace. Sources: https://download.qt.io/official_releases/

Icon fonts, with QtAwesome: Material Design Icons, Phosphor, Remix, Elusive, Font Awesome and
Codicons, under the licences listed at https://github.com/spyder-ide/qtawesome

PyInstaller's bootloader, under the GNU GPL with an exception for the programs that it starts.
"""


def write_notices(folder: Path, sources: Sequence[str]) -> None:
    left = {os.path.normcase(os.path.abspath(source)) for source in sources}
    sections = [
        ("Python", _texts(Path(sys.base_prefix).glob(pattern)))
        for pattern in ("LICENSE*.txt", "lib/python3*/LICENSE.txt")
    ]
    for package in sorted(distributions(), key=lambda one: one.name.lower()):
        files = {os.path.normcase(os.path.abspath(str(f.locate()))) for f in package.files or ()}
        if files & left and package.name != "polypstudio":
            sections.append((f"{package.name} {package.version}", _licence(package)))
        left -= files
    sections += _system_libraries(sorted(name for name in left if ".so" in name))
    sections += [
        (path.name, _texts([path]))
        for path in sorted(Path(__file__).with_name("licences").iterdir())
    ]
    parts = (f"\n{'=' * 79}\n{title}\n{'=' * 79}\n\n{text}" for title, text in sections if text)
    (folder / NOTICES).write_text(_PREFACE + "".join(parts), encoding="utf-8")


def _licence(package: Distribution) -> str:
    stated = [
        *package.metadata.get_all("License-Expression", []),
        *package.metadata.get_all("License", []),
        *(one for one in package.metadata.get_all("Classifier", []) if one.startswith("License")),
    ]
    files = [f for f in package.files or () if _LICENCE_FILE.search(str(f)) and ".py" not in f.name]
    return "\n".join([*stated, _texts(Path(str(file.locate())) for file in files)])


def _system_libraries(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    if paths and shutil.which("dpkg-query"):
        command = ["dpkg-query", "--search", *(f"*/{Path(path).name}" for path in paths)]
        owners = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
        for name in sorted({line.split(":")[0] for line in owners.splitlines()}):
            yield name, _texts([Path("/usr/share/doc", name, "copyright")])


def _texts(paths: Iterable[Path]) -> str:
    return "\n\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())

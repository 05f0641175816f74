"""Writes the third-party notices, for exactly the files that a frozen program holds.

    python packaging/notices.py PROGRAM FILES.json

It runs in the environment that was frozen. FILES.json lists where each bundled file came from. If
any of them lacks its licence's text, or the exact source that a GPL asks for, nothing is written.
"""

import json
import re
import sys
import tomllib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from owners import Package, find_owners, real_path

NOTICES = "THIRD-PARTY-NOTICES.txt"
HERE = Path(__file__).resolve().parent
_LIBRARY = re.compile(r"lib.*\.so(\.[\d.]+)?|.*\.dll", re.IGNORECASE)
_FONT = re.compile(r".*\.(ttf|otf|woff2?)", re.IGNORECASE)
_PREFACE = """PolypStudio is a research tool, not a medical device. It contains the following.

The MAST model: for research and education only; see
_internal/polypengine/resources/MODEL_CARD.md. Its encoder derives from DINOv2 (Meta, Apache-2.0).

SAM 2.1 tiny (Meta, Apache-2.0): https://github.com/facebookresearch/sam2

PP-OCRv6's text detector and recogniser (Baidu and the PaddleOCR rights holders, Apache-2.0), as
converted by RapidOCR; see _internal/polypengine/resources/lettering/NOTICE.md.
The DejaVu Sans fonts (Bitstream, Tavmjong Bah and the DejaVu authors), under the terms in
_internal/polypengine/resources/fonts/LICENSE.

The packages below, each with the other projects' libraries and fonts that it holds. The licence
texts that they refer to are at the end. Some parts are under the GNU GPL or LGPL, and each of
those names its source.
"""


@dataclass(frozen=True)
class Component:
    """An entry of components.toml, which explains the fields."""

    name: str
    licence: str
    files: str = ""
    within: str = ""
    texts: Sequence[str] = ()
    source: str = ""

    def may_be_in(self, package: Package) -> bool:
        return self.within in ("", package.name, f"{package.name} {package.version}")

    def has(self, file: Path) -> bool:
        return bool(self.files) and _begins_with(self.files, file)

    def described(self, package: Package) -> str:
        version = package.version.partition("+")[0]
        source = self.source.format(version=version, series=".".join(version.split(".")[:2]))
        lines = {"Licence": self.licence, "Texts": ", ".join(self.texts), "Source": source}
        facts = (f"{key}: {text}".replace("\n", "\n    ") for key, text in lines.items() if text)
        return "\n    ".join([self.name, *facts])


class GapError(Exception):
    """Some bundled files are not accounted for. Each argument is a line about one."""


def _begins_with(pattern: str, file: Path) -> bool:
    return bool(re.match(f"(lib)?({pattern})", file.name, re.IGNORECASE))


def read_table() -> tuple[list[Component], dict[str, str]]:
    """The components, and for each package the libraries that its own licence files cover."""
    table = tomllib.loads((HERE / "components.toml").read_text("utf-8"))
    return [Component(**entry) for entry in table["component"]], table["covered"]


def render(packages: Sequence[Package], unowned: Collection[Path] = ()) -> str:
    """The notices. Raises `GapError`."""
    components, covered = read_table()
    system = Package("other libraries of the system", "", frozenset(unowned), "", "", "")
    sections, gaps, texts = [], [], {"Apache-2.0"}
    for package in [*sorted(packages, key=lambda one: one.name), *[system] * bool(unowned)]:
        possible = [one for one in components if one.may_be_in(package)]
        held = [one for one in possible if not one.files]
        if not (package.text or held or package is system):
            gaps.append(f"{package.name} {package.version} comes with no licence text")
        for file in sorted(package.files if package is system else _foreign_files(package)):
            held += (found := [one for one in possible if one.has(file)])
            own = (p for name, p in covered.items() if re.fullmatch(name, package.name))
            if not found and not any(_begins_with(pattern, file) for pattern in own):
                owner = "no package" if package is system else f"{package.name} {package.version}"
                gaps.append(f"{file}, of {owner}, has no known licence or source")
        texts |= {text for one in held for text in one.texts}
        head = f"Licence: {package.licence}\nSource: {package.source}" if package.source else ""
        parts = dict.fromkeys(one.described(package) for one in held)
        body = "\n\n".join(filter(None, [head, *parts, package.text]))
        sections.append((f"{package.name} {package.version}".strip(), body))
    if gaps:
        raise GapError(*gaps)
    for name in sorted(texts, key=str.casefold):
        sections.append((f"Text: {name}", (HERE / "licences" / name).read_text("utf-8")))
    rule = "=" * 79
    return _PREFACE + "".join(f"\n{rule}\n{title}\n{rule}\n\n{body}\n" for title, body in sections)


def _foreign_files(package: Package) -> Iterator[Path]:
    """The files that may be another project's than the package's own."""
    for file in package.files:
        if _FONT.fullmatch(file.name) or (package.is_wheel and _LIBRARY.fullmatch(file.name)):
            yield file


def main(program: Path, listing: Path) -> None:
    (program / NOTICES).unlink(missing_ok=True)
    packages, unowned = find_owners({*map(real_path, json.loads(listing.read_text("utf-8")))})
    try:
        text = render([one for one in packages if one.name != "polypstudio"], unowned)
    except GapError as error:
        gaps = "".join(f"\n  {gap}" for gap in error.args)
        sys.exit(f"The notices would have gaps. Add these to {HERE / 'components.toml'}:{gaps}")
    (program / NOTICES).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""The INI dialect of Qt's `QSettings`, in which the settings are stored, without Qt."""

import configparser
import re
from collections.abc import Mapping
from pathlib import Path

from polypengine.files import atomic_write

_GENERAL = "General"
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]+|[0-7]+|.)")
_CONTROLS = dict(zip("abtnvfr", "\a\b\t\n\v\f\r", strict=True))


def read(path: Path) -> tuple[dict[str, str], list[str]]:
    """The entries under lower-case keys such as ``look/fill``, and the lines that are not one."""
    if not path.exists():
        return {}, []
    lines = [line.strip() for line in path.read_text("utf-8-sig", "surrogateescape").split("\n")]
    parser = configparser.RawConfigParser(delimiters="=", strict=False, default_section="")
    unread = []
    try:
        parser.read_file([f"[{_GENERAL}]", *lines])
    except configparser.ParsingError as error:
        unread = [lines[number - 2] for number, _ in error.errors]
    entries: dict[str, str] = {}
    for section in parser.sections():
        prefix = f"{section.strip().lower()}/".removeprefix(f"{_GENERAL.lower()}/")
        entries |= {prefix + key: text for key, text in parser.items(section) if key}
    return entries, unread


def write(path: Path, entries: Mapping[str, str]) -> None:
    sections: dict[str, dict[str, str]] = {}
    for key, text in sorted(entries.items()):
        section, _, name = key.rpartition("/")
        sections.setdefault(section or _GENERAL, {})[name] = text
    parser = configparser.RawConfigParser(default_section="")
    parser.read_dict(sections)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        atomic_write(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="surrogateescape") as file,
    ):
        parser.write(file, space_around_delimiters=False)


def encode(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(encode, value))
    if isinstance(value, bytes):
        return "@ByteArray(" + "".join(f"\\x{byte:x}" for byte in value) + ")"
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    text = re.sub(r'[\\"]', r"\\\g<0>", re.sub("^@", "@@", str(value)))
    text = " ".join(text.split("\n")).replace("\r", " ")  # an entry is one line
    return f'"{text}"' if re.search(r"[,;=\\]|^\s|\s$", text) else text


def decode(text: str) -> str | bytes:
    """One value. What Qt would not have written, such as ``C:\\new``, is read as it was typed."""
    if re.fullmatch(_QUOTED, text):
        text = text[1:-1]
    elif text.count('"') == 1 and text.startswith('"'):
        raise ValueError("the value is cut off")
    if text.startswith("@ByteArray("):
        if not text.endswith(")"):
            raise ValueError("the value is cut off")
        return _unescaped(text.removeprefix("@ByteArray(")[:-1]).encode("latin-1")
    if re.fullmatch(r'(?:[^\\]|\\[\\"])*', text):
        text = _unescaped(text)
    return "" if text == "@Invalid()" else re.sub("^@@", "@", text)


def decode_list(text: str) -> list[str | bytes]:
    items = re.findall(rf"\s*({_QUOTED}|[^,]+)", text)
    return [value for item in items if (value := decode(item.strip()))]


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        if code[0] == "x" and len(code) > 1:
            return chr(int(code[1:], 16) & 0xFF)
        return chr(int(code, 8) & 0xFF) if code[0] in "01234567" else _CONTROLS.get(code, code)

    return _ESCAPE.sub(character, text)

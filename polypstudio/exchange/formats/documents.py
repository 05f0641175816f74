"""Reads other tools' text, JSON and XML. Long files are read piece by piece, within limits."""

import io
import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from polypengine.errors import InputError
from polypengine.json_files import read_json
from polypengine.progress import OnProgress, Progress, ignore_progress

MAX_TEXT_BYTES = 64 * 2**20
MAX_STREAMED_BYTES = 2 * 2**30
MAX_PIECE_BYTES = 32 * 2**20
MAX_PIECE_ELEMENTS = 200_000
"""A piece is one item of a JSON list, or one image or shape of an XML file."""
_CHUNK = 2**18
_START = 4096
_SPACE = re.compile(r"\s*")


class Document:
    """A file that may hold annotations. Each view of it is read once, when it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def start(self) -> str:
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_START)

    @cached_property
    def is_list(self) -> bool:
        return self.start.lstrip("\0\ufffd \t\r\n").startswith("[")

    @cached_property
    def json(self) -> Any:
        """The content of a JSON file; of a list, only the first item."""
        return list(islice(json_items(self.path), 1)) if self.is_list else read_json(self.path)

    @property
    def keys(self) -> set[str]:
        return _keys(self.json)

    @property
    def inner_keys(self) -> set[str]:
        """Those of the first value in a JSON file's object or list."""
        values = self.json.values() if isinstance(self.json, dict) else self.json
        return _keys(next(iter(values), None)) if isinstance(self.json, dict | list) else set()

    @cached_property
    def root_tag(self) -> str:
        """The name of an XML file's outermost element."""
        text = re.sub(r"(?s)<!--.*?-->", "", self.start.replace("\0", ""))
        found = re.search(r"<(?:!DOCTYPE\s+)?([A-Za-z_][\w.-]*)", text)
        return found[1] if found else ""


def _keys(value: Any) -> set[str]:
    return {key.strip().casefold() for key in value} if isinstance(value, dict) else set()


def require_small(path: Path, most: int) -> None:
    if path.stat().st_size > most:
        raise InputError(path, f"the file is over the limit of {most >> 20:,} MB")


def read_lines(path: Path, most: int = MAX_TEXT_BYTES) -> Iterator[str]:
    """Those that are not blank, without the spaces around them."""
    require_small(path, most)
    with path.open(encoding="utf-8-sig") as file:
        try:
            yield from filter(None, map(str.strip, file))
        except UnicodeDecodeError:
            raise InputError(path, "the text is not UTF-8; save it in that encoding") from None


def json_items(path: Path, on_progress: OnProgress = ignore_progress) -> Iterator[Any]:
    """The items of a file that holds one JSON list, which may be too long to hold in memory."""
    require_small(path, MAX_STREAMED_BYTES)
    decoder, total = json.JSONDecoder(), path.stat().st_size
    with path.open("rb") as raw:
        file = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)), errors="replace")
        text = file.read(_CHUNK)
        at = text.index("[") + 1
        if re.fullmatch(r"\s*\]\s*", text[at:]):
            return
        while True:
            try:
                item, end = decoder.raw_decode(text, _after_space(text, at))
                end = _after_space(text, end)
                if text[end : end + 1] not in (",", "]"):
                    raise json.JSONDecodeError("Expecting ',' delimiter", text, end)
            except RecursionError:
                raise InputError(path, "its JSON is nested too deeply to be read") from None
            except ValueError as error:  # the item may go on in the part that is not read yet
                if len(text) - at >= MAX_PIECE_BYTES:
                    cause = f"an item is damaged, or over the limit of {MAX_PIECE_BYTES >> 20} MB"
                    raise InputError(path, cause) from None
                wanted = min(max(_CHUNK, len(text) - at), MAX_PIECE_BYTES - len(text) + at)
                if not (more := file.read(wanted)):
                    cause = f"not valid JSON ({getattr(error, 'msg', error)})"
                    raise InputError(path, cause) from None
                text, at = text[at:] + more, 0
                on_progress(Progress(f"Reading {path.name}", raw.tell(), total))
                continue
            yield item
            if text[end] == "]":
                if (text[end + 1 :] + file.read(_CHUNK)).strip():
                    raise InputError(path, "not valid JSON (there is more after the list)")
                return
            at = end + 1


def _after_space(text: str, at: int) -> int:
    found = _SPACE.match(text, at)
    return found.end() if found else at


class _Pieces:
    """Takes an XML parser's events, and keeps only the element that is being read."""

    def __init__(self, containers: Collection[str]) -> None:
        self._containers = containers
        self._parents: list[Element] = []
        self._builder, self._depth, self._elements = TreeBuilder(), 0, 0
        self.finished: list[tuple[Element | None, Element]] = []

    def doctype(self, *_: object) -> NoReturn:
        """Entities are declared there, and they can name other files or grow without end."""
        raise ValueError("it has a DOCTYPE, which annotation files do not have")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._elements += 1
        if self._elements > MAX_PIECE_ELEMENTS:
            raise ValueError(f"one part of it has over {MAX_PIECE_ELEMENTS:,} elements")
        if not self._depth and tag in self._containers and len(self._parents) < 2:
            self._parents.append(Element(tag, attributes))
        else:
            self._depth += 1
            self._builder.start(tag, attributes)

    def data(self, text: str) -> None:
        if self._depth:
            self._builder.data(text)

    def end(self, tag: str) -> None:
        if not self._depth:
            self._parents.pop()
            return
        self._depth -= 1
        element = self._builder.end(tag)
        if not self._depth:
            self.finished.append((self._parents[-1] if self._parents else None, element))
            self._builder, self._elements = TreeBuilder(), 0


def xml_pieces(
    path: Path, containers: Collection[str] = (), on_progress: OnProgress = ignore_progress
) -> Iterator[tuple[Element | None, Element]]:
    """Each outermost element that is not one of the ``containers``, after the one that holds it.

    A container has its attributes, but no children.
    """
    require_small(path, MAX_STREAMED_BYTES)
    pieces, total, pending = _Pieces(containers), path.stat().st_size, 0
    parser = XMLParser(target=pieces)
    with path.open("rb") as file:
        while True:
            chunk = file.read(_CHUNK)
            try:
                parser.feed(chunk) if chunk else parser.close()
            except (ParseError, ValueError, LookupError) as error:
                raise InputError(path, f"the XML cannot be read: {error}") from None
            pending = 0 if pieces.finished else pending + len(chunk)
            if pending > MAX_PIECE_BYTES:
                raise InputError(
                    path, f"an element is over the limit of {MAX_PIECE_BYTES >> 20} MB"
                )
            yield from pieces.finished
            pieces.finished.clear()
            if not chunk:
                return
            if total > _CHUNK:
                on_progress(Progress(f"Reading {path.name}", file.tell(), total))

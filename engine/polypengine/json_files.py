"""Reads JSON files within limits."""

import json
from pathlib import Path
from typing import Any

from polypengine.errors import InputError

MAX_JSON_BYTES = 256 * 2**20
MAX_JSON_VALUES = 15_000_000
"""A value of two or three bytes takes up to a hundred in memory, so size alone is no bound."""


def read_json(path: Path) -> Any:
    return parse_json(path, json_bytes(path))


def json_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise InputError(path, f"it is over the limit of {MAX_JSON_BYTES >> 20} MB for a JSON file")
    return path.read_bytes()


def parse_json(path: Path, content: bytes) -> Any:
    if sum(map(content.count, b",:[{")) > MAX_JSON_VALUES:
        raise InputError(path, f"it is over the limit of {MAX_JSON_VALUES:,} values in a JSON file")
    try:
        return json.loads(content)
    except ValueError as error:
        raise InputError(path, f"not valid JSON ({error})") from None
    except RecursionError:
        raise InputError(path, "its JSON is nested too deeply to be read") from None
    except MemoryError:
        raise InputError(path, "there is not enough memory to read this much JSON") from None

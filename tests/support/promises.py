"""Describes what this version offers to scripts, as a set of plain statements.

python -m tests.support.promises > tests/fixtures/released/NAME.json   records a release
"""

import argparse
import contextlib
import csv
import dataclasses
import importlib
import inspect
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import h5py

from polypstudio import api
from polypstudio.cli import main
from polypstudio.exchange.options import FORMATS
from tests.support.clips import write_set

PROJECT = Path(__file__).parents[1] / "fixtures/format-1"


def options():
    """Each command's arguments, with how many values they take, their choices and defaults."""
    commands = {**main._COMMANDS, "": importlib.import_module("polypstudio.cli.window")}
    for name, command in commands.items():
        parser = argparse.ArgumentParser()
        command.configure(parser)
        yield from arguments(name, parser)


def arguments(name, parser):
    positions = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        for flag in action.option_strings or [f"argument {positions.index(action)}"]:
            default = action.default.name if isinstance(action.default, Path) else action.default
            kind = type(action).__name__.strip("_")
            yield f"{name} {flag}: {kind}, nargs {action.nargs}, default {default}"
            yield from (f"{name} {flag}: takes {choice}" for choice in action.choices or ())
        if isinstance(action, argparse._SubParsersAction):
            for step, its_parser in action.choices.items():
                yield from arguments(f"{name} {step}", its_parser)


def signatures():
    for function in (api.open_recording, api.read_project, api.Model.__init__, api.Model.segment):
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            by = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else f"position {place}"
            default = "required" if parameter.default is parameter.empty else parameter.default
            yield f"{function.__qualname__}: {parameter.name} by {by}, {default}"
    for kind in (api.Segmented, api.StoredFrame):
        for place, field in enumerate(dataclasses.fields(kind)):
            yield f"{kind.__name__}: field {place} is {field.name}"
    yield from (f"api offers {name}" for name in api.__all__ if hasattr(api, name))


def keys(value, prefix):
    """Every path of keys in a JSON value, with the type that it leads to."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from keys(inner, f"{prefix}.{key}")
    elif isinstance(value, list):
        yield f"{prefix} is a list"
        for inner in value:
            yield from keys(inner, f"{prefix}[]")
    else:
        yield f"{prefix} is {type(value).__name__}"


def layout(folder):
    """A folder's files, with the columns, keys and arrays in them."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder.parent).as_posix()
        if not path.is_file() or path.name.startswith("."):
            continue
        yield f"{name} is written"
        if path.suffix == ".csv":
            columns = next(csv.reader(path.read_text("utf-8").splitlines()))
            yield from (f"{name}: column {i} is {column}" for i, column in enumerate(columns))
        elif path.suffix == ".json":
            yield from keys(json.loads(path.read_bytes()), name)
        elif path.suffix == ".h5":
            with h5py.File(path) as file:
                for group in file.values():
                    yield from (f"{name}{a.name}: {a.dtype} {a.shape}" for a in group.values())


def outputs(folder):
    """Run the commands in an empty folder, and describe what they print and write."""

    def run(*words):
        with contextlib.redirect_stdout(printed := io.StringIO()):
            code = main.main([*map(str, words), "--json"])
        name = " ".join(words[:2]) if words[0] == "study" else words[0]
        yield f"{name} exits with {code}"
        yield from keys(json.loads(printed.getvalue()), f"{name} --json")
        if "--out" in words:
            yield from layout(words[words.index("--out") + 1])

    project = shutil.copytree(PROJECT, folder / "study") / "study.polyp"
    video, images, masks = folder / "study/bars.mp4", folder / "set/images", folder / "set/masks"
    write_set(images, masks)
    for kind in FORMATS:
        yield from run("export", project, "--out", folder / kind, "--format", kind)
    yield from run("export", project, "--out", folder / "shared", "--deidentify")
    yield from run("import", folder / "new.polyp", video, "--masks", folder / "coco")
    yield from run("report", project, "--out", folder / "report")
    yield from run("study", "results", project, "--out", folder / "results")
    yield from run("frames", video, "--out", folder / "frames", "--index", "5")
    yield from run("segment", images, "--out", folder / "segment", "--overlay", "--device", "cpu")
    yield from run("evaluate", folder / "set", "--device", "cpu")
    yield from run("doctor", "--device", "cpu")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["POLYPSTUDIO_HOME"]:
        results = outputs(Path(os.environ["POLYPSTUDIO_HOME"]))
        offered = {"options": options(), "signatures": signatures(), "outputs": results}
        print(json.dumps({part: sorted(set(lines)) for part, lines in offered.items()}, indent=0))

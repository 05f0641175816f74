"""CVAT's XML, for images or for video, of a job, a task or a whole project."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from polypengine.media.folder import ImageFolder
from polypstudio.exchange.entries import BY_MODEL, INTERPOLATED, UNNAMED, Entry, Label, Track
from polypstudio.exchange.formats import shapes
from polypstudio.exchange.formats.documents import Document, xml_pieces
from polypstudio.exchange.formats.reader import Format, Reading, category
from polypstudio.exchange.formats.shapes import Shape

MAX_TRACKED_SHAPES = 1_000_000
_MOST_BRIEF_TRACKS = 2
"""CVAT writes a shape that is in no track as a track of one frame. More than this are such."""


class _Task(NamedTuple):
    """What the file says of the video, or the images, of one task."""

    folder: tuple[str, ...] = ()
    """The name that tells it from other recordings, if it has one."""
    is_video: bool = False
    size: shapes.Size | None = None
    length: int | None = None
    offset: int = 0
    """A project's export numbers the frames of a subset's tasks one after another."""


def _read(document: Document, reading: Reading) -> Iterator[Entry]:
    path = document.path
    tasks: defaultdict[str, _Task] = defaultdict(_Task)
    tracked: defaultdict[tuple[str, int], list[tuple[int, Shape]]] = defaultdict(list)
    lengths: Counter[Label] = Counter()
    pieces = xml_pieces(path, ("annotations", "track"), reading.on_progress)
    for count, (parent, element) in enumerate(pieces):
        if element.tag == "meta":
            tasks |= _tasks(element)
            reading.declare(name.text for name in element.iterfind(".//labels/label/name"))
        elif element.tag == "image":
            yield _image(path, element, tasks[element.get("task_id", "")], reading)
        elif parent is not None and parent.tag == "track" and element.get("outside") != "1":
            if count > MAX_TRACKED_SHAPES:
                raise ValueError(f"its tracks are over the limit of {MAX_TRACKED_SHAPES:,} shapes")
            task, shape = parent.get("task_id", ""), _shape(element, parent)
            shape = replace(shape, label=Track(shape.label or f"track {parent.attrib['id']}"))
            lengths[shape.label] += 1
            tracked[task, int(element.attrib["frame"])].append((_depth(element), shape))
    brief = {label for label, length in lengths.items() if length == 1}
    loose = brief if len(brief) > _MOST_BRIEF_TRACKS else set()
    for task, frame in sorted(tracked):
        ordered = sorted(tracked.pop((task, frame)), key=lambda found: found[0])
        drawn = [replace(s, label=UNNAMED) if s.label in loose else s for _, s in ordered]
        yield _frame(path, frame, drawn, [], tasks[task], reading)


def _tasks(meta: Element) -> dict[str, _Task]:
    """By the id that a project's shapes give. Those of one task or job give none."""
    in_project = meta.findall("project/tasks/task")
    if not in_project:
        return {"": _task(meta, named=False)}
    tasks, offsets = {}, Counter[str]()
    for about in in_project:
        subset, task = about.findtext("subset", ""), _task(about, named=len(in_project) > 1)
        tasks[about.findtext("id", "")] = task._replace(offset=offsets[subset])
        step = re.search(r"step\s*=\s*(\d+)", about.findtext("frame_filter", ""))
        offsets[subset] += int(about.findtext("start_frame") or 0)
        offsets[subset] += int(about.findtext("size") or 0) * (int(step[1]) if step else 1)
    return tasks


def _task(about: Element, *, named: bool) -> _Task:
    video = PureWindowsPath(about.findtext(".//source", "").strip()).stem
    is_video = bool(video) or about.findtext(".//mode") == "interpolation"
    name = video or (about.findtext("name", "") if named and is_video else "")
    width, height = (about.findtext(f".//original_size/{side}") for side in ("width", "height"))
    last = about.findtext(".//stop_frame")
    size, length = shapes.stated_size(width, height), int(last) + 1 if last else None
    return _Task((name,) if name else (), is_video, size, length)


def _image(path: Path, image: Element, task: _Task, reading: Reading) -> Entry:
    drawn = [_shape(one, one) for one in sorted(image, key=_depth) if one.tag != "tag"]
    tags = [category(tag.get("label")) for tag in image.iterfind("tag")]
    size, name = shapes.stated_size(image.get("width"), image.get("height")), image.attrib["name"]
    if task.is_video and (found := re.fullmatch(r"frame_(\d+)(\.\w+)?", name)):
        return _frame(path, int(found[1]), drawn, tags, task._replace(size=size), reading)
    return reading.entry(path, name, drawn, size, tags)


def _frame(
    path: Path, number: int, drawn: list[Shape], tags: list[str], task: _Task, reading: Reading
) -> Entry:
    frame, recording = number - task.offset, reading.recording
    # A folder may hold only some of the frames, and then its names must say which.
    is_place = not isinstance(recording, ImageFolder)
    return reading.entry(
        path,
        f"frame_{number:06d}",
        drawn,
        task.size,
        tags,
        name=f"{frame:06d}",
        frame=frame if is_place or _is_whole(task, reading) else None,
        folder=task.folder,
        picture=partial(reading.picture, path, (), f"frame_{number:06d}"),
    )


def _is_whole(task: _Task, reading: Reading) -> bool:
    """Whether a folder holds all of the task's frames. CVAT puts 10.png before 2.png."""
    recording = reading.recording
    if task.length != len(recording):
        return False
    first, last = recording.frame_name(0), recording.frame_name(len(recording) - 1)
    if not task.is_video and len(first) != len(last):
        return False
    reading.source.frame_count = task.length
    return True


def _depth(shape: Element) -> int:
    """The shape that lies on top comes first, and so gets the pixels that it shares."""
    return -int(shape.get("z_order", 0))


def _shape(shape: Element, owner: Element) -> Shape:
    """``owner`` is the shape's track, or else the shape itself."""
    name, group = category(owner.get("label")), owner.get("group_id", "0")
    label: Label = UNNAMED if group == "0" else Track(f"{name} group {group}")
    if not label and (track := shape.findtext("attribute[@name='track_id']")):
        label = Track(f"track {track}")
    unchecked = INTERPOLATED if owner is not shape and shape.get("keyframe") == "0" else ""
    return Shape(
        name, _figure(shape), label, BY_MODEL if owner.get("source") == "auto" else unchecked
    )


def _figure(shape: Element) -> shapes.Figure:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    radians = math.radians(float(shape.get("rotation", 0)))
    match shape.tag:
        case "polygon" | "polyline":
            points = np.array(re.findall(r"[^,;\s]+", shape.attrib["points"]), np.float64)
            return shapes.polygon(points) if shape.tag == "polygon" else shapes.line(points)
        case "box":
            corners = shapes.box_corners(*numbers("xtl", "ytl", "xbr", "ybr"))
            return shapes.polygon(
                shapes.turned(corners, radians, corners.mean(axis=0)), is_box=True
            )
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return shapes.ellipse(x, y, across, down, radians)
        case "mask":
            left, top, width, height = map(int, numbers("left", "top", "width", "height"))
            return _mask(shape.attrib["rle"], left, top, width, height)
    return shapes.no_area(shape.tag)


def _mask(text: str, left: int, top: int, width: int, height: int) -> shapes.Figure:
    """The runs go along the rows of the mask's box, and the first is of background."""
    shapes.require_usable(width + 1, height + 1)
    runs = np.array([int(run) for run in text.split(",")], np.int32)
    # Some versions write the width and the height one too small.
    for across, down in ((width, height), (width + 1, height + 1)):
        if runs.min() >= 0 and runs.sum(dtype=np.int64) == across * down > 0:
            pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
            return shapes.bitmap(pixels.reshape(down, across), left, top)
    return "a mask's run lengths do not add up to its box"


FORMAT = Format("cvat", "CVAT XML", (".xml",), lambda file: file.root_tag == "annotations", _read)

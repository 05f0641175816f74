"""A video's packets, numbered in file order, and a way back to any keyframe among them.

Timestamps in AVI, MPG and TS files cannot be trusted to find a frame. So one scan numbers the
packets and notes a signature of each keyframe. After a seek, the first keyframe recognised tells
where the demuxer really is, and packets are counted from there.
"""

import zlib
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream
from numpy.typing import NDArray

from polypengine.errors import InputError
from polypengine.media.mp4_index import Mp4IndexCheck
from polypengine.media.recording import MAX_FRAMES
from polypengine.progress import OnProgress, Progress

Opener: TypeAlias = Callable[[], InputContainer]
Packet: TypeAlias = "av.Packet[Any]"

MISSING = np.iinfo(np.int64).min
UNINDEXED_FORMATS = frozenset({"mpegts", "mpeg", "mpegvideo", "h264", "hevc", "m4v"})
"""Formats with no index or length of their own, where only seeking by byte offset is reliable."""
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


@dataclass(frozen=True)
class PacketTable:
    """The result of scanning a video stream: each packet's timestamps and byte offset."""

    pts: NDArray[np.int64]
    dts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    hidden: NDArray[np.int64]
    """The packets that an edit list hides."""
    keyframes: NDArray[np.int64]
    landmarks: dict[int, int]
    """From a keyframe's `_signature` to its number, where no other keyframe shares it."""
    cut_off: bool
    """Whether the container shows that its end is missing."""

    def __len__(self) -> int:
        return len(self.pts)


def video_stream(container: InputContainer) -> VideoStream | None:
    """The largest moving picture. Cover art is not one."""
    moving = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    decodable = [stream for stream in moving if stream.codec_context is not None]
    return max(decodable, key=lambda stream: stream.width * stream.height, default=None)


def _signature(packet: Packet) -> int:
    return hash((packet.pos or 0, packet.size, zlib.crc32(memoryview(packet)[:4096])))


def scan(
    path: Path, container: InputContainer, stream: VideoStream, on_progress: OnProgress
) -> PacketTable:
    """Read through a freshly opened container without decoding it."""
    columns = array("q"), array("q"), array("q")
    hidden, keyframes = array("q"), array("q")
    landmarks: dict[int, int] = {}
    ends: dict[int, int] = {}
    cut_off, number = False, 0
    mp4_index = Mp4IndexCheck(path, stream) if "mp4" in container.format.name else None
    try:
        for packet in container.demux():
            if not packet.size:
                continue
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None and not packet.is_discard:
                end = stamp + (packet.duration or 0)
                ends[packet.stream_index] = max(end, ends.get(packet.stream_index, end))
            if packet.stream_index != stream.index:
                continue
            if mp4_index:
                mp4_index.check(packet)
            for column, value in zip(columns, (packet.pts, packet.dts, packet.pos), strict=True):
                column.append(MISSING if value is None else value)
            if packet.is_discard:
                hidden.append(number)
            if packet.is_keyframe:
                keyframes.append(number)
                signature = _signature(packet)
                landmarks[signature] = -1 if signature in landmarks else number
            cut_off = packet.is_corrupt
            number += 1
            if number > MAX_FRAMES:
                raise InputError(path, f"the recording is over the limit of {MAX_FRAMES:,} frames")
            if number % 256 == 0 and packet.pos:
                on_progress(Progress("Reading the recording", packet.pos, container.size or 0))
    except av.FFmpegError:
        cut_off = True
    pts, dts, offsets = (np.array(column, np.int64) for column in columns)
    return PacketTable(
        pts,
        dts,
        offsets,
        np.array(hidden, np.int64),
        np.array(keyframes, np.int64),
        {signature: packet for signature, packet in landmarks.items() if packet >= 0},
        cut_off or _ends_early(path, container, stream, ends),
    )


def _ends_early(
    path: Path, container: InputContainer, stream: VideoStream, ends: dict[int, int]
) -> bool:
    """Whether the packets stop short of the length that the header promises."""
    size = container.size or 0
    if container.format.name == "mpegts":
        return all(size % unit > 1 for unit in (188, 192, 204))
    if container.format.name == "asf":  # FFmpeg drops a cut WMV's duration, so ask its header
        with path.open("rb") as file:
            _, _, properties = file.read(1 << 16).partition(_ASF_FILE_PROPERTIES)
        return size < int.from_bytes(properties[24:32], "little")
    if container.format.name in UNINDEXED_FORMATS or not ends:
        return False
    if container.format.name == "avi":  # FFmpeg scales a cut AVI's duration down to fit
        return ends.get(stream.index, 0) < stream.frames - 3
    reached = max(float(end * (container.streams[i].time_base or 0)) for i, end in ends.items())
    slack = max(0.15, 2.5 / float(stream.average_rate or 25))
    return reached < (container.duration or 0) / av.time_base - slack


class PacketReader:
    """Delivers numbered packets from any keyframe on."""

    def __init__(self, opener: Opener, table: PacketTable) -> None:
        self._opener, self._table = opener, table
        self._container: InputContainer | None = None

    def close(self) -> None:
        if self._container is not None:
            self._container.close()
            self._container = None

    def start_at(self, first: int) -> tuple[VideoStream, Iterator[tuple[int, Packet]]]:
        """The stream, with its decoder reset, and its packets from number ``first``."""
        place = int(np.searchsorted(self._table.keyframes, first))
        for back in (0, 1, 2, 8):
            if first == 0 or back > place:
                break
            stream = self._stream()
            if not self._seek(stream, int(self._table.keyframes[place - back])):
                continue
            packets = self._demux(stream)
            for packet in packets:
                found = (
                    self._table.landmarks.get(_signature(packet)) if packet.is_keyframe else None
                )
                if found is None:
                    continue
                if found <= first:
                    return stream, _numbered(chain([packet], packets), found, first)
                break
        # Counting from the start of a fresh container is slow, but never wrong.
        self.close()
        stream = self._stream()
        return stream, _numbered(self._demux(stream), 0, first)

    def _stream(self) -> VideoStream:
        if self._container is None:
            self._container = self._opener()
        stream = video_stream(self._container)
        assert stream is not None
        return stream

    def _seek(self, stream: VideoStream, number: int) -> bool:
        assert self._container is not None
        table = self._table
        try:
            if self._container.format.name in UNINDEXED_FORMATS:
                known = table.offsets[max(0, number - 64) : number + 1]
                self._container.seek(max(0, int(known.max())), unsupported_byte_offset=True)
            else:
                stamp = table.dts[number] if table.pts[number] == MISSING else table.pts[number]
                self._container.seek(int(stamp), stream=stream)
        except av.FFmpegError:
            return False
        return True

    def _demux(self, stream: VideoStream) -> Iterator[Packet]:
        assert self._container is not None
        try:
            yield from (packet for packet in self._container.demux(stream) if packet.size)
        except av.FFmpegError:
            return  # the damaged end, which the scan has reported


def _numbered(packets: Iterator[Packet], number: int, first: int) -> Iterator[tuple[int, Packet]]:
    return islice(enumerate(packets, number), first - number, None)

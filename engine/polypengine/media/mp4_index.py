"""Notices damage to an MP4's or MOV's index that would put pictures at the wrong frames.

Only the index says where such a file's packets lie and when they are shown, and it has no checksum.
So these checks look for what no undamaged file holds. MKV and AVI packets carry their own headers.
"""

from pathlib import Path
from typing import Any

import av
from av.video.stream import VideoStream

from polypengine.errors import InputError

_JPEG_START = b"\xff\xd8\xff"
_LONGEST_REORDERING_SECONDS = 10


class Mp4IndexCheck:
    """Checks a video stream's packets, in file order, against what the index says of them."""

    def __init__(self, path: Path, stream: VideoStream) -> None:
        self._path, self._codec = path, stream.codec_context.name
        ticks_per_second = 1 / (stream.time_base or 1)
        self._longest_delay = max(
            stream.duration or 0, int(_LONGEST_REORDERING_SECONDS * ticks_per_second)
        )
        self._next_dts: int | None = None
        self._previous_was_framed = False

    def check(self, packet: "av.Packet[Any]") -> None:
        if packet.pts is None or packet.dts is None or packet.is_corrupt:
            return
        framed = self._starts_with_a_header(packet)
        # Packets that the index has lost leave a gap in time, and misplace those that follow.
        after_a_gap = self._next_dts is not None and packet.dts > self._next_dts
        if (
            abs(packet.pts - packet.dts) > self._longest_delay
            or (not framed and self._previous_was_framed and after_a_gap)
            or (not framed and self._codec == "mjpeg" and _JPEG_START in bytes(packet))
        ):
            raise InputError(self._path, "the video's index is damaged")
        self._next_dts = packet.dts + (packet.duration or 0)
        self._previous_was_framed = framed

    def _starts_with_a_header(self, packet: "av.Packet[Any]") -> bool:
        start = bytes(memoryview(packet)[:4])
        if self._codec in ("h264", "hevc"):  # the length of the first NAL unit
            return 0 < int.from_bytes(start) <= packet.size - len(start)
        return self._codec != "mjpeg" or start.startswith(_JPEG_START[:2])

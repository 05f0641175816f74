"""Works out which packet becomes which frame, and when each frame is shown."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from polypengine.errors import InputError
from polypengine.media.packets import MISSING, UNINDEXED_FORMATS, Packet, PacketReader, PacketTable
from polypengine.progress import OnProgress, Progress

_REORDER_FRAMES = 17
"""No codec shows a frame further than this from its place in the file."""
_PROBED_FRAMES = 20


def decode(
    stream: VideoStream, packets: Iterable[tuple[int, Packet]], *, drain: bool = True
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Frames in display order, each with the number of the packet that it came from."""
    for number, packet in chain(packets, [(0, None)] if drain else []):
        if packet is not None:
            packet.pts = packet.dts = number  # the decoder hands this back with the frame
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue
        yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)


@dataclass(frozen=True)
class FrameOrder:
    """Which frame each of a video's packets becomes, and each frame's time in seconds."""

    times: NDArray[np.float64]
    indices: NDArray[np.int64]
    """Each packet's frame index. Outside `times`' range, the packet shows no frame."""
    exact: bool
    """If false, `indices` ignores reordering, and frames are counted from their keyframe."""
    keyframes: NDArray[np.int64]
    packet_count: int
    """How many packets are whole."""
    damaged_end: bool = False

    def label(
        self, frames: Iterator[tuple[int, av.VideoFrame]], first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Turn the packet numbers of a decode that began at packet ``first`` into frame indices."""
        if first > 0:
            frames = self._from_keyframe(frames, first)
        if self.exact:
            return ((int(self.indices[number]), frame) for number, frame in frames)
        return self._counted(frames, first)

    def _from_keyframe(
        self, frames: Iterator[tuple[int, av.VideoFrame]], first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        """Drop the frames shown before the keyframe, which refer to pictures not decoded."""
        for number, frame in frames:
            if number == first or (self.exact and self.indices[number] > self.indices[first]):
                yield number, frame
                yield from frames
            elif number > first + _REORDER_FRAMES:
                return

    def _counted(
        self, frames: Iterator[tuple[int, av.VideoFrame]], first: int
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        index = 0
        if first > 0:
            # In an open GOP, the packets straight after the keyframe are shown before it. They
            # are the ones missing from what follows it.
            held, next_shown = [], self.packet_count
            for number, frame in islice(frames, _REORDER_FRAMES):
                held.append((number, frame))
                if number > first:
                    next_shown = min(next_shown, number)
                if next_shown == first + 1:
                    break
            index = int(self.indices[first]) + next_shown - first - 1
            frames = chain(held, frames)
        recent: deque[int] = deque(maxlen=_REORDER_FRAMES)
        for number, frame in frames:
            if recent and number in self.keyframes:
                # Count afresh, so that a lost frame shifts nothing beyond its own GOP.
                index = int(self.indices[number]) + sum(other > number for other in recent)
            recent.append(number)
            yield index, frame
            index += 1


def find_order(
    path: Path, reader: PacketReader, table: PacketTable, rate: float, on_progress: OnProgress
) -> FrameOrder:
    """Decode a little of each end, and use the timestamps only if they match the result."""
    stream, packets = reader.start_at(0)
    stream.thread_type = "AUTO"
    kind, tick = stream.container.format.name, float(stream.time_base or 0)
    head = [number for number, _ in islice(decode(stream, packets), 2 * _PROBED_FRAMES)]
    if not head:
        raise InputError(path, "no frame of the video can be decoded")

    ranks = np.argsort(np.argsort(table.pts, kind="stable"))
    places = np.arange(len(table))
    timed = (
        kind not in ("avi", "mpeg")
        and table.pts.min() != MISSING
        and len(np.unique(table.pts)) == len(table)
        and np.abs(ranks - places).max() <= 2 * _REORDER_FRAMES
        and bool(np.all(np.diff(ranks[head]) > 0))
    )
    if timed:
        visible = np.setdiff1d(places[ranks >= ranks[head[0]]], table.hidden)
        shown = visible[np.argsort(ranks[visible])]
        regular = shown[: len(head)].tolist() == head
    else:
        # Packets before the first keyframe, and the B-frames shown before it, show nothing.
        second = min(head[1:], default=len(table))
        shown = np.concatenate([head[:1], places[max(second, head[0] + 1) :]]).astype(np.int64)
        regular = set(shown[: len(head) // 2].tolist()) <= set(head)
    if not regular:
        # Some packets are not frames, as when each field has its own. Only decoding can tell.
        shown = _decode_all(reader, len(table), on_progress)

    indices = np.full(len(table), -1, np.int64)
    indices[shown] = np.arange(len(shown))
    exact = timed or not regular
    if not exact:
        indices[head[0]] = head[0] - (len(table) - len(shown))
    stamps = table.pts if timed else table.dts if kind == "avi" else None
    if stamps is None or stamps.min() == MISSING or not tick:
        times = np.arange(len(shown)) / rate
    else:
        times = np.sort(stamps[shown] - stamps[shown].min()) * tick
    keyframes = table.keyframes[table.keyframes > head[0]]
    order = FrameOrder(times, indices, exact, keyframes, len(table), table.cut_off)
    if table.cut_off or kind in UNINDEXED_FORMATS:
        order = _without_damaged_end(reader, order, timed)
    if not len(order.times):
        raise InputError(path, "the recording is cut off before its first whole frame")
    return order


def _decode_all(reader: PacketReader, count: int, on_progress: OnProgress) -> NDArray[np.int64]:
    stream, packets = reader.start_at(0)
    stream.thread_type = "AUTO"
    shown = []
    for number, _ in decode(stream, packets):
        shown.append(number)
        on_progress(Progress("Counting frames", number, count))
    return np.array(shown, np.int64)


def _without_damaged_end(reader: PacketReader, order: FrameOrder, timed: bool) -> FrameOrder:
    """Drop a broken last packet, and the frames whose place depends on packets that are lost."""
    last = order.packet_count - 1
    first = int(max(order.keyframes[order.keyframes < last - _REORDER_FRAMES], default=0))

    def tail(count: int, drain: bool) -> Iterator[tuple[int, av.VideoFrame]]:
        reader.close()  # for a decoder without frame threads, which hold frames back
        stream, packets = reader.start_at(first)
        return decode(stream, takewhile(lambda item: item[0] < count, packets), drain=drain)

    if not order.damaged_end:
        whole = {number for number, frame in tail(last + 1, True) if not frame.is_corrupt}
        # A steady rate that breaks only at the very end means that B-frames are missing there.
        steps = np.diff(order.times)
        steady, ending = steps[:-_REORDER_FRAMES], steps[-_REORDER_FRAMES:]
        gap = len(steady) > 0 and ending.max() > 1.5 * steady.max()
        if (last in whole or order.indices[last] < 0) and not gap:
            return order
    # A decoder outputs a frame only once none can precede it, so these indices are certain.
    kept = 1 + max((index for index, _ in order.label(tail(last, False), first)), default=-1)
    if timed and len(order.times) > 1:
        steps = np.diff(order.times)
        usual = float(np.median(steps))
        while (
            kept < len(order.times)
            and kept != order.indices[last]
            and (kept == 0 or steps[kept - 1] < 1.5 * usual)
        ):
            kept += 1
    return replace(
        order,
        times=order.times[:kept],
        keyframes=order.keyframes[order.keyframes < last],
        packet_count=last,
        damaged_end=True,
    )

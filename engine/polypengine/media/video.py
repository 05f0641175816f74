"""Video with exact random access."""

import copy
from collections.abc import Callable, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Self

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Colorspace, VideoReformatter
from av.video.stream import VideoStream
from cachetools import FIFOCache
from numpy.typing import NDArray

from polypengine.arrays import Picture
from polypengine.errors import InputError
from polypengine.media.changes import WatchedVideo
from polypengine.media.frame_order import FrameOrder, decode, find_order
from polypengine.media.images import require_usable_size
from polypengine.media.packets import PacketReader, PacketTable, scan, video_stream
from polypengine.media.recording import DEFAULT_RATE, Decoding, Recording
from polypengine.media.video_index import index_path, load_index, save_index
from polypengine.progress import OnProgress, ignore_progress
from polypengine.wording import counted

_NOT_VIDEO = frozenset({"tty", "bin", "xbin", "adf", "idf", "hls", "dash", "concat", "sdp"})
"""FFmpeg also plays text files and playlists."""
_RECENT_BYTES = 100 << 20
_RECENT_FRAMES = 64
_TURNS = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}
_UNTAGGED = 2
_BT601_PRIMARIES = (5, 6)
_HD_WIDTH, _HD_HEIGHT = 1280, 720


def _is_mirrored(frame: av.VideoFrame) -> bool:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False
    return bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


def _is_untagged_hd(frame: av.VideoFrame) -> bool:
    """Players take such a video to be BT.709, but FFmpeg takes it to be BT.601."""
    untagged = frame.colorspace == _UNTAGGED and frame.color_primaries not in _BT601_PRIMARIES
    has_chroma = any(component.is_chroma for component in frame.format.components)
    return untagged and has_chroma and (frame.width >= _HD_WIDTH or frame.height >= _HD_HEIGHT)


class Video(Recording):
    """A video file that FFmpeg decodes, with a cache of the frames decoded last."""

    def __init__(
        self,
        file: WatchedVideo,
        *,
        embedded: Callable[[], BinaryIO] | None = None,
        rate: float | None = None,
        pixel_width: float = 1,
        decoding: Decoding = Decoding.LATEST,
        index_folder: Path | None = None,
        on_first_picture: Callable[[Picture], None] | None = None,
        on_progress: OnProgress = ignore_progress,
    ) -> None:
        """``embedded`` opens a video inside the file.

        That file's own header may give a ``rate``, and a ``pixel_width`` in pixel heights.
        """
        self.decoding = decoding
        self.path, self.watched, self._embedded = file.path, file, embedded
        self._converter = VideoReformatter()
        with self._open() as container:
            stream = self._checked_stream(container)
            rate = rate or float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
            first = self._measure(container, stream, pixel_width)
        if on_first_picture is not None:
            on_first_picture(first)
        cached = index_path(index_folder, file.fingerprint) if index_folder else None
        index = load_index(cached) if cached else None
        self._table, self._order = index or self._scan(rate, on_progress)
        file.require_unchanged()
        if self.path.stat().st_size > file.size:  # the scan may have read the new part too
            self.watched = WatchedVideo(self.path)
        elif cached and not index:
            save_index(cached, self._table, self._order)
        self._packets = PacketReader(self._open, self._table)
        self.close()
        self.times = self._order.times
        keyframes = self._order.keyframes
        usable = keyframes[np.isin(self._order.indices[keyframes], np.arange(1, len(self)))]
        self._entry_packets = np.concatenate([[0], usable])
        self._entry_frames = np.concatenate([[0], self._order.indices[usable]])
        if self._order.damaged_end:
            self.warning = (
                f"the end is damaged or cut off; {counted(len(self), 'frame')} could be read"
            )

    def seek_points(self) -> NDArray[np.int64]:
        return self._entry_frames

    def is_ready(self, index: int) -> bool:
        return index in self._recent

    def reader(self) -> Self:
        other = copy.copy(self)
        other._converter = VideoReformatter()
        other._packets = PacketReader(other._open, self._table)
        other.close()
        return other

    def close(self) -> None:
        self._frames: Iterator[tuple[int, av.VideoFrame]] | None = None
        self._recent: FIFOCache[int, av.VideoFrame] = FIFOCache(self._capacity)
        self._position = -1
        self._packets.close()

    def _scan(self, rate: float, on_progress: OnProgress) -> tuple[PacketTable, FrameOrder]:
        with self._open() as container:
            table = scan(self.path, container, self._checked_stream(container), on_progress)
        with closing(PacketReader(self._open, table)) as packets:
            return table, find_order(self.path, packets, table, rate, on_progress)

    def _open(self) -> InputContainer:
        try:
            return av.open(
                self._embedded() if self._embedded else f"file:{self.path.absolute()}",
                "r",
                container_options={"protocol_whitelist": "file"},
                metadata_errors="ignore",
            )
        except av.FFmpegError:
            with self._embedded() if self._embedded else self.path.open("rb") as file:
                is_mp4 = file.read(8)[4:] == b"ftyp"
            cause = "not a video, or a damaged one"
            if is_mp4:
                cause = "the video's index is missing or damaged, as when recording is cut off"
            raise InputError(self.path, cause) from None

    def _checked_stream(self, container: InputContainer) -> VideoStream:
        if container.format.name in _NOT_VIDEO:
            raise InputError(self.path, "not a video")
        stream = video_stream(container)
        if stream is None:
            raise InputError(self.path, "the file holds no video that can be decoded")
        require_usable_size(self.path, stream.width, stream.height)
        return stream

    def _measure(
        self, container: InputContainer, stream: VideoStream, pixel_width: float
    ) -> Picture:
        """Fix the geometry and the colours from the first frame, and return its picture."""
        try:
            _, frame = next(decode(stream, enumerate(p for p in container.demux(stream) if p.size)))
        except (StopIteration, av.FFmpegError):
            raise InputError(self.path, "no frame of the video can be decoded") from None
        stretch: Fraction | float = stream.sample_aspect_ratio or 1
        if stretch == 1 != pixel_width and self.adopt_latest("the pixels are not made square"):
            stretch = pixel_width
        width = max(1, round(frame.width * stretch))
        require_usable_size(self.path, width, frame.height)
        self._unturned_size = width, frame.height
        self._turns = round(frame.rotation / 90) % 4
        sideways = self._turns % 2
        self.size = (frame.height, width) if sideways else (width, frame.height)
        self.stored_size = (frame.height, frame.width) if sideways else (frame.width, frame.height)
        self._mirrored = _is_mirrored(frame) and self.adopt_latest("the picture is not mirrored")
        self._assumed_709 = _is_untagged_hd(frame) and self.adopt_latest()
        frame_bytes = sum(plane.buffer_size for plane in frame.planes)
        self._capacity = min(_RECENT_FRAMES, max(4, _RECENT_BYTES // frame_bytes))
        return self._picture(frame)

    def _picture(self, frame: av.VideoFrame) -> Picture:
        matrix = Colorspace.ITU709 if self._assumed_709 and frame.colorspace == _UNTAGGED else None
        rgb = self._converter.reformat(frame, *self._unturned_size, "rgb24", matrix).to_ndarray()
        # A mirrored matrix is this flip, and then the turn that FFmpeg reports.
        flipped = cv2.flip(rgb, 0) if self._mirrored else rgb
        return np.array(
            cv2.rotate(flipped, _TURNS[self._turns]) if self._turns else flipped,
            np.uint8,
            order="C",
        )

    def _read(self, index: int) -> Picture:
        if index not in self._recent:
            entry = int(np.searchsorted(self._entry_frames, index, "right")) - 1
            on_the_way = self._entry_frames[entry] - 1 <= self._position < index
            if not (on_the_way and self._advance(index)):
                self._seek(entry, index)
        return self._picture(self._recent[index])

    def _seek(self, entry: int, index: int) -> None:
        """Decode from this keyframe, or from earlier ones until one leads to the frame."""
        back = 1
        while True:
            first = int(self._entry_packets[entry])
            stream, packets = self._packets.start_at(first)
            if not stream.codec_context.is_open:
                stream.thread_type = "AUTO"
            whole = takewhile(lambda item: item[0] < self._order.packet_count, packets)
            self._frames = self._order.label(decode(stream, whole), first)
            self._position = -1
            if self._advance(index):
                return
            if entry == 0:
                raise InputError(
                    self.path, f"frame {index} cannot be decoded; the video is damaged"
                )
            entry, back = max(0, entry - back), 2 * back

    def _advance(self, index: int) -> bool:
        """Decode until the frame is in `_recent`. A frame lost to damage repeats the one before."""
        previous = self._recent.get(self._position)
        for found, frame in self._frames or ():
            if found <= self._position:
                continue
            if found > index and previous is None:
                break
            self._recent[found] = frame
            self._position = found
            if found >= index:
                if previous is not None and found > index:
                    self._recent[index] = previous
                return True
            previous = frame
        self._frames, self._position = None, -1
        return False

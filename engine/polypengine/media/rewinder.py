"""Steps back through a video without a pause at each keyframe."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

from polypengine.arrays import Picture
from polypengine.media.recording import Recording


class Rewinder:
    """A reader for one thread, with a second reader that decodes earlier frames in advance."""

    def __init__(self, recording: Recording) -> None:
        self._own, self._spare = recording.reader(), recording.reader()
        self._pool = ThreadPoolExecutor(1, thread_name_prefix="rewinder")
        self._job: Future[Picture] | None = None
        self._target = -1

    def read(self, index: int) -> Picture:
        if not self._own.is_ready(index) and self._spare_has(index):
            return self._spare.read(index)
        return self._own.read(index)

    def look_behind(self, index: int) -> None:
        """Prepare for more steps back from this frame, which has just been read."""
        if not self._own.is_ready(index) and self._spare_has(index):
            self._own, self._spare = self._spare, self._own
        earlier = range(index - 1, max(-1, index - 100), -1)
        target = next((one for one in earlier if not self._own.is_ready(one)), None)
        if target is not None and self._spare_is_free() and not self._spare.is_ready(target):
            # If this fails, reading that frame will report why.
            self._target, self._job = target, self._pool.submit(self._spare.read, target)

    def close(self) -> None:
        self._pool.shutdown()
        self._own.close()
        self._spare.close()

    def _spare_is_free(self) -> bool:
        return self._job is None or self._job.done()

    def _spare_has(self, index: int) -> bool:
        if self._job is not None and 0 <= self._target - index < 4:
            wait([self._job])  # finishing is quicker than starting again
        return self._spare_is_free() and self._spare.is_ready(index)

"""How long a correction takes to update a passage: python -m tests.benchmarks.outlining

The passage is drawn, with 250 frames of 1080p whose lesion is 340 pixels wide, and its inputs are
in memory. The time depends on the masks' size and the number of checked frames, not on the model.
"""

import threading
import time
from dataclasses import replace

import cv2
import numpy as np

from polypengine.assist.outlining.outliner import Outliner
from polypengine.media.field_of_view import Box
from polypengine.review.sheet import PAGE_FRAMES
from tests.support.passages import DrawnPassage

FRAMES, SIZE, FIELD = 250, (1920, 1080), Box(600, 0, 1248, 1080)


class FullSize(DrawnPassage):
    def truth(self, index):
        return self._enlarged(super().truth(index).view(np.uint8)).view(bool)

    def read(self, index):
        return self._enlarged(self._small().read(index))

    def predict(self, index):
        return replace(self._small().predict(index), field=FIELD, size=SIZE)

    def _small(self):
        return DrawnPassage(self.count, self.shown)

    def _enlarged(self, pixels):
        frame = np.zeros((*SIZE[::-1], *pixels.shape[2:]), np.uint8)
        FIELD.crop(frame)[:] = cv2.resize(pixels, FIELD[2:])
        return frame


def timed(outlines):
    """Seconds of CPU to the first page and to the end, and the longest that a thread waited."""
    waits, done = [], threading.Event()
    worker = time.pthread_getcpuclockid(threading.get_ident())

    def tick():
        # The wait is on the worker's CPU clock, so that other programs do not count.
        while not done.is_set():
            began = time.clock_gettime(worker)
            time.sleep(0.001)
            waits.append(time.clock_gettime(worker) - began)

    ticker = threading.Thread(target=tick)
    ticker.start()
    began = time.thread_time()
    times = [time.thread_time() - began for _ in outlines]
    done.set()
    ticker.join()
    return times[PAGE_FRAMES - 1], times[-1], max(waits)


def main():
    cv2.setNumThreads(1)
    source = FullSize(FRAMES, shown=range(240))
    outliner = Outliner(source)
    list(outliner.outline(source.request()))
    page = np.linspace(3, 236, PAGE_FRAMES).astype(int).tolist()
    print("checked frames   first page   all frames   longest wait")
    for checked in ([120], [40, 120, 200], [*range(0, 240, 8), 242, 246]):
        request = source.request(checked, first=page, near=120)
        first, whole, wait = timed(outliner.outline(request))
        print(f"{len(checked):14} {first:10.2f} s {whole:10.2f} s {1000 * wait:11.0f} ms")


if __name__ == "__main__":
    main()

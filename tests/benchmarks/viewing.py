"""Launch time, stalls and memory on a short and a long 1080p recording.

python -m tests.benchmarks.viewing SCRATCH_FOLDER
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.driver import run_program


def session(window):
    import psutil
    from PySide6.QtCore import Qt, QTimer

    playback, result, painted = window.workspace.playback, {}, []
    paint = type(window.canvas).paintEvent

    def note_paint(canvas, event):
        paint(canvas, event)
        if canvas.scene():
            painted.append((time.time(), playback.shown and playback.shown.index))

    type(window.canvas).paintEvent = note_paint
    launched = float(os.environ["LAUNCHED"])
    yield lambda: painted
    result["first picture, s"] = painted[0][0] - launched
    yield lambda: playback.shown
    result["ready to play, s"] = time.time() - launched
    yield lambda: playback.status.device
    result["model loaded, s"] = time.time() - launched

    beats, heart, memory = [time.perf_counter()], QTimer(interval=2), []
    heart.setTimerType(Qt.TimerType.PreciseTimer)
    heart.timeout.connect(lambda: beats.append(time.perf_counter()))
    heart.start()
    rng, count = random.Random(0), len(window.workspace.current.recording)
    for round_ in range(3):
        window.workspace.settings.update_overlay(inset=round_ == 1)
        playback.seek(count * round_ // 4)
        yield 10  # analysing on both cores
        for speed, seconds in ((1, 10), (4, 3)):
            playback.set_speed(speed)
            painted.clear()
            playback.play()
            yield seconds
            playback.pause()
            if speed == 1:
                shown = len({index for _, index in painted}) / seconds
                result["frames shown a second at 1x, worst"] = min(
                    shown, result.get("frames shown a second at 1x, worst", shown)
                )
        for move in range(30):
            playback.seek(rng.randrange(count)) if move % 3 == 0 else playback.seek(
                playback.index - 1
            )
            yield lambda: playback.settled
        memory.append(psutil.Process().memory_info().rss / 2**20)
    gaps = sorted(later - earlier for earlier, later in itertools.pairwise(beats))
    result["longest stall, ms"] = 1000 * gaps[-1]
    result["stalls over 50 ms"] = sum(gap > 0.05 for gap in gaps)
    result["memory after each round, MiB"] = [round(size) for size in memory]
    result["memory, MiB"] = max(memory)
    print(json.dumps(result))


def main(scratch):
    from tests.benchmarks.recordings import long_recording

    scratch.mkdir(exist_ok=True)
    results = {}
    for minutes in (3, 30):
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            "--session",
            long_recording(scratch, minutes),
        ]
        with tempfile.TemporaryDirectory() as home:
            environment = {**os.environ, "POLYPSTUDIO_HOME": home, "LAUNCHED": str(time.time())}
            results[minutes] = json.loads(subprocess.check_output(command, env=environment))
        print(f"{minutes} minutes:", json.dumps(results[minutes], indent=1))
    print(f"memory, 30 minutes to 3: {results[30]['memory, MiB'] / results[3]['memory, MiB']:.2f}")


if __name__ == "__main__":
    if sys.argv[1] == "--session":
        run_program(sys.argv[2], session)
    else:
        main(Path(sys.argv[1]))

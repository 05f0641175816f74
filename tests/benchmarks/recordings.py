"""Long recordings for the benchmarks."""

import av
import cv2
import numpy as np

from polypengine.media.opening import open_recording
from polypengine.shipped import DEMO, resource
from tests.support.clips import write_video

LOOP = 250


def long_recording(folder, minutes, size=(1920, 1080)):
    """The demo, enlarged and given sensor noise, as H.264 at 8 Mbit/s with a keyframe every 2 s.

    Ten seconds are encoded, and their packets repeated.
    """
    path, loop = folder / f"{minutes}min-{size[1]}p.mp4", folder / f"loop-{size[1]}p.mp4"
    if not loop.exists():
        rng = np.random.default_rng(0)
        with open_recording(resource(DEMO)) as demo:

            def picture(index, _):
                frame = np.zeros((size[1], size[0], 3), np.uint8)
                side = size[1] * 3 // 2
                small = demo.read(min(index, LOOP - 1 - index))
                noisy = cv2.add(small, rng.integers(0, 8, (480, 720, 1), np.uint8).repeat(3, 2))
                frame[:, -side:] = cv2.resize(noisy, (side, size[1]))
                return frame

            rate = 8_000_000 * size[1] // 1080
            options = {"preset": "veryfast", "b": str(rate), "g": "50", "sc_threshold": "0"}
            write_video(loop, LOOP, options=options, size=size, picture=picture)
    if not path.exists():
        with av.open(str(loop)) as source, av.open(str(path), "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            packets = [(p, p.pts, p.dts, bytes(p)) for p in source.demux(video=0) if p.size]
            for repeat in range(round(minutes * 6)):
                for old, pts, dts, data in packets:
                    packet, shift = av.Packet(data), repeat * LOOP * old.duration
                    packet.pts, packet.dts, packet.duration = pts + shift, dts + shift, old.duration
                    packet.time_base, packet.is_keyframe = old.time_base, old.is_keyframe
                    packet.stream = stream
                    target.mux(packet)
    return path

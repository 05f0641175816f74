import io
import random
import threading
import tracemalloc
from fractions import Fraction
from itertools import accumulate, cycle, islice

import av
import numpy as np
import psutil
import pytest
from PIL import Image
from pydicom import uid

from polypengine.errors import InputError
from polypengine.media import video
from polypengine.media.opening import open_recording
from polypengine.media.rewinder import Rewinder
from tests.support.clips import B_FRAMES, number_of, numbered, write_dicom, write_video

OPEN_GOP = {"x264-params": B_FRAMES + ":open-gop=1"}
MPEG2 = {"g": "12", "bf": "2", "sc_threshold": "1000000000"}
UNEVEN = [0, *islice(accumulate(cycle([40, 20, 20, 120, 33])), 89)]
CLIPS = {
    "b_frames.mp4": {},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.avi": {"options": OPEN_GOP},
    "open_gop.ts": {"options": OPEN_GOP},
    "b_frames.avi": {},
    "raw.h264": {},
    "intra_refresh.mkv": {"options": {"x264-params": "keyint=20:intra-refresh=1:bframes=0"}},
    "interlaced.ts": {"options": {"x264-params": B_FRAMES + ":interlaced=1"}},
    "fragmented.mp4": {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "long_sound.mkv": {"audio_seconds": 6},
    "long_sound.mp4": {"audio_seconds": 6},
    "uneven.mp4": {"times": UNEVEN},
    "uneven.mkv": {"times": UNEVEN},
    "late_start.ts": {"times": [10_000 + 40 * i for i in range(90)]},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=20:log-level=none"}},
    "hevc.ts": {"codec": "libx265", "options": {"x265-params": "keyint=20:log-level=none"}},
    "tiny_frames.mpg": {"codec": "mpeg2video", "options": MPEG2},
    "interlaced.mpg": {"codec": "mpeg2video", "options": {**MPEG2, "flags": "+ilme+ildct"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": MPEG2},
    "mpeg4.avi": {"codec": "mpeg4", "options": MPEG2},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "wmv2.wmv": {"codec": "wmv2", "options": {"g": "20"}},
    "prores_10_bit.mov": {"codec": "prores_ks", "pix_fmt": "yuv422p10le"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "20", "cpu-used": "8"}},
}


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    """Otherwise a small clip would fit among the recent frames, and never be seeked in."""
    monkeypatch.setattr(video, "_RECENT_FRAMES", 2)


def decoded_from_the_start(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def assert_exact(recording, expected):
    assert len(recording) == len(expected) > 0
    order = random.Random(0).choices(range(len(expected)), k=60)
    for index in [*order, *range(len(expected)), *range(len(expected))[:-15:-1]]:
        assert np.array_equal(recording.read(index), expected[index]), index


@pytest.mark.parametrize("name", CLIPS)
def test_random_access_gives_the_picture_that_decoding_from_the_start_gives(tmp_path, name):
    path = write_video(tmp_path / name, **CLIPS[name])
    expected = decoded_from_the_start(path)
    assert [number_of(picture) for picture in expected] == list(range(90))
    with open_recording(path) as recording:
        assert_exact(recording, expected)
        assert recording.warning is None
        assert len(recording.seek_points()) > 2
        times = np.array(CLIPS[name].get("times") or np.arange(90) * 40) / 1000
        assert recording.times == pytest.approx(times - times[0])


def test_4k_at_60_frames_a_second(tmp_path):
    options = {"preset": "ultrafast", "g": "3"}
    path = write_video(tmp_path / "4k.mp4", 6, options=options, size=(3840, 2160), rate=60)
    with open_recording(path) as recording:
        assert (recording.size, recording.frame_rate) == ((3840, 2160), pytest.approx(60))
        assert [number_of(recording.read(index)) for index in (4, 1, 5)] == [4, 1, 5]


@pytest.mark.parametrize(
    ("turn", "aspect", "size"),
    [(90, 1, (96, 160)), (180, 1, (160, 96)), (270, 1, (96, 160)), (0, Fraction(3, 2), (240, 96))],
)
def test_frames_are_upright_with_square_pixels(tmp_path, turn, aspect, size):
    with open_recording(write_video(tmp_path / "a.mp4", 8, turn=turn, aspect=aspect)) as recording:
        assert recording.size == size == recording.read(5).shape[1::-1]
        assert number_of(recording.read(5)) == 5


@pytest.mark.parametrize(
    "name",
    ["b_frames.mp4", "uneven.mkv", "open_gop.ts", "b_frames.avi", "interlaced.mpg", "wmv2.wmv"],
)
@pytest.mark.slow
def test_a_cut_off_recording_keeps_its_frames_at_their_indices(tmp_path, name):
    def noisy(index, size):  # large frames, so that a cut falls inside the video
        return numbered(index, size) + np.random.default_rng(index).integers(
            0, 30, (*size[::-1], 1), np.uint8
        )

    muxer = {"movflags": "faststart"} if name.endswith("mp4") else None
    how = {**CLIPS[name], "muxer": muxer, "picture": noisy}
    if "codec" in how:  # else rate control spends most of the file on its first frames
        how["options"] = {**how["options"], "qmin": "8", "qmax": "8"}
    whole = write_video(tmp_path / name, **how)
    expected, data = decoded_from_the_start(whole), whole.read_bytes()
    for share in (0.41, 0.58, 0.83):
        whole.write_bytes(data[: int(share * len(data))])
        with open_recording(whole) as recording:
            assert "damaged or cut off" in recording.warning
            assert 15 < len(recording) < 90
            assert_exact(recording, expected[: len(recording)])


@pytest.mark.parametrize("name", ["open_gop.ts", "mpeg2.ts"])
def test_a_stream_that_starts_between_keyframes(tmp_path, name):
    path = write_video(tmp_path / name, **CLIPS[name])
    data = path.read_bytes()
    path.write_bytes(data[len(data) // 188 // 3 * 188 :])
    expected = []
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            try:
                expected += [frame.to_ndarray(format="rgb24") for frame in packet.decode()]
            except av.InvalidDataError:
                continue
    with open_recording(path) as recording:
        assert_exact(recording, expected)


def test_joined_streams_whose_timestamps_start_again(tmp_path):
    path = write_video(tmp_path / "a.ts", 60)
    path.write_bytes(path.read_bytes() * 2)
    with open_recording(path) as recording:
        assert_exact(recording, decoded_from_the_start(path))
        assert len(recording) == 120
        assert (np.diff(recording.times) > 0).all()


def remux(source, target, change):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(p for p in old.demux(video=0) if p.size):
            for changed in change(number, packet):
                changed.stream = stream
                new.mux(changed)
    return target


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    def trim(number, packet):
        packet.pts, packet.dts = (t - 7 * packet.duration for t in (packet.pts, packet.dts))
        return [packet]

    path = remux(write_video(tmp_path / "a.mp4"), tmp_path / "trimmed.mp4", trim)
    with open_recording(path) as recording:
        assert number_of(recording.read(0)) == 7
        assert_exact(recording, decoded_from_the_start(path))
        assert recording.warning is None


def packet_like(packet, data, later=0):
    made = av.Packet(data)
    made.pts, made.dts, made.time_base = packet.pts + later, packet.dts + later, packet.time_base
    return made


def test_packets_that_are_not_frames_are_not_counted(tmp_path):
    """As when each field of an interlaced frame has its own packet."""
    filler = b"\0\0\0\3\x0c\xff\x80"
    source = write_video(tmp_path / "a.mp4", options={"g": "20", "bf": "0"})
    path = remux(
        source, tmp_path / "b.mkv", lambda _, p: [p, packet_like(p, filler, p.duration // 2)]
    )
    with open_recording(path) as recording:
        assert_exact(recording, decoded_from_the_start(source))


def test_a_frame_lost_in_the_middle_shifts_no_other(tmp_path):
    source = write_video(tmp_path / "a.mkv", codec="mjpeg", pix_fmt="yuvj420p")
    path = remux(
        source, tmp_path / "b.mkv", lambda n, p: [packet_like(p, bytes(99)) if n == 70 else p]
    )
    with open_recording(path) as recording:
        assert [number_of(recording.read(i)) for i in (71, 3, 70, 89, 69, 70)] == [
            71,
            3,
            69,
            89,
            69,
            69,
        ]


@pytest.mark.parametrize(
    ("name", "syntax"),
    [("b_frames.mp4", uid.MPEG4HP41F), ("mpeg2.ts", uid.MPEG2MPML), ("raw.h264", uid.MPEG4HP41)],
)
def test_dicom_video_in_fragments(tmp_path, name, syntax):
    inner = write_video(tmp_path / name, **CLIPS[name])
    data = inner.read_bytes()
    fragments = [data[start : start + 1000] for start in range(0, len(data), 1000)]
    with open_recording(write_dicom(tmp_path / "IM0001", syntax, fragments, 90)) as recording:
        assert_exact(recording, decoded_from_the_start(inner))
        assert recording.frame_rate == pytest.approx(25)


def test_dicom_video_is_not_loaded_into_memory(tmp_path):
    padding = (40_000_000).to_bytes(4) + b"free" + bytes(40_000_000 - 8)
    data = write_video(tmp_path / "a.mp4").read_bytes() + padding
    path = write_dicom(tmp_path / "big.dcm", uid.MPEG4HP41, [data], 90)
    open_recording(path).close()  # imports
    tracemalloc.start()
    with open_recording(path) as recording:
        assert number_of(recording.read(80)) == 80
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000


def test_dicom_with_separate_frames(tmp_path):
    def jpeg(index):
        Image.fromarray(numbered(index)).save(buffer := io.BytesIO(), "JPEG")
        return buffer.getvalue()

    raw = np.stack([numbered(index) for index in range(5)]).tobytes()
    for path in (
        write_dicom(tmp_path / "raw.dcm", uid.ExplicitVRLittleEndian, raw, 5, colours="RGB"),
        write_dicom(
            tmp_path / "j.dcm",
            uid.JPEGBaseline8Bit,
            [jpeg(i) for i in range(5)],
            5,
            colours="YBR_FULL_422",
        ),
    ):
        with open_recording(path) as recording:
            assert [number_of(recording.read(index)) for index in (4, 0, 2)] == [4, 0, 2]


def test_a_closed_recording_holds_no_file_and_any_name_works(tmp_path):
    folder = tmp_path / "病例" / "Müller 1 %03d #a"
    folder.mkdir(parents=True)
    path = write_video(tmp_path / "a.mp4").rename(folder / "-i ü%d.MP4")
    with open_recording(path) as recording, recording.reader() as other:
        assert (number_of(recording.read(50)), number_of(other.read(7))) == (50, 7)
    assert not [file for file in psutil.Process().open_files() if "Müller" in file.path]


def test_the_first_picture_comes_before_the_scan(tmp_path):
    events = []
    path = write_video(tmp_path / "a.mp4", 600)
    open_recording(
        path, on_first_picture=lambda p: events.append(number_of(p)), on_progress=events.append
    )
    assert events[0] == 0
    assert events[1].stage == "Reading the recording"


def test_a_frame_outside_the_recording_is_refused(tmp_path):
    with open_recording(write_video(tmp_path / "a.mp4", 5)) as recording:
        for index in (-1, 5):
            with pytest.raises(InputError, match="the last is 4"):
                recording.read(index)


@pytest.mark.parametrize(
    "name", ["b_frames.mp4", "b_frames.avi", "mpeg2.ts", "uneven.mkv", "tiny_frames.mpg"]
)
def test_random_damage_gives_a_picture_or_a_clear_error(tmp_path, name):
    path = write_video(tmp_path / name, **CLIPS[name])
    data, rng, opened = path.read_bytes(), random.Random(1), 0
    for _ in range(12):
        damaged, start = bytearray(data), rng.randrange(len(data) - 200)
        damaged[start : start + 200] = rng.randbytes(200)
        path.write_bytes(damaged)
        try:
            with open_recording(path) as recording:
                for index in rng.choices(range(len(recording)), k=6):
                    assert recording.read(index).shape[1::-1] == recording.size
            opened += 1
        except InputError as error:
            assert error.path == path
    assert opened >= 4


@pytest.mark.parametrize("name", ["open_gop.avi", "uneven.mkv"])
def test_a_kept_index_spares_the_scan_and_a_damaged_one_is_made_again(tmp_path, monkeypatch, name):
    monkeypatch.setattr("polypengine.media.video_index._FEWEST_PACKETS", 0)
    path, scans, scan = write_video(tmp_path / name, **CLIPS[name]), [], video.scan
    monkeypatch.setattr(video, "scan", lambda *args: scans.append(1) or scan(*args))
    for damage, expected_scans in ((False, 1), (False, 1), (True, 2), (False, 2)):
        for kept in (tmp_path / "kept").glob("*") if damage else ():
            kept.write_bytes(kept.read_bytes()[:900])
        with open_recording(path, index_folder=tmp_path / "kept") as recording:
            assert_exact(recording, decoded_from_the_start(path))
        assert len(scans) == expected_scans


def flip_bytes(index, rng):
    data = bytearray(index.read_bytes())
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    index.write_bytes(data)


def change_an_array(index, rng):
    with np.load(index) as stored:
        arrays = dict(stored)
    name = rng.choice(sorted(arrays))
    arrays[name] = rng.choice([np.zeros((2, 3)), np.flip(arrays[name]), arrays[name].ravel()[:-1]])
    np.savez(index, **arrays)


def use_another_videos(index, rng):
    other = write_video(index.parent.with_name("other.mp4"), rng.randrange(5, 30))
    open_recording(other, index_folder=other.with_name("others")).close()
    next(other.with_name("others").iterdir()).replace(index)


@pytest.mark.parametrize(
    ("damage", "times"), [(flip_bytes, 40), (change_an_array, 20), (use_another_videos, 1)]
)
def test_a_damaged_cached_index_is_never_used(tmp_path, monkeypatch, damage, times):
    monkeypatch.setattr("polypengine.media.video_index._FEWEST_PACKETS", 0)
    path, folder, rng = write_video(tmp_path / "a.mp4", 40), tmp_path / "kept", random.Random(0)
    open_recording(path, index_folder=folder).close()
    (index,) = folder.iterdir()
    whole = index.read_bytes()
    for _ in range(times):
        index.write_bytes(whole)
        damage(index, rng)
        with open_recording(path, index_folder=folder) as recording:
            assert recording.times == pytest.approx(np.arange(40) / 25)
            assert [number_of(recording.read(i)) for i in (39, 2, 25)] == [39, 2, 25]


@pytest.mark.parametrize(("name", "marker"), [("a.avi", b"idx1"), ("a.mkv", b"\x1c\x53\xbb\x6b")])
def test_a_damaged_index_inside_an_avi_or_mkv_moves_no_frame(tmp_path, name, marker):
    path, rng = write_video(tmp_path / name), random.Random(0)
    data = path.read_bytes()
    for _ in range(10):
        damaged, start = bytearray(data), rng.randrange(data.rfind(marker) + 4, len(data) - 12)
        damaged[start : start + 12] = rng.choice([bytes(12), rng.randbytes(12)])
        path.write_bytes(damaged)
        with open_recording(path) as recording:
            assert [number_of(recording.read(i)) for i in (89, 2, 50, 25)] == [89, 2, 50, 25]


MJPEG = {"codec": "mjpeg", "pix_fmt": "yuvj420p"}


@pytest.mark.parametrize(
    ("how", "table", "offset", "change"),
    [
        (MJPEG, b"stsz", 96, lambda _: 0),
        (MJPEG, b"stsz", 96, lambda size: size - 40),
        (MJPEG, b"stco", 12, lambda place: place + 1000),
        ({"options": {"g": "20", "bf": "0"}}, b"stsz", 96, lambda _: 0),
        ({}, b"ctts", 96, lambda delay: delay + (1 << 24)),
    ],
)
def test_an_mp4_whose_index_misplaces_frames_is_refused(tmp_path, how, table, offset, change):
    path = write_video(tmp_path / "a.mp4", **how)
    data = bytearray(path.read_bytes())
    start = data.rfind(table) + offset
    data[start : start + 4] = change(int.from_bytes(data[start : start + 4])).to_bytes(4)
    path.write_bytes(data)
    with pytest.raises(InputError, match="the video's index is damaged"):
        open_recording(path)


@pytest.mark.parametrize("reference", [0, 2])
def test_stepping_back_leaves_the_decoding_to_another_thread(tmp_path, monkeypatch, reference):
    monkeypatch.setattr(video, "_RECENT_FRAMES", 16)
    write_video(path := tmp_path / "clip.mp4", options={"g": "25", "sc_threshold": "0"})
    seek, threads = video.Video._seek, []

    def noting(*arguments):
        threads.append(threading.current_thread())
        seek(*arguments)

    with open_recording(path) as recording:
        monkeypatch.setattr(video.Video, "_seek", noting)
        reader = Rewinder(recording)
        for index in range(89, reference - 1, -1):
            assert number_of(reader.read(index - reference)) == index - reference
            assert number_of(reader.read(index)) == index
            reader.look_behind(index)
        assert threads.count(threading.current_thread()) == 1
        for index in random.Random(0).choices(range(90), k=60):
            assert number_of(reader.read(index)) == index
            reader.look_behind(index)
        reader.close()

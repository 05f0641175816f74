import os
import shutil

import numpy as np
import pytest
from pydicom import uid

from polypengine.media import changes, video
from polypengine.media.changes import RecordingChangedError
from polypengine.media.fingerprint import content_fingerprint, prefix_fingerprint
from polypengine.media.opening import open_recording
from tests.support.clips import number_of, numbered, write_dicom, write_images, write_video

KINDS = ["a.mp4", "a.mkv", "a.ts", "a.avi", "video.dcm", "frames.dcm", "a.bmp", "folder"]


def write(folder, kind, first=0):
    """A recording whose frames count from ``first``, and the file that holds its first frame."""
    folder.mkdir()
    path, pictures = folder / kind, [numbered(first + index) for index in range(30)]
    if kind == "folder":
        write_images(path, {f"{index}.bmp": one for index, one in enumerate(pictures)})
        return path, path / "0.bmp"
    if kind == "a.bmp":
        write_images(folder, {kind: pictures[0]})
    elif kind == "frames.dcm":
        data = np.stack(pictures).tobytes()
        write_dicom(path, uid.ExplicitVRLittleEndian, data, 30, colours="RGB")
    elif kind == "video.dcm":
        inner = write_video(folder / "a.mp4", 30, picture=lambda index, _: pictures[index])
        write_dicom(path, uid.MPEG4HP41, [inner.read_bytes()], 30)
    else:
        write_video(path, 30, picture=lambda index, _: pictures[index])
    return path, path


def touch(path):
    os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("copy", [shutil.copyfile, shutil.copy2])
@pytest.mark.parametrize("kind", KINDS)
def test_another_file_copied_over_the_open_one_is_refused(tmp_path, kind, copy):
    path, file = write(tmp_path / "open", kind)
    other, original = write(tmp_path / "other", kind, 100)[1], file.read_bytes()
    with open_recording(path) as recording:
        assert number_of(recording.read(0)) == 0
        copy(other, file)
        for use in (
            recording.require_unchanged,
            lambda: recording.read(0),
            lambda: recording.reader().read(0),
        ):
            with pytest.raises(RecordingChangedError, match="the file has changed"):
                use()
        file.write_bytes(original)
        touch(file)
        assert number_of(recording.read(0)) == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_touched_file_still_reads(tmp_path, kind):
    path, _ = write(tmp_path / "open", kind)
    with open_recording(path) as recording:
        for file in path.parent.rglob("*"):
            touch(file)
        recording.require_unchanged()
        assert number_of(recording.read(len(recording) - 1)) == len(recording) - 1


def test_a_change_during_a_read_leaves_no_frame_of_the_new_file_behind(tmp_path, monkeypatch):
    path, other = write(tmp_path / "open", "a.ts")[0], write(tmp_path / "other", "a.ts", 100)[0]
    original, seek = path.read_bytes(), video.Video._seek
    with open_recording(path) as recording:
        with monkeypatch.context() as patch, pytest.raises(RecordingChangedError):
            patch.setattr(video.Video, "_seek", lambda *a: shutil.copy(other, path) and seek(*a))
            recording.read(5)
        path.write_bytes(original)
        touch(path)
        assert [number_of(recording.read(index)) for index in (4, 5, 6)] == [4, 5, 6]


def test_a_change_during_the_scan_keeps_no_index(tmp_path, monkeypatch):
    monkeypatch.setattr("polypengine.media.video_index._FEWEST_PACKETS", 0)
    path, other = write(tmp_path / "open", "a.ts")[0], write(tmp_path / "other", "a.ts", 100)[0]
    with pytest.raises(RecordingChangedError):
        open_recording(
            path,
            index_folder=tmp_path / "indexes",
            on_first_picture=lambda _: shutil.copy(other, path),
        )
    assert not (tmp_path / "indexes").exists()


def test_an_image_of_a_large_folder_is_known_once_it_has_been_read(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "_HASHED_AT_OPENING_BYTES", 0)
    path, _ = write(tmp_path / "open", "folder")
    with open_recording(path) as recording:
        recording.read(7)
        touch(path / "7.bmp")
        write_images(path, {"29.bmp": numbered(100)})
        assert number_of(recording.read(7)) == 7
        for use in (lambda: recording.read(29), recording.field_of_view):
            with pytest.raises(RecordingChangedError, match=r"29\.bmp"):
                use()


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.avi"])
@pytest.mark.parametrize("share", [0.41, 0.58, 0.83])
@pytest.mark.slow
def test_a_video_that_is_still_being_copied_keeps_its_frames(tmp_path, monkeypatch, name, share):
    def noisy(index, size):
        noise = np.random.default_rng(index).integers(0, 30, (*size[::-1], 1), np.uint8)
        return numbered(index, size) + noise

    monkeypatch.setattr(video, "_RECENT_FRAMES", 2)
    path = write_video(tmp_path / name, picture=noisy)
    data = path.read_bytes()
    path.write_bytes(data[: int(share * len(data))])
    with open_recording(path) as recording:
        before = [recording.read(index) for index in range(len(recording))]
        with path.open("ab") as file:
            file.write(data[file.tell() :])
        assert 15 < len(recording) < 90
        with recording.reader() as other:
            for index in reversed(range(len(recording))):
                assert np.array_equal(recording.read(index), before[index])
                assert np.array_equal(other.read(index), before[index])


@pytest.mark.parametrize("size", [1000, 2 << 20, 3_000_001])
def test_a_grown_file_tells_the_fingerprint_that_it_had(tmp_path, size):
    data, path = np.random.default_rng(0).bytes(4_000_000), tmp_path / "a.ts"
    path.write_bytes(data[:size])
    earlier = content_fingerprint(path)
    path.write_bytes(data)
    assert prefix_fingerprint(path, size) == earlier != content_fingerprint(path)
    for other in (data[: size - 1], data[::-1]):
        path.write_bytes(other)
        assert prefix_fingerprint(path, size) != earlier

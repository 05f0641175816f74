import struct

import numpy as np
import psutil
import pytest
from PIL import Image, TiffImagePlugin

from polypengine.errors import InputError
from polypengine.media.images import read_image
from polypengine.media.opening import open_recording
from tests.support.odd_recordings import picture, write_stack

PICTURES = [picture(index) for index in range(4)]


@pytest.mark.parametrize("compression", ["raw", "packbits", "tiff_lzw"])
def test_a_colour_tiff_that_is_tagged_grey(tmp_path, compression):
    Image.fromarray(PICTURES[0]).save(path := tmp_path / "1.tif", compression=compression)
    rgb, grey = (struct.pack("<HHII", 262, 3, 1, value) for value in (2, 1))
    assert rgb in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(rgb, grey))
    assert np.array_equal(read_image(path), PICTURES[0])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_every_page_is_a_frame(tmp_path, compression):
    path = write_stack(tmp_path / "stack.TIF", PICTURES, compression=compression)
    with open_recording(path) as stack, stack.reader() as other:
        assert (len(stack), stack.stills, stack.warning) == (4, False, None)
        for index in (3, 0, 2, 2, 1):
            assert np.array_equal(stack.read(index), PICTURES[index])
            assert np.array_equal(other.read(3 - index), PICTURES[3 - index])
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


def test_pages_are_upright_and_a_thumbnail_is_not_one(tmp_path):
    pages = [(PICTURES[0], {274: 6}), (picture(0, (12, 8)), {254: 1}), (PICTURES[1], {})]
    with TiffImagePlugin.AppendingTiffWriter(str(path := tmp_path / "a.tif"), True) as file:
        for pixels, tags in pages:
            Image.fromarray(pixels).save(file, "TIFF", tiffinfo=tags)
            file.newFrame()
    with open_recording(path) as stack:
        assert stack.stills and "differ in size" in stack.warning
        assert [stack.frame_size(index) for index in range(len(stack))] == [(32, 48), (48, 32)]
        for _ in range(2):
            assert np.array_equal(stack.read(0), np.rot90(PICTURES[0], -1))
            assert np.array_equal(stack.read(0), np.rot90(PICTURES[0], -1))
            assert np.array_equal(stack.read(1), PICTURES[1])


def test_the_pages_of_a_tiff_in_a_folder(tmp_path):
    write_stack(tmp_path / "a.tif", PICTURES[:3])
    write_stack(tmp_path / "b.tif", PICTURES[3:])
    with open_recording(tmp_path) as folder:
        assert np.array_equal([folder.read(index) for index in range(len(folder))], PICTURES)
        names = [folder.frame_name(index) for index in range(4)]
    assert names == ["a_000000", "a_000001", "a_000002", "b"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_stack_that_is_cut_off_gives_whole_pages_or_an_error(tmp_path):
    whole = write_stack(tmp_path / "whole.tif", PICTURES).read_bytes()
    for length in range(len(whole) // 4 + 10, len(whole) - 100, 467):
        (path := tmp_path / "cut.tif").write_bytes(whole[:length])
        with open_recording(path) as stack:
            read = []
            for index in range(len(stack)):
                try:
                    read.append(stack.read(index))
                except InputError:
                    assert index == len(stack) - 1
            assert 1 <= len(read) < 4 and np.array_equal(read, PICTURES[: len(read)])
            assert len(stack) == 4 or "cut off" in stack.warning

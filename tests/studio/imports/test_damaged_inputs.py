"""Files that are damaged, oversized or saved another way, and a disk that fills up."""

import json
import re
import subprocess
import sys
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

from polypengine import json_files, manifest
from polypengine.masks.packing import unpack
from polypstudio.exchange.formats import coco
from polypstudio.exchange.formats.documents import Document
from polypstudio.exchange.formats.reader import Reading
from tests.support.imports import (
    BLACK,
    COUNT,
    NO_POLYP,
    SIZE,
    approved,
    coco_content,
    corners,
    polyp,
    proposed,
    square,
    write_coco,
    write_json,
    write_masks,
)

CONTENT = coco_content(
    ["frame_1.png", "frame_2.png", "frame_3.png"],
    [(0, 0, corners(1)), (1, 1, corners(2))],
    ["polyp", "snare"],
)
TEXT = json.dumps(CONTENT, indent=1)
SAVED_ANOTHER_WAY = {
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "CR": TEXT.replace("\n", "\r").encode(),
    "mixed line ends": TEXT.replace(",\n", ",\r\n").encode(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "no spaces": json.dumps(CONTENT, separators=(",", ":"), sort_keys=True).encode(),
    "tabs and blank lines": f"\n\n{json.dumps(CONTENT, indent=chr(9))}\n\n".encode(),
    "capitals": TEXT.upper().encode(),
    "one key in capitals": TEXT.replace('"categories"', '"Categories"').encode(),
    "spaces in text": re.sub(r'"([^"]+)"', r'" \1 "', TEXT).encode(),
    "escapes": TEXT.replace("p", "\\u0070").encode(),
    "exponents": re.sub(r"(?<= )(\d+)(?=,?\n)", r"\1.0e0", TEXT).encode(),
    "ids as text": re.sub(r'(_id": )(\d)', r'\1"\2"', TEXT).encode(),
    "ids as decimals": re.sub(r'(_id": \d)', r"\1.0", TEXT).encode(),
}


@pytest.mark.parametrize("way", SAVED_ANOTHER_WAY)
def test_a_coco_file_saved_another_way_gives_the_same_labels(importer, tmp_path, way):
    (tmp_path / "c.json").write_bytes(SAVED_ANOTHER_WAY[way])
    assert importer.stores(tmp_path / "c.json") == {1: approved(square(1)), 3: NO_POLYP}


def test_compressed_runs_are_decoded_as_pycocotools_encodes_them(tmp_path):
    for seed in range(20):
        mask = (np.random.default_rng(seed).random(BLACK.shape) < seed / 19) | polyp(seed)
        counts = rle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
        more = {"segmentation": {"size": BLACK.shape, "counts": counts}}
        file = write_coco(tmp_path / "c.json", ["0"], [(0, 0, [], more)])
        (entry,) = coco.FORMAT.entries(Document(file), Reading(None))
        assert np.array_equal(unpack(entry.load(SIZE).objects[0].pixels, SIZE), mask)


def one_object(**fields):
    return json.dumps(coco_content(["0.png"], [(0, 0, corners(0), fields)]))


def zigzag(count, height):
    return [value for n in range(count) for value in (n % 160, 2 + n % 2 * height)]


REFUSED = {
    "nested too deeply": "[" * 5000 + "]" * 5000,
    "a height and a width": one_object(segmentation={"size": [64], "counts": [64]}),
    "not COCO's compressed text": one_object(segmentation={"size": [96, 160], "counts": "o" * 99}),
    "do not add up": one_object(segmentation={"size": [96, 160], "counts": [0.5, 15359.5]}),
    "not a number": one_object(segmentation=[[0, 0, 9, 9, float("nan"), 5]]),
    "flat list of x and y": one_object(segmentation=[[0, 0, 9, 9, None, "5"]]),
    "not valid JSON": f"// saved by hand\n{TEXT}",
    "limit of 50,000 corners": one_object(segmentation=[zigzag(100_000, 1)]),
    "limit of 1,000,000 pixels": one_object(segmentation=[zigzag(20_000, 90)]),
    "limit of 250": json.dumps(coco_content(["0.png"], [(0, 0, corners(0))] * 3000)),
    "two images have the id 0": TEXT.replace('"id": 1,\n   "file', '"id": 0,\n   "file'),
    "'file_name' is missing": TEXT.replace("file_name", "file"),
    "a list of objects": '{"images": 3, "annotations": null}',
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_damaged_or_oversized_coco_file_is_refused_in_one_line(importer, tmp_path, cause):
    (tmp_path / "c.json").write_text(REFUSED[cause], encoding="utf-8")
    error = importer.refuses(tmp_path / "c.json")
    assert cause in error and error.count("\n") == 1


def test_json_is_limited_before_it_is_parsed(importer, tmp_path):
    (tmp_path / "c.json").write_bytes(
        b'{"a": [' + b"{}," * (json_files.MAX_JSON_VALUES // 2) + b"{}]}"
    )
    assert "limit of 15,000,000 values" in importer.refuses(tmp_path / "c.json")
    with (tmp_path / "c.json").open("wb") as file:
        file.truncate(json_files.MAX_JSON_BYTES + 1)
    assert "limit of 256 MB" in importer.refuses(tmp_path / "c.json")


def test_json_that_does_not_fit_in_memory(importer, tmp_path, monkeypatch):
    file = write_json(tmp_path / "c.json", CONTENT)
    monkeypatch.setattr(json_files, "json", Mock(loads=Mock(side_effect=MemoryError)))
    assert "not enough memory" in importer.refuses(file)


@pytest.fixture
def export(importer, tmp_path, cli):
    def run(kind):
        importer.stores(write_masks(tmp_path / "m", {"2.png": square(2)}))
        assert cli("export", importer.project, "--out", tmp_path / "out", "--format", kind)[0] == 0
        importer.project = tmp_path / "b.polyp"
        return tmp_path / "out"

    return run


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: [content],
        lambda content: manifest.KEY,
        lambda content: content | {"recordings": [3]},
        lambda content: content | {"frames": {"a": 1}},
        lambda content: content | {"frames": [content["frames"][0] | {"state": "seen"}]},
        lambda content: content | {"recordings": [content["recordings"][0] | {"lesions": [[]]}]},
    ],
)
def test_a_damaged_manifest_is_named(importer, export, damage):
    file = export("png") / manifest.NAME
    write_json(file, damage(json.loads(file.read_bytes())))
    error = importer.refuses(file.parent)
    assert "manifest is damaged" in error and error.count("\n") == 1


def test_a_manifest_saved_as_utf_16_still_says_what_is_unchecked(importer, export):
    file = export("png") / manifest.NAME
    file.write_text(file.read_text("utf-8").replace('"approved"', '"propagated"'), "utf-16")
    assert importer.stores(file.parent / "left/masks") == {2: proposed(square(2))}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0" + " 0.1 0.2" * 60_000, "limit of 50,000 corners"),
        ("0" + " 0 0 1 0 1 1" * 5000, "limit of 1,000,000 pixels"),
        ("0" + " 0.5" * 600_000, "limit of 2 MB"),
        ("0 0.5 0.5 0.5 0.5 0.5 0.5", "covers no pixel"),
        ("1 0 0 1 0 1 1", "class 1"),
    ],
    ids=["corners", "length", "bytes", "no pixel", "class"],
)
def test_a_yolo_file_that_cannot_be_used(importer, export, line, cause):
    out = export("yolo")
    next(out.rglob("000002.txt")).write_text(line, encoding="utf-8")
    assert cause in importer.refuses(out)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("masks", {"shape": (1, 90_000, 90_000), "dtype": "u1"}, "the mask is 90000x90000"),
        ("masks", {"shape": (10**9, 96, 160), "dtype": "u1"}, "limit of 500,000"),
        ("masks", {"shape": (1, 96, 160, 3), "dtype": "u1"}, "wrong shape"),
        ("masks", {"data": np.arange(96 * 160).reshape(1, 96, 160)}, "limit of 250"),
        (
            "masks",
            {"shape": (1, 96, 160), "dtype": "u1", "chunks": (10**5, 96, 160)}
            | {"maxshape": (None, 96, 160)},
            "chunks over the limit",
        ),
        ("names", {"shape": (10**10,), "dtype": "S8"}, "differ in length"),
        ("names", {"shape": (1,), "dtype": "S8"}, "never written"),
    ],
)
def test_an_hdf5_file_that_cannot_be_used(importer, export, name, options, cause):
    path = export("hdf5") / "export.h5"
    with h5py.File(path, "r+") as file:
        del file["left"][name]
        file["left"].create_dataset(name, **{"chunks": True} | options)
        file["left/circle"] = h5py.SoftLink("/left")
    assert cause in importer.refuses(path)


def test_a_mask_image_that_cannot_be_used(importer, tmp_path):
    page = Image.fromarray(polyp(0))
    page.save(tmp_path / "0.tif", save_all=True, append_images=[page])
    assert "several pages" in importer.refuses(tmp_path / "0.tif")
    Image.fromarray(np.where(polyp(0), np.nan, 0).astype(np.float32)).save(tmp_path / "1.tif")
    assert "not numbers" in importer.refuses(tmp_path / "1.tif")
    Image.new("1", (9000, 9000)).save(tmp_path / "2.png")
    assert "limit of 8192" in importer.refuses(tmp_path / "2.png")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="a file's size is limited by setrlimit")
def test_an_hdf5_export_that_runs_out_of_room_says_so_and_leaves_nothing(importer, tmp_path):
    importer.stores(write_masks(tmp_path / "m", {f"{n}.png": polyp(n) for n in range(COUNT)}))
    script = """if True:
        import resource, sys
        from polypstudio.cli.main import main
        for room in (3_000, 20_000, 60_000, 150_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            assert main(sys.argv[1:]) == 2
    """
    command = ["export", importer.project, "--out", tmp_path / "out", "--format", "hdf5"]
    done = subprocess.run([sys.executable, "-c", script, *command], capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert done.returncode == 0 and len(lines) == 4, done.stderr
    assert all("the export failed" in line for line in lines) and not (tmp_path / "out").exists()

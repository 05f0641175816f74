"""A zip or an XML file can neither reach outside itself nor exhaust memory."""

import os
import zipfile

import pytest

from polypstudio.exchange.formats import documents
from polypstudio.exchange.importing import archives
from polypstudio.paths import cache_folder
from tests.support.annotations import write_text, yolo_line
from tests.support.clips import write_images
from tests.support.imports import approved, corners, photograph, polyp, square, write_masks

LINE = yolo_line(corners(1))


def write_zip(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def unpacked():
    return [*(cache_folder() / "archives").glob("*")]


@pytest.mark.parametrize("name", ["../1.txt", "a/../../1.txt", "..\\1.txt", "C:1.txt", "{}/1.txt"])
def test_a_member_cannot_lie_outside(importer, tmp_path, name):
    file = write_zip(tmp_path / "a.zip", {name.format(tmp_path): LINE})
    assert "outside the archive" in importer.refuses(file)
    assert not [*tmp_path.rglob("1.txt")] and not unpacked()


def test_a_link_in_an_archive_is_not_followed(importer, tmp_path):
    link = zipfile.ZipInfo("1.txt")
    link.external_attr = 0o120777 << 16
    file = write_zip(tmp_path / "a.zip", {link: str(write_text(tmp_path / "x/1.txt", LINE))})
    assert "no masks here" in importer.refuses(file)


def test_an_archive_that_would_grow_too_much(importer, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_ANY_GROWTH_BYTES", 2**20)
    file = write_zip(tmp_path / "a.zip", {"1.txt": " " * 2**21})
    assert "100 times its size" in importer.refuses(file) and not unpacked()
    file = write_zip(tmp_path / "b.zip", {"1.txt": LINE}, zipfile.ZIP_BZIP2)
    assert "kind of compression" in importer.refuses(file)


def test_a_damaged_archive_and_a_damaged_member_are_named(importer, tmp_path):
    file = write_zip(tmp_path / "a.zip", {"labels/1.txt": LINE, "labels/2.txt": "0 1"})
    assert f"{file / 'labels/2.txt'}: " in importer.refuses(file)
    file.write_bytes(file.read_bytes()[:-30])
    assert "a.zip: the archive is damaged" in importer.refuses(file)


def test_windows_names_and_mac_leftovers_and_nothing_stays_unpacked(importer, tmp_path):
    members = {"job\\labels\\1.txt": LINE, "__MACOSX/job/._1.txt": "x", "job/.DS_Store": "x"}
    left = write_text(cache_folder() / "archives/killed/1.txt", LINE).parent
    os.utime(left, (0, 0))
    assert importer.stores(write_zip(tmp_path / "a.zip", members)) == {1: approved(square(1))}
    assert not unpacked()


def test_a_zip_of_mask_images(importer, tmp_path):
    mask = write_masks(tmp_path / "m", {"1.png": polyp(1)}) / "1.png"
    file = write_zip(tmp_path / "a.zip", {"1.png": mask.read_bytes()})
    assert importer.stores(file) == {1: approved(polyp(1))}


def test_the_pictures_in_a_zip_must_be_the_frames(importer, tmp_path):
    picture = write_images(tmp_path / "m", {"1.png": photograph(5)}) / "1.png"
    file = write_zip(
        tmp_path / "a.zip", {"labels/1.txt": LINE, "images/1.png": picture.read_bytes()}
    )
    assert "is not frame 1" in importer.refuses(file)


@pytest.mark.parametrize("root", ["annotations", "annotation"])
@pytest.mark.parametrize("entity", ['SYSTEM "{}"', '"lol"'])
def test_xml_entities_are_refused(importer, tmp_path, root, entity):
    entity = entity.format(write_text(tmp_path / "notes", "private").as_uri())
    text = f"<!DOCTYPE {root} [<!ENTITY a {entity}>]><{root}><name>&a;</name></{root}>"
    error = importer.refuses(write_text(tmp_path / "1.xml", text))
    assert "DOCTYPE" in error and "private" not in error


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("1.xml", "<annotation>" + "<a>" * 250_000, "200,000 elements"),
        ("1.xml", '<annotations><image name="' + "a" * 2**21, "limit of 1 MB"),
        ("1.json", '[{"data": "' + "a" * 2**21, "limit of 1 MB"),
        (
            "1.xml",
            '<annotations><image name="1.png"><mask rle="0, 8100000000" left="0" top="0" '
            'width="90000" height="90000"/></image></annotations>',
            "8192 pixels a side",
        ),
        (
            "1.json",
            '[{"data": {"image": "1.png"}, "annotations": [{"result": [{"value": {"rle": '
            "[255, 255, 255, 255, 0, 0, 0, 0]}}]}]}]",
            "not one of 160x96",
        ),
    ],
    ids=["depth", "element", "item", "mask", "brush"],
)
def test_a_piece_that_is_too_large(importer, tmp_path, monkeypatch, name, text, cause):
    monkeypatch.setattr(documents, "MAX_PIECE_BYTES", 2**20)
    assert cause in importer.refuses(write_text(tmp_path / name, text))

"""Names that are not valid UTF-8, as a disk or a terminal with another encoding gives them."""

import csv
import json
import os
import sys

import pytest

from tests.support.clips import write_images
from tests.support.imports import approved, photograph, polyp, write_masks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows such names")
NAMES = [os.fsdecode(name.encode("latin-1")) for name in ("Möller", "Müller")]
SHOWN = "M\N{REPLACEMENT CHARACTER}ller"


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def stills(tmp_path):
    """Two images whose names differ only in a byte that is not text."""
    return write_images(
        tmp_path / NAMES[0], {f"{x}.png": photograph(n) for n, x in enumerate(NAMES)}
    )


@pytest.mark.parametrize("kind", ["png", "coco", "hdf5", "sunseg", "yolo"])
def test_import_export_and_import_again(importer, stills, tmp_path, cli, kind):
    importer.recording, out = stills, tmp_path / "out"
    masks = write_masks(tmp_path / NAMES[1], {f"{x}.png": polyp(n) for n, x in enumerate(NAMES)})
    right = {n: approved(polyp(n)) for n in range(2)}
    assert importer.stores(masks, "--reviewer", NAMES[0], "--patient", NAMES[1]) == right
    assert cli("export", importer.project, "--out", out, "--format", kind)[0] == 0
    rows = [(row["recording"], row["name"], row["reviewer"]) for row in table(out / "frames.csv")]
    assert rows == [(SHOWN, f"{SHOWN}_00000{n}", SHOWN) for n in range(2)]
    assert table(out / "lesions.csv")[0]["patient"] == SHOWN
    importer.project = tmp_path / f"{NAMES[0]}.polyp"
    assert importer.stores(out) == right


def test_a_mask_that_cannot_be_used_is_named(importer, tmp_path):
    masks = write_masks(tmp_path / "m", {"1.png": polyp(1), f"{NAMES[0]}.png": polyp(2)})
    assert "ller.png: no frame matches" in importer.refuses(masks)
    assert importer.stores(masks, "--skip-unmatched", "--json") == {1: approved(polyp(1))}
    assert len(json.loads(importer.out)["skipped"]) == 1


@pytest.mark.slow
def test_segment(stills, tmp_path, cli):
    assert cli("segment", stills, "--out", tmp_path / "out", "--mode", "fast", "--float32")[0] == 0
    (run,) = (path.parent for path in (tmp_path / "out").glob("*/frames.csv"))
    assert [row["name"] for row in table(run / "frames.csv")] == [SHOWN, SHOWN]
    assert sorted(path.stem for path in (run / "masks").iterdir()) == NAMES

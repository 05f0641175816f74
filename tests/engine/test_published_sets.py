import shutil

import numpy as np
import pytest

from polypengine.adaptation.recordings import labelled_recordings
from polypengine.datasets import find_sets
from polypengine.errors import InputError
from polypengine.evaluation.overlap import dice
from polypengine.masks.files import read_mask
from polypengine.mast.settings import MastSettings
from polypengine.training.pairs import Pairs
from tests.support import published_sets as published
from tests.support.published_sets import NUMBERS, save, truth, write_pairs


def shapes(root):
    return {one.name: [len(clip.samples) for clip in one.clips] for one in find_sets([root])}


def masks(labelled):
    return [sample.load()[1] for clip in labelled.clips for sample in clip.samples]


def assert_three_stills(root):
    (labelled,) = find_sets([root])
    assert labelled.name == root.name and len(labelled.clips) == 3
    assert all(dice(m, truth(n)) > 0.99 for m, n in zip(masks(labelled), NUMBERS, strict=True))


@pytest.mark.parametrize("name", ["kvasir", "clinicdb", "clinicdb_twice", "etis", "bkai"])
def test_a_published_set_of_stills(tmp_path, name):
    assert_three_stills(getattr(published, name)(tmp_path))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/a{}.jpg", "masks/a{}_mask.jpg"),
        ("image/{}.png", "masks/{}.png"),
        ("Images/Shot{}.JPG", "GT/shot{}_gt.png"),
        ("frames/{}.png", "ground_truth/mask_00{}.png"),
        ("images/images/{}.png", "masks/masks/{}_Polyp.png"),
        ("images/shot{}.jpg", "masks/shot{}_jpg.rf.c0ffee00c0ffee.png"),
    ],
)
def test_other_names_for_the_folders_and_the_masks(tmp_path, image, mask):
    assert_three_stills(write_pairs(tmp_path / "set", image, mask))


def test_masks_of_another_patient_or_two_for_one_frame_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"left_1\.png: no mask"):
        find_sets([write_pairs(tmp_path / "a", "images/left_{}.png", "masks/right_{}.png")])
    write_pairs(tmp_path / "b", "images/{}.png", "masks/{}.png")
    with pytest.raises(InputError, match="is a mask for the same frame"):
        find_sets([write_pairs(tmp_path / "b", "images/{}.png", "masks/{}_mask.png", [2])])


def test_pictures_that_differ_only_in_their_extension_each_get_their_mask(tmp_path):
    write_pairs(tmp_path, "images/a.bmp", "masks/a.bmp", [1])
    (labelled,) = find_sets([write_pairs(tmp_path, "images/a.png", "masks/a.png", [2])])
    assert np.array_equal(masks(labelled), [truth(1), truth(2)])


def test_polypgen_has_stills_sequences_and_negatives(tmp_path):
    root = published.polypgen(tmp_path)
    expected = {"data_C1": [1] * 3, "data_C3": [1] * 3, "negativeOnly": [2, 2], "positive": [3, 3]}
    assert shapes(root) == shapes(tmp_path) == expected
    _, centre, negative, positive = sets = find_sets([root])
    assert dice(masks(centre)[2], truth(10)) > 0.99 and dice(masks(positive)[5], truth(10)) > 0.99
    assert [mask.shape for mask in masks(negative) if not mask.any()] == [(96, 96)] * 4
    labels = [[bool(f.load) for f in one.labels.values()] for one in labelled_recordings(sets)]
    assert labels == [[True] * 3] * 2 + [[False] * 2] * 2 + [[True] * 3] * 2
    assert shapes(root / "sequenceData/positive/seq2") == {"seq2": [3]}
    assert shapes(root / "sequenceData/negativeOnly/seq1_neg") == {"seq1_neg": [2]}
    shutil.rmtree(root / "sequenceData")
    assert shapes(root) == {"data_C1": [1] * 3, "data_C3": [1] * 3}


def test_sun_seg_is_in_the_benchmarks_order_and_says_when_its_frames_are_missing(tmp_path):
    root = published.sun_seg(tmp_path)
    assert shapes(root) == {
        "TestEasyDataset_Seen": [4],
        "TestHardDataset_Seen": [4],
        "TrainDataset": [4],
    }
    assert np.array_equal(masks(find_sets([root])[0]), [truth(n) for n in range(4)])
    shutil.rmtree(root / "TrainDataset/Frame")
    with pytest.raises(InputError, match="reorganize"):
        find_sets([root / "TrainDataset"])


def test_the_usual_five_test_sets_are_not_the_clips_of_one(tmp_path):
    names = ("CVC-300", "CVC-ClinicDB", "CVC-ColonDB", "ETIS-LaribPolypDB", "Kvasir")
    for name in names:
        write_pairs(tmp_path / name, "images/{}.png", "masks/{}.png")
    write_pairs(tmp_path / "__MACOSX/Kvasir", "images/{}.png", None)
    assert shapes(tmp_path) == {name: [1] * 3 for name in names}


def test_a_large_green_polyp_that_touches_a_red_one(tmp_path):
    pixels = np.zeros((200, 200, 3), np.uint8)
    pixels[10:190, 10:150], pixels[60:100, 150:180] = (0, 255, 0), (255, 0, 0)
    save(tmp_path / "mask.jpeg", pixels)
    assert dice(read_mask(tmp_path / "mask.jpeg"), pixels.any(axis=2)) > 0.995


def test_training_draws_pairs_from_clips_that_have_no_masks(tmp_path):
    sets = find_sets([published.polypgen(tmp_path) / "sequenceData/negativeOnly"])
    pairs = Pairs(sets, MastSettings(input_size=112), 0)
    assert not pairs[0][1].any() and not pairs.hard_view(0)[1].any()

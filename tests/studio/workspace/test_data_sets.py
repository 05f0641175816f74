import pytest

from polypengine.evaluation.overlap import dice
from tests.support import published_sets as published
from tests.support.published_sets import NUMBERS, truth, write_pairs

ALL = -1


def contents(script):
    """Each recording's name, whether it holds stills, and the states of its stored frames."""
    return {
        row.name: (bool(row.stills), [f.state.value for f in script.project.frames(row.uuid)])
        for row in script.project.recordings()
    }


@pytest.mark.parametrize("name", ["kvasir", "clinicdb_twice", "etis", "bkai"])
def test_a_set_of_stills_opens_with_its_masks(script, tmp_path, name):
    root = getattr(published, name)(tmp_path)
    script.open(root, answers=[True])
    assert "masks for 3 pictures" in script.questions[0].text
    assert contents(script) == {root.name: (True, ["approved"] * 3)}
    assert all(dice(script.mask(i), truth(n)) > 0.99 for i, n in enumerate(NUMBERS))


def test_polypgen_opens_whole_and_its_negatives_become_no_polyp(script, tmp_path):
    script.open(published.polypgen(tmp_path), answers=[ALL, True])
    assert "12 pictures, and has 4 pictures" in script.questions[1].text
    assert contents(script) == {
        **dict.fromkeys(["data_C1", "data_C3"], (True, ["approved"] * 3)),
        **dict.fromkeys(["seq1_neg", "seq2_neg"], (False, ["no_polyp"] * 2)),
        **dict.fromkeys(["seq1", "seq2"], (False, ["approved"] * 3)),
    }


def test_nothing_is_checked_unless_the_user_says_so(script, tmp_path):
    root = published.polypgen(tmp_path) / "sequenceData"
    script.open(root, answers=[None])
    assert script.space.opened is None
    script.open(root, answers=[ALL, None])
    assert not any(states for _, states in contents(script).values())
    script.open(root, answers=[ALL, False])
    states = {name: states for name, (_, states) in contents(script).items()}
    proposed = ["propagated"] * 3
    assert states == {"seq1_neg": [], "seq2_neg": [], "seq1": proposed, "seq2": proposed}


def test_one_set_of_several_joins_a_project_and_is_not_offered_twice(bars, tmp_path):
    root = published.sun_seg(tmp_path / "data")
    bars.do(bars.space.opening.add, [root], answers=[1, True])
    assert contents(bars) == {"bars": (False, []), "case1_2": (False, ["approved"] * 4)}
    bars.do(bars.space.opening.add, [root / "TestHardDataset"])
    assert len(bars.project.recordings()) == 2


def test_masks_that_leave_a_doubt_are_not_imported(script, tmp_path):
    root = published.kvasir(tmp_path)
    write_pairs(root, "masks/cju0qkwl{}piu.jpg", None, [2])
    problem = script.attempt(script.space.opening.open, root, answers=[True])
    assert "File > Import masks" in problem and "cju0qkwl2piu.jpg" in problem
    assert contents(script) == {"Kvasir-SEG": (True, [])} and script.space.current


def test_a_folder_of_frames_is_still_a_recording_whatever_lies_in_it(script, tmp_path):
    folder = write_pairs(tmp_path / "case", "{}.png", None, range(5))
    published.kvasir(folder)
    script.do(script.space.opening.dropped, [folder])
    assert contents(script) == {"case": (False, [])}

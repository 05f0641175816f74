"""What released versions offer must still be offered. Their fixtures are never rewritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from polypstudio import api
from tests.support import promises
from tests.support.clips import number_of
from tests.support.projects import RING, SPOT

RELEASES = sorted((Path(__file__).parents[1] / "fixtures/released").glob("*.json"))


def promised(part):
    lines = {line for release in RELEASES for line in json.loads(release.read_bytes())[part]}
    assert lines
    return lines


def test_every_released_option_is_still_taken():
    assert promised("options") - set(promises.options()) == set()


def test_every_released_call_still_fits():
    assert promised("signatures") - set(promises.signatures()) == set()


@pytest.mark.slow
def test_every_released_file_column_and_json_key_is_still_written(tmp_path):
    assert promised("outputs") - set(promises.outputs(tmp_path)) == set()


def test_a_recording_has_its_documented_members():
    with api.open_recording(str(promises.PROJECT / "bars.mp4")) as recording:
        picture = recording.read(7)
        assert (len(recording), recording.size, number_of(picture)) == (30, (160, 96), 7)
        assert (picture.dtype, picture.shape) == (np.uint8, (96, 160, 3))
        assert (recording.times[25], recording.frame_rate) == pytest.approx((1, 25))
        recording.close()
        with pytest.raises(api.UserError, match="no frame 30"):
            recording.read(30)


def test_a_released_project_is_read_whole_and_left_unchanged(tmp_path):
    path = shutil.copytree(promises.PROJECT, tmp_path / "study") / "study.polyp"
    frames = list(api.read_project(path))
    assert [(one.recording, one.frame, one.state, sorted(one.masks)) for one in frames] == [
        ("bars", 2, "corrected", [1, 2]),
        ("bars", 3, "approved", [1]),
        ("bars", 5, "no_polyp", []),
        ("bars", 6, "unusable", []),
    ]
    assert np.array_equal(frames[0].masks[1], RING) and np.array_equal(frames[0].masks[2], SPOT)
    assert path.read_bytes() == (promises.PROJECT / "study.polyp").read_bytes()

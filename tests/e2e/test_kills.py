import pytest

from tests.benchmarks.kills import trial

pytestmark = pytest.mark.slow


def test_no_acknowledged_edit_is_lost_to_a_kill(tmp_path):
    result = trial(tmp_path, kills=4)
    assert result["acknowledged edits"] >= 4
    assert result["lost edits"] == result["wrong frames"] == 0

import os
import subprocess
import sys
from pathlib import Path

import pytest

from polypstudio.project.store import Project
from tests.benchmarks.kills import trial
from tests.support.projects import dump

pytestmark = pytest.mark.slow


def test_no_acknowledged_edit_is_lost_to_a_kill(tmp_path):
    result = trial(tmp_path, kills=4)
    assert result["acknowledged edits"] >= 4
    assert result["lost edits"] == result["wrong frames"] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks a process for each kill")
def test_a_kill_at_any_point_of_the_upgrade_leaves_a_project_that_opens_whole(tmp_path):
    old = Path(__file__).parents[1] / "fixtures/format-1/study.polyp"
    command = [sys.executable, "-m", "tests.support.killed_upgrades", old, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    with Project.open(old, read_only=True) as project:
        whole, copies = dump(project), list(tmp_path.glob("*/study.polyp"))
    assert sum(copy.read_bytes() != old.read_bytes() for copy in copies) > 10
    for copy in copies:
        with Project.open(copy) as project:
            assert project.read_only is None and dump(project) == whole
        with Project.open(copy.with_suffix(".polyp.backup-format1")) as backup:
            assert dump(backup) == whole

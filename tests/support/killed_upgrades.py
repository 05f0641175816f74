"""Kills the upgrade of a project before each line of it in turn, leaving a folder for each kill.

python -m tests.support.killed_upgrades PROJECT OUT
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from polypstudio.project import database, migrations
from polypstudio.project.store import Project

_FILES = {database.__file__, migrations.__file__}


def upgrade_until(path, last_line):
    lines, upgrade = itertools.count(), Project._upgrade

    def trace(frame, event, _):
        if event == "line" and next(lines) == last_line:
            os.kill(os.getpid(), signal.SIGKILL)
        return trace if frame.f_code.co_filename in _FILES else None

    def traced(project):
        project._db.execute("PRAGMA cache_size = 1")  # so that pages reach the file as they change
        sys.settrace(trace)
        upgrade(project)

    Project._upgrade = traced
    Project.open(path)
    os._exit(0)


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    for number in itertools.count():
        (out / str(number)).mkdir()
        copy = Path(shutil.copy(source, out / str(number)))
        if (child := os.fork()) == 0:
            upgrade_until(copy, number)
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            break

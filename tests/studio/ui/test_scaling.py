import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_every_tool_at_150_percent():
    """Qt fixes its scaling when it starts, so this takes a process of its own."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("test_tools.py")]
    environment = {**os.environ, "QT_SCALE_FACTOR": "1.5"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout

"""Runs the set-up's commands with their output in a log, and shows one line of progress."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.25
_QUIET_SECONDS = 60
"""Where the output is not a terminal, a line is added this often."""
_SHOWN_LINES = 30
_PROMPT = "$ "
_BYTES = re.compile(r"Progress (\d+) of (\d+)")


class Activity:
    """What pip is doing, as far as its output tells."""

    def __init__(self) -> None:
        self._text, self._share = "", ""

    def read(self, line: str) -> None:
        if found := _BYTES.fullmatch(line.strip()):
            done, total = map(int, found.groups())
            self._share = f", {100 * done // total} % of {total / 1e6:,.0f} MB" if total else ""
            return
        if found := re.match(r"\s*Downloading (?:\S*/)?([\w.]+)-\d\S*(?<!metadata)\s", line):
            self._text = f"downloading {found[1]}"
        elif found := re.match(r"Collecting ([\w.-]+)", line):
            self._text = f"looking up {found[1]}"
        elif line.startswith("Installing collected packages"):
            count = line.count(",") + 1
            self._text = f"unpacking {count} package{'s' * (count > 1)}"
        self._share = ""

    def __str__(self) -> str:
        return self._text + self._share


def run_logged(command: Sequence[str], log: Path, variables: Mapping[str, str]) -> bool:
    """Whether the command succeeds. It gets no input, since nobody would see its questions."""
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", **variables}
    with log.open("ab", buffering=0) as output, log.open("rb") as written:
        output.write(f"\n{_PROMPT}{shlex.join(command)}\n".encode(errors="replace"))
        written.seek(0, os.SEEK_END)
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
        except OSError as error:
            output.write(f"{error}\n".encode(errors="replace"))
            return False
        activity, start, reported, rest = Activity(), time.monotonic(), 0, b""
        with process:
            try:
                while process.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_POLL_SECONDS)
                    *lines, rest = (rest + written.read()).split(b"\n")
                    for line in lines:
                        activity.read(line.decode(errors="replace"))
                    seconds = int(time.monotonic() - start)
                    status = f"    {seconds // 60}:{seconds % 60:02d}  {activity}"
                    if sys.stderr.isatty():
                        _overwrite(status)
                    elif seconds >= reported + _QUIET_SECONDS:
                        reported = seconds
                        print(status, file=sys.stderr, flush=True)
            finally:
                if sys.stderr.isatty():
                    _overwrite("")
    return process.returncode == 0


def _overwrite(text: str) -> None:
    """With spaces and not an escape code, which older Windows consoles would print."""
    width = max(20, shutil.get_terminal_size().columns - 1)
    print(f"\r{text[:width]:{width}}\r", end="", file=sys.stderr, flush=True)


def failure(problem: str, log: Path) -> str:
    """The message for a step that failed: the end of its last command's output, and the log."""
    if not log.is_file():
        return problem
    last = log.read_text("utf-8", "replace").rpartition(f"\n{_PROMPT}")[2]
    lines = [line for line in last.splitlines() if not _BYTES.fullmatch(line.strip())]
    shown = "\n".join(f"    {line}" for line in lines[-_SHOWN_LINES:])
    return f"\n{shown}\n\n{problem}\nThe whole log is in {log}"

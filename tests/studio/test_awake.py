"""Long work keeps the computer awake. A stand-in takes the system's place."""

import threading
from contextlib import contextmanager

import pytest
from wakepy import keep

from polypstudio.cli import frames
from polypstudio.jobs import awake
from polypstudio.jobs.analyser import AnalyserStatus
from polypstudio.jobs.worker import wait_for_workers
from polypstudio.workspace import workspace


@pytest.fixture
def held(monkeypatch):
    """Set while the system is being asked to stay awake."""
    event = threading.Event()

    @contextmanager
    def running(on_fail):
        assert on_fail == "pass" and not event.is_set()
        event.set()
        yield
        event.clear()

    monkeypatch.setattr(keep, "running", running)
    monkeypatch.setattr(workspace, "_KEEP_AWAKE_SECONDS", 0.01)
    return event


def test_a_long_command_holds_the_request_until_it_ends(held, cli, monkeypatch):
    monkeypatch.setattr(awake, "QUICK_SECONDS", 0)
    monkeypatch.setattr(frames, "run", lambda _: 0 if held.wait(30) else 1)
    assert cli("frames", "a.mp4", "--out", "b")[0] == 0
    assert not wait_for_workers(30) and not held.is_set()


def test_quick_work_never_asks(monkeypatch):
    asked = []
    monkeypatch.setattr(keep, "running", lambda **_: asked.append(True))
    with awake.kept_awake():
        pass
    assert not wait_for_workers(30) and not asked


def test_a_system_that_fails_costs_the_work_nothing(cli, monkeypatch):
    asked = threading.Event()

    def refuse(**_):
        asked.set()
        raise OSError("there is no bus")

    monkeypatch.setattr(keep, "running", refuse)
    monkeypatch.setattr(awake, "QUICK_SECONDS", 0)
    monkeypatch.setattr(frames, "run", lambda _: 0 if asked.wait(30) else 1)
    assert cli("frames", "a.mp4", "--out", "b") == (0, "", "")


def test_the_window_stays_awake_for_tasks_analysis_and_outlining_alone(held, bars, outliner):
    def lasts_until(end):
        bars.until(held.is_set, 30)
        end()
        bars.until(lambda: not held.is_set(), 30)

    bars.until(lambda: not held.is_set(), 30)
    finished = threading.Event()
    bars.space.act(lambda: bars.space.run("Exporting", lambda _: finished.wait(30)))
    lasts_until(finished.set)
    bars.playback.status = AnalyserStatus("CPU", rate=3.0)
    lasts_until(lambda: setattr(bars.playback, "status", AnalyserStatus("CPU")))
    outliner.stops_after = 0
    bars.accept(10, 19, wait=False)
    lasts_until(outliner.go_on.set)

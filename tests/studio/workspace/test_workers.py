import logging
import threading

import pytest

from polypengine.errors import UserError
from polypengine.media.recording import Recording
from polypstudio.jobs.model_service import Background
from polypstudio.jobs.worker import Cancelled, Worker, start_task


def test_the_newest_request_wins_and_stopping_does_not_wait():
    began, release, ran = threading.Event(), threading.Event(), []
    worker = Worker("test", ran.append)

    def slow(job):
        began.set()
        release.wait()
        job.report()

    first = worker.submit(slow)
    began.wait()
    skipped, newest = (worker.submit(lambda _, n=n: ran.append(n) or n) for n in (2, 3))
    worker.stop_when_idle()
    assert not first.done()
    release.set()
    assert newest.result(30) == 3 and ran == [3]
    assert isinstance(first.exception(), Cancelled) and isinstance(skipped.exception(), Cancelled)
    assert isinstance(worker.submit(slow).exception(), Cancelled)


def test_every_error_is_reported_once_and_the_worker_goes_on():
    errors = []
    worker = Worker("test", errors.append)
    failed = worker.submit(lambda _: 1 / 0)
    assert [failed.exception(30)] == errors
    assert worker.submit(lambda _: "fine").result(30) == "fine" and len(errors) == 1
    worker.stop()
    with pytest.raises(KeyError):
        start_task(lambda _: {}["key"]).result(30)


def test_a_bug_in_the_player_is_logged_shown_once_and_ends_playing(bars, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("polypstudio"), "propagate", True)
    monkeypatch.setattr(Recording, "read", lambda *_: {}["bug"])
    bars.space.act(bars.playback.play)
    bars.until(lambda: bars.notices and not bars.playback.playing)
    (notice,) = bars.notices
    assert notice.startswith("Playback has stopped") and "polypstudio.log" in notice
    assert [record.exc_info[0] for record in caplog.records] == [KeyError]


def test_commands_run_in_order_and_one_error_does_not_stop_the_next(script):
    order, release, space = [], threading.Event(), script.space

    async def slow():
        await space.run("Waiting", lambda _: release.wait())
        order.append("slow")
        raise UserError("that did not work")

    space.act(slow)
    space.act(lambda: order.append("quick"))
    assert space.busy and order == []
    release.set()
    script.until(lambda: not space.busy)
    assert order == ["slow", "quick"] and script.problems == ["that did not work"]


def test_work_that_the_user_waits_for_goes_first(script):
    service = script.space.service
    service.set_adapting(True)
    with service.user_waiting():
        with service.user_waiting():
            pass
        assert service.background == Background.NOTHING
    assert service.background == Background.FRAMES_IN_VIEW
    service.set_adapting(False)
    assert service.background == Background.EVERYTHING

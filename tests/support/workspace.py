"""A workspace with no window: its questions are answered from a list, and its thread is ours."""

import heapq
import itertools
import queue
import time
from concurrent.futures import Future

import numpy as np
import pytest

from polypengine.inference.prediction import Prediction, quantised
from polypengine.masks.packing import pack
from polypengine.media.field_of_view import Box
from polypengine.review.findings import Finding
from polypengine.review.sheet import Outline
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from polypstudio.editing import marks
from polypstudio.editing.draft import Draft
from polypstudio.editing.propagation import store_outlines
from polypstudio.jobs.worker import start_task
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.settings import SettingsFile
from polypstudio.workspace.outlining import cells
from polypstudio.workspace.workspace import Workspace
from tests.support.clips import write_video
from tests.support.projects import patch
from tests.support.shared import made_once

POLYP = DEMO_POLYP_FRAME
CACHED = range(POLYP - 1, POLYP + 5)


def prediction_of(mask, *, coarse=False):
    """What a model that is sure of this mask would say of a sharp frame of tissue."""
    field, stats = Box(0, 0, *mask.shape[::-1]), np.full(67, 150, np.uint8)
    logits = quantised(np.where(mask, 8, -8).astype(np.float32))
    return Prediction(logits, np.zeros((3, 0, 0), np.uint8), field, field[2:], stats, coarse)


class Script:
    """Plays the user and the host. Each action returns once the workspace is idle."""

    def __init__(self):
        self.questions, self.problems, self.hints, self.notices = [], [], [], []
        self._answers, self._posted, self._timers = [], queue.SimpleQueue(), []
        self._order = itertools.count()
        self.space = Workspace(ModelChoice(resource(MODEL), "cpu"), SettingsFile(), self, self)
        self.space.hint.connect(lambda text: self.hints.append(text))
        self.space.notice.connect(lambda text: self.notices.append(text))
        self.playback, self.review = self.space.playback, self.space.review

    # The two interfaces

    def ask(self, question):
        self.questions.append(question)
        assert self._answers, f"nobody expected to be asked: {question.text}"
        answer = self._answers.pop(0)
        assert answer is None or answer in question.answers
        return self._given(answer)

    def choose_path(self, kind, title, suggestion):
        return self._given(self._answers.pop(0))

    def tell(self, problem):
        self.problems.append(problem)

    def run(self, title, work):
        return start_task(work)

    def post(self, callback, seconds=0):
        self._posted.put((time.monotonic() + seconds, next(self._order), callback))

    @staticmethod
    def _given(value):
        future = Future()
        future.set_result(value)
        return future

    # What a test does

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            if self._posted.empty() and self._timers and self._timers[0][0] <= time.monotonic():
                heapq.heappop(self._timers)[2]()
                continue
            try:
                heapq.heappush(self._timers, self._posted.get(timeout=0.002))
            except queue.Empty:
                continue

    def attempt(self, command, *arguments, answers=(), **options):
        """Run a command, and return what the user was told had gone wrong."""
        self._answers, self.problems = list(answers), []
        self.space.act(lambda: command(*arguments, **options))
        self.until(lambda: not self.space.busy)
        if self.space.current and not self.playback.playing:
            self.until(lambda: self.playback.shown and self.playback.shown.index == self.index)
        assert self.problems or not self._answers, "a question was not asked"
        return "\n".join(self.problems)

    def do(self, command, *arguments, **options):
        problem = self.attempt(command, *arguments, **options)
        assert not problem, problem

    def open(self, path, **options):
        self.do(self.space.opening.open, path, **options)

    def go(self, index):
        self.do(self.playback.seek, index)

    def select(self, first, last):
        self.do(self.space.selection.set_stretch, first, last)

    def draw(self, index, mask, edit=Draft.add):
        def stroke():
            if draft := self.review.begin():
                edit(draft, patch(mask))
                self.review.commit("brush")

        self.go(index)
        self.do(stroke)

    def predict(self, masks):
        """Put a prediction for each of these frames into the cache, as if the model had made it."""
        for index, mask in masks.items():
            self.space.current.analysed.cache.put(index, prediction_of(mask))
        self.do(self.space.reload)

    def stroke(self, index, mask):
        """The change that drawing on a frame which is not in view would make."""
        draft = Draft(self.space.selection.context(), index, None)
        draft.add(patch(mask))
        return draft.change("brush")

    def propagated(self, index, lesion, mask):
        outline = Outline(index, pack(mask), 0, None)
        return store_outlines(self.space.selection.context(), lesion, [outline], "m")

    def accept(self, first, last, lesion=None, *, wait=True):
        """Store an accepted finding, without going to it."""
        found = [Finding(first, last, first, 1)]
        self.do(self.space.do, marks.accept(self.space.selection.context(), found, lesion))
        if wait:
            self.outlined()

    def outlined(self):
        self.until(lambda: self.space.outlining.lesion is None and not self.space.busy)

    def look(self):
        """Wait for the sheet's page, and see it."""
        self.until(lambda: self.sheet.is_complete)
        self.sheet.note_shown(tiles := self.sheet.tiles())
        return tiles

    def approve_page(self):
        page = self.sheet.page
        self.look()
        time.sleep(cells.LOOK_SECONDS)
        self.do(self.sheet.approve)
        assert self.sheet is None or self.sheet.page is not page, self.hints

    def quit(self):
        if not self.space.is_shut_down:
            self.do(self.space.shut_down)

    # What a test looks at

    @property
    def index(self):
        return self.playback.index

    @property
    def sheet(self):
        return self.space.sheets.sheet

    @property
    def project(self):
        return self.space.opened.project

    def frame(self, index):
        return self.project.frame(self.space.current.row.uuid, index)

    def mask(self, index):
        return np.any(list(self.project.masks(self.frame(index)).values()), axis=0)

    def states(self):
        """The stored frames, by state."""
        found = {}
        for frame in self.project.frames(self.space.current.row.uuid):
            found.setdefault(frame.state.value, []).append(frame.frame)
        return found


@pytest.fixture
def start_script(home, outliner, monkeypatch):
    monkeypatch.setattr(cells, "LOOK_SECONDS", 0)
    scripts = []
    yield lambda: scripts.append(Script()) or scripts[-1]
    for script in scripts:
        script.quit()


@pytest.fixture
def script(start_script):
    return start_script()


@pytest.fixture
def bars(script, tmp_path):
    """A workspace on a recording of 100 small frames, with nothing analysed."""
    script.open(write_video(tmp_path / "bars.mp4", 100))
    return script


@pytest.fixture(scope="session")
def demo_cache():
    """The real model's predictions for a few frames of the demo."""
    return made_once("demo-cache", _analyse_demo) / "cache"


def _analyse_demo(folder):
    from polypengine.media.fingerprint import content_fingerprint
    from polypengine.media.opening import open_recording
    from polypstudio.jobs.model_service import ModelService
    from polypstudio.jobs.predictor import Predictor
    from polypstudio.predictions.analysed import open_analysed

    model = ModelChoice(resource(MODEL), "cpu")
    with pytest.MonkeyPatch.context() as patched, open_recording(resource(DEMO)) as demo:
        patched.setenv("POLYPSTUDIO_HOME", str(folder))
        analysed = open_analysed(demo, content_fingerprint(demo.path), demo.field_of_view(), model)
        with Predictor(ModelService(model, print)).predicting(analysed) as predict:
            for index in (0, *CACHED):
                predict(index)

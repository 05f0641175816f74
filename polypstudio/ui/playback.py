"""The GUI thread's side of the player and the analyser."""

from dataclasses import replace

from PySide6.QtCore import QObject, Qt, Signal

from polypengine.arrays import Mask
from polypengine.inference.prediction import PatchAttention
from polypstudio.jobs.analyser import Analysed, Analyser, Focus, Status
from polypstudio.jobs.analysis_queue import AnalysisQueue
from polypstudio.jobs.player import Player, Request, Shown
from polypstudio.jobs.prompts import PromptWorker
from polypstudio.jobs.unfamiliar import Unfamiliar, UnfamiliarScanner
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.ui.preferences import Preferences

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0)


class Playback(QObject):
    subject_changed = Signal()
    frame_changed = Signal()
    """Another frame is shown, or the same one has a better prediction."""
    playing_changed = Signal()
    result_arrived = Signal()
    status_changed = Signal()
    backlog_changed = Signal()
    model_changed = Signal()
    unfamiliar_changed = Signal()
    notice = Signal(str)

    _frame_ready = Signal()
    _result_ready = Signal(object)
    _status_ready = Signal(object)

    def __init__(self, parent: QObject, model: ModelChoice, preferences: Preferences) -> None:
        super().__init__(parent)
        self.model = model
        self.analysed: AnalysedRecording | None = None
        self.shown: Shown | None = None
        self.attention: PatchAttention | None = None
        self.status = Status()
        self.speed = 1.0
        self.index = 0
        """The frame that was asked for last, which `shown` soon follows."""
        self._preferences, self._look = preferences, preferences.look
        self._request: Request | None = None
        self._newest: Shown | None = None
        self._taken: Shown | None = None
        queued = Qt.ConnectionType.QueuedConnection
        self._frame_ready.connect(self._take_frame, queued)
        self._result_ready.connect(self._take_result, queued)
        self._status_ready.connect(self._take_status, queued)
        preferences.look_changed.connect(self._follow_look)
        self.skip: Mask | None = None
        self.backlog: AnalysisQueue | None = None
        self._player = Player(self._post_frame)
        self._hire()

    def _hire(self) -> None:
        model, notice = self.model, self.notice.emit
        self.assistant = PromptWorker(model, self._preferences.sam_folder, notice)
        self.analyser = Analyser(model, self._result_ready.emit, self._status_ready.emit, notice)
        self.lookout = UnfamiliarScanner(model, self.unfamiliar_changed.emit, notice)

    def _dismiss(self) -> None:
        for worker in (self.assistant, self.analyser, self.lookout):
            worker.stop()

    def set_model(self, model: ModelChoice) -> None:
        """Only while no recording is shown."""
        started = self.analyser.started
        self._dismiss()
        self.model = model
        self._hire()
        self._status_ready.emit(Status())  # queued behind the old analyser's last word
        if started:
            self.analyser.start()
        self.model_changed.emit()

    @property
    def unfamiliar(self) -> Unfamiliar | None:
        """For the recording in view, if the user has asked to see it."""
        return self.lookout.found

    @property
    def playing(self) -> bool:
        return bool(self._request and self._request.speed)

    @property
    def settled(self) -> Shown | None:
        """The frame on screen, unless another is on its way or it could not be read."""
        shown = self.shown
        return shown if shown and shown.index == self.index and not shown.error else None

    def show_subject(self, analysed: AnalysedRecording | None, index: int = 0) -> None:
        self.analysed, self.shown, self.attention = analysed, None, None
        self._request, self.index, self.skip = None, 0, None
        if analysed is None:
            self._player.submit(None)
            self._tell_analyser()
        else:
            self.seek(index)
        self.analyser.watch(analysed)
        self.subject_changed.emit()
        self.playing_changed.emit()
        self.frame_changed.emit()

    def seek(self, index: int) -> None:
        self._submit(index, 0.0)

    def step(self, frames: int) -> None:
        self.seek(self.index + frames)

    def pause(self) -> None:
        if self.playing:
            self.seek(self.index)

    def toggle(self) -> None:
        if self.playing:
            self.pause()
        elif self.analysed is not None:
            at_end = self.index == len(self.analysed.recording) - 1
            self._submit(0 if at_end else self.index, self.speed)

    def loop(self, frames: range) -> None:
        self._submit(frames[0], self.speed, frames)

    def set_backlog(self, backlog: AnalysisQueue | None) -> None:
        self.backlog = backlog
        self.analyser.work_through(backlog)
        self.backlog_changed.emit()

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        if self.playing:
            self._submit(self.index, speed, self._request.loop if self._request else None)
        self.playing_changed.emit()

    def change_speed(self, notches: int) -> None:
        self.set_speed(SPEEDS[min(max(SPEEDS.index(self.speed) + notches, 0), len(SPEEDS) - 1)])

    def shut_down(self) -> None:
        self._player.stop()
        self._dismiss()

    def _submit(self, index: int, speed: float, loop: range | None = None) -> None:
        if self.analysed is None:
            return
        was_playing = self.playing
        self.index = min(max(index, 0), len(self.analysed.recording) - 1)
        interval = (
            self.model.header.settings.interval
            if self._look.inset and self.analysed.field
            else None
        )
        self._request = Request(self.analysed, self.index, speed, interval, loop, self.skip)
        self._player.submit(self._request)
        self._tell_analyser()
        if self.playing != was_playing:
            self.playing_changed.emit()

    def _tell_analyser(self) -> None:
        watched = self.analysed if self._look.unfamiliar else None
        self.lookout.watch(watched, None if self.playing else self.index)
        if self.analysed is not None:
            rate = self.speed * self.analysed.recording.frame_rate if self.playing else 0.0
            has_it = self.attention is not None and self.settled is not None
            wanted = (
                self._look.heatmap and self._look.follow_cursor and not self.playing and not has_it
            )
            self.analyser.focus(Focus(self.index, rate, wanted))

    def _follow_look(self) -> None:
        before, self._look = self._look, self._preferences.look
        if self._look.inset != before.inset:
            self._submit(self.index, self.speed if self.playing else 0.0)
        elif any(
            getattr(self._look, name) != getattr(before, name)
            for name in ("heatmap", "follow_cursor", "unfamiliar")
        ):
            self._tell_analyser()

    def _post_frame(self, shown: Shown) -> None:
        """On the player's thread. A frame that the window has no time for is overwritten."""
        self._newest = shown
        self._frame_ready.emit()

    def _take_frame(self) -> None:
        shown = self._newest
        if shown is None or shown is self._taken or shown.request.analysed is not self.analysed:
            return
        self._taken = shown
        if shown.request.speed and shown.request is not self._request:
            return  # played on past a pause
        # The model may have finished this frame since the player looked.
        fresh = shown.request.analysed.cache.peek(shown.index)
        if self.shown is None or self.shown.index != shown.index:
            self.attention = None
        self.shown = replace(shown, prediction=fresh) if fresh and not shown.error else shown
        if shown.request.speed:
            self.index = shown.index
            self._tell_analyser()
            if shown.index == len(shown.request.analysed.recording) - 1 and not shown.request.loop:
                self.pause()
        elif self.attention is None and self._look.follow_cursor:
            self._tell_analyser()
        self.frame_changed.emit()

    def _take_result(self, result: Analysed) -> None:
        if self.analysed is None or result.analysed.cache is not self.analysed.cache:
            return
        shown = self.shown
        if shown is not None and not shown.error:
            if result.index == shown.index and (
                shown.prediction is None or not result.prediction.coarse
            ):
                self.shown, self.attention = (
                    replace(shown, prediction=result.prediction),
                    result.attention,
                )
                self.frame_changed.emit()
            elif result.index == shown.index - 1:
                self.shown = replace(shown, previous_prediction=result.prediction)
        self.result_arrived.emit()

    def _take_status(self, status: Status) -> None:
        self.status = status
        self.status_changed.emit()

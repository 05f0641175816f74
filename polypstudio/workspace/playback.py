"""Which frame is on screen, and the workers that decode and analyse the frames round it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from psygnal import Signal

from polypengine.arrays import Mask
from polypengine.inference.prediction import PatchAttention, Prediction
from polypstudio.jobs.analyser import Analyser, AnalyserStatus, Focus, FrameResult
from polypstudio.jobs.model_service import ModelService
from polypstudio.jobs.player import Player, PlayRequest, Shown
from polypstudio.jobs.unfamiliar import UnfamiliarScanner
from polypstudio.log import explain
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.settings import SettingsFile
from polypstudio.workspace.interfaces import Runner

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0)
_Value = TypeVar("_Value")


class Playback:
    """The position, speed and picture of the recording in view."""

    frame_changed = Signal()
    """Another frame is shown, or the same one has its prediction."""
    playing_changed = Signal()
    played_out = Signal()
    """Playing has stopped at the recording's last frame."""
    covered_changed = Signal()
    result_arrived = Signal()
    """The model has finished a frame, in any file of the procedure."""
    status_changed = Signal()
    unfamiliar_changed = Signal()

    def __init__(
        self,
        runner: Runner,
        settings: SettingsFile,
        service: ModelService,
        post_notice: Callable[[str, Callable[[], object]], None],
    ) -> None:
        self._post_notice = post_notice
        self._runner, self._settings, self._style = runner, settings, settings.overlay
        self._analysed: AnalysedRecording | None = None
        self._others: Sequence[AnalysedRecording] = ()
        self.shown: Shown | None = None
        self.attention: PatchAttention | None = None
        self.speed = 1.0
        self.index = 0
        """The frame that was asked for last, which `shown` soon follows."""
        self.skip: Mask | None = None
        """Frames that playing passes over."""
        self.covered = False
        """Whether the sheet stands in the picture's place. Seeking or playing ends that."""
        self._request: PlayRequest | None = None
        self._newest: Shown | None = None
        self._taken: Shown | None = None
        self._player = Player(self._post_frame, self._player_failed)
        self._start_workers(service)
        settings.overlay_changed.connect(self._follow_style)

    @property
    def playing(self) -> bool:
        return bool(self._request and self._request.speed)

    @property
    def settled(self) -> Shown | None:
        """The frame on screen, unless another is on its way or it could not be read."""
        shown = None if self.covered else self.shown
        return shown if shown and shown.index == self.index and not shown.error else None

    def use_service(self, service: ModelService) -> None:
        """Switch to another model, while no recording is shown."""
        started = self.analyser.started
        self._stop_workers()
        self._start_workers(service)
        if started:
            self.analyser.start()
        self.status_changed.emit()

    def shut_down(self) -> None:
        self._player.stop()
        self._stop_workers()

    def show(
        self,
        analysed: AnalysedRecording | None,
        index: int = 0,
        others: Sequence[AnalysedRecording] = (),
    ) -> None:
        """The procedure's ``others`` are analysed too. The workspace announces the change."""
        self._analysed, self._others, self.shown, self.attention = analysed, others, None, None
        self._request, self.index, self.skip = None, 0, None
        if analysed is None:
            self._set_covered(False)
            self._player.submit(None)
            self._tell_workers()
        else:
            self.seek(index)
        self.analyser.watch(analysed, others)

    def seek(self, index: int) -> None:
        self._submit(index, 0.0)

    def cover(self, index: int) -> None:
        """Stop on a frame, with the sheet in the picture's place."""
        self._submit(index, 0.0, covered=True)

    def pause(self) -> None:
        if self.playing:
            self.seek(self.index)

    def play(self) -> None:
        self._submit(self.index, self.speed)

    def loop(self, frames: range) -> None:
        self._submit(frames[0], self.speed, frames)

    def set_speed(self, speed: float) -> None:
        self.speed = speed
        if self.playing:
            self._resubmit()
        self.playing_changed.emit()

    def change_speed(self, notches: int) -> None:
        self.set_speed(SPEEDS[min(max(SPEEDS.index(self.speed) + notches, 0), len(SPEEDS) - 1)])

    def _start_workers(self, service: ModelService) -> None:
        def posted(take: Callable[[_Value], None]) -> Callable[[_Value], None]:
            def take_if_current(value: _Value) -> None:
                if self._service is service:  # a worker that is stopping may still report
                    take(value)

            return lambda value: self._runner.post(partial(take_if_current, value))

        def stopped(what: str, error: Exception) -> None:
            service.on_notice(f"{what}: {explain(error)}")

        self._service, self.status = service, AnalyserStatus()
        self.analyser = Analyser(
            service,
            posted(self._take_result),
            posted(self._take_status),
            partial(stopped, "Analysis has stopped"),
        )
        self.scanner = UnfamiliarScanner(
            service,
            partial(self._runner.post, self.unfamiliar_changed.emit),
            partial(stopped, "Unfamiliar content cannot be shown"),
        )

    def _stop_workers(self) -> None:
        self.analyser.stop()
        self.scanner.stop()

    def _resubmit(self) -> None:
        """Go on as before, loop included, under a new speed or style."""
        if self._request is not None:
            speed = self.speed if self.playing else 0.0
            self._submit(self.index, speed, self._request.loop, covered=self.covered)

    def _set_covered(self, covered: bool) -> None:
        if covered != self.covered:
            self.covered = covered
            self.covered_changed.emit()

    def _submit(
        self, index: int, speed: float, loop: range | None = None, *, covered: bool = False
    ) -> None:
        if (analysed := self._analysed) is None:
            return
        was_playing, interval = self.playing, None
        self.index = min(max(index, 0), len(analysed.recording) - 1)
        if self._style.inset and analysed.field:
            interval = self._service.model.header.settings.interval
        self._request = PlayRequest(analysed, self.index, speed, interval, loop, self.skip)
        self._player.submit(self._request)
        self._tell_workers()
        self._set_covered(covered)
        if self.playing != was_playing:
            self.playing_changed.emit()

    def _tell_workers(self) -> None:
        style, analysed = self._style, self._analysed
        self.scanner.watch(
            analysed if style.unfamiliar else None, None if self.playing else self.index
        )
        if analysed is not None:
            rate = self.speed * analysed.recording.frame_rate if self.playing else 0.0
            has_attention = self.attention is not None and self.settled is not None
            follows = style.heatmap and style.follow_cursor and not self.playing
            self.analyser.focus(Focus(self.index, rate, follows and not has_attention))

    def _follow_style(self) -> None:
        before, self._style = self._style, self._settings.overlay
        watched = "heatmap", "follow_cursor", "unfamiliar"
        if self._style.inset != before.inset:
            self._resubmit()
        elif any(getattr(self._style, name) != getattr(before, name) for name in watched):
            self._tell_workers()

    def _post_frame(self, shown: Shown) -> None:
        """On the player's thread. A frame that the window has no time for is overwritten."""
        self._newest = shown
        self._runner.post(self._take_frame)

    def _player_failed(self, error: Exception) -> None:
        """On the player's thread."""
        last = self._newest
        self._post_notice(f"Playback has stopped: {explain(error)}", lambda: self._newest is last)
        self._runner.post(self._stop_playing)

    def _stop_playing(self) -> None:
        if self._request is not None and self.playing:
            self._request = replace(self._request, speed=0.0, loop=None)
            self.playing_changed.emit()

    def _take_frame(self) -> None:
        shown = self._newest
        if shown is None or shown is self._taken or shown.request.analysed is not self._analysed:
            return
        self._taken = shown
        if shown.request.speed and shown.request is not self._request:
            return  # it was decoded after a pause
        # The model may have finished this frame since the player looked.
        prediction = shown.request.analysed.cache.peek(shown.index) or shown.prediction
        if self.shown is None or self.shown.index != shown.index:
            self.attention = None
        else:
            prediction = _steady(self.shown.prediction, prediction)
        self.shown = shown if shown.error else replace(shown, prediction=prediction)
        if shown.request.speed:
            self.index = shown.index
            self._tell_workers()
            if shown.index == len(shown.request.analysed.recording) - 1 and not shown.request.loop:
                self.pause()
                self._runner.post(self.played_out.emit)
        elif self.attention is None and self._style.follow_cursor:
            self._tell_workers()
        self.frame_changed.emit()

    def _take_result(self, result: FrameResult) -> None:
        if self._analysed is None or result.analysed.cache is not self._analysed.cache:
            if any(result.analysed.cache is other.cache for other in self._others):
                self.result_arrived.emit()
            return
        shown = self.shown
        if shown is not None and not shown.error:
            if result.index == shown.index:
                self.shown = replace(shown, prediction=_steady(shown.prediction, result.prediction))
                self.attention = result.attention or self.attention
                self.frame_changed.emit()
            elif result.index == shown.index - 1 and shown.previous_prediction is None:
                self.shown = replace(shown, previous_prediction=result.prediction)
        self.result_arrived.emit()

    def _take_status(self, status: AnalyserStatus) -> None:
        self.status = status
        self.status_changed.emit()


def _steady(on_screen: Prediction | None, newer: Prediction | None) -> Prediction | None:
    """A mask that can be approved never changes while its frame is on screen.

    Otherwise it could change between the user's look and their key. A better one shows next time.
    """
    is_final = on_screen is not None and not on_screen.coarse
    return on_screen if is_final or newer is None else newer

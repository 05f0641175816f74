"""Outlines a lesion of an open recording, for the window and for `polypstudio propagate`."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from polypengine.arrays import Picture
from polypengine.assist.outlining.outliner import Outliner
from polypengine.assist.outlining.request import OutlineRequest
from polypengine.errors import UserError
from polypengine.inference.modes import default_mode, open_stream
from polypengine.inference.prediction import Prediction, Stage
from polypengine.inference.temporal import needs_neighbours
from polypengine.masks.packing import PackedMask
from polypengine.media.field_of_view import Box
from polypengine.review.sheet import Outline
from polypstudio.editing.context import EditContext
from polypstudio.jobs.model_service import Background, ModelService
from polypstudio.predictions.analysed import AnalysedRecording
from polypstudio.project.rows import ACCEPTED, SIGHTED, Origin, State

if TYPE_CHECKING:
    from polypengine.inference.standard import StandardStream


def outline_request(
    context: EditContext,
    lesion: str,
    *,
    passage: range | None = None,
    near: int | None = None,
    first: Sequence[int] = (),
    sam_tracker: bool = False,
) -> OutlineRequest:
    """Read what the project says of a lesion. A given ``passage`` replaces the lesion's own."""
    if context.row.stills:
        raise UserError("These are unrelated stills, so there is nothing to propagate to.")
    policy, count = context.policy(), context.row.frame_count
    within = np.zeros(count, np.bool_)
    if passage is not None:
        within[max(0, passage.start) : max(0, passage.stop)] = True
    for mark in policy.marks if passage is None else ():
        if mark.lesion == lesion and mark.kind in (ACCEPTED, SIGHTED):
            within[mark.frames] = True

    closed, teaches = policy.checked | policy.hidden, policy.teaches_mask
    masks, stored, drawn, imported = {}, {}, set(), set()
    others: defaultdict[int, tuple[PackedMask, ...]] = defaultdict(tuple)
    for row in context.project.mask_rows_within(context.row.uuid, range(count)):
        if row.lesion != lesion:
            others[row.frame] += (row.packed,)
        elif teaches[row.frame]:
            masks[row.frame] = row.packed
            if row.origin in (Origin.DRAWN, Origin.CORRECTED):
                drawn.add(row.frame)
        elif not closed[row.frame]:
            stored[row.frame] = row.packed
            if row.origin == Origin.IMPORTED:
                imported.add(row.frame)
    absent = teaches | policy.in_states(State.NO_POLYP)
    absent[list(masks)] = False
    return OutlineRequest(
        masks,
        absent,
        closed,
        within,
        open_ended=passage is None,
        drawn=frozenset(drawn),
        others=dict(others),
        stored=stored,
        imported=frozenset(imported),
        near=near,
        first=tuple(first),
        sam_tracker=sam_tracker,
    )


class LesionOutliner:
    """The outliner of one open recording, with bounded caches, for one worker thread at a time.

    While one of its generators runs, background analysis keeps to the frames in view. So close a
    generator that is not finished.
    """

    def __init__(self, service: ModelService, analysed: AnalysedRecording) -> None:
        self._service, self._frames = service, _CachedFrames(service, analysed)
        self._outliner = Outliner(self._frames)

    def outline(
        self, request: OutlineRequest, report: Callable[[], None]
    ) -> Generator[Outline, None, None]:
        """Each unchecked frame of the passage once, as it is ready. See `Outliner.outline`."""
        with self._working(report):
            sam = self._service.sam() if self._wants_sam(request) else None
            yield from self._outliner.outline(request, report, sam)

    def assess(
        self, request: OutlineRequest, report: Callable[[], None]
    ) -> Generator[Outline, None, None]:
        """The lesion's stored masks with their doubts, and its passage's frames that have none."""
        with self._working(report):
            yield from self._outliner.assess(request, report)

    def close(self) -> None:
        self._frames.close()

    @contextmanager
    def _working(self, report: Callable[[], None]) -> Iterator[None]:
        self._frames.report = report
        try:
            with self._service.user_waiting(Background.FRAMES_IN_VIEW):
                yield
        finally:
            self._frames.flush()

    def _wants_sam(self, request: OutlineRequest) -> bool:
        if not request.masks or self._service.sam_folder is None:
            return False
        # On a GPU, SAM's tracker is quick enough to use whenever it is there.
        return request.sam_tracker or self._service.segmenter().device.type == "cuda"


class _CachedFrames:
    """A `FrameSource` that runs the model only for what the prediction cache lacks."""

    def __init__(self, service: ModelService, analysed: AnalysedRecording) -> None:
        self._service, self._analysed = service, analysed
        self._reader = analysed.recording.reader()
        self._opened: StandardStream | None = None
        self.report: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return len(self._reader)

    def read(self, index: int) -> Picture:
        return self._reader.read(index)

    def predict(self, index: int) -> Prediction:
        cache = self._analysed.cache
        prediction, tokens = cache.get(index), cache.tokens.get(index)
        if prediction is None or not _is_final(prediction):
            prediction = self._analyse(index)
        if tokens is None:
            tokens = prediction.tokens
        if tokens is None:
            tokens = self._stream().analyse_alone(index)[0].prediction.tokens
            assert tokens is not None
            cache.tokens.put(index, tokens)
        return replace(prediction, tokens=tokens)

    def predict_crop(self, index: int, crop: Box) -> Prediction:
        segmenter = self._service.segmenter()
        return segmenter.analyse(self.read(index), crop, None, tokens=True).prediction

    def flush(self) -> None:
        with suppress(OSError):  # the cache is only a convenience
            self._analysed.cache.flush()

    def close(self) -> None:
        self.flush()
        self._reader.close()

    def _analyse(self, index: int) -> Prediction:
        stream, batch = self._stream(), self._service.segmenter().batch_size
        stream.uncorrected([index])
        while needed := stream.still_needed([index])[:batch]:
            self.report()
            try:
                stream.uncorrected(needed)
            except UserError:
                break  # `analyse` goes on without a neighbour that cannot be read
        prediction = stream.analyse(index).prediction
        with suppress(OSError):
            self._analysed.cache.put(index, prediction)
        return prediction

    def _stream(self) -> "StandardStream":
        if self._opened is None:
            segmenter, reader = self._service.segmenter(), self._reader
            mode = self._service.model.mode or default_mode(segmenter)
            self._opened = open_stream(
                mode, segmenter, reader.read, len(reader), self._analysed.field, reader.size
            )
        return self._opened


def _is_final(prediction: Prediction) -> bool:
    """Whether background analysis will leave it as it is, so that outlines do not change later."""
    return prediction.stage >= Stage.STANDARD or not (
        prediction.coarse or needs_neighbours(prediction)
    )

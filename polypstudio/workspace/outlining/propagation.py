"""Propagating the checked masks of the frame in view to the frames round it."""

from collections.abc import Iterator

from polypengine.arrays import Mask
from polypengine.assist.propagation import propagate as track_mask
from polypengine.progress import OnProgress
from polypstudio.editing.propagation import propagate_lesions
from polypstudio.jobs.prompts import feature_source
from polypstudio.project.rows import Change, FrameRow, MaskRow
from polypstudio.workspace.review import FrameReview
from polypstudio.workspace.selection import Selection
from polypstudio.workspace.state import WorkspaceState

_TITLE = (
    "Propagating until the lesion has gone. The frames that it reaches get an unchecked mask, none "
    "becomes “no polyp”, and checked frames are left alone."
)


async def propagate(
    state: WorkspaceState, selection: Selection, review: FrameReview, steps: tuple[int, ...]
) -> None:
    """``steps`` holds 1 to go forwards and -1 to go backwards."""
    playback, context, service = state.playback, selection.context(), state.service
    playback.pause()
    approved = review.approved_frame_just_left
    if approved is not None and not context.policy().checked[playback.index]:
        playback.seek(approved)
    analysed, index, within = state.require_recording().analysed, playback.index, selection.stretch
    wants_sam = state.settings.values.sam_tracker

    def work(on_progress: OnProgress) -> Change:
        # On a GPU, SAM's tracker is quick enough to use whenever it is there.
        sam = service.sam() if wants_sam or service.segmenter().device.type == "cuda" else None
        with analysed.recording.reader() as reader:
            source = feature_source(service, analysed, reader, sam)

            def track(
                frames: range, start: Mask, end: Mask | None
            ) -> Iterator[tuple[int, Mask | None]]:
                return track_mask(source, frames, start, end, sam=sam, on_progress=on_progress)

            return propagate_lesions(
                context, index, steps, track, service.model.fingerprint, within
            )

    with service.user_waiting():
        change = await state.run(_TITLE, lambda report: service.with_fallback(lambda: work(report)))
    if await state.do(change) or not change.row_changes:
        rows = (row for row_change in change.row_changes for row in row_change)
        frames = {row.frame for row in rows if isinstance(row, FrameRow | MaskRow)}
        state.hint.emit(f"Frames changed by propagation: {len(frames):,}")

"""The rules of the check: layouts, changes to areas, ticks, and whether Export may be pressed."""

from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from polypengine.media.field_of_view import Box
from polypstudio.editing.recordings import set_blanked_areas
from polypstudio.exchange.blanking_summary import typed_values
from polypstudio.exchange.export import count_frames, count_out_of_body
from polypstudio.exchange.items import chosen_frames
from polypstudio.exchange.options import ExportOptions
from polypstudio.exchange.sharing import typed_values_warning
from polypstudio.formatting import counted
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.project.store import Project

_SAME_FIELD_SHARE = 0.02
"""Of the frame's width. Two recordings from one recorder give slightly different boxes."""

Layout: TypeAlias = tuple[str, ...]
"""The UUIDs of recordings that have the same frame size and field of view."""


class _Tick(NamedTuple):
    """A recording's areas and exported frames at the moment when its layout was ticked."""

    row: RecordingRow
    frames: NDArray[np.int64]


class BlankingReview:
    """What has been searched, seen and ticked. Its edits are returned as changes, to be applied."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.frames: dict[str, NDArray[np.int64]] = {}
        """The frames that will be exported, by recording."""
        self.layouts: list[Layout] = []
        """Empty if the export is not de-identified."""
        self.typed_warning = ""
        self._out_of_body = 0
        self.searched: set[str] = set()
        self.seen: set[str] = set()
        self.errors: dict[str, str] = {}
        self._ticks: dict[str, _Tick] = {}
        self._unmarked: defaultdict[str, set[Box]] = defaultdict(set)

    def choose(self, options: ExportOptions) -> None:
        rows = list(count_frames(self.project, options))
        self.frames = {row.uuid: chosen_frames(self.project, row, options) for row in rows}
        groups: list[list[RecordingRow]] = []
        for row in rows if options.deidentify else ():
            if group := next((one for one in groups if _same_layout(one[0], row)), None):
                group.append(row)
            else:
                groups.append([row])
        self.layouts = [tuple(row.uuid for row in group) for group in groups]
        self._out_of_body = count_out_of_body(self.project, options)
        typed = typed_values(self.project, rows) if options.deidentify else []
        self.typed_warning = typed_values_warning(typed)

    def summary(self) -> str:
        """What would be exported, and what still stands in the way."""
        total, left_out = sum(map(len, self.frames.values())), self._out_of_body
        unticked = sum(not self.is_ticked(layout) for layout in self.layouts)
        failed = len(self.errors.keys() & self.recordings)
        sentences = {
            f"{counted(total, 'frame')} from {counted(len(self.frames), 'recording')}.": total,
            "No frame has been checked yet, so there is nothing to export.": not total + left_out,
            f"{counted(left_out, 'out-of-body frame')} left out.": left_out,
            f"{counted(failed, 'recording')} could not be checked for lettering.": failed,
            f"{counted(unticked, 'layout')} still to look through and tick.": unticked
            and not failed,
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    @property
    def recordings(self) -> list[str]:
        """Those that need the check."""
        return [uuid for layout in self.layouts for uuid in layout]

    def row(self, uuid: str) -> RecordingRow:
        row = self.project.recording(uuid)
        assert row is not None
        return row

    def layout_of(self, uuid: str) -> Layout:
        return next(layout for layout in self.layouts if uuid in layout)

    # Areas

    def add_area(self, uuid: str, area: Box) -> Change:
        row = self.row(uuid)
        return set_blanked_areas({row: ([*row.hidden, area], row.kept)})

    def remove_area(self, uuid: str, area: Box) -> Change:
        """A marked area is deleted. A found one is remembered, so that it is not blanked again."""
        row = self.row(uuid)
        if area not in row.hidden:
            return set_blanked_areas({row: (row.hidden, [*row.kept, area])})
        self._unmarked[uuid].add(area)
        return set_blanked_areas({row: ([one for one in row.hidden if one != area], row.kept)})

    def restore_found_areas(self, uuid: str) -> Change:
        row = self.row(uuid)
        return set_blanked_areas({row: (row.hidden, [])})

    def apply_to_layout(self, uuid: str) -> Change:
        """Make this recording's additions and removals in the others. They keep their own marks."""
        source = self.row(uuid)
        unmarked = self._unmarked[uuid] - set(source.hidden)
        areas = {}
        for row in (source, *map(self.row, self.layout_of(uuid))):
            hidden = dict.fromkeys([*row.hidden, *source.hidden])
            areas[row] = [area for area in hidden if area not in unmarked], source.kept
        return set_blanked_areas(areas)

    # Ticks

    def can_tick(self, layout: Layout) -> bool:
        """All its recordings must have been searched, and a frame of one must have been shown."""
        whole = self.searched.issuperset(layout) and self.errors.keys().isdisjoint(layout)
        return whole and not self.seen.isdisjoint(layout)

    def tick(self, layout: Layout, ticked: bool) -> None:
        for uuid in layout:
            self._ticks.pop(uuid, None)
            if ticked and self.can_tick(layout):
                self._ticks[uuid] = _Tick(self.row(uuid), self.frames[uuid])

    def is_ticked(self, layout: Layout) -> bool:
        return self.can_tick(layout) and all(map(self._tick_holds, layout))

    @property
    def may_export(self) -> bool:
        return bool(self.frames) and all(map(self.is_ticked, self.layouts))

    def _tick_holds(self, uuid: str) -> bool:
        """A tick lapses once the export would show anything that it did not show then."""
        if (tick := self._ticks.get(uuid)) is None:
            return False
        now, then = self.row(uuid), tick.row
        blanks_as_much = set(now.hidden) >= set(then.hidden) and set(now.kept) <= set(then.kept)
        return blanks_as_much and bool(np.isin(self.frames[uuid], tick.frames).all())


def _same_layout(one: RecordingRow, other: RecordingRow) -> bool:
    if (one.width, one.height) != (other.width, other.height):
        return False
    if one.field is None or other.field is None:
        return one.field is other.field
    return bool(np.abs(np.subtract(one.field, other.field)).max() <= _SAME_FIELD_SHARE * one.width)

"""Analysing a whole project: the coarse pass over every recording first, then every frame."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polypengine.errors import UserError, describe
from polypengine.inference.summary import EXACT
from polypengine.progress import ignore_progress
from polypstudio.predictions.analysed import AnalysedRecording, open_analysed
from polypstudio.predictions.model_choice import ModelChoice
from polypstudio.project.links import Link, locate
from polypstudio.project.opening import open_indexed


class AnalysisQueue:
    """It keeps no state of its own on disk: what is in the cache is what has been done."""

    def __init__(
        self, links: Sequence[Link], model: ModelChoice, on_notice: Callable[[str], None]
    ) -> None:
        self._links, self._model, self._on_notice = list(links), model, on_notice
        self._left = {link.row.uuid: link.row.frame_count for link in links}
        self._current: tuple[str, AnalysedRecording] | None = None
        self.stage = "starting"
        self.finished = False

    @property
    def frames_left(self) -> int:
        """An upper bound, until each recording's cache has been seen."""
        if current := self._current:
            self._left[current[0]] = int(np.count_nonzero(current[1].cache.quality != EXACT))
        return sum(self._left.values())

    def turns(self) -> Iterator[tuple[AnalysedRecording, bool]]:
        """Each recording, one open at a time, and whether this is its coarse pass."""
        for coarse in (True, False):
            for number, link in enumerate(links := list(self._links), 1):
                row = link.row
                self.stage = (
                    f"{'first look' if coarse else 'every frame'}, {number} of {len(links)}"
                )
                if not self.frames_left or not self._left[row.uuid]:
                    continue
                try:
                    with open_indexed(
                        locate(link), ignore_progress, stills=bool(row.stills)
                    ) as recording:
                        analysed = open_analysed(recording, row.fingerprint, row.field, self._model)
                except (UserError, OSError) as error:
                    self._on_notice(f"Not analysed: {describe(error)}")
                    self._left[row.uuid] = 0
                    continue
                self._current = row.uuid, analysed
                yield analysed, coarse
        self._current, self.finished = None, True

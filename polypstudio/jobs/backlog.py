"""Analysing a whole project: the coarse pass over every recording first, then every frame."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polypengine.errors import UserError, describe
from polypengine.inference.survey import EXACT
from polypengine.progress import ignore_progress
from polypstudio.jobs.model import ModelChoice
from polypstudio.jobs.subject import Subject, open_subject
from polypstudio.project.intake import open_indexed
from polypstudio.project.links import Link, locate


class Backlog:
    """It keeps no state of its own on disk: what is in the cache is what has been done."""

    def __init__(
        self, links: Sequence[Link], model: ModelChoice, on_notice: Callable[[str], None]
    ) -> None:
        self._links, self._model, self._on_notice = list(links), model, on_notice
        self._left = {link.row.uuid: link.row.frame_count for link in links}
        self._current: tuple[str, Subject] | None = None
        self.stage = "starting"
        self.finished = False

    @property
    def frames_left(self) -> int:
        """An upper bound, until each recording's cache has been seen."""
        if current := self._current:
            self._left[current[0]] = int(np.count_nonzero(current[1].cache.quality != EXACT))
        return sum(self._left.values())

    def turns(self) -> Iterator[tuple[Subject, bool]]:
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
                        subject = open_subject(recording, row.fingerprint, row.field, self._model)
                except (UserError, OSError) as error:
                    self._on_notice(f"Not analysed: {describe(error)}")
                    self._left[row.uuid] = 0
                    continue
                self._current = row.uuid, subject
                yield subject, coarse
        self._current, self.finished = None, True

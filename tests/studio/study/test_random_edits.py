"""Random joins, separations, edits across files and decisions, on a study with two readings."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest

from polypengine.errors import UserError
from polypstudio.editing import lesions, marks, procedures, recordings
from polypstudio.editing.draft import Draft
from polypstudio.editing.history import History
from polypstudio.project.procedures import all_procedures
from polypstudio.project.rows import FrameRow, Lesion, Mark, MaskRow, State
from polypstudio.study.readings.agreement import measure_agreement
from polypstudio.study.readings.decisions import decide
from polypstudio.study.readings.disagreements import Choice, Disagreements
from polypstudio.study.readings.pairs import stored_pairs
from tests.support.projects import dump, patch
from tests.support.studies import FILES, LEFT, RIGHT, context_of, keep_second_reading, set_cells

STEPS = 40


class Edits:
    """Each method returns a random change, or raises `UserError` if it cannot be made."""

    def __init__(self, project, seed):
        self.project, self.rng = project, random.Random(seed)
        self._contexts = {name: context_of(project, name) for name in FILES}

    def pick(self, items):
        if not items:
            raise UserError("there is nothing to act on")
        return self.rng.choice(items)

    def context(self, row=None):
        row = row or self.pick(self.project.recordings())
        return replace(self._contexts[row.name], row=row)

    def lesion(self, context):
        return self.pick(self.project.lesions(context.row.uuid))

    def index(self):
        return self.pick([0, 1, 5, 9, 20])

    def join(self):
        first = self.pick(everyone := all_procedures(self.project))
        second = self.pick([one for one in everyone if one != first])
        return procedures.join(self.project, [(first.name, [first, second])])

    def separate(self):
        return procedures.separate(self.project, self.pick(all_procedures(self.project)))

    def merge(self):
        context = self.context()
        return lesions.merge(self.project, self.lesion(context), self.lesion(context))

    def split(self):
        context = self.context()
        return lesions.split(self.project, self.lesion(context), self.index(), context.row.uuid)

    def paint(self):
        context = self.context()
        draft = Draft(replace(context, selected=self.lesion(context).uuid), self.index(), None)
        draft.add(patch(self.pick([LEFT, RIGHT])))
        return draft.change("brush")

    def sight(self):
        return marks.sight(self.context(), self.index(), is_first=True)[1]

    def delete(self):
        return lesions.delete(self.project, self.lesion(self.context()))

    def remove(self):
        return recordings.remove(self.project, self.pick(self.project.recordings()[1:]))

    def decide(self):
        one = self.pick(Disagreements(self.project).open())
        choice = self.pick([choice for choice in one.choices if choice != Choice.OWN])
        return decide(self.context(self.project.recording(one.place[0])), one, choice)


def outlined_pixels(project):
    return sum(mask.area for mask in project.every(MaskRow))


def assert_consistent(project):
    for row in (*project.every(MaskRow), *project.every(Mark)):
        assert row.lesion in (None, *(one.uuid for one in project.lesions(row.recording)))
    for frame in project.every(FrameRow):
        has_mask = frame.state not in (State.NO_POLYP, State.UNUSABLE)
        assert has_mask == bool(project.mask_rows(frame.recording, frame.frame))
    procedure = {row.uuid: row.procedure for row in project.recordings()}
    numbers = [(procedure[one.recording], one.number) for one in project.every(Lesion)]
    assert len(numbers) == len({*numbers})


@pytest.mark.parametrize("seed", range(4))
def test_lesions_stay_in_their_procedure_and_every_step_can_be_undone(study, seed):
    study.query("PRAGMA synchronous = OFF")
    for one in all_procedures(study):
        set_cells(study, one.name, patient="")
    keep_second_reading(study)
    edits, history, earlier = Edits(study, seed), History(study), []
    lossless = [edits.join, edits.separate, edits.merge, edits.split, edits.sight]
    kinds = [*lossless, edits.paint, edits.decide] * 4 + [edits.delete, edits.remove]
    for kind in edits.rng.choices(kinds, k=STEPS):
        change, before, pixels = None, dump(study), outlined_pixels(study)
        with suppress(UserError):
            change = kind()
        if change and history.do(change, "tester"):
            earlier.append(before)
            assert_consistent(study)
            assert kind not in lossless or outlined_pixels(study) == pixels
    assert len(earlier) > STEPS / 4 and measure_agreement(study, stored_pairs(study)).procedures
    while history.undo("tester"):
        assert dump(study) == earlier.pop()

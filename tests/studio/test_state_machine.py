"""Random edits, undo, redo and reopening, against a plain model: a dict of label images."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest

from polypengine.errors import UserError
from polypstudio.editing import lesions, review
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.editing.history import History
from polypstudio.project.overview import STATES, Overview
from polypstudio.project.rows import State
from polypstudio.project.store import Project
from tests.support.clips import disc, write_video
from tests.support.projects import add_recording, masks_by_number, patch

FRAMES, SIZE = 6, (32, 24)


class Machine:
    """``frames`` maps an index to (state, image of lesion numbers); ``notes`` a number to text."""

    def __init__(self, context, rng):
        self.context, self.rng = context, rng
        self.frames, self.notes = {}, {}
        self.start()

    def start(self):
        self.project = self.context.project
        self.project.query("PRAGMA synchronous = OFF")
        self.history, self.overview = History(self.project), Overview(self.project)
        self.overview.follow(self.context.row.uuid, FRAMES)
        self.past, self.future = [], []

    def step(self):
        edits = [self.brush] * 4 + [self.erase, self.verdict, self.revert, self.note, self.split]
        edits += [self.add, self.add, self.merge, self.reassign, self.delete]
        action = self.rng.choice(
            [*edits, self.undo, self.undo, self.undo, self.redo, self.redo, self.reopen]
        )
        before = self.summary(), copy.deepcopy((self.frames, self.notes))
        if action not in edits:
            action(before[1])
            return
        change = (action if len(self.notes) >= 2 else self.add)()
        assert bool(change and change.row_changes) == (self.summary() != before[0])
        if change and self.history.do(change, "Ann"):
            self.overview.update(change)
            self.past.append(before[1])
            self.future.clear()

    def summary(self):
        return {i: (state, image.tobytes()) for i, (state, image) in self.frames.items()}, dict(
            self.notes
        )

    def pick(self, count=1):
        return self.rng.sample(self.project.lesions(self.context.row.uuid), count)

    def stretch(self):
        first = self.rng.randrange(FRAMES)
        return range(first, self.rng.randint(first + 1, FRAMES))

    def blob(self):
        return disc(self.rng.randrange(32), self.rng.randrange(24), self.rng.randint(1, 16), SIZE)

    def brush(self, erase=False):
        (lesion,), index, blob = self.pick(), self.rng.randrange(FRAMES), self.blob()
        draft = Draft(replace(self.context, selected=lesion.uuid), index, None)
        (draft.cut if erase else draft.add)(patch(blob))
        old = self.frames.get(index, (None, np.zeros(blob.shape, int)))[1]
        new = np.where(
            blob & (old == (lesion.number if erase else 0)), 0 if erase else lesion.number, old
        )
        if (new != old).any():
            self.frames[index] = "corrected" if new.any() else "no_polyp", new
        return draft.change("brush")

    def erase(self):
        return self.brush(erase=True)

    def verdict(self):
        frames, state = self.stretch(), self.rng.choice(["no_polyp", "unusable", "approved"])
        if state != "approved":
            self.frames |= {index: (state, np.zeros(SIZE[::-1], int)) for index in frames}
            return review.mark(self.context, frames, State(state))
        (lesion,), blob, index = self.pick(), self.blob(), frames[0]
        change = review.approve(
            replace(self.context, selected=lesion.uuid), frames[:1], lambda _: Proposal(blob, "m")
        )
        if index not in self.frames:
            # The lesion that the blob overlaps most in the closest frame with masks takes it.
            marked = [
                (abs(self.context.recording.times[i] - self.context.recording.times[index]), i)
                for i, (_, image) in self.frames.items()
                if image.any()
            ]
            overlap = (
                np.bincount(self.frames[min(marked)[1]][1][blob], minlength=2)[1:]
                if marked
                else np.zeros(1)
            )
            if overlap.any() and (overlap == overlap.max()).sum() > 1:
                return None  # a tie, which either may win
            self.frames[index] = (
                "approved",
                blob * (overlap.argmax() + 1 if overlap.any() else lesion.number),
            )
        return change

    def revert(self):
        frames = self.stretch()
        self.frames = {index: value for index, value in self.frames.items() if index not in frames}
        return review.revert(self.context, frames)

    def add(self):
        self.notes[max(self.notes, default=0) + 1] = ""
        return lesions.add(self.project, self.context.row.uuid)[1]

    def note(self):
        (lesion,) = self.pick()
        self.notes[lesion.number] = self.rng.choice(["", "=1", "<b>病"])
        return lesions.edit(self.project, lesion, "note", self.notes[lesion.number])

    def relabel(self, old, new, frames=range(FRAMES)):
        found = [i for i in frames if i in self.frames and (self.frames[i][1] == old).any()]
        for index in found:
            self.frames[index][1][self.frames[index][1] == old] = new
        return found

    def split(self):
        (lesion,), index = self.pick(), self.rng.randrange(FRAMES)
        seen = self.relabel(lesion.number, lesion.number)
        if not (seen and seen[0] < index <= seen[-1]):
            with pytest.raises(UserError):
                lesions.split(self.project, lesion, index)
            return None
        self.add()
        self.relabel(lesion.number, max(self.notes), range(index, FRAMES))
        return lesions.split(self.project, lesion, index)

    def merge(self):
        lesion, target = self.pick(2)
        self.relabel(lesion.number, target.number)
        self.notes[target.number] = "\n".join(
            filter(None, [self.notes[target.number], self.notes.pop(lesion.number)])
        )
        return lesions.merge(self.project, lesion, target)

    def reassign(self):
        (lesion, target), frames = self.pick(2), self.stretch()
        moved = self.relabel(lesion.number, target.number, frames)
        return lesions.reassign(self.project, lesion, target, frames) if moved else None

    def delete(self):
        (lesion,) = self.pick()
        del self.notes[lesion.number]
        for index in self.relabel(lesion.number, 0):
            if not self.frames[index][1].any():
                del self.frames[index]
        return lesions.delete(self.project, lesion)

    def travel(self, change, source, sink, now):
        assert bool(change) == bool(source)
        if change:
            self.overview.update(change)
            sink.append(now)
            self.frames, self.notes = source.pop()

    def undo(self, now):
        self.travel(self.history.undo("Ann"), self.past, self.future, now)

    def redo(self, now):
        self.travel(self.history.redo("Ann"), self.future, self.past, now)

    def reopen(self, _):
        self.project.close()
        self.context = replace(self.context, project=Project.open(self.project.path))
        self.start()

    def check(self):
        recording, stored = self.context.row.uuid, {}
        for index in range(FRAMES):
            if frame := self.project.frame(recording, index):
                masks = masks_by_number(self.project, recording, index)
                image = sum(
                    (number * mask for number, mask in masks.items()), np.zeros(SIZE[::-1], int)
                )
                stored[index] = frame.state.value, image.tobytes()
        everyone = self.project.lesions(recording)
        assert (stored, {lesion.number: lesion.note for lesion in everyone}) == self.summary()
        assert [STATES[code] for code in self.overview.states] == [
            stored.get(i, ["unreviewed"])[0] for i in range(FRAMES)
        ]
        assert self.overview.decided[recording] == len(stored)
        for lesion in everyone:
            assert sorted(self.overview.lesion_frames[lesion.uuid]) == self.relabel(
                lesion.number, lesion.number
            )


@pytest.mark.parametrize("seed", range(8))
def test_the_project_agrees_with_a_plain_model(tmp_path, seed):
    context = add_recording(
        Project.create(tmp_path / "a.polyp"), write_video(tmp_path / "a.mp4", FRAMES, size=SIZE)
    )
    machine = Machine(context, random.Random(seed))
    for _ in range(300):
        machine.step()
        machine.check()
    machine.project.close()

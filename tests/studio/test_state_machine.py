"""Random edits, undo, redo and reopening, against a plain model: a dict of label images."""

import copy
import shutil
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from polypengine.errors import UserError
from polypengine.masks.packing import pack
from polypengine.review.findings import Finding
from polypengine.review.sheet import Outline
from polypstudio.editing import lesions, marks, review
from polypstudio.editing.draft import Draft, Proposal
from polypstudio.editing.history import History
from polypstudio.editing.propagation import store_outlines
from polypstudio.editing.sheet import ShownMasks, label_page
from polypstudio.project.overview import Overview
from polypstudio.project.rows import ACCEPTED, REJECTED, SIGHTED, Origin, State
from polypstudio.project.store import Project
from tests.support.clips import disc, write_video
from tests.support.projects import add_recording, dump, masks_by_number, new_lesion, patch

FRAMES, SIZE = 6, (32, 24)
EMPTY = np.zeros(SIZE[::-1], int)

indices = st.integers(0, FRAMES - 1)
stretches = st.tuples(indices, indices).map(lambda ends: range(min(ends), max(ends) + 1))
places = st.tuples(st.integers(0, 31), st.integers(0, 23), st.integers(1, 16))
picks = st.integers(0, 9)
has_lesions = precondition(lambda machine: len(machine.notes) >= 2)


class Machine(RuleBasedStateMachine):
    """``frames`` maps an index to (state, image of lesion numbers); ``notes`` a number to text.

    ``said`` holds every (frame, state) that the simulated person has seen and asked for.
    """

    def __init__(self, context, path):
        super().__init__()
        self.context = replace(
            context, project=Project.open(Path(shutil.copy(context.project.path, path)))
        )
        self.frames, self.notes, self.said = {}, {1: "", 2: ""}, set()
        self.start()

    def start(self):
        self.project, self.recording = self.context.project, self.context.row.uuid
        self.project.query("PRAGMA synchronous = OFF")
        self.history = History(self.project)
        self.overview = Overview(self.project, self.context.row, self.context.reader)
        self.past, self.future = [], []
        self.saved = self.state()

    def teardown(self):
        self.project.close()

    def state(self):
        return copy.deepcopy((self.frames, self.notes)), dump(self.project)

    def do(self, change):
        if self.history.do(change, "Ann"):
            self.overview.update(change)
            self.past.append(self.saved)
            self.future.clear()
            self.saved = self.state()
            assert self.saved[1] != self.past[-1][1], "an undo step must change something"

    def lesion(self, pick, but=None):
        everyone = [one for one in self.project.lesions(self.recording) if one != but]
        return everyone[pick % len(everyone)]

    def covered(self, *kinds):
        found = self.project.marks(self.recording, *kinds)
        return {index for mark in found for index in range(mark.first, mark.last + 1)}

    def relabel(self, old, new, frames=range(FRAMES)):
        found = [i for i in frames if i in self.frames and (self.frames[i][1] == old).any()]
        for index in found:
            self.frames[index][1][self.frames[index][1] == old] = new
        return found

    # Frames

    @has_lesions
    @rule(pick=picks, index=indices, place=places, erase=st.booleans())
    def brush(self, pick, index, place, erase):
        lesion, blob = self.lesion(pick), disc(*place, SIZE)
        draft = Draft(replace(self.context, selected=lesion.uuid), index, None)
        (draft.cut if erase else draft.add)(patch(blob))
        old = self.frames.get(index, (None, EMPTY))[1]
        source, target = (lesion.number, 0) if erase else (0, lesion.number)
        new = np.where(blob & (old == source), target, old)
        if (new != old).any():
            self.frames[index] = "corrected" if new.any() else "no_polyp", new
            self.said.add((index, self.frames[index][0]))
        self.do(draft.change("brush"))

    @rule(frames=stretches, state=st.sampled_from(["no_polyp", "unusable"]), keep=st.sets(indices))
    def mark(self, frames, state, keep):
        spared = self.covered(SIGHTED) if state == "no_polyp" and len(frames) > 1 else set()
        for index in set(frames) - spared - keep:
            self.frames[index] = state, EMPTY.copy()
            self.said.add((index, state))
        kept = np.isin(range(FRAMES), [*keep])
        self.do(review.mark(self.context, frames, State(state), keep=kept))

    @has_lesions
    @rule(pick=picks, index=indices, place=places, missed=st.booleans())
    def approve(self, pick, index, place, missed):
        """The model shows the blob, unless it has ``missed`` it."""
        context, blob = replace(self.context, selected=self.lesion(pick).uuid), disc(*place, SIZE)
        hidden = self.covered(REJECTED) - self.covered(ACCEPTED, SIGHTED)
        change = review.approve(context, index, Proposal(blob & (not missed), "m"))
        if index in self.frames:
            self.approve_stored(index)
        elif not missed and index not in hidden:
            self.approve_proposed(change, index, blob)
        self.do(change)

    def approve_stored(self, index):
        if self.frames[index][0] == "propagated":
            self.frames[index] = "approved", self.frames[index][1]
            self.said.add((index, "approved"))

    def approve_proposed(self, change, index, blob):
        owners = {r.frame: r.lesion for _, r in change.row_changes if hasattr(r, "bits")}
        self.frames[index] = "approved", blob * self.project.lesion(owners[index]).number
        self.said.add((index, "approved"))

    @rule(index=indices)
    def confirm_empty(self, index):
        if index not in self.covered(ACCEPTED, SIGHTED) | self.frames.keys():
            self.frames[index] = "no_polyp", EMPTY.copy()
            self.said.add((index, "no_polyp"))
        self.do(review.confirm_empty(self.context, index, "m"))

    @has_lesions
    @rule(
        pick=picks,
        shown=st.sets(indices),
        struck=st.sets(indices),
        place=places,
        missed=st.sets(indices),
    )
    def approve_page(self, pick, shown, struck, place, missed):
        context, blob = replace(self.context, selected=self.lesion(pick).uuid), disc(*place, SIZE)
        page = {}
        for index in shown:
            frame = self.project.frame(self.recording, index)
            stored = tuple(self.project.mask_rows(self.recording, index))
            page[index] = ShownMasks(
                frame, stored, None if frame or index in missed else pack(blob)
            )
        change = label_page(context, page, dict.fromkeys(struck, State.NO_POLYP), None, "m")
        for index in shown:
            if index in struck and self.frames.get(index, ["propagated"])[0] == "propagated":
                self.frames[index] = "no_polyp", EMPTY.copy()
                self.said.add((index, "no_polyp"))
            elif index in self.frames:
                self.approve_stored(index)
            elif index not in missed:
                self.approve_proposed(change, index, blob)
        self.do(change)

    @has_lesions
    @precondition(lambda machine: machine.history.last_step and not machine.future)
    @rule(pick=picks, frames=stretches, place=places, missed=st.sets(indices))
    def outline(self, pick, frames, place, missed):
        """Unchecked masks arrive, and join the last step."""
        lesion, blob = self.lesion(pick), disc(*place, SIZE)
        for index in frames:
            state, old = self.frames.get(index, ("propagated", EMPTY))
            if state == "propagated":
                new = np.where(old == lesion.number, 0, old)
                new = np.where(blob & (new == 0) & (index not in missed), lesion.number, new)
                self.frames[index] = state, new
                if not new.any():
                    del self.frames[index]
        outlines = [Outline(i, None if i in missed else pack(blob), 0, None) for i in frames]
        change = store_outlines(self.context, lesion.uuid, outlines, "m")
        if applied := self.history.extend(self.history.last_step, change, "Ann"):
            self.overview.update(applied)
            self.saved = self.state()

    @rule(frames=stretches)
    def revert(self, frames):
        self.frames = {index: value for index, value in self.frames.items() if index not in frames}
        self.do(review.revert(self.context, frames))

    # Marks, which never give a frame a label

    def add_passage(self, change):
        before = self.covered(ACCEPTED, SIGHTED)
        earlier = self.project.marks(self.recording)
        for _, mark in change.row_changes:
            if getattr(mark, "kind", None) in (ACCEPTED, SIGHTED):
                own = [range(m.first, m.last + 1) for m in earlier if m.lesion == mark.lesion]
                for frame in self.project.frames(self.recording, range(mark.first, mark.last + 1)):
                    if any(frame.frame in passage for passage in own):
                        continue
                    sampled = frame.origin == Origin.APPROVED_ON_SHEET and frame.frame not in before
                    if frame.state == State.NO_POLYP and (
                        sampled or frame.origin == Origin.APPROVED_IN_BULK
                    ):
                        self.frames.pop(frame.frame, None)
            elif hasattr(mark, "colour"):
                self.notes[mark.number] = ""
        self.do(change)

    @has_lesions
    @rule(pick=picks, frames=stretches, accepted=st.booleans())
    def judge(self, pick, frames, accepted):
        found = [Finding(frames[0], frames[-1], frames[0], 1)]
        if accepted:
            self.add_passage(marks.accept(self.context, found, self.lesion(pick).uuid))
        else:
            self.do(marks.reject(self.context, found))

    @rule(index=indices, is_first=st.booleans())
    def sight(self, index, is_first):
        try:
            self.add_passage(marks.sight(self.context, index, is_first=is_first)[1])
        except UserError:
            assert not is_first

    @rule(frames=stretches)
    def clear_marks(self, frames):
        self.do(marks.clear(self.context, frames))

    # Lesions

    @rule()
    def add(self):
        self.notes[max(self.notes, default=0) + 1] = ""
        self.do(lesions.add(self.project, self.recording)[1])

    @has_lesions
    @rule(pick=picks, text=st.sampled_from(["", "=1", "<b>病"]))
    def note(self, pick, text):
        lesion = self.lesion(pick)
        self.notes[lesion.number] = text
        self.do(lesions.edit(self.project, lesion, "note", text))

    @has_lesions
    @rule(pick=picks, index=indices)
    def split(self, pick, index):
        lesion = self.lesion(pick)
        own = [mark for mark in self.project.marks(self.recording) if mark.lesion == lesion.uuid]
        seen = self.relabel(lesion.number, lesion.number)
        seen += [end for mark in own for end in (mark.first, mark.last)]
        if not (seen and min(seen) < index <= max(seen)):
            with pytest.raises(UserError):
                lesions.split(self.project, lesion, index)
            return
        self.notes[number := max(self.notes) + 1] = ""
        self.relabel(lesion.number, number, range(index, FRAMES))
        self.do(lesions.split(self.project, lesion, index))

    @has_lesions
    @rule(pick=picks, other=picks)
    def merge(self, pick, other):
        target = self.lesion(other, but=(lesion := self.lesion(pick)))
        self.relabel(lesion.number, target.number)
        notes = self.notes[target.number], self.notes.pop(lesion.number)
        self.notes[target.number] = "\n".join(filter(None, notes))
        self.do(lesions.merge(self.project, lesion, target))

    @has_lesions
    @rule(pick=picks, other=picks, frames=stretches)
    def reassign(self, pick, other, frames):
        target = self.lesion(other, but=(lesion := self.lesion(pick)))
        if self.relabel(lesion.number, target.number, frames):
            self.do(lesions.reassign(self.project, lesion, target, frames))

    @has_lesions
    @rule(pick=picks)
    def delete(self, pick):
        lesion = self.lesion(pick)
        del self.notes[lesion.number]
        for index in self.relabel(lesion.number, 0):
            if not self.frames[index][1].any():
                del self.frames[index]
        self.do(lesions.delete(self.project, lesion))

    # History

    def travel(self, change, source, sink):
        assert bool(change) == bool(source)
        if change:
            self.overview.update(change)
            sink.append(self.saved)
            self.saved = source.pop()
            self.frames, self.notes = copy.deepcopy(self.saved[0])
            assert dump(self.project) == self.saved[1]

    @rule(steps=st.integers(1, 3))
    def undo(self, steps):
        for _ in range(steps):
            self.travel(self.history.undo("Ann"), self.past, self.future)

    @rule()
    def redo(self):
        self.travel(self.history.redo("Ann"), self.future, self.past)

    @rule()
    def reopen(self):
        self.project.close()
        self.context = replace(self.context, project=Project.open(self.project.path))
        self.start()

    # What holds after every step

    @invariant()
    def the_project_agrees_with_the_plain_model(self):
        stored = {}
        for frame in self.project.frames(self.recording):
            masks = masks_by_number(self.project, self.recording, frame.frame)
            stored[frame.frame] = frame.state.value, sum((n * m for n, m in masks.items()), EMPTY)
        np.testing.assert_equal(stored, self.frames)
        assert {one.number: one.note for one in self.overview.lesions.values()} == self.notes

    @invariant()
    def the_overview_agrees_with_the_project(self):
        fresh = Overview(self.project, self.context.row, self.context.reader)
        assert np.array_equal(self.overview.policy.states, fresh.policy.states)
        assert (self.overview.lesions, self.overview.policy.marks) == (
            fresh.lesions,
            fresh.policy.marks,
        )
        for key, lesion in fresh.lesions.items():
            assert self.overview.frames_of(key) == {*self.relabel(lesion.number, lesion.number)}

    @invariant()
    def every_label_is_one_that_the_person_saw_and_meant(self):
        sighted, policy = self.covered(SIGHTED), self.overview.policy
        for frame in self.project.frames(self.recording):
            assert (frame.frame, frame.state) in self.said or frame.state == State.PROPAGATED
            has_mask = bool(self.project.mask_rows(self.recording, frame.frame))
            assert has_mask == (frame.state not in (State.NO_POLYP, State.UNUSABLE))
            if (frame.state, frame.origin) == (State.NO_POLYP, Origin.APPROVED_IN_BULK):
                assert frame.frame not in sighted
        labelled = {
            index
            for index, (state, _) in self.frames.items()
            if state not in ("unusable", "propagated")
        }
        assert set(np.flatnonzero(policy.exported())) == labelled
        assert not (policy.teaches_no_polyp & policy.in_passage & ~policy.checked).any()


def test_the_project_agrees_with_a_plain_model_and_keeps_the_rule_for_labels(tmp_path):
    with Project.create(tmp_path / "start.polyp") as project:
        context = add_recording(project, write_video(tmp_path / "a.mp4", FRAMES, size=SIZE))
        for _ in range(2):
            new_lesion(context)
    seeded = settings(
        max_examples=40,
        stateful_step_count=50,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(
        lambda: Machine(context, tmp_path / f"{uuid.uuid4().hex}.polyp"), settings=seeded
    )

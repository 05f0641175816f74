"""Moving ends, cutting, rejecting parts, and what findings look like, with no window."""

import itertools

import numpy as np
import pytest

from polypengine.masks.packing import pack
from polypstudio.project.rows import Change, Mark, Origin, State
from tests.support.clips import write_video
from tests.support.findings import analyse, has_read_appearances, listed
from tests.support.projects import RING, SPOT, dump


@pytest.fixture
def showing(script, tmp_path):
    """Opens a recording in which the model follows these things, each of them a finding."""

    def start(*things, frames=200):
        script.video = write_video(tmp_path / "a.mp4", frames)
        script.open(script.video)
        analyse(script.space, *things)
        script.do(script.space.reload)
        script.until(lambda: listed(script.space) == [("waiting", *one[1:]) for one in things], 20)
        script.until(lambda: has_read_appearances(script.space))
        return script

    return start


def settled(script):
    script.do(script.space.summary.fresh)
    return listed(script.space)


def judge(script, verdict, index):
    script.go(index)
    script.do(getattr(script.space.verdicts, verdict))
    script.do(script.playback.pause)
    script.outlined()


def cut(script, index):
    script.go(index)
    script.do(script.space.repairs.cut)


def drag(script, span, frame, *, is_first=False):
    repairs = script.space.repairs
    span = script.space.findings.listed()[span] if isinstance(span, int) else span
    repairs.grab(repairs.end(span, is_first=is_first))
    repairs.drag(frame)
    repairs.release()
    script.outlined()


def propagate(script, frames, mask=RING, lesion=0):
    context, row_changes = script.space.selection.context(), []
    key = [*script.space.current.overview.lesions][lesion]
    for index in frames:
        row = context.frame_row(index, State.PROPAGATED, Origin.PROPAGATED, "m")
        masks = context.mask_rows(index, {key: pack(mask)}, Origin.PROPAGATED)
        masks += script.project.mask_rows(context.row.uuid, index)
        row_changes += context.replace_frame(index, row, masks)
    script.do(script.space.do, Change("propagate", tuple(row_changes), context.row.uuid))


@pytest.fixture
def outlined(showing, outliner):
    """A lesion in frames 40 to 99, with unchecked masks in all but frame 90, which is corrected."""
    script = showing(("polyp", 40, 99))
    outliner.mask = RING
    judge(script, "accept", 50)
    script.draw(90, RING | SPOT)
    script.outlined()
    return script


def test_a_cut_and_a_moved_end_survive_reopening_and_stay_out_of_blind_mode(showing, start_script):
    script = showing(("polyp", 40, 99))
    cut(script, 70)
    drag(script, 0, 45, is_first=True)
    assert settled(script) == [("waiting", 45, 69), ("waiting", 70, 99)]
    script.quit()
    again = start_script()
    again.open(script.video)
    assert settled(again) == [("waiting", 45, 69), ("waiting", 70, 99)]
    again.do(again.space.set_blind, True)
    assert settled(again) == [] and not again.space.current.policy.marks


def test_each_part_of_a_cut_gets_its_own_verdict_and_the_earlier_one_comes_next(showing):
    script = showing(("polyp", 40, 99), ("other", 150, 180))
    cut(script, 44)
    script.do(script.space.verdicts.accept)
    script.do(script.space.findings.next_finding)
    assert [one.span[:2] for one in script.space.findings.chosen()] == [(40, 43)]
    script.do(script.space.verdicts.reject)
    assert settled(script) == [("rejected", 40, 43), ("accepted", 44, 99), ("waiting", 150, 180)]


def test_a_verdict_is_for_the_part_in_view_and_not_the_chosen_one_beside_it(showing):
    script = showing(("polyp", 40, 99))
    cut(script, 70)
    judge(script, "reject", 68)
    assert settled(script) == [("rejected", 40, 69), ("waiting", 70, 99)]


def test_what_is_trimmed_off_a_finding_is_listed_again(showing):
    script = showing(("polyp", 40, 160))
    drag(script, 0, 80)
    assert settled(script) == [("waiting", 40, 80), ("waiting", 106, 160)]


def test_a_shorter_passage_loses_its_unchecked_masks_in_one_undo_step(outlined):
    propagate(outlined, [*range(100, 105), 180])
    before = dump(outlined.project)
    drag(outlined, 0, 79)
    assert outlined.states() == {"propagated": [*range(40, 80), 180], "corrected": [90]}
    assert outlined.hints[-1].endswith("24 unchecked masks removed. 1 checked frame kept")
    outlined.do(outlined.space.undo)
    assert dump(outlined.project) == before


def test_the_keys_for_a_lesions_ends_remove_its_masks_too_and_no_other_lesions(outlined):
    outlined.do(outlined.space.lesions.add)
    propagate(outlined, [41], SPOT, lesion=1)
    outlined.space.selection.select(None)
    outlined.go(45)
    outlined.do(outlined.space.marks.sight, is_first=True)
    assert outlined.states()["propagated"][:2] == [41, 45]
    assert np.array_equal(outlined.mask(41), SPOT)


def test_rejecting_part_of_a_lesion_keeps_the_rest_and_every_checked_frame(outlined):
    outlined.select(85, 94)
    judge(outlined, "reject", 94)
    assert settled(outlined) == [("accepted", 40, 84), ("rejected", 85, 94), ("accepted", 95, 99)]
    assert outlined.states() == {"propagated": [*range(40, 85), *range(95, 100)], "corrected": [90]}
    assert (
        len(outlined.space.current.overview.lesions) == 1 and not outlined.space.selection.stretch
    )


def test_a_lesion_that_held_only_unchecked_masks_goes_with_its_finding(showing, outliner):
    outliner.mask = RING
    script = showing(("polyp", 40, 99))
    judge(script, "accept", 50)
    assert len(script.states()["propagated"]) == 60
    judge(script, "reject", 50)
    assert not script.states() and not script.space.current.overview.lesions


def test_a_stretch_elsewhere_does_not_divert_a_verdict_and_one_over_two_findings_is_refused(
    showing,
):
    script = showing(("polyp", 20, 50), ("other", 120, 160))
    script.select(30, 130)
    judge(script, "reject", 130)
    assert "several findings" in script.hints[-1] and not script.space.current.policy.marks
    script.select(25, 30)
    judge(script, "reject", 130)
    assert settled(script) == [("waiting", 20, 50), ("rejected", 120, 160)]


def test_a_lesion_with_no_mark_has_ends_and_parts_too(bars, outliner):
    outliner.mask = RING
    bars.draw(50, RING)
    propagate(bars, [*range(40, 50), *range(51, 70)])
    (passage,) = bars.space.findings.passages()
    drag(bars, passage, 59)
    bars.select(40, 44)
    judge(bars, "reject", 44)
    assert [(m.kind, m.first, m.last) for m in bars.space.current.policy.marks] == [
        ("rejected", 40, 44),
        ("sighted", 45, 59),
    ]
    assert bars.states() == {"propagated": [*range(45, 50), *range(51, 60)], "corrected": [50]}


def test_a_rejection_cannot_be_dragged_over_a_finding_but_a_lesion_can(showing):
    script = showing(("stool", 10, 30), ("polyp", 80, 100), ("polyp", 150, 190))
    judge(script, "reject", 20)
    drag(script, 0, 199)
    judge(script, "accept", 160)
    drag(script, 2, 90, is_first=True)
    assert settled(script) == [("rejected", 10, 79), ("waiting", 80, 89), ("accepted", 90, 190)]


def test_of_two_lesions_in_one_frame_a_verdict_is_for_one(showing):
    script = showing(("a", 20, 50), ("b", 120, 160))
    judge(script, "accept", 30)
    judge(script, "accept", 130)
    drag(script, 0, 170)
    script.do(script.space.findings.choose, script.space.findings.located()[1:])
    script.do(script.space.verdicts.reject)
    assert settled(script) == [("accepted", 20, 170), ("rejected", 120, 160)]


def test_a_change_of_appearance_splits_a_finding_and_no_verdict_swallows_the_next_part(showing):
    script = showing(("forceps", 20, 60), ("polyp", 61, 82), ("stool", 83, 120))
    judge(script, "reject", 30)
    assert settled(script) == [("rejected", 20, 60), ("waiting", 61, 82), ("waiting", 83, 120)]
    script.do(script.space.undo)
    assert not script.space.current.policy.marks


def test_a_cut_is_moved_or_taken_away_by_dragging_it(showing):
    script = showing(("forceps", 20, 60), ("polyp", 61, 120))
    drag(script, 0, 50)
    assert settled(script) == [("waiting", 20, 50), ("waiting", 51, 120)]
    drag(script, 1, 20, is_first=True)
    assert settled(script) == [("waiting", 20, 120)]


def test_another_view_is_suggested_and_one_command_says_yes(showing):
    script = showing(("a", 0, 30), ("b", 80, 110), ("a", 160, 190), ("c", 240, 270), frames=280)
    findings = script.space.findings
    judge(script, "accept", 10)
    judge(script, "accept", 90)
    script.do(findings.next_finding)
    assert script.hints[-1] == "Another view of Lesion 1? Shift+Y says yes"
    first, second = script.space.current.overview.lesions.values()
    assert [findings.suggested_lesion(one) for one in findings.listed()[2:]] == [first, None]
    script.space.selection.select(second.uuid)
    assert findings.suggested_lesion(findings.listed()[2]) is None, "the user's choice comes first"
    script.space.selection.select(None)
    judge(script, "accept_as_earlier", 170)
    assert findings.listed()[2].lesion == first.uuid


def test_look_alikes_stay_listed_and_only_those_shown_and_ticked_are_rejected(showing):
    names = ["stool"] * 3 + ["polyp"] + ["stool"] * 3
    script = showing(*((name, 60 * i, 60 * i + 17) for i, name in enumerate(names)), frames=400)
    look_alikes, opened = script.space.look_alikes, []
    look_alikes.opened.connect(lambda comparison: opened.append(comparison))
    judge(script, "reject", 5)
    assert script.hints[-1].startswith("5 more findings look like the rejected one")
    assert [kind for kind, *_ in settled(script)] == ["rejected"] + ["waiting"] * 6
    script.do(look_alikes.compare)
    assert [one.first for one in opened[0].findings] == [60, 120, 240, 300] and opened[0].more == 1
    assert [len(pictures) for pictures in opened[0].pictures.values()] == [3] * 5
    script.do(look_alikes.reject, opened[0], opened[0].findings[1:])
    assert [one.first for one in opened[1].findings] == [360], "the unticked one is not offered"
    waiting = [first for kind, first, _ in settled(script) if kind == "waiting"]
    assert waiting == [60, 180, 360]
    script.do(script.space.undo)
    assert [kind for kind, *_ in settled(script)].count("rejected") == 1


def test_the_parts_beside_a_rejected_one_come_next_and_are_not_grouped_with_it(showing):
    script = showing(("polyp", 20, 99), ("polyp", 150, 180))
    for index in (50, 60, 80):
        cut(script, index)
    judge(script, "reject", 70)
    assert [one.first for one in script.space.findings.chosen()] == [50]
    assert [one.first for one in script.space.look_alikes.group()[1]] == [20, 150]


def test_random_repairs_keep_waiting_findings_apart_and_checked_frames_whole_and_undo(outlined):
    rng, space, start = np.random.default_rng(1), outlined.space, dump(outlined.project)
    checked, steps = (outlined.frame(90), outlined.mask(90)), space.opened.history
    began = steps.last_step
    for _ in range(40):
        spans = space.findings.listed()
        span = spans[rng.integers(len(spans))]
        inside, action = int(rng.integers(span.first, span.last + 1)), rng.integers(5)
        if action < 2:
            drag(outlined, span, int(inside + rng.integers(-40, 40)), is_first=bool(action))
        elif action == 2:
            cut(outlined, inside)
        else:
            outlined.select(inside, inside + int(rng.integers(9)))
            judge(outlined, "reject" if action == 3 else "accept", inside)
            outlined.select(None, 0)
        settled(outlined)
        for one, later in itertools.combinations(space.findings.listed(), 2):
            # Two lesions may overlap, and either may then be rejected.
            assert one.last < later.first or {type(one), type(later)} == {Mark}, listed(space)
        policy = space.current.policy
        assert not (policy.in_states(State.PROPAGATED) & ~policy.in_passage).any()
        assert all(mark.first <= mark.best <= mark.last for mark in policy.marks)
        assert outlined.frame(90) == checked[0] and np.array_equal(outlined.mask(90), checked[1])
    while steps.last_step not in (began, None):
        outlined.do(space.undo)
    assert dump(outlined.project) == start

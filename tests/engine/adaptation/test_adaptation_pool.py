"""Which frames an adaptation takes, how it labels them, and which it holds out."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from polypengine.adaptation import pseudo_labels, sampling
from polypengine.adaptation.gather import gather
from polypengine.adaptation.plan import ON_CPU
from polypengine.adaptation.pool import Example, hold_out
from polypengine.adaptation.pseudo_labels import RunSource, run_labels
from polypengine.adaptation.recordings import (
    CheckedFrame,
    TrainingRecording,
    recording_names,
    training_recording,
)
from polypengine.adaptation.suggestions import FrameToCheck, Sighting, candidates_for, choose
from polypengine.errors import UserError
from polypengine.evaluation.overlap import dice
from polypengine.media.opening import open_recording
from polypengine.progress import ignore_progress
from polypengine.shipped import DEMO, DEMO_POLYP_FRAME, MODEL, resource
from tests.support.clips import disc, numbered, write_demo, write_images


def test_sampling_reads_no_more_of_a_longer_recording_and_skips_poor_frames(tmp_path):
    rng, reads = np.random.default_rng(0), []

    def read(index):
        reads.append(index)
        picture = rng.integers(-40, 40, (64, 64, 3)) + np.array([170, 80, 60])
        return (picture * [1, 0.05, 1][index // 1000 % 3]).astype(np.uint8)[
            ..., :: -1 if index // 1000 % 3 == 2 else 1
        ]

    for frames in (30_000, 3_000_000):
        with open_recording(write_images(tmp_path, {"0.png": read(0)})) as recording:
            source = training_recording(recording, "long")
        recording.times, recording.read = np.arange(frames) / 25, read
        reads.clear()
        found = sampling.candidates([source], 40, 64, True, ignore_progress)
        runs = sampling.choose_runs(found, [False] * len(found), 40)
        assert len(reads) == 120 and sum(len(run.frames) for run in runs) == 40
        assert {run.frames[4] // 1000 % 3 for run in runs} == {0}, "neither dark nor out of body"


def test_a_short_recording_still_offers_as_many_frames_as_were_asked_for():
    with open_recording(resource(DEMO)) as demo:
        source = replace(training_recording(demo, "demo"), skip=np.arange(len(demo)) >= 32)
        far_apart, near = (candidates_for(n, [source], 64, ignore_progress) for n in (2, 10))
    assert len(far_apart) == 2 and len({one.frame for one in near}) == 20
    assert max(one.frame for one in near) < 32


def test_sampling_skips_a_damaged_image_but_stops_at_a_changed_one(tmp_path):
    write_images(tmp_path, {f"{index}.png": numbered(index) for index in range(3)})
    (tmp_path / "1.png").write_bytes(b"damaged")
    recording = training_recording(open_recording(tmp_path, stills=True), "stills")
    found = sampling.candidates([recording], 3, 64, False, ignore_progress)
    assert sorted(one.run.frames for one in found) == [(0,), (2,)]
    write_images(tmp_path, {"2.png": numbered(9, (80, 80))})
    with pytest.raises(UserError, match="the file has changed"):
        sampling.candidates([recording], 3, 64, False, ignore_progress)


@pytest.fixture(scope="module")
def demo_run(segmenter):
    """Four frames of the demo's polyp, and then one without it."""
    with open_recording(resource(DEMO)) as demo:
        box = demo.field_of_view()
        crops = [
            box.crop(demo.read(n)) for n in (*range(DEMO_POLYP_FRAME, DEMO_POLYP_FRAME + 4), 0)
        ]
    predicted = pseudo_labels.predictions(segmenter, crops, in_time=False)

    def run(places, changes=None):
        found = [
            replace(predicted[n], **(changes or {}).get(at, {})) for at, n in enumerate(places)
        ]
        return RunSource(segmenter, [crops[n] for n in places], found)

    return run


def test_the_lesions_memory_fills_a_frame_that_the_model_missed(demo_run):
    truth = demo_run([2]).predict(0).mask()
    label = run_labels(demo_run(range(4), {2: {"presence": -5}}), {})[2]
    assert label.basis == "pseudo" and dice(label.mask, truth) > 0.85


def test_a_checked_mask_teaches_where_the_model_sees_nothing(demo_run):
    truths = [one.mask() for one in demo_run(range(4)).predicted]
    blind = demo_run(range(4), {place: {"presence": -3} for place in range(4)})
    assert not any(one.mask.any() for one in run_labels(blind, {}))
    label = run_labels(blind, {1: truths[1]})[2]
    assert label.basis == "pseudo" and dice(label.mask, truths[2]) > 0.85


def test_a_detection_that_no_neighbour_shares_is_not_learnt_either_way(demo_run):
    assert run_labels(demo_run([4, 0, 4]), {})[1].basis == "unsure"


@pytest.mark.slow
def test_no_polyp_is_taught_only_far_from_detections_and_known_lesions(tmp_path, monkeypatch):
    # The teacher's extra passes are most of the cost, and do not bear on this rule.
    monkeypatch.setattr(pseudo_labels, "augmented", lambda _, analyses, crops: analyses)
    polyp = range(DEMO_POLYP_FRAME, DEMO_POLYP_FRAME + 20)
    video = write_demo(tmp_path / "case.mp4", [*polyp, *[*range(8), *range(8, 0, -1)] * 14])
    recording = training_recording(open_recording(video), "case")
    times, passages = recording.media.times, np.arange(len(recording.media)) >= 240
    plan = replace(ON_CPU.sized(88, None), without=("screening",))
    recordings = [replace(recording, passages=passages)]
    pool = gather(recordings, resource(MODEL), plan, torch.device("cpu"), ignore_progress).examples
    detected = max(times[one.frame] for one in pool if one.mask.any())
    taught = [times[e.frame] for e in pool if e.basis == "pseudo" and not e.mask.any()]
    assert taught and detected + 2 < min(taught) and max(taught) < times[240] - 2
    assert any(detected < times[one.frame] < detected + 2 for one in pool)
    assert all(one.in_lesion == (times[one.frame] >= times[240] - 2) for one in pool)


def test_frames_round_a_checked_mask_are_chosen_first_and_only_once(tmp_path):
    recording = training_recording(
        open_recording(write_images(tmp_path, {"0.png": numbered(0)})), ""
    )
    recording.media.times, recording.media.stills = np.arange(400) / 25, False
    recording = replace(
        recording, labels={100: CheckedFrame(lambda: MASK), 300: CheckedFrame(None)}
    )
    (first,) = sampling.runs_round_checked([recording], 48)
    assert first.frames == (96, 97, 98, 99, 101, 102, 103, 104)
    assert sampling.checked_within(first) == [100]
    runs = [sampling.Run(recording, tuple(range(at, at + 8))) for at in (0, 104, 200)]
    found = [sampling.Candidate(run, run.frames[0], None) for run in runs]
    chosen = sampling.choose_runs(found, [False, True, True], 16, [first])
    assert [run.frames[0] for run in chosen] == [96, 200]


MASK = disc(20, 20, 10, (40, 40))


def examples(count, basis="pseudo", source="a", mask=MASK):
    return [Example(None, mask, basis, source, source, frame, frame // 4) for frame in range(count)]


def sources(*patients):
    recording = SimpleNamespace(times=np.arange(100) / 25, stills=False)
    return [
        TrainingRecording(str(n), "", recording, None, patient=p) for n, p in enumerate(patients)
    ]


def test_frames_are_held_out_by_patient_then_recording_then_block():
    def judged(known):
        pool = [one for source in known for one in examples(50, source=source.key)]
        way = hold_out(pool, known)
        return way, {(one.recording_key, one.frame) for one in pool if one.role == "judge"}, pool

    way, held, _ = judged(sources(*"AABBCCDDEE"))
    assert way == "whole patients" and len(held) == 100 and len({int(s) // 2 for s, _ in held}) == 1
    assert judged(sources(*[""] * 5))[0] == "whole recordings"
    _, held, pool = judged(sources(""))
    assert held == {("0", frame) for frame in range(40, 50)}
    assert max(one.frame for one in pool if one.role == "learn") <= 35
    first, second = sources("", "")
    assert {s for s, _ in judged([replace(first, validation=True), second])[1]} == {"0"}


@pytest.mark.parametrize("patients", [[""], list("ABCDEFGHIJ")])
def test_of_twenty_checked_frames_six_are_kept_for_the_verdict(patients):
    known, each = sources(*patients), 20 // len(patients)
    checked = [one for source in known for one in examples(each, "checked", source.key)]
    hold_out(
        [*checked, *(one for source in known for one in examples(30, source=source.key))], known
    )
    assert sum(one.role == "judge" for one in checked) == 6


def test_suggestions_are_varied_from_several_patients_and_partly_polyp_free():
    known, kinds = sources(*"AAAABBCD", *[""] * 20), np.eye(10)
    sightings = [
        Sighting(FrameToCheck(recording, frame, frame < 10), frame < 10, kinds[frame % 10], need)
        for recording in known
        for frame in range(14)
        for need in [1.3 if recording.patient == "A" else 1]
    ]
    chosen = choose(sightings, 20)
    assert len(set(chosen)) == 20 and sum(not one.has_detection for one in chosen) == 5
    assert len({one.frame % 10 for one in chosen}) == 10
    assert len({one.recording.patient or one.recording.key for one in chosen}) >= 4
    assert len({one.recording for one in chosen}) <= 8


def test_folders_of_images_are_named_so_that_they_can_be_told_apart(tmp_path, monkeypatch):
    folders = "kvasir/images", "north/train/images", "south/train/Frames", "stills"
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "kvasir")
    paths = [Path("images"), *(tmp_path / name for name in (*folders[1:], "case.mp4"))]
    assert recording_names(paths) == ["kvasir", "north_train", "south_train", "stills", "case"]

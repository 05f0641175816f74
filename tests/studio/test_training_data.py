import uuid
from dataclasses import replace

import numpy as np

from polypengine.progress import ignore_progress
from polypstudio.project.rows import REJECTED, Change, Mark, RowChange
from polypstudio.project.training_data import project_sources
from tests.support.clips import write_video
from tests.support.projects import RING, SPOT, add_recording, apply, review_a_little


def test_a_project_teaches_what_people_checked_and_never_its_test_patients(context, tmp_path):
    review_a_little(context)
    apply(
        context,
        Change(
            "reject",
            (
                RowChange(
                    None, Mark(str(uuid.uuid4()), context.row.uuid, REJECTED, 3, 8, 4, None, "")
                ),
            ),
        ),
    )
    for frames, split in ((5, "test"), (6, "train")):
        add_recording(
            context.project,
            write_video(tmp_path / f"{frames}.mp4", frames),
            patient="T",
            split=split,
        )
    gone = add_recording(context.project, write_video(tmp_path / "gone.mp4", 7))
    gone.recording.path.unlink()
    notices = []
    (source,) = project_sources(context.project, notices.append, ignore_progress)
    assert len(notices) == 1 and "gone.mp4" in notices[0]
    kinds = {
        index: (label.load is not None, label.approved) for index, label in source.labels.items()
    }
    assert kinds == {
        2: (True, False),
        3: (True, True),
        **dict.fromkeys((4, 5, 7, 8), (False, False)),
    }
    assert np.array_equal(source.labels[2].load(), RING | SPOT) and source.skip.nonzero()[
        0
    ].tolist() == [6]
    apply(
        context,
        Change("split", (RowChange(context.row, replace(context.row, split="validation")),)),
    )
    assert project_sources(context.project, notices.append, ignore_progress)[0].validation


def test_one_patients_recordings_share_a_key_whatever_their_code(context, tmp_path):
    details = {
        "part-1": {"procedure": "uncoded"},
        "part-2": {"procedure": "uncoded", "place": 1},
        "first": {"patient": "P7", "split": "validation"},
        "follow-up": {"patient": "p7"},
    }
    for frames, (name, known) in enumerate(details.items(), 3):
        add_recording(context.project, write_video(tmp_path / f"{name}.mp4", frames), **known)
    found = {one.name: one for one in project_sources(context.project, print, ignore_progress)}
    alone, part_1, part_2, first, follow_up = (
        found[name].patient for name in (context.row.name, *details)
    )
    assert part_1 == part_2 and first == follow_up and len({alone, part_1, first}) == 3
    assert {name for name, one in found.items() if one.validation} == {"first", "follow-up"}

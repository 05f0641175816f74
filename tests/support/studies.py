"""A small study with two readers, built through the same commands as the window uses."""

import shutil

from polypstudio.editing import lesions, marks, procedures, review
from polypstudio.editing.context import EditContext
from polypstudio.editing.records import FieldEdit, set_protocol
from polypstudio.project.opening import open_project_recording
from polypstudio.project.procedures import all_procedures
from polypstudio.project.record import LESION, LIST, NUMBER, PROCEDURE, TEXT
from polypstudio.project.rows import CustomField, State
from polypstudio.project.store import Project
from polypstudio.study.grouping import propose_groups
from polypstudio.study.readings.copy import CopyOptions, make_reading_copy
from polypstudio.study.readings.decisions import decide
from polypstudio.study.readings.disagreements import Choice, DisagreementKind, Disagreements
from polypstudio.study.readings.pairs import keep_readings, live_pairs
from tests.support.clips import disc, write_video
from tests.support.projects import add_recording, apply, new_lesion, paint
from tests.support.shared import made_once

FILES = {"case01_001": 30, "case01_002": 25, "case02": 31, "case03": 32}
PATIENTS = {"case01": "P-Meier", "case02": "007", "case03": "P-Rossi"}
FIELDS = [
    CustomField(LESION, "Confidence", LIST, '["high", "low"]'),
    CustomField(LESION, "Remark", TEXT),
    CustomField(PROCEDURE, "Age", NUMBER),
    CustomField(PROCEDURE, "Endoscopist", LIST, '["Dr Kowalczyk"]', names=True),
]
LEFT, SHIFTED, RIGHT = disc(50, 48, 20), disc(60, 48, 20), disc(125, 40, 12)
SECRET = "Frau Quandt's polyp"


def context_of(project, name, reviewer="Anna First"):
    row = next(row for row in project.recordings() if row.name == name)
    return EditContext(project, row, open_project_recording(project, row).recording, reviewer)


def procedure(project, name):
    return next(one for one in all_procedures(project) if one.name == name)


def lesions_of(project, name):
    return project.lesions(procedure(project, name).recordings[0].uuid)


def set_cells(project, name, **values):
    cells = [(procedure(project, name).uuid, key, text) for key, text in values.items()]
    project.apply(procedures.edit(project, cells, "edit"), "tester")


def record(context, lesion, **values):
    for key, text in values.items():
        stored = context.project.lesion(lesion.uuid)
        apply(context, lesions.edit(context.project, stored, key, text))


def say(context, index, state=State.NO_POLYP):
    apply(context, review.mark(context, range(index, index + 1), state))


def copy_study(folder):
    """Returns the first reader's project. `second.polyp` is beside it."""
    return shutil.copytree(made_once("study", write_study), folder / "study") / "study.polyp"


def write_study(folder):
    """The readers differ on one outline, one frame, one Paris class and one lesion each."""
    with Project.create(folder / "study.polyp") as project:
        for name, count in FILES.items():
            add_recording(project, write_video(folder / f"{name}.mp4", count)).recording.close()
        project.apply(procedures.join(project, propose_groups(project)), "tester")
        project.apply(set_protocol(project, [FieldEdit(one) for one in FIELDS]), "tester")
        for name, patient in PATIENTS.items():
            set_cells(project, name, patient=patient)
        _read_first(project)
        make_reading_copy(project, folder / "second.polyp", CopyOptions(reader="Ben Second"))
    with Project.open(folder / "second.polyp") as second:
        _read_second(second)


def keep_second_reading(project):
    with Project.open(project.path.with_name("second.polyp"), read_only=True) as second:
        project.apply(keep_readings(project, live_pairs(project, second))[0], "tester")


def adjudicate_outline(project):
    """Takes the union in frame 29 of case01_001."""
    keep_second_reading(project)
    one = next(one for one in Disagreements(project).open() if one.kind == DisagreementKind.OUTLINE)
    context = context_of(project, "case01_001", "Cleo Third")
    apply(context, decide(context, one, Choice.UNION))


def _read_first(project):
    start, end, two, three = (context_of(project, name) for name in FILES)
    across = new_lesion(start)
    paint(start, 29, LEFT, across.uuid)
    paint(end, 0, LEFT, across.uuid)
    paint(end, 1, LEFT, across.uuid)
    record(start, across, paris="Is", size_mm="4", histology="TA", segment="sigmoid", jar="A")
    record(start, across, note=SECRET, custom_Confidence="high", custom_Remark=SECRET)
    apply(start, marks.set_landmark(start, "caecum", 5))
    apply(end, marks.set_landmark(end, "exit", 20))
    apply(end, marks.tag(end, "narrow_band", range(1)))
    for index in (2, 3):
        say(start, index)
    say(start, 4, State.UNUSABLE)
    for index, mask, jar in ((5, LEFT, "1"), (20, RIGHT, "2")):
        lesion = new_lesion(two)
        paint(two, index, mask, lesion.uuid)
        record(two, lesion, jar=jar)
    say(three, 1)
    set_cells(project, "case01", done="yes", boston="3+2+3", custom_Endoscopist="Dr Kowalczyk")
    set_cells(project, "case03", done="yes", custom_Age="61")


def _read_second(project):
    start, end, two, three = (context_of(project, name, "Ben Second") for name in FILES)
    across = new_lesion(start)
    paint(start, 29, SHIFTED, across.uuid)
    paint(end, 0, LEFT, across.uuid)
    say(end, 1)
    record(start, across, paris="iia", size_mm="5")
    for index in (2, 3, 4):
        say(start, index)
    paint(two, 5, LEFT, new_lesion(two).uuid)
    say(three, 1)
    paint(three, 9, RIGHT, new_lesion(three).uuid)

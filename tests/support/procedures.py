"""Studies whose procedures are made of several short files, with findings where a test wants."""

from polypstudio.editing import procedures
from polypstudio.project.procedures import all_procedures
from polypstudio.project.store import Project
from tests.support.clips import write_video
from tests.support.findings import seeing
from tests.support.projects import add_recording


def write_study(folder, **frame_counts):
    """Each keyword names a procedure, and lists its files' lengths. The files are a_1, a_2…"""
    with Project.create(folder / "study.polyp") as project:
        for name, counts in frame_counts.items():
            for number, count in enumerate(counts, 1):
                add_recording(project, write_video(folder / f"{name}_{number}.mp4", count))
            project.apply(joining(project, name), "")
    return project.path


def joining(project, name):
    parts = [one for one in all_procedures(project) if one.name.startswith(f"{name}_")]
    return procedures.join(project, [(name, parts)])


def analyse_procedure(space, *things):
    """Each thing is a name, and its first and last position in the open procedure."""
    names = {at: name for name, first, last in things for at in range(first, last + 1)}
    for file in space.procedure.readable:
        for at in range(file.start, file.stop):
            file.analysed.cache.put(at - file.start, seeing(names.get(at), at))
        file.analysed.cache.flush()


def located(space):
    """Each finding's verdict, or "waiting", with its first and last position."""
    return [(getattr(f.span, "kind", "waiting"), f.first, f.last) for f in space.findings.located()]

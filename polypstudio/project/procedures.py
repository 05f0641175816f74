"""A study's procedures: recordings in order, with one patient, one split and one clock."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from polypengine.names import natural_key
from polypstudio.formatting import counted, listed
from polypstudio.project.queries import ProjectReader
from polypstudio.project.rows import SPLITS, ProcedureRow, RecordingRow


@dataclass(frozen=True)
class Procedure:
    """One colonoscopy, which may have been recorded as several files."""

    recordings: tuple[RecordingRow, ...]
    """In the order in which they play."""
    stored: ProcedureRow | None

    @property
    def uuid(self) -> str:
        return self.recordings[0].procedure

    @property
    def row(self) -> ProcedureRow:
        return self.stored or ProcedureRow(self.uuid)

    @property
    def name(self) -> str:
        return self.row.name or self.recordings[0].name

    @property
    def patient(self) -> str:
        return self.recordings[0].patient

    @property
    def patient_key(self) -> str:
        """The same for all of one patient's procedures. One with no code is a patient by itself."""
        return self.patient.casefold() or f"\0{self.recordings[0].fingerprint}"

    @property
    def split(self) -> str:
        return self.recordings[0].split

    @property
    def frame_count(self) -> int:
        return sum(row.frame_count for row in self.recordings)


def all_procedures(project: ProjectReader) -> list[Procedure]:
    """In the order of their names."""
    files: defaultdict[str, list[RecordingRow]] = defaultdict(list)
    for row in sorted(project.recordings(), key=lambda row: row.place):
        files[row.procedure].append(row)
    stored = {row.uuid: row for row in project.every(ProcedureRow)}
    found = (Procedure(tuple(rows), stored.get(key)) for key, rows in files.items())
    return sorted(found, key=lambda one: natural_key(one.name))


def procedure_of(project: ProjectReader, row: RecordingRow) -> Procedure:
    """A recording that has not joined the project yet is a procedure by itself."""
    recordings = project.procedure_recordings(row.procedure) or [row]
    return Procedure(tuple(recordings), project.procedure_row(row.procedure))


def patients_in_two_splits(rows: Iterable[RecordingRow]) -> dict[str, list[str]]:
    """Each such patient's splits. Codes that differ only in letter case are one patient."""
    splits: defaultdict[str, set[str]] = defaultdict(set)
    spelling: dict[str, str] = {}
    for row in rows:
        if row.patient and row.split:
            splits[spelling.setdefault(row.patient.casefold(), row.patient)].add(row.split)
    return {
        patient: [split for split in SPLITS if split in found]
        for patient, found in splits.items()
        if len(found) > 1
    }


def split_warning(patients: Mapping[str, Sequence[str]]) -> str:
    """Empty if there are none."""
    if not patients:
        return ""
    names = listed([f"{code} ({' and '.join(splits)})" for code, splits in patients.items()])
    subject = "One patient is" if len(patients) == 1 else counted(len(patients), "patient") + " are"
    return f"{subject} in more than one split, which makes a model look better than it is: {names}."

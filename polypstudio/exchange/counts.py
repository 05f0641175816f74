"""What an export will hold, for each split. It is counted without reading any recording."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray

from polypstudio.exchange.options import YOLO_FORMATS, ExportOptions
from polypstudio.exchange.records import UNCLASSIFIED, class_of, ordered_classes, sharing_for
from polypstudio.formatting import counted
from polypstudio.project.policy import FramePolicy
from polypstudio.project.record import LESION
from polypstudio.project.rows import SPLITS, State
from polypstudio.project.store import Project

NO_SPLIT = "no split"


@dataclass(frozen=True)
class SplitCounts:
    """One split's counts. Those after ``frames`` add up to it."""

    patients: int
    """A recording with no patient code adds none."""
    recordings: int
    lesions: int
    frames: int
    checked_polyp: int
    checked_no_polyp: int
    propagated: int
    predicted: int
    rejected: int


_HEADINGS = {
    "patients": "Patients",
    "recordings": "Recordings",
    "lesions": "Lesions",
    "frames": "Frames",
    "checked_polyp": "Checked, polyp",
    "checked_no_polyp": "Checked, no polyp",
    "propagated": "Propagated",
    "predicted": "Predicted",
    "rejected": "Rejected findings",
}
_SHOWN_IF_ANY = ("propagated", "predicted", "rejected")


@dataclass(frozen=True)
class ExportCounts:
    """The counts that the dialog, the command and the data card show."""

    splits: dict[str, SplitCounts]
    """Only those that have frames."""
    classes: dict[str, dict[str, int]]
    """The lesions of each class in each split. A class's place here is its number."""

    def table(self) -> list[list[str]]:
        """The headings, and a row for each split."""
        rows = {split: asdict(counts) for split, counts in self.splits.items()}
        keys = [k for k in _HEADINGS if k not in _SHOWN_IF_ANY or any(r[k] for r in rows.values())]
        return [
            ["Split", *(_HEADINGS[key] for key in keys)],
            *([split, *(f"{row[key]:,}" for key in keys)] for split, row in rows.items()),
        ]

    def warnings(self, options: ExportOptions) -> list[str]:
        """What would surprise someone who trains on the export."""
        lines = []
        if options.format in YOLO_FORMATS and self.splits:
            if self.splits.keys().isdisjoint(("train", NO_SPLIT)):
                lines.append("The train split is empty, so there is nothing to train on.")
            elif "validation" not in self.splits:
                lines.append(
                    "The validation split (val) is empty, so data.yaml validates on the training "
                    "images, and those scores will be too high."
                )
            if NO_SPLIT in self.splits and len(self.splits) > 1:
                unassigned = counted(self.splits[NO_SPLIT].recordings, "recording")
                lines.append(f"The train folder also holds {unassigned} with no split.")
        if unclassified := sum(self.classes.get(UNCLASSIFIED, {}).values()):
            lines.append(
                f'The class "{UNCLASSIFIED}" holds {counted(unclassified, "lesion")} '
                f"with no {options.classes}."
            )
        return lines


def count_splits(
    project: Project, frames: Mapping[str, NDArray[np.int64]], options: ExportOptions
) -> ExportCounts:
    """``frames`` holds the exported frames by recording."""
    sums = defaultdict[str, Counter[str]](Counter)
    patients = defaultdict[str, set[str]](set)
    lesions = defaultdict[str, dict[str, str]](dict)  # the class of each lesion, by its UUID
    sharing = sharing_for(project, options.deidentify)
    for row in project.recordings():
        if (chosen := frames.get(row.uuid)) is None:
            continue
        split, policy = row.split or NO_SPLIT, FramePolicy.of(project, row)
        kinds = {
            "checked_polyp": policy.in_states(State.APPROVED, State.CORRECTED),
            "checked_no_polyp": policy.in_states(State.NO_POLYP),
            "propagated": policy.in_states(State.PROPAGATED),
            "predicted": policy.unreviewed & ~policy.rejected,
            "rejected": policy.unreviewed & policy.rejected,
        }
        sums[split].update({kind: int(of_kind[chosen].sum()) for kind, of_kind in kinds.items()})
        sums[split].update(recordings=1, frames=len(chosen))
        patients[split].update(filter(None, [row.patient.casefold()]))
        masked, taken = project.lesion_frames(row.uuid), set(chosen.tolist())
        for lesion in project.lesions(row.uuid):
            if not taken.isdisjoint(masked[lesion.uuid]):
                record = sharing.record(LESION, lesion)
                lesions[split][lesion.uuid] = class_of(record, options)
    splits = {
        split: SplitCounts(
            patients=len(patients[split]), lesions=len(lesions[split]), **sums[split]
        )
        for split in (*SPLITS, NO_SPLIT)
        if split in sums
    }
    classes = {split: Counter(lesions[split].values()) for split in splits}
    used = {name for names in classes.values() for name in names}
    if options.predicted:
        used.add(class_of({}, options))
    return ExportCounts(
        splits,
        {
            name: {split: classes[split][name] for split in splits}
            for name in ordered_classes(project, used, options)
        },
    )

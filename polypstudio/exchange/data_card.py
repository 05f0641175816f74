"""The data card: a page that says what an export holds and how its labels came about."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from polypengine.names import readable_name
from polypengine.shipped import MODEL, resource
from polypstudio import __version__
from polypstudio.exchange.blanking_summary import BlankedRecording
from polypstudio.exchange.counts import ExportCounts
from polypstudio.exchange.items import PREDICTED, REJECTED_FINDING, Item
from polypstudio.exchange.options import FORMATS, ExportOptions
from polypstudio.formatting import RESEARCH_NOTICE, counted
from polypstudio.predictions.models import KnownModel, known_models
from polypstudio.project.rows import Origin, State

CARD = "DATA_CARD.md"

_ORIGINS: dict[str, tuple[str, str]] = {
    Origin.DRAWN: ("drawn by a person", "one by one"),
    Origin.CORRECTED: ("proposed, then corrected by a person", "one by one"),
    Origin.APPROVED_SINGLY: ("proposed, then approved unchanged", "one by one"),
    Origin.APPROVED_ON_SHEET: ("proposed, then approved unchanged", "on a sheet of small pictures"),
    Origin.APPROVED_IN_BULK: ("proposed, then approved unchanged", "as a whole stretch"),
    Origin.ADJUDICATED: ("chosen or drawn by an adjudicator, after two readings", "one by one"),
    Origin.IMPORTED: ("imported from a file", "outside PolypStudio"),
    Origin.PROPAGATED: ("propagated from checked frames, or proposed", "no"),
    PREDICTED: ("predicted by the model", "no"),
    REJECTED_FINDING: ("a finding of the model that a person rejected", "not one by one"),
}
"""For each origin: how a mask was made, and how it was checked."""


class DataCard:
    """Tallies the frames as they are written. It holds no note and no person's name."""

    def __init__(self, options: ExportOptions, counts: ExportCounts) -> None:
        self._options, self._counts = options, counts
        self._origins: Counter[tuple[str, str, str]] = Counter()
        self._models: Counter[str] = Counter()
        self._reviewers: set[str] = set()
        self._blind = 0

    def add(self, item: Item) -> None:
        made, checked = _ORIGINS.get(item.origin, (item.origin.replace("_", " "), "yes"))
        if item.state == State.NO_POLYP and item.origin not in (
            Origin.IMPORTED,
            Origin.ADJUDICATED,
        ):
            made = "marked by a person"
        elif item.state == State.PROPAGATED:
            checked = "no"
        self._origins["polyp" if item.masks else "no polyp", made, checked] += 1
        self._models.update(filter(None, [item.model]))
        self._reviewers.update(filter(None, [item.reviewer]))
        self._blind += item.blind

    def text(self, blanked: Sequence[BlankedRecording], out_of_body: int, cut_masks: int) -> str:
        """The counts are of frames that were left out, and of those in which a mask was cut."""
        sections = {
            "Counts": self._count_section(),
            "How the labels were made and checked": self._label_section(),
            "Models": self._model_section(),
            "Pictures": self._picture_section(cut_masks),
            "What was blanked": self._blanking_section(blanked, out_of_body),
        }
        blocks = [
            "# Data card",
            f"Colonoscopy frames with polyp labels, exported by PolypStudio {__version__}. "
            f"{RESEARCH_NOTICE}",
            f"Format: {FORMATS[self._options.format].title}. {self._options.loses}".strip(),
            "`frames.csv` gives each frame's files, state and origin. `lesions.csv` and "
            "`procedures.csv` give the records, and `manifest.json` holds all three.",
        ]
        for title, section in sections.items():
            blocks += [f"## {title}", *section]
        return "\n\n".join(blocks) + "\n"

    def _count_section(self) -> Iterator[str]:
        counts, options = self._counts, self._options
        yield _table(counts.table())
        yield "Patients are counted by their codes, so a recording without one adds none."
        if options.every > 1:
            yield f"One frame in {options.every:,} was taken."
        if options.skip_poor:
            yield "Stretches that were marked as poor were left out."
        if options.classes:
            yield f"The classes are each lesion's {_escaped(options.classes)}. Lesions in each:"
            rows = [[name, *map(str, lesions.values())] for name, lesions in counts.classes.items()]
            yield _table([["Class", *counts.splits], *rows])
        yield from map(_escaped, counts.warnings(options))

    def _label_section(self) -> Iterator[str]:
        rows = [[*key, f"{frames:,}"] for key, frames in self._origins.most_common()]
        yield _table([["Label", "Made", "Checked", "Frames"], *rows])
        yield (
            f"The labels were given by {counted(len(self._reviewers), 'reviewer')}. "
            f"Labelled in blind mode, with nothing of the model shown: "
            f"{counted(self._blind, 'frame')}."
        )
        if any(counts.rejected for counts in self._counts.splits.values()):
            yield (
                "The frames whose state is `rejected` are hard negatives. A person rejected each "
                "finding as a whole, so they were not checked one by one, and one may show a "
                "polyp. Do not score a model on them."
            )

    def _model_section(self) -> Iterator[str]:
        if not self._models:
            yield "No label records a model's prediction as its start."
            return
        known = {model.fingerprint: model for model in known_models()}
        yield "These labels began as a model's predictions, so they may favour that model."
        rows = [
            [fingerprint, self._about(known.get(fingerprint)), f"{frames:,}"]
            for fingerprint, frames in self._models.most_common()
        ]
        yield _table([["Fingerprint", "Model", "Frames"], *rows])
        if self._options.predicted and self._options.cutoff:
            yield f"The predicted masks were made at a cut-off of {self._options.cutoff:g}."

    def _about(self, model: KnownModel | None) -> str:
        if model is None:
            return "not one that PolypStudio ships or keeps on this computer"
        if model.path == resource(MODEL).absolute():
            return f"the model shipped with PolypStudio {__version__}"
        name = "a model" if self._options.deidentify else readable_name(model.path.stem)
        return f"{name}, made from {model.header.source}" if model.header.source else name

    def _picture_section(self, cut_masks: int) -> Iterator[str]:
        if not self._options.crop:
            yield "Each picture is a whole frame, at its recorded size."
            return
        yield (
            "Each picture is cut to the endoscope's field of view, and is not resized. To find a "
            "pixel in the whole frame, add `crop_x` and `crop_y` from `frames.csv`. "
            f"Part of a mask was cut off in {counted(cut_masks, 'frame')}."
        )

    def _blanking_section(
        self, blanked: Sequence[BlankedRecording], out_of_body: int
    ) -> Iterator[str]:
        if not self._options.deidentify:
            yield "Nothing. **This export is not de-identified, and may identify a patient.**"
            return
        yield (
            "Everything outside the endoscope's outline is black, as are the areas counted here. "
            "Recordings, patients and reviewers have pseudonyms, and free text is left out."
        )
        rows = [
            [one.pseudonym, *(f"{len(found):,}" for found in _blanked_lists(one))]
            for one in blanked
        ]
        headings = ["Recording", "Lettering areas", "Marked areas"]
        yield _table([[*headings, "Frames with a mask partly blanked", "Black frames"], *rows])
        if self._options.out_of_body:
            yield "Frames that are marked as out of body were kept, and can show faces."
        else:
            yield f"Left out as out of body: {counted(out_of_body, 'frame')}."


def _blanked_lists(one: BlankedRecording) -> list[Sequence[object]]:
    return [one.lettering, one.marked, one.frames_with_covered_mask, one.frames_left_black]


def _table(rows: Iterable[Sequence[str]]) -> str:
    headings, *rest = ([_escaped(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rest))


def _escaped(text: str) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))

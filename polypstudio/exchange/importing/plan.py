"""Importing masks: a plan that reads everything and writes nothing, then one change."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from polypengine.errors import InputError, UserError
from polypengine.masks.files import PictureError
from polypengine.masks.names import parts_of, telling, words
from polypengine.masks.packing import PackedMask, pack, unpack
from polypengine.media.folder import ImageFolder
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.entries import Content, Entry, Label, MaskObject, MaskSource
from polypstudio.exchange.importing.categories import Categories, choose_categories, is_blank
from polypstudio.exchange.importing.choices import Answer, ImportChoices, Question, some
from polypstudio.exchange.importing.lesions import FrameMasks, LesionAssigner
from polypstudio.exchange.importing.matching import match
from polypstudio.exchange.importing.ownership import Identity, differing_picture, own_entries
from polypstudio.exchange.importing.sources import open_source
from polypstudio.exchange.items import PREDICTED
from polypstudio.formatting import counted
from polypstudio.project.policy import imported_state
from polypstudio.project.rows import (
    Change,
    FrameRow,
    MaskRow,
    Origin,
    RecordingRow,
    RowChange,
    State,
)
from polypstudio.project.store import Project

_OVERLAP = "Some objects overlap; the pixels that they share go to the first."
_NO_CHOICES = ImportChoices()
ContentCache: TypeAlias = dict[tuple[str, tuple[int, int], int | None], Content]
"""By an entry's place in its source, its frame's size and the grey threshold."""


class PlannedFrame(NamedTuple):
    """What one frame will hold, and the name of the mask that says so."""

    state: State
    masks: FrameMasks
    name: str


class Counts(NamedTuple):
    """What an import does to the recording's frames. The three add up to all of them."""

    with_polyp: int
    no_polyp: int
    left_alone: int


@dataclass
class ImportPlan:
    """What an import would do. While it has questions, it shows the likeliest reading."""

    row: RecordingRow
    recording: Recording
    source: MaskSource
    rule: str = ""
    counted: bool = False
    """Whether the numbers in the masks' names were taken for places in the recording."""
    checked: bool = True
    """Whether the masks count as checked by a person."""
    empty: int = 0
    """How many frames have a black mask, or are listed with no outline."""
    objects: dict[int, Sequence[MaskObject]] = field(default_factory=dict)
    """What the source has on each frame, polyp or not."""
    questions: list[Question] = field(default_factory=list)
    categories: Categories = field(default_factory=lambda: Categories({}, frozenset()))
    frames: dict[int, PlannedFrame] = field(default_factory=dict)
    same: dict[int, FrameMasks] = field(default_factory=dict)
    """The frames that already have exactly these masks."""
    problems: list[str] = field(default_factory=list)
    """A line for each mask that cannot be used."""
    advice: str = ""
    """What might put the problems right."""
    conflicts: list[int] = field(default_factory=list)
    """The frames that a person has already decided otherwise."""

    @property
    def unchanged(self) -> int:
        return len(self.same)

    def written(self, *, overwrite: bool) -> list[int]:
        return sorted(self.frames.keys() - set(() if overwrite else self.conflicts))

    def counts(self, *, overwrite: bool) -> Counts:
        frames = self.written(overwrite=overwrite)
        with_polyp = sum(bool(self.frames[index].masks) for index in frames)
        return Counts(with_polyp, len(frames) - with_polyp, self.row.frame_count - len(frames))

    def proposals(self, *, overwrite: bool) -> int:
        """How many of the frames with a polyp stay unchecked."""
        states = (self.frames[index].state for index in self.written(overwrite=overwrite))
        return sum(not state.checked for state in states)

    def summary(self, *, overwrite: bool) -> str:
        with_polyp, no_polyp, left_alone = self.counts(overwrite=overwrite)
        proposals = self.proposals(overwrite=overwrite)
        unchecked = f" ({proposals:,} of them unchecked)" if proposals else ""
        return (
            f"{counted(with_polyp + no_polyp, 'frame')}, matched by {self.rule}: {with_polyp:,} "
            f"with a polyp{unchecked}, {no_polyp:,} as no polyp, and {left_alone:,} left alone"
        )

    def is_ready(self, *, skip_problems: bool, overwrite: bool) -> bool:
        """Whether there is something to import, and nothing is left to settle."""
        settled = not self.questions and (skip_problems or not self.problems)
        return settled and bool(self.written(overwrite=overwrite))


def plan_import(
    project: Project | None,
    row: RecordingRow,
    recording: Recording,
    masks: Path,
    choices: ImportChoices = _NO_CHOICES,
    on_progress: OnProgress = ignore_progress,
    *,
    cache: ContentCache | None = None,
) -> ImportPlan:
    """A ``cache`` keeps what was read of ``masks``, for the next plan with other choices."""
    identity = Identity.of(project, row, recording, choices.source_name)
    source = open_source(masks, recording.path, identity, choices.threshold)
    plan = ImportPlan(row, recording, source)
    matched, mentioned = _match(plan, masks, identity, choices)
    contents = _read(plan, matched, choices, {} if cache is None else cache, on_progress)
    plan.categories = choose_categories(
        source, [content for _, content in contents.values()], choices.categories
    )
    plan.questions += filter(None, [plan.categories.question])
    if source.maybe_predicted and not choices.count_as:
        answers = Answer("proposals", "nobody has checked them"), Answer("checked", "someone has")
        text = f"it is not clear whether the masks were checked: {source.maybe_predicted}"
        plan.questions.append(Question("count_as", text, answers))
    unchecked = source.predicted or bool(source.maybe_predicted)
    checked = choices.count_as == "checked" if choices.count_as else not unchecked
    plan.checked = checked
    if source.predicted and not checked:
        source.notes.append("A model made these masks, so they are imported as unchecked.")
    unsure = 0
    for done, (index, (entry, content)) in enumerate(sorted(contents.items())):
        on_progress(Progress("Comparing with the project", done, len(contents)))
        if (polyps := _polyps(plan, entry, content, index)) is None:
            continue
        blank = not content.objects or is_blank(content, plan.categories.background)
        certain = blank and not content.faint and index not in mentioned
        unsure += not polyps and not certain
        plan.empty += certain
        plan.objects[index] = () if blank else content.objects
        state = imported_state(
            has_mask=bool(polyps),
            checked=checked and entry.state not in (PREDICTED, State.PROPAGATED),
            certainly_empty=certain and choices.empty != "unreviewed",
        )
        if state != State.UNREVIEWED:
            _place(plan, project, index, PlannedFrame(state, polyps, entry.name))
    _note_categories(plan, unsure)
    return plan


def _match(
    plan: ImportPlan, path: Path, identity: Identity, choices: ImportChoices
) -> tuple[list[tuple[Entry, int]], set[int]]:
    """The entries that have a frame, and the frames that those without one may be meant for."""
    source, recording = plan.source, plan.recording
    entries, whose = own_entries(source, path, identity, plan.row.name)
    predicted = sum(entry.state == PREDICTED for entry in entries)
    if predicted and choices.count_as != "proposals":
        source.notes.append(f"Left out: {predicted:,} predicted masks that nobody checked.")
        entries = [entry for entry in entries if entry.state != PREDICTED]
    matching = match(entries, recording, choices, identity.own, source.frame_count, identity.others)
    plan.rule, plan.advice, plan.counted = matching.rule, matching.advice, matching.counted
    source.notes += filter(None, [matching.note])
    if others := [entries[place].name for place in sorted(matching.left_out)]:
        reason = "do not fit the pattern" if choices.names else "are another recording's"
        source.notes.append(f"Left out, as their names {reason}: {some(others)}.")
    matched, strays = [], []
    for place, (entry, index) in enumerate(zip(entries, matching.frames, strict=True)):
        if index is not None:
            matched.append((entry, index))
        elif place not in matching.left_out:
            plan.problems.append(f"{entry.where}: no frame matches by {matching.rule}")
            strays.append(entry.name)
    # Beside a black "5", a skipped "5_polyp2" may hold that frame's polyp.
    within = {part for name in strays for part in parts_of(name)}
    mentioned = {i for entry, i in matched if within and telling(words(entry.name)) in within}

    differing = None if source.same_file else differing_picture(matched, recording)
    if whose and len(whose.answers) == 1:
        as_long = source.frame_count == len(recording)
        may_be_it = as_long or source.frame_count is None or isinstance(recording, ImageFolder)
        # Its pictures, or else its length, show whose a de-identified export is.
        if (differing == "" and may_be_it) or (differing is None and as_long and source.anonymous):
            whose = None
    plan.questions += filter(None, [whose, matching.question])
    if differing and not choices.ignore_pictures:
        answer = Answer(True, "the masks are for these frames all the same")
        plan.questions.append(Question("ignore_pictures", differing, (answer,)))
    return matched, mentioned


def _read(
    plan: ImportPlan,
    matched: list[tuple[Entry, int]],
    choices: ImportChoices,
    cache: ContentCache,
    on_progress: OnProgress,
) -> dict[int, tuple[Entry, Content]]:
    """The content of each frame that exactly one mask is for."""
    claims: defaultdict[int, list[tuple[Entry, Content | None]]] = defaultdict(list)
    pictures: list[PictureError] = []
    for done, (entry, index) in enumerate(matched):
        on_progress(Progress("Reading masks", done, len(matched)))
        content = None
        try:
            key = entry.where, plan.recording.frame_size(index), choices.threshold
            content = cache[key] = cache.get(key) or entry.load(key[1])
        except PictureError as error:
            pictures.append(error.with_traceback(None))
            plan.problems.append(str(error))
            if not error.grey:
                continue
        except InputError as error:
            plan.problems.append(str(error))
        except (ValueError, OSError) as error:
            plan.problems.append(f"{entry.where}: {error}")
        claims[index].append((entry, content))
    if (grey := [error for error in pictures if error.grey]) and 2 * len(grey) >= len(matched):
        text = f"{Path(grey[0].path).name} is in shades of grey, so it may be a photograph"
        answer = Answer(127, "they are masks, and the lighter half of the levels is polyp")
        plan.questions.append(Question("threshold", text, (answer,)))
    # Among photographs, a black or blurred one can look like a mask.
    photographs = Counter(Path(error.path).suffix for error in pictures)
    kinds = Counter(Path(entry.where).suffix for entry, _ in matched if photographs)
    suspect = tuple(kind for kind, count in photographs.items() if 2 * count > kinds[kind])
    contents = {}
    for index, found in claims.items():
        rivals = sum(not entry.where.endswith(suspect) for entry, _ in found)
        for entry, content in found:
            if content is None:
                continue
            if entry.where.endswith(suspect):
                plan.problems.append(f"{entry.where}: most files like it here are not masks")
            elif rivals > 1:
                plan.problems.append(f"{entry.where}: another mask is also for frame {index}")
            else:
                contents[index] = entry, content
    return contents


def _polyps(plan: ImportPlan, entry: Entry, content: Content, index: int) -> FrameMasks | None:
    """The masks of the chosen categories, which do not overlap. None if one cannot be used."""
    chosen: list[tuple[Label, PackedMask]] = []
    for one in () if is_blank(content, plan.categories.background) else content.objects:
        if one.category in plan.categories.polyps:
            if isinstance(one.pixels, str):
                plan.problems.append(f"{entry.where}: {one.pixels}")
                return None
            chosen.append((one.label, one.pixels))
    if len(chosen) < 2:
        return dict(chosen)
    size = plan.recording.frame_size(index)
    masks: FrameMasks = {}
    taken = np.zeros(size[::-1], np.bool_)
    for label, packed in chosen:
        mask = unpack(packed, size)
        own = unpack(masks[label], size) if label in masks else False
        if (mask & (taken ^ own)).any() and _OVERLAP not in plan.source.notes:
            plan.source.notes.append(_OVERLAP)
        masks[label] = pack((mask & ~taken) | own)
        taken |= mask
    return {label: packed for label, packed in masks.items() if packed.area}


def _place(plan: ImportPlan, project: Project | None, index: int, planned: PlannedFrame) -> None:
    stored = project.frame(plan.row.uuid, index) if project else None
    if project and stored and (stored.state.checked or not planned.state.checked):
        old = [row.packed for row in project.mask_rows(plan.row.uuid, index)]
        size, new = plan.recording.frame_size(index), list(planned.masks.values())
        # A binary mask cannot tell two lesions apart, so it agrees with any that it covers exactly.
        alike = sorted(old) == sorted(new) or (
            len(new) < len(old) and _union(old, size) == _union(new, size)
        )
        if alike and stored.state != State.UNUSABLE:
            plan.same[index] = planned.masks
            return
        if stored.state.checked:
            plan.conflicts.append(index)
    plan.frames[index] = planned


def _union(masks: list[PackedMask], size: tuple[int, int]) -> PackedMask:
    union = np.zeros(size[::-1], np.bool_)
    for packed in masks:
        union |= unpack(packed, size)
    return pack(union)


def _note_categories(plan: ImportPlan, unsure: int) -> None:
    categories, notes = plan.categories, plan.source.notes
    if others := sorted(categories.counts.keys() - categories.polyps):
        notes.append(f"Left out, as they are not polyps: {some(others, 12)}.")
    if plan.source.coloured and len(categories.polyps - {"1"}) > 1:
        notes.append(f"Each of these colours is a lesion: {some(sorted(categories.polyps), 12)}.")
    if unsure:
        notes.append(
            f"Left unreviewed: {counted(unsure, 'frame')} with no polyp outlined, "
            "on which something was left out."
        )


def import_change(project: Project, plan: ImportPlan, reviewer: str, *, overwrite: bool) -> Change:
    """Without ``overwrite``, the plan's conflicts keep what a person decided."""
    if plan.questions:
        raise UserError(f"nothing was imported, because {plan.questions[0].text}")
    row, recording = plan.row, plan.recording
    frames = plan.written(overwrite=overwrite)
    offered = {index: frame.masks for index, frame in plan.frames.items()} | plan.same
    lesions = LesionAssigner(project, row, recording, plan.source.lesions, offered, set(frames))
    row_changes: list[RowChange] = []
    for index in frames:
        masks = [
            MaskRow(row.uuid, index, lesion, Origin.IMPORTED, reviewer, *packed)
            for lesion, packed in lesions.assign(index).items()
        ]
        seconds, size = float(recording.times[index]), recording.frame_size(index)
        state = plan.frames[index].state
        frame = FrameRow(
            row.uuid, index, seconds, *size, state, Origin.IMPORTED, reviewer, "", False
        )
        row_changes += project.frame_changes(row.uuid, index, frame, masks)
    return Change(
        "import", (*row_changes, *lesions.row_changes), row.uuid, frames[0] if frames else None
    )

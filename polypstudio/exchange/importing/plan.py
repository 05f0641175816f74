"""Plans an import: reads everything, writes nothing, and notes what must be asked."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from polypengine.masks.names import distinctive_words, parts_of, words
from polypengine.media.folder import ImageFolder
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, Progress, ignore_progress
from polypstudio.exchange.entries import Content, Entry, MaskObject
from polypstudio.exchange.importing.categories import choose_categories, is_blank, is_polyp
from polypstudio.exchange.importing.choices import Answer, ImportChoices, Question, some
from polypstudio.exchange.importing.contents import ContentCache, read_contents
from polypstudio.exchange.importing.matching import Matching, match
from polypstudio.exchange.importing.objects import Linker, merged, without_repeats
from polypstudio.exchange.importing.ownership import Identity, differing_picture, own_entries
from polypstudio.exchange.importing.planned import (
    ImportPlan,
    PlannedFrame,
    add_frame,
)
from polypstudio.exchange.importing.records import missing_fields
from polypstudio.exchange.importing.sources import Sources
from polypstudio.exchange.items import PREDICTED, REJECTED
from polypstudio.formatting import counted
from polypstudio.project.policy import imported_state
from polypstudio.project.rows import RecordingRow, State
from polypstudio.project.store import Project

_NO_CHOICES = ImportChoices()


def plan_import(
    project: Project | None,
    row: RecordingRow,
    recording: Recording,
    masks: Path,
    choices: ImportChoices = _NO_CHOICES,
    on_progress: OnProgress = ignore_progress,
    *,
    cache: ContentCache | None = None,
    sources: Sources | None = None,
) -> ImportPlan:
    """``cache`` and ``sources`` keep what was read, for the next plan with other choices."""
    identity = Identity.of(project, row, recording, choices.source_name)
    with ExitStack() as stack:
        sources = sources or stack.enter_context(closing(Sources()))
        source = sources.open(masks, recording, identity, choices, on_progress)
        plan = ImportPlan(row, recording, source)
        if source.kinds and not choices.format:
            answers = (
                Answer(key, f"the {name} files are wanted") for key, name in source.kinds.items()
            )
            text = f"there are annotations in several formats: {some(source.kinds.values(), 9)}"
            plan.questions.append(Question("format", text, tuple(answers)))
        matched, mentioned = _match(plan, masks, identity, choices)
        contents = read_contents(
            plan, matched, choices, {} if cache is None else cache, on_progress
        )
    plan.categories = choose_categories(
        source, [content for _, content in contents.values()], choices.categories
    )
    plan.questions += filter(None, [plan.categories.question])
    _note_categories(plan)
    if new := [one.name for one in missing_fields(project, source.fields)]:
        source.notes.append(f"The project's protocol gets the export's fields: {some(new, 12)}.")
    _settle_checked(plan, choices)
    _label_frames(plan, project, contents, mentioned, choices, on_progress)
    source.entries = []  # the plan has what it needs of them, and they take most of the memory
    return plan


def _match(
    plan: ImportPlan, path: Path, identity: Identity, choices: ImportChoices
) -> tuple[list[tuple[Entry, int]], set[int]]:
    """The entries that have a frame, and the frames that those without one may be meant for."""
    source, recording = plan.source, plan.recording
    entries, whose = own_entries(source, path, identity, plan.row.name)
    entries = _wanted(plan, entries, choices)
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
    mentioned = {
        i for entry, i in matched if within and distinctive_words(words(entry.name)) in within
    }

    differing = None
    if not source.same_file:
        differing = differing_picture(matched, recording, same_size=source.unsized)
    if whose and len(whose.answers) == 1:
        as_long = source.frame_count == len(recording)
        may_be_it = as_long or source.frame_count is None or isinstance(recording, ImageFolder)
        # Its pictures, or else its length, show whose a de-identified export is.
        if (differing == "" and may_be_it) or (differing is None and as_long and source.anonymous):
            whose = None
    plan.questions += filter(None, [whose, matching.question])
    if differing is None and choices.first_frame is None:
        plan.questions += filter(None, [_counting_question(plan, matching)])
    if recording.depends_on_decoding and source.decoding not in (None, recording.decoding):
        differing = (
            "the masks were made when another version of PolypStudio read this kind of file, "
            "whose frames may have been mirrored or of another size"
        )
    if differing and not choices.ignore_pictures:
        answer = Answer(True, "the masks are for these frames all the same")
        plan.questions.append(Question("ignore_pictures", differing, (answer,)))
    return matched, mentioned


def _wanted(plan: ImportPlan, entries: list[Entry], choices: ImportChoices) -> list[Entry]:
    """Without what nobody checked, and without the other annotators' work."""
    states, notes = Counter(entry.state for entry in entries), plan.source.notes
    unwanted = {REJECTED} if choices.count_as == "proposals" else {REJECTED, PREDICTED}
    if PREDICTED in unwanted and states[PREDICTED]:
        notes.append(f"Left out: {states[PREDICTED]:,} predicted masks that nobody checked.")
    if states[REJECTED]:
        frames = counted(states[REJECTED], "frame")
        notes.append(f"Left out: {frames} of rejected findings, which nobody checked one by one.")
    entries = [entry for entry in entries if entry.state not in unwanted]
    people = defaultdict(set)
    for entry in (entry for entry in entries if entry.annotator):
        people[entry.folder, entry.name].add(entry.annotator)
    shared = {frame for frame, names in people.items() if len(names) > 1}
    if not (rivals := sorted({name for frame in shared for name in people[frame]})):
        return entries
    if (chosen := choices.annotator) not in rivals:
        text = f"some frames were annotated by several people: {some(rivals, 9)}"
        answers = tuple(Answer(name, f"the work of annotator {name} is wanted") for name in rivals)
        plan.questions.append(Question("annotator", text, answers[:20]))
        chosen = rivals[0]
    notes.append(f"Left out: other annotators than {chosen}, on {counted(len(shared), 'frame')}.")
    return [e for e in entries if e.annotator == chosen or (e.folder, e.name) not in shared]


def _counting_question(plan: ImportPlan, matching: Matching) -> Question | None:
    sign = plan.source.counted_from_one
    if not sign or not matching.counted or matching.question or 0 in matching.frames:
        return None
    answers = tuple(Answer(n, f"the first frame is number {n}") for n in (1, 0))
    return Question("first_frame", f"the frames may be counted from 1: {sign}", answers)


def _settle_checked(plan: ImportPlan, choices: ImportChoices) -> None:
    source = plan.source
    if source.maybe_predicted and not choices.count_as:
        answers = Answer("proposals", "nobody has checked them"), Answer("checked", "someone has")
        text = f"it is not clear whether the masks were checked: {source.maybe_predicted}"
        plan.questions.append(Question("count_as", text, answers))
    unchecked = source.predicted or bool(source.maybe_predicted)
    plan.checked = choices.count_as == "checked" if choices.count_as else not unchecked
    if source.predicted and not plan.checked:
        source.notes.append("A model made these masks, so they are imported as unchecked.")


def _label_frames(
    plan: ImportPlan,
    project: Project | None,
    contents: dict[int, tuple[Entry, Content]],
    mentioned: set[int],
    choices: ImportChoices,
    on_progress: OnProgress,
) -> None:
    empty_is_no_polyp = (
        choices.empty == "no-polyp" if choices.empty else plan.source.empty_is_no_polyp
    )
    linker, doubts = Linker(), Counter[str]()
    unsure, any_overlap = 0, False
    for done, (index, (entry, content)) in enumerate(sorted(contents.items())):
        on_progress(Progress("Comparing with the project", done, len(contents)))
        blank = not content.objects or is_blank(content, plan.categories.background)
        if (polyps := _polyps(plan, entry, () if blank else content.objects)) is None:
            continue
        polyps = (Linker() if plan.row.stills else linker).labelled(polyps)
        boxed = polyps if any(one.is_box for one in polyps) else []
        if boxed:
            masks = {one.label: one.pixels for one in boxed if not isinstance(one.pixels, str)}
        else:
            masks, overlapped = merged(polyps, plan.recording.frame_size(index))
            any_overlap |= overlapped
        untagged = all(is_polyp(tag) is False for tag in content.tags)
        certain = blank and untagged and not content.faint and index not in mentioned
        certain &= not plan.source.has_hard_negatives and not content.unseen
        unsure += not masks and not certain
        plan.empty += certain
        plan.objects[index] = () if blank else content.objects
        doubt = "" if boxed else next(filter(None, (one.unchecked for one in polyps)), "")
        doubts[doubt] += 1
        vouched = not boxed and (not doubt or choices.count_as == "checked")
        state = imported_state(
            has_mask=bool(masks),
            checked=plan.checked and vouched and entry.state not in (PREDICTED, State.PROPAGATED),
            certainly_empty=certain and empty_is_no_polyp,
        )
        if state != State.UNREVIEWED:
            add_frame(plan, project, index, PlannedFrame(state, masks, entry.name, boxed))
    del doubts[""]
    notes, plan.doubted = plan.source.notes, doubts.total()
    if any_overlap:
        notes.append("Some objects overlap; the pixels that they share go to the first.")
    for doubt, count in doubts.items() if plan.checked and not choices.count_as else ():
        notes.append(f"Unchecked: {counted(count, 'frame')} with a mask that {doubt}.")
    if unsure:
        notes.append(
            f"Left unreviewed: {counted(unsure, 'frame')} with no polyp outlined, "
            "on which something was left out or not checked."
        )


def _polyps(
    plan: ImportPlan, entry: Entry, objects: Sequence[MaskObject]
) -> list[MaskObject] | None:
    """The objects of the chosen categories. None if one cannot be used."""
    chosen = without_repeats([one for one in objects if one.category in plan.categories.polyps])
    if cause := next((one.pixels for one in chosen if isinstance(one.pixels, str)), None):
        plan.problems.append(f"{entry.where}: {cause}")
        return None
    return chosen


def _note_categories(plan: ImportPlan) -> None:
    categories, notes = plan.categories, plan.source.notes
    if others := sorted(categories.counts.keys() - categories.polyps):
        notes.append(f"Left out, as they are not polyps: {some(others, 12)}.")
    if plan.source.coloured and len(categories.polyps - {"1"}) > 1:
        notes.append(f"Each of these colours is a lesion: {some(sorted(categories.polyps), 12)}.")

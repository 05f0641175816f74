"""An import that the user is still deciding on: its choices, and what they would store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from polypengine.errors import UserError
from polypengine.media.recording import Recording
from polypengine.progress import OnProgress, ignore_progress
from polypstudio.exchange.importing.boxes import BoxTool, MadeMasks, with_boxes_outlined
from polypstudio.exchange.importing.choices import Answer, ImportChoices, Question
from polypstudio.exchange.importing.contents import ContentCache
from polypstudio.exchange.importing.plan import plan_import
from polypstudio.exchange.importing.planned import ImportPlan, import_change
from polypstudio.exchange.importing.previews import Preview, previews
from polypstudio.exchange.importing.sources import Sources
from polypstudio.formatting import counted
from polypstudio.project.rows import Change, RecordingRow
from polypstudio.project.store import Project

_LISTED_PROBLEMS = 2000
_LISTED_CATEGORIES = 60
_TITLES = {
    "format": "Which annotations are wanted?",
    "source_name": "Whose masks are these?",
    "annotator": "Whose annotations are wanted?",
    "names": "Which number is the frame?",
    "match": "Which images are the masks for?",
    "first_frame": "How are the frames counted?",
    "ignore_pictures": "Are the masks for these frames?",
    "drawn_on": "At which size were they drawn?",
    "threshold": "Masks or photographs?",
    "categories": "Which of these are polyps?",
    "count_as": "Has a person checked the masks?",
    "empty": "What does a frame with no outline mean?",
    "skip_problems": "Some masks cannot be used",
    "overwrite": "Some frames are checked already",
}
"""In the order in which they are best settled, since an answer can change those after it."""
_CHANGES_WHAT_IS_READ = ("format", "source_name", "annotator", "names", "match", "threshold")


@dataclass(frozen=True)
class Choice:
    """Something that the user can decide, and how it stands."""

    name: str
    """What `PendingImport.answered` calls it."""
    answers: tuple[Answer, ...]
    chosen: tuple[Any, ...]
    detail: str = ""
    needed: bool = False
    """Whether the import waits for it."""
    several: bool = False
    """Whether any number of the answers may be chosen, rather than one."""
    typed: str = ""
    """If an answer can also be typed, what to type."""

    @property
    def title(self) -> str:
        return _TITLES[self.name]


@dataclass(frozen=True)
class PendingImport:
    """Each answer gives a new one, so an answer that fails or is cancelled changes nothing."""

    project: Project
    path: Path
    plan: ImportPlan
    previews: list[Preview]
    stated: ImportChoices = field(default_factory=ImportChoices)
    skip_problems: bool = False
    overwrite: bool = False
    asked: Mapping[str, Question] = field(default_factory=dict)
    """The questions that were answered, which are kept so that an answer can be changed."""
    cache: ContentCache = field(default_factory=dict)
    sources: Sources = field(default_factory=Sources)
    made: MadeMasks = field(default_factory=dict)

    @classmethod
    def read(
        cls,
        project: Project,
        row: RecordingRow,
        recording: Recording,
        path: Path,
        on_progress: OnProgress = ignore_progress,
    ) -> Self:
        cache: ContentCache = {}
        sources, choices = Sources(), ImportChoices()
        try:
            plan = plan_import(
                project, row, recording, path, choices, on_progress, cache=cache, sources=sources
            )
            shown = previews(plan, overwrite=False)
            return cls(project, path, plan, shown, cache=cache, sources=sources)
        except BaseException:
            sources.close()
            raise

    def close(self) -> None:
        """Removes what was unpacked of an archive."""
        self.sources.close()

    def answered(self, name: str, value: Any, on_progress: OnProgress = ignore_progress) -> Self:
        """``value`` is an answer's, a tuple of them for several, typed text, or None for none."""
        if name == "skip_problems":
            return replace(self, skip_problems=bool(value))
        if name == "overwrite":
            shown = previews(self.plan, overwrite=bool(value))
            return replace(self, overwrite=bool(value), previews=shown)
        if name == "first_frame" and isinstance(value, str):
            if not value.strip().isdecimal():
                raise UserError(f"The first frame's number must be a whole number, not {value!r}.")
            value = int(value)
        stated = replace(self.stated, **{name: value})
        if name in _CHANGES_WHAT_IS_READ:
            stated = replace(stated, categories=None)
        old = self.plan
        plan = plan_import(
            self.project,
            old.row,
            old.recording,
            self.path,
            stated,
            on_progress,
            cache=self.cache,
            sources=self.sources,
        )
        # The user agreed to skip or replace what was listed then, and no more.
        skip = self.skip_problems and set(plan.problems) <= set(old.problems)
        overwrite = self.overwrite and set(plan.conflicts) <= set(old.conflicts)
        return replace(
            self,
            plan=plan,
            previews=previews(plan, overwrite=overwrite),
            stated=stated,
            skip_problems=skip,
            overwrite=overwrite,
            asked={**self.asked, **{q.choice: q for q in old.questions if q.choice == name}},
        )

    @property
    def ready(self) -> bool:
        return self.plan.is_ready(skip_problems=self.skip_problems, overwrite=self.overwrite)

    def change(
        self, reviewer: str, tool: BoxTool | None = None, on_progress: OnProgress = ignore_progress
    ) -> Change:
        """Boxes need the ``tool``. If this is cancelled, the next call goes on from there."""
        if not self.ready:
            raise UserError(self.summary)
        plan, overwrite = self.plan, self.overwrite
        if tool is not None:
            plan = with_boxes_outlined(
                self.project, plan, tool, on_progress, overwrite=overwrite, made=self.made
            )
        return import_change(self.project, plan, reviewer, overwrite=overwrite)

    @property
    def summary(self) -> str:
        """What Import would do, or what it waits for."""
        if self.plan.questions:
            first = next(choice for choice in self.choices if choice.needed)
            return f"Answer first: {first.title}"
        with_polyp, no_polyp, left_alone = self.plan.counts(overwrite=self.overwrite)
        proposals = self.plan.proposals(overwrite=self.overwrite)
        unchecked = f" ({proposals:,} unchecked)" if proposals else ""
        return (
            f"Frames that get a mask: {with_polyp:,}{unchecked}. "
            f"Become “no polyp”: {no_polyp:,}. Left alone: {left_alone:,}."
        )

    @property
    def details(self) -> list[str]:
        """How the masks were matched, what was left out, and which cannot be used."""
        plan = self.plan
        kind = f"Read as {plan.source.kind}. " if plan.source.kind else ""
        lines = [f"{kind}Matched by {plan.rule}.", *plan.source.notes]
        if boxed := len(plan.boxed(overwrite=self.overwrite)):
            frames = counted(boxed, "frame")
            lines.append(
                f"Import makes unchecked masks of the boxes on {frames}, which takes a while."
            )
        if plan.unchanged:
            lines.append(f"In the project already: {counted(plan.unchanged, 'frame')}.")
        return lines + [f"Cannot be used: {line}" for line in plan.problems[:_LISTED_PROBLEMS]]

    @property
    def choices(self) -> list[Choice]:
        """What there is to decide. Nothing is offered that would change nothing."""
        offered = {choice.name: choice for choice in self._optional()}
        waiting = {question.choice: question for question in self.plan.questions}
        for name, question in {**self.asked, **waiting}.items():
            value, needed = getattr(self.stated, name), name in waiting
            detail = f"{question.text[0].upper()}{question.text[1:]}."
            if name == "categories":
                if name in offered:
                    detail = detail.rpartition("? ")[2]  # the answers list them already
                    offered[name] = replace(offered[name], detail=detail, needed=needed)
                continue
            answers = question.answers
            if name == "count_as" and name in offered:
                answers = offered[name].answers
            chosen = () if value is None else (value,)
            offered[name] = Choice(name, answers, chosen, detail, needed)
        return [self._with_typing(offered[name]) for name in _TITLES if name in offered]

    def _optional(self) -> Iterator[Choice]:
        plan, stated = self.plan, self.stated
        counts, polyps = plan.categories.counts, plan.categories.polyps
        if len(counts) > 1 or plan.categories.question or stated.categories is not None:
            listed = sorted(counts, key=lambda name: -counts[name])[:_LISTED_CATEGORIES]
            kind = "colour " if plan.source.coloured else ""
            answers = tuple(
                Answer(n, f"{kind}{n} ({counted(counts[n], 'object')})") for n in listed
            )
            yield Choice("categories", answers, tuple(sorted(polyps)), several=True)
        if plan.counted and all(question.choice != "names" for question in plan.questions):
            answers = tuple(Answer(n, f"the first frame is number {n}") for n in (0, 1))
            yield Choice("first_frame", answers, (stated.first_frame or 0,))
        are_boxes = {one.is_box for objects in plan.objects.values() for one in objects}
        if plan.objects and are_boxes != {True}:
            answers = (
                Answer("checked", "yes, so they count as approved"),
                Answer("proposals", "no, they are proposals for me to check"),
            )
            chosen: str | None = "checked" if plan.checked else "proposals"
            if plan.doubted and not plan.source.maybe_predicted:
                answers = (Answer(None, "only those that a person drew"), *answers)
                chosen = stated.count_as
            yield Choice("count_as", answers, (chosen,))
        if plan.empty and plan.checked:
            answers = (
                Answer("no-polyp", "a person saw no polyp"),
                Answer("unreviewed", "it may not have been looked at"),
            )
            detail = f"This applies to {counted(plan.empty, 'frame')}."
            usual = "no-polyp" if plan.source.empty_is_no_polyp else "unreviewed"
            yield Choice("empty", answers, (stated.empty or usual,), detail)
        if plan.problems and not plan.questions:
            answers = (Answer(True, f"go on without {counted(len(plan.problems), 'mask')}"),)
            skip = self.skip_problems
            yield Choice("skip_problems", answers, (True,) * skip, needed=not skip)
        if plan.conflicts and not plan.questions:
            answers = (Answer(False, "keep what is there"), Answer(True, "replace it"))
            detail = f"The import differs on {counted(len(plan.conflicts), 'checked frame')}."
            yield Choice("overwrite", answers, (self.overwrite,), detail)

    @staticmethod
    def _with_typing(choice: Choice) -> Choice:
        """What the user typed becomes one more answer."""
        hints = {"first_frame": "another number", "names": "another pattern, as in a_{frame}_*"}
        if choice.name not in hints:
            return choice
        known = [answer.value for answer in choice.answers]
        more = tuple(Answer(value, str(value)) for value in choice.chosen if value not in known)
        return replace(choice, answers=choice.answers + more, typed=hints[choice.name])

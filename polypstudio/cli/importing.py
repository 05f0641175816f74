"""Add a recording, and any masks of it, to a project. All of it is imported, or nothing."""

import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polypengine.errors import InputError, UserError
from polypengine.names import readable_name
from polypstudio.cli import common
from polypstudio.exchange.importing.choices import ImportChoices, Question
from polypstudio.formatting import counted
from polypstudio.paths import sam_folder
from polypstudio.project.rows import SPLITS

if TYPE_CHECKING:
    from polypstudio.exchange.importing.planned import ImportPlan
    from polypstudio.project.store import Project


_LISTED_PROBLEMS = 100
_OPTIONS = {
    "categories": "--category",
    "count_as": "--as",
    "first_frame": "--first-frame",
    "match": "--match",
    "names": "--names",
    "source_name": "--from",
    "threshold": "--threshold",
    "format": "--format",
    "annotator": "--annotator",
    "drawn_on": "--drawn-on",
    "ignore_pictures": "--ignore-pictures",
}


class _NotGiven(int):
    """A default that can be told from the same number typed by the user."""


def _level(text: str) -> int:
    if not text.isdecimal() or int(text) > 254:
        raise ArgumentTypeError(f"{text!r} is not a grey level from 0 to 254")
    return int(text)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT", help="made if it does not exist")
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument(
        "--masks",
        type=Path,
        metavar="DIR|FILE",
        help="mask images, an export, or another tool's annotations: a file, a folder or a zip",
    )
    parser.add_argument(
        "--first-frame",
        type=int,
        default=_NotGiven(0),
        metavar="N",
        help="the number that mask names give to the first frame",
    )
    parser.add_argument(
        "--category",
        action="append",
        metavar="NAME",
        help="a category, or a colour of the masks, that is a polyp; repeat it for each",
    )
    parser.add_argument(
        "--empty",
        choices=["no-polyp", "unreviewed"],
        help="what a frame with no outline means (default: no-polyp for mask images and COCO, "
        "and unreviewed for other formats)",
    )
    parser.add_argument(
        "--as",
        dest="count_as",
        choices=["checked", "proposals"],
        help="whether a person checked the masks (default: checked, unless a model made them)",
    )
    parser.add_argument(
        "--from", dest="source_name", metavar="NAME", help="what the masks call this recording"
    )
    parser.add_argument(
        "--names", metavar="PATTERN", help="the masks' names, such as 'case7_{frame}_*'"
    )
    parser.add_argument(
        "--match",
        choices=["name", "number", "position"],
        help="how masks find their images in a folder (default: whichever is certain)",
    )
    parser.add_argument(
        "--threshold", type=_level, metavar="LEVEL", help="grey levels above this are polyp"
    )
    parser.add_argument(
        "--format", metavar="KEY", help="which to read, in a folder of several formats"
    )
    parser.add_argument(
        "--annotator", metavar="ID", help="whose work to take, where several annotated a frame"
    )
    parser.add_argument(
        "--drawn-on",
        choices=["stored", "square"],
        help="which pixels the coordinates count, in a video whose own are not square",
    )
    parser.add_argument(
        "--ignore-pictures",
        action="store_true",
        help="go on although the pictures that came with the masks are not these frames",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would be imported, and write nothing"
    )
    parser.add_argument(
        "--skip-unmatched", action="store_true", help="go on without the masks that cannot be used"
    )
    parser.add_argument(
        "--checked",
        choices=["keep", "replace"],
        help="what to do where a frame is already checked and the mask differs (default: stop)",
    )
    parser.add_argument("--stills", action="store_true", help="a folder's images are unrelated")
    parser.add_argument("--name", type=readable_name, help="the recording's name in the project")
    parser.add_argument(
        "--procedure",
        type=readable_name,
        metavar="NAME",
        help="put the recording last in this procedure, which is made if need be",
    )
    parser.add_argument(
        "--patient", type=readable_name, metavar="CODE", help="for the whole procedure"
    )
    parser.add_argument("--split", choices=SPLITS, help="for the whole procedure")
    parser.add_argument(
        "--reviewer", type=readable_name, metavar="NAME", help="default: your login name"
    )
    common.add_model_options(parser)
    parser.add_argument(
        "--sam", type=Path, metavar="DIR", help="for boxes; default: the downloaded one"
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypstudio.editing.context import login_name
    from polypstudio.editing.placement import place_recording
    from polypstudio.exchange.importing.plan import plan_import
    from polypstudio.exchange.importing.planned import import_change
    from polypstudio.project import links
    from polypstudio.project.clocks import keep_clock
    from polypstudio.project.names import unique_name
    from polypstudio.project.opening import open_indexed, open_project_recording, row_for
    from polypstudio.project.rows import Change
    from polypstudio.project.store import Project

    reviewer, overwrite = args.reviewer or login_name(), args.checked == "replace"
    with ExitStack() as stack:
        bars = stack.enter_context(ExitStack())
        on_progress = bars.enter_context(common.progress_bars())
        project = stack.enter_context(Project.open(args.project)) if args.project.exists() else None
        if project and project.read_only:
            raise InputError(args.project, f"nothing was imported, because {project.read_only}")
        recording = stack.enter_context(
            open_indexed(args.input, stills=args.stills, on_progress=on_progress)
        )
        known = project.recordings() if project else []
        found = row_for(recording, known)
        before = found if found in known else None
        if project and before:
            opened = open_project_recording(project, before, on_progress, known=recording)
            recording = stack.enter_context(opened.recording)
        name = unique_name(args.name or found.name, (r.name for r in known if r != found))
        wanted = (value or "" for value in (args.procedure, args.patient, args.split))
        placed = place_recording(project, replace(found, name=name), *wanted)
        row, plan = placed.row, None
        if args.masks:
            plan = plan_import(project, row, recording, args.masks, _choices(args), on_progress)
        bars.close()
        if plan:
            _require_consent(plan, args)
        boxed = len(plan.boxed(overwrite=overwrite)) if plan else 0
        if plan and boxed and not args.dry_run:
            plan = _with_masks_of_boxes(project, plan, args, overwrite)

        result = {"recording": row.name, "frames": row.frame_count, "imported": 0}
        if recording.warning:
            common.warn(f"{args.input}: {recording.warning}")
        for warning in placed.warnings:
            common.warn(warning)
        if plan:
            result |= _announce(plan, args, overwrite, boxed)
        if args.dry_run:
            common.report(args, result, "Nothing was written.")
            return 0

        project = project or stack.enter_context(Project.create(args.project))
        change = Change("add a recording", placed.row_changes, row.uuid)
        if before and before.procedure != row.procedure:
            # This gives its lesions new numbers, which the import must see.
            project.apply(replace(change, tool="join procedures"), reviewer)
            change = replace(change, row_changes=())
        if plan:
            own = import_change(project, plan, reviewer, overwrite=overwrite, record=placed.record)
            change = replace(own, row_changes=change.row_changes + own.row_changes)
        links.relink(project, row.uuid, args.input)
        if change.row_changes:
            project.apply(change, reviewer)
        keep_clock(project, row, recording)

    text = f"{row.name} ({counted(row.frame_count, 'frame')}) is in {args.project}."
    common.report(args, result, text)
    return 0


def _choices(args: Namespace) -> ImportChoices:
    return ImportChoices(
        categories=args.category and tuple(args.category),
        empty=args.empty,
        count_as=args.count_as,
        first_frame=None if isinstance(args.first_frame, _NotGiven) else args.first_frame,
        match=args.match,
        names=args.names,
        source_name=args.source_name,
        threshold=args.threshold,
        format=args.format,
        annotator=args.annotator,
        drawn_on=args.drawn_on,
        ignore_pictures=args.ignore_pictures,
    )


def _with_masks_of_boxes(
    project: "Project | None", plan: "ImportPlan", args: Namespace, overwrite: bool
) -> "ImportPlan":
    from polypengine.assist.sam_files import check_sam
    from polypstudio.exchange.importing.boxes import BoxTool, with_boxes_outlined
    from polypstudio.jobs.boxes import box_masks
    from polypstudio.jobs.model_service import ModelService
    from polypstudio.predictions.model_choice import ModelChoice

    sam = args.sam or (sam_folder() if sam_folder().is_dir() else None)
    if args.sam:
        check_sam(args.sam)
    elif sam is None:
        common.warn("Boxes give better masks with SAM, which `polypstudio download sam` fetches.")
    service = ModelService(ModelChoice(args.model, args.device, None), common.warn, sam)
    with (
        common.progress_bars() as on_progress,
        box_masks(service, plan.recording, plan.row.field) as mask,
    ):
        tool = BoxTool(mask, service.model.fingerprint)
        return with_boxes_outlined(project, plan, tool, on_progress, overwrite=overwrite)


def _announce(plan: "ImportPlan", args: Namespace, overwrite: bool, boxed: int) -> dict[str, Any]:
    """Say what is about to be written, and return it for ``--json``."""
    _list(plan.problems)
    if plan.advice:
        common.warn(plan.advice)
    for note in plan.source.notes:
        common.warn(note)
    counts = plan.counts(overwrite=overwrite)
    if not args.json:
        verb = "Would import" if args.dry_run else "Importing"
        print(f"{verb} {plan.summary(overwrite=overwrite)}.")
        if counts.no_polyp and not args.empty:
            print("--empty unreviewed would leave the frames with no outline unreviewed.")
        elif plan.empty and plan.checked and not args.empty and not plan.source.empty_is_no_polyp:
            frames = counted(plan.empty, "frame")
            print(f'--empty no-polyp would store the {frames} with no outline as "no polyp".')
        if boxed:
            print(f"Masks of boxes, on {counted(boxed, 'frame')}, are to be checked on the sheet.")
    return {
        "imported": counts.with_polyp + counts.no_polyp,
        "unchanged": plan.unchanged,
        "matched_by": plan.rule,
        "skipped": plan.problems,
        **counts._asdict(),
        "proposals": plan.proposals(overwrite=overwrite),
        "from_boxes": boxed,
        "notes": plan.source.notes,
    }


def _list(problems: list[str]) -> None:
    for line in problems[:_LISTED_PROBLEMS]:
        common.warn(line)
    if len(problems) > _LISTED_PROBLEMS:
        common.warn(f"{len(problems) - _LISTED_PROBLEMS:,} more masks cannot be used")


def _how_to_answer(question: Question) -> str:
    option = _OPTIONS[question.choice]
    if question.choice == "categories":
        return f"{option} NAME for each that is"
    return ", or ".join(
        f"{option}{'' if value is True else ' ' + shlex.quote(str(value))} if {text}"
        for value, text in question.answers
    )


def _require_consent(plan: "ImportPlan", args: Namespace) -> None:
    if plan.questions:
        question = plan.questions[0]
        cause = f"{question.text}. Nothing was imported; use {_how_to_answer(question)}"
        raise InputError(args.masks, cause)
    if plan.problems and not args.skip_unmatched:
        *others, last = plan.problems
        _list(others)
        if plan.advice:
            common.warn(plan.advice)
        raise UserError(f"{last}. Nothing was imported; --skip-unmatched goes on without these")
    if plan.conflicts and not args.checked:
        count, first = len(plan.conflicts), min(plan.conflicts)
        frames = counted(count, "frame")
        cause = f"the masks differ from what is already checked on {frames}, from frame {first}"
        raise InputError(
            args.masks, f"{cause}. Nothing was imported; use --checked keep or replace"
        )

"""Add a recording, and any masks of it, to a project. All of it is imported, or nothing."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.errors import InputError, UserError
from polypstudio.cli import common
from polypstudio.formatting import counted
from polypstudio.project.rows import SPLITS

if TYPE_CHECKING:
    from polypstudio.exchange.importing import ImportPlan


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT", help="made if it does not exist")
    parser.add_argument("input", type=Path, metavar="INPUT")
    parser.add_argument(
        "--masks", type=Path, metavar="DIR|FILE", help="mask images, COCO or an export"
    )
    parser.add_argument(
        "--first-frame",
        type=int,
        default=0,
        metavar="N",
        help="the number that mask names give to the first frame",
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
    parser.add_argument("--name", help="the recording's name in the project")
    parser.add_argument("--patient", metavar="CODE")
    parser.add_argument("--split", choices=SPLITS)
    parser.add_argument("--reviewer", metavar="NAME", help="default: your login name")
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypstudio.editing.context import login_name
    from polypstudio.exchange.importing import import_change, plan_import
    from polypstudio.project import links
    from polypstudio.project.names import unique_name
    from polypstudio.project.opening import open_indexed, open_project_recording, row_for
    from polypstudio.project.rows import Change, RowChange
    from polypstudio.project.store import Project

    reviewer = args.reviewer or login_name()
    with ExitStack() as stack:
        on_progress = stack.enter_context(common.progress_bars())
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
            open_project_recording(project, before, known=recording)
        row = replace(
            found,
            name=unique_name(args.name or found.name, (r.name for r in known if r != found)),
            patient=args.patient or found.patient,
            split=args.split or found.split,
        )
        plan = None
        if args.masks:
            plan = plan_import(project, row, recording, args.masks, args.first_frame, on_progress)
            _require_consent(plan, args)

        project = project or stack.enter_context(Project.create(args.project))
        change = Change("add a recording", (), row.uuid)
        if plan:
            change = import_change(project, plan, reviewer, overwrite=args.checked == "replace")
        change = replace(
            change, row_changes=(RowChange(before, row),) * (before != row) + change.row_changes
        )
        links.relink(project, row.uuid, args.input)
        if change.row_changes:
            project.apply(change, reviewer)

    if recording.warning:
        common.warn(f"{args.input}: {recording.warning}")
    result = {"recording": row.name, "frames": row.frame_count, "imported": 0}
    text = f"{row.name} ({counted(row.frame_count, 'frame')}) is in {args.project}."
    if plan:
        for line in (*plan.problems, *plan.source.notes):
            common.warn(line)
        imported = len(plan.frames) - (0 if args.checked == "replace" else len(plan.conflicts))
        result |= {
            "imported": imported,
            "unchanged": plan.unchanged,
            "matched_by": plan.rule,
            "skipped": plan.problems,
        }
        text += f" Imported {counted(imported, 'mask')}, matched by {plan.rule}."
    common.report(args, result, text)
    return 0


def _require_consent(plan: "ImportPlan", args: Namespace) -> None:
    if plan.problems and not args.skip_unmatched:
        *others, last = plan.problems
        for line in others:
            common.warn(line)
        raise UserError(f"{last}. Nothing was imported; --skip-unmatched goes on without these")
    if plan.conflicts and not args.checked:
        count, first = len(plan.conflicts), min(plan.conflicts)
        cause = f"{count:,} masks differ from frames that are already checked, from frame {first}"
        raise InputError(
            args.masks, f"{cause}. Nothing was imported; use --checked keep or replace"
        )

"""Outline each lesion through its passage. The new masks are unchecked, as "propagated"."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from polypengine.errors import InputError
from polypengine.progress import OnProgress, Progress
from polypstudio.cli import common
from polypstudio.formatting import counted
from polypstudio.paths import sam_folder

if TYPE_CHECKING:
    from polypstudio.editing.context import EditContext
    from polypstudio.jobs.model_service import ModelService


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT")
    common.add_recording_option(parser)
    common.add_model_options(parser)
    common.add_mode_option(parser)
    parser.add_argument(
        "--sam-tracker", action="store_true", help="let SAM's tracker vote on a CPU too; slow"
    )
    parser.add_argument("--sam", type=Path, metavar="DIR", help="default: the downloaded one")
    parser.add_argument("--reviewer", metavar="NAME", help="default: your login name")
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypengine.assist.sam_files import check_sam
    from polypstudio.editing.context import EditContext, login_name
    from polypstudio.jobs.model_service import ModelService
    from polypstudio.predictions.model_choice import ModelChoice
    from polypstudio.project.opening import open_project_recording
    from polypstudio.project.store import Project

    sam = args.sam or sam_folder()
    if args.sam or args.sam_tracker:
        check_sam(sam)
    model = ModelChoice(args.model, args.device, args.mode)
    service = ModelService(model, common.warn, sam if sam.is_dir() else None)
    results = []
    with Project.open(args.project) as project, common.progress_bars() as on_progress:
        if project.read_only:
            raise InputError(args.project, f"nothing was outlined, because {project.read_only}")
        rows = project.recordings()
        common.require_recordings(args, {row.name for row in rows})
        for stored in rows:
            if args.recording and stored.name not in args.recording:
                continue
            if not project.lesions(stored.uuid):
                continue
            if stored.stills:
                common.warn(f"{stored.name}: these are unrelated stills, so they are left alone")
                continue
            row, recording = open_project_recording(project, stored, on_progress)
            with recording:
                context = EditContext(project, row, recording, args.reviewer or login_name())
                results += _outline_lesions(context, service, args.sam_tracker, on_progress)
    lines = [_line(result) for result in results] or ["There is no lesion to outline."]
    lines += ['No frame was marked "no polyp".'] * bool(results)
    common.report(args, results, "\n".join(lines))
    return 0


def _outline_lesions(
    context: "EditContext", service: "ModelService", sam_tracker: bool, on_progress: OnProgress
) -> list[dict[str, Any]]:
    """Each lesion is saved as one change, so an interrupted run keeps the finished ones."""
    from polypstudio.editing.propagation import store_outlines
    from polypstudio.jobs.outlining import LesionOutliner, outline_request
    from polypstudio.predictions.analysed import open_analysed

    project, row, results = context.project, context.row, []
    analysed = open_analysed(context.recording, row.fingerprint, row.field, service.model)
    with closing(LesionOutliner(service, analysed)) as outliner:
        for lesion in project.lesions_in(row.uuid):
            request = outline_request(context, lesion.uuid, sam_tracker=sam_tracker)
            expected, outlines = int((request.passage & ~request.closed).sum()), []
            for outline in outliner.outline(request, lambda: None):
                outlines.append(outline)
                on_progress(Progress(f"{row.name}, {lesion.name}", len(outlines), expected))
            change = store_outlines(context, lesion.uuid, outlines, service.model.fingerprint)
            if change.row_changes:
                project.apply(change, context.reviewer)
            masked = {mask.frame for mask in project.lesion_masks(lesion.uuid, row.uuid)}
            outlined = sum(one.index in masked for one in outlines)
            results.append(
                {
                    "recording": row.name,
                    "lesion": lesion.number,
                    "checked": len(request.masks),
                    "outlined": outlined,
                    "doubtful": sum(bool(one.mask and one.reason) for one in outlines),
                    "left_alone": len(outlines) - outlined,
                }
            )
    return results


def _line(result: dict[str, Any]) -> str:
    return (
        f"{result['recording']}, lesion {result['lesion']}: "
        f"{counted(result['outlined'], 'frame')} got a mask ({result['doubtful']:,} doubtful) "
        f"from {counted(result['checked'], 'checked mask')}; "
        f"{result['left_alone']:,} where it was not found got none."
    )

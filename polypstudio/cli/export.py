"""Export a project's checked frames. The window may stay open meanwhile."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from functools import partial
from pathlib import Path

from polypengine.errors import UserError
from polypengine.media.field_of_view import Box
from polypstudio.cli import common
from polypstudio.exchange.options import CLASS_FORMATS, FLAT_FORMATS, FORMATS, ExportOptions
from polypstudio.formatting import counted


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    parser.add_argument("--format", choices=FORMATS, default="png")
    parser.add_argument(
        "--lesion-values", action="store_true", help="PNG masks hold lesion numbers, not 0/255"
    )
    parser.add_argument(
        "--flat", action="store_true", help="one folder with unique names, not one a recording"
    )
    parser.add_argument("--crop", action="store_true", help="cut frames to the field of view")
    parser.add_argument(
        "--classes",
        metavar="FIELD",
        help="for COCO and YOLO, take classes from this field of the record, such as histology",
    )
    parser.add_argument("--propagated", action="store_true", help="add propagated frames")
    parser.add_argument(
        "--predicted", action="store_true", help="add the model's masks of unreviewed frames"
    )
    parser.add_argument(
        "--rejected",
        action="store_true",
        help="add rejected findings' frames as hard negatives, marked as not checked one by one",
    )
    parser.add_argument("--skip-poor", action="store_true", help="leave out marked poor stretches")
    parser.add_argument(
        "--every", type=common.positive, default=1, metavar="N", help="take every Nth"
    )
    common.add_recording_option(parser)
    parser.add_argument(
        "--deidentify",
        action="store_true",
        help="blank lettering and all outside the endoscope's outline, leave out notes and "
        "out-of-body frames, and replace names with pseudonyms",
    )
    parser.add_argument(
        "--out-of-body",
        action="store_true",
        help="with --deidentify, keep the frames marked as out of body, which can show faces",
    )
    parser.add_argument(
        "--hide",
        action="append",
        type=common.four_numbers,
        default=[],
        metavar="X,Y,W,H",
        help="with --deidentify, also blank this rectangle; repeatable",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the counts; write nothing")
    common.add_model_options(parser)
    common.add_cutoff_option(parser)
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypstudio.exchange.export import count_export, count_frames, export, split_problem
    from polypstudio.exchange.records import class_field
    from polypstudio.jobs.model_service import ModelService
    from polypstudio.jobs.predictor import Predictor
    from polypstudio.predictions.model_choice import ModelChoice
    from polypstudio.project.store import Project

    if args.hide and not args.deidentify:
        raise UserError("--hide needs --deidentify")
    for option, formats in (("flat", FLAT_FORMATS), ("classes", CLASS_FORMATS)):
        if getattr(args, option) and args.format not in formats:
            raise UserError(f"--{option} needs one of these formats: {', '.join(formats)}")
    predictions = cutoff = None
    if args.predicted:
        model = ModelChoice(args.model, args.device)
        cutoff = args.cutoff or model.header.cutoff
        predictions = partial(Predictor(ModelService(model, common.warn)).masks, cutoff=cutoff)
    with (
        Project.open(args.project, read_only=True) as project,
        common.progress_bars() as on_progress,
    ):
        known = {row.name: row.uuid for row in project.recordings()}
        common.require_recordings(args, known)
        options = ExportOptions(
            args.format,
            args.lesion_values,
            args.propagated,
            args.predicted,
            args.every,
            args.deidentify,
            tuple(Box(*area) for area in args.hide),
            args.recording and tuple(known[name] for name in args.recording),
            args.skip_poor,
            args.out_of_body,
            flat=args.flat,
            crop=args.crop,
            rejected=args.rejected,
            classes=class_field(project, args.classes) if args.classes else "",
            cutoff=cutoff,
        )
        if args.dry_run:
            counts = count_export(project, options)
            common.report(args, {"counts": asdict(counts)}, _aligned(counts.table()))
            problem = split_problem(project, count_frames(project, options))
            for line in filter(None, [*counts.warnings(options), problem]):
                common.warn(line)
            return 0
        done = export(project, args.out, options, predictions, on_progress)
    text = f"Exported {counted(done.frames, 'frame')} to {args.out}. {options.loses}".strip()
    text = "\n".join([text, *(recording.summary() for recording in done.blanked)])
    common.report(args, {**asdict(done), "out": str(args.out), "loses": options.loses}, text)
    for line in done.warnings():
        common.warn(line)
    if done.out_of_body_left_out:
        common.warn("--out-of-body keeps such frames.")
    return 0


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)

"""Write one HTML page for each of a project's recordings."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polypengine.files import require_unused_folder
from polypengine.shipped import MODEL, resource
from polypstudio.cli import common
from polypstudio.formatting import counted


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("project", type=Path, metavar="PROJECT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    parser.add_argument(
        "--model", type=Path, default=resource(MODEL), metavar="M", help="whose analysis to report"
    )
    parser.add_argument(
        "--deidentify",
        action="store_true",
        help="blank lettering, drop notes, and replace names with pseudonyms",
    )
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypstudio.exchange.report import render_report, report_name
    from polypstudio.exchange.staging import staged
    from polypstudio.predictions.analysed import open_analysed
    from polypstudio.predictions.model_choice import ModelChoice
    from polypstudio.project.opening import open_project_recording
    from polypstudio.project.store import Project

    require_unused_folder(args.out)
    model, names = ModelChoice(args.model), []
    with (
        Project.open(args.project, read_only=True) as project,
        common.progress_bars() as on_progress,
        staged(args.out, "the report") as root,
    ):
        rows = project.recordings()
        if args.deidentify:  # the files' times would give away the order of the real names
            rows.sort(key=lambda row: row.uuid)
        for stored in rows:
            row, recording = open_project_recording(project, stored, on_progress)
            with recording:
                page = render_report(
                    project,
                    row,
                    recording,
                    open_analysed(recording, row.fingerprint, row.field, model).cache.summary,
                    model.title,
                    model.header.cutoff,
                    deidentify=args.deidentify,
                    model_fingerprint=model.fingerprint,
                    on_progress=on_progress,
                    on_notice=common.warn,
                )
            names.append(f"{report_name(project, row, args.deidentify)}.html")
            (root / names[-1]).write_text(page, encoding="utf-8")
    text = f"Wrote {counted(len(names), 'report')} to {args.out}"
    common.report(args, [str(args.out / name) for name in names], text)
    return 0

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
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypstudio.exchange.report import render_report
    from polypstudio.predictions.analysed import open_analysed
    from polypstudio.predictions.model_choice import ModelChoice
    from polypstudio.project.opening import open_project_recording
    from polypstudio.project.store import Project

    require_unused_folder(args.out)
    model, pages = ModelChoice(args.model), {}
    with (
        Project.open(args.project, read_only=True) as project,
        common.progress_bars() as on_progress,
    ):
        for stored in project.recordings():
            row, recording = open_project_recording(project, stored, on_progress)
            with recording:
                summary = open_analysed(recording, row.fingerprint, row.field, model).cache.summary
                pages[args.out / f"{row.name}.html"] = render_report(
                    project, row, recording, summary, model.title, model.header.cutoff
                )
    args.out.mkdir(parents=True, exist_ok=True)
    for path, page in pages.items():
        path.write_text(page, encoding="utf-8")
    common.report(
        args, [str(path) for path in pages], f"Wrote {counted(len(pages), 'report')} to {args.out}"
    )
    return 0

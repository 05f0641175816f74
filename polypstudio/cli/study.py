"""Run a study: read tables, split it, compare two readers, and write its results."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from polypengine.errors import InputError
from polypengine.shipped import MODEL, resource
from polypstudio.cli import common
from polypstudio.formatting import counted

if TYPE_CHECKING:
    from polypstudio.project.rows import Change
    from polypstudio.project.store import Project


def configure(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="step", required=True, metavar="STEP")

    def step(name: str, *, writes: bool = False) -> ArgumentParser:
        text = _STEPS[name].__doc__
        made: ArgumentParser = commands.add_parser(name, help=text, description=text)
        made.add_argument("project", type=Path, metavar="A" if name == "compare" else "PROJECT")
        common.add_json_option(made)
        if writes:
            made.add_argument("--dry-run", action="store_true", help="show it, and write nothing")
            made.add_argument("--reviewer", metavar="NAME", help="default: your login name")
        return made

    step("group", writes=True)
    step("table", writes=True).add_argument("file", type=Path, metavar="FILE", help="CSV or xlsx")

    split = step("split", writes=True)
    split.add_argument(
        "--ratios",
        type=_ratios,
        default=(70, 15, 15),
        metavar="T,V,T",
        help="train, validation and test (default: 70,15,15)",
    )
    split.add_argument("--seed", type=_seed, default=0, metavar="N", help="default: 0")

    reading = step("reading")
    reading.add_argument("--out", type=Path, required=True, metavar="FILE", help="a new project")
    reading.add_argument("--sample", type=common.positive, metavar="N", help="only N procedures")
    reading.add_argument("--seed", type=_seed, default=0, metavar="N", help="for the sample")
    reading.add_argument("--without-model", action="store_true", help="keep it in blind mode")
    reading.add_argument(
        "--checked-only", action="store_true", help="only the frames that have been checked"
    )
    reading.add_argument("--reader", default="", metavar="NAME", help="for the copy's worklist")

    compare = step("compare")
    compare.add_argument("second", type=Path, metavar="B", help="the second reader's project")
    compare.add_argument("--out", type=Path, metavar="DIR", help="also write HTML, PDF and CSV")
    compare.add_argument(
        "--keep", action="store_true", help="store both readings in A, to adjudicate and report"
    )

    results = step("results")
    results.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    names = results.add_mutually_exclusive_group()
    names.add_argument("--deidentify", action="store_true", help="pseudonyms only (the default)")
    names.add_argument("--identified", action="store_true", help="keep names, codes and notes")
    results.add_argument(
        "--model", type=Path, default=resource(MODEL), metavar="M", help="whose analysis to score"
    )
    common.add_cutoff_option(results)


def run(args: Namespace) -> int:
    from polypstudio.project.store import Project

    writes = not args.dry_run if "dry_run" in args else getattr(args, "keep", False)
    with Project.open(args.project, read_only=not writes) as project:
        if writes and project.read_only:
            raise InputError(args.project, f"nothing was changed, because {project.read_only}")
        _STEPS[args.step](project, args)
    return 0


def _group(project: "Project", args: Namespace) -> None:
    """join files such as case03_001 and case03_002 into procedures"""
    from polypstudio.editing.procedures import join
    from polypstudio.study.grouping import propose_groups

    groups = propose_groups(project)
    files = {name: [r.name for one in parts for r in one.recordings] for name, parts in groups}
    done = _apply(project, join(project, groups), args)
    lines = [f"{name}: {', '.join(names)}" for name, names in files.items()]
    text = "\n".join([*lines, f"{counted(len(groups), 'procedure')} to join. {done}"])
    common.report(args, {"procedures": files, "written": not args.dry_run}, text)


def _table(project: "Project", args: Namespace) -> None:
    """read patient codes and pathology from a table"""
    from polypstudio.study.tables.matching import plan_table

    plan = plan_table(project, args.file)
    for line in (*(f"{where}: {cause}" for where, cause in plan.problems), *plan.notes):
        common.warn(line)
    if not plan.matched:
        raise InputError(args.file, "no row matched, so nothing was changed")
    done = _apply(project, plan.change, args)
    lines = [
        f"{one.subject}: {one.field} {one.before or '(empty)'} -> {one.after}"
        for one in plan.differences
    ]
    result = {
        "rows": plan.rows,
        "matched": plan.matched,
        "changes": [one._asdict() for one in plan.differences],
        "problems": [one._asdict() for one in plan.problems],
        "written": not args.dry_run,
    }
    common.report(args, result, "\n".join([*lines, f"{plan.summary()} {done}"]))


def _split(project: "Project", args: Namespace) -> None:
    """assign whole patients to train, validation and test"""
    from polypstudio.study.splits import plan_split

    plan = plan_split(project, args.ratios, args.seed)
    for line in plan.warnings:
        common.warn(line)
    lines = [f"{split}: {share}" for split, share in plan.shares.items()]
    lines.append(_apply(project, plan.change, args))
    common.report(args, {key: one._asdict() for key, one in plan.shares.items()}, "\n".join(lines))


def _reading(project: "Project", args: Namespace) -> None:
    """make the second reader's project"""
    from polypstudio.project.database import SUFFIX
    from polypstudio.study.readings.copy import CopyOptions, make_reading_copy

    if args.out.suffix.lower() != SUFFIX:
        raise InputError(args.out, f"a project's name must end in {SUFFIX}")
    with_model = not args.without_model
    options = CopyOptions(args.sample, args.seed, with_model, args.checked_only, args.reader)
    with common.progress_bars() as on_progress:
        names = [one.name for one in make_reading_copy(project, args.out, options, on_progress)]
    text = f"Wrote {args.out}, with {counted(len(names), 'procedure')} to read"
    common.report(args, {"project": str(args.out), "procedures": names}, text)


def _compare(project: "Project", args: Namespace) -> None:
    """measure the agreement between two readers' projects"""
    from polypstudio.project.store import Project
    from polypstudio.study.readings.agreement import measure_agreement
    from polypstudio.study.readings.pairs import keep_readings, live_pairs

    with Project.open(args.second, read_only=True) as second:
        if args.keep and second.path.samefile(project.path):
            raise InputError(args.second, "A and B are the same project, so nothing was kept")
        pairs = list(live_pairs(project, second))
    agreement = measure_agreement(project, pairs)
    section = agreement.section()
    if not pairs:
        common.warn("no procedure has been worked on by both readers")
    if args.out:
        from polypstudio.study.results.contents import UNSEEN, Results
        from polypstudio.study.results.report import write_report

        write_report(Results("Two readings", [UNSEEN], [section]), args.out, "agreement")
    if args.keep:
        change, left = keep_readings(project, pairs)
        _apply(project, change, args)
        if left:
            common.warn(f"{counted(left, 'procedure')} in adjudication kept the earlier readings")
    lines = [f"{label}: {figures[0].text}" for label, figures in section.rows]
    common.report(args, agreement.to_json(), "\n".join([section.columns[0], *lines]))


def _results(project: "Project", args: Namespace) -> None:
    """write the study's report, as HTML, PDF and CSV"""
    from polypengine.files import require_unused_folder
    from polypstudio.predictions.model_choice import ModelChoice
    from polypstudio.study.results.contents import study_results
    from polypstudio.study.results.report import write_report

    require_unused_folder(args.out)
    model = ModelChoice(args.model)
    with common.progress_bars() as on_progress, project.snapshot() as copy:
        results = study_results(
            copy,
            model,
            args.cutoff or model.header.cutoff,
            deidentify=not args.identified,
            on_progress=on_progress,
        )
    paths = write_report(results, args.out)
    for line in results.warnings:
        common.warn(line)
    text = f"Wrote {paths[0]}, its PDF and {counted(len(paths) - 2, 'table')}"
    common.report(args, list(map(str, paths)), text)


def _apply(project: "Project", change: "Change", args: Namespace) -> str:
    """Returns a sentence that says whether anything was written."""
    from polypstudio.editing.context import login_name

    if getattr(args, "dry_run", False) or not change.row_changes:
        return "Nothing was written."
    project.apply(change, getattr(args, "reviewer", None) or login_name())
    return f"Saved in {project.path.name}."


def _ratios(text: str) -> list[float]:
    try:
        ratios = [float(part) for part in text.split(",")]
    except ValueError:
        ratios = []
    if len(ratios) != 3:
        raise ArgumentTypeError(f"{text!r} is not three numbers with commas between")
    return ratios


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


_STEPS = {
    "group": _group,
    "table": _table,
    "split": _split,
    "reading": _reading,
    "compare": _compare,
    "results": _results,
}

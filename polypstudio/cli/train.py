"""Train MAST on labelled sets. After an interruption, the same command resumes."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from polypengine.errors import UserError
from polypengine.mast.settings import ENCODERS, MastSettings
from polypengine.progress import ignore_progress
from polypengine.shipped import MODEL, resource
from polypengine.training.recipe import FROZEN, FULL, TUNING, Recipe, Tuning
from polypstudio.cli.common import add_device_option, add_json_option, progress_bars, report


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET")
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="a new file")
    add_device_option(parser)
    add_json_option(parser)

    model, default = parser.add_argument_group("the model"), MastSettings()
    model.add_argument("--encoder", default="dinov2", help=f"{', '.join(ENCODERS)} or a timm name")
    model.add_argument(
        "--init",
        metavar="FILE|pretrained|random",
        help="the encoder's first weights (default: the shipped model's for dinov2; "
        "for others 'pretrained', which downloads timm's)",
    )
    model.add_argument("--size", type=int, help="input side (default: 336 for dinov2, else 352)")
    model.add_argument(
        "--lambda",
        dest="mutual_weight",
        type=float,
        default=default.mutual_weight,
        metavar="L",
        help="the share of mutual attention (default: %(default)s)",
    )
    model.add_argument(
        "--delta",
        type=int,
        default=default.interval,
        help="frames from the reference to the anchor (default: %(default)s)",
    )
    model.add_argument("--attention", action=BooleanOptionalAction, default=True)
    model.add_argument("--weight-sharing", action=BooleanOptionalAction, default=True)
    model.add_argument(
        "--finish",
        action=BooleanOptionalAction,
        default=True,
        help="add the refinement head, for finer edges and the presence score",
    )
    model.add_argument(
        "--extend",
        action="store_true",
        help="keep --init's MAST, and make only the refinement head and the UniAM dictionary",
    )

    run = parser.add_argument_group("the run (defaults: full / frozen)")
    run.add_argument(
        "--frozen",
        action=BooleanOptionalAction,
        help="train only what follows the encoder (the default on a CPU)",
    )
    run.add_argument("--steps", type=int, help=f"{FULL.steps} / {FROZEN.steps}")
    run.add_argument(
        "--batch-size", type=int, help=f"{FULL.batch_size} / {FROZEN.batch_size} pairs"
    )
    run.add_argument("--head-rate", type=float, help=f"{FULL.head_rate} / {FROZEN.head_rate}")
    run.add_argument("--encoder-rate", type=float, help=f"{FULL.encoder_rate} / 0")
    run.add_argument(
        "--cached-pairs",
        type=int,
        help=f"pairs to encode when frozen, 3 MB of disk each (default: {FROZEN.cached_pairs},"
        " or fewer for a short run)",
    )
    run.add_argument("--seed", type=int, default=0)
    run.add_argument("--checkpoint-seconds", type=float, default=60, metavar="S")

    tuning = parser.add_argument_group("tuning a trained model")
    tuning.add_argument(
        "--tune-blocks",
        type=int,
        metavar="N",
        help="keep all of --init's model, and train its last N encoder blocks and what follows "
        f"them on hard views (defaults: {TUNING.steps} steps of {TUNING.batch_size} views, "
        f"head rate {TUNING.head_rate}, encoder rate {TUNING.encoder_rate})",
    )
    tuning.add_argument(
        "--hard-views",
        type=int,
        metavar="N",
        help=f"views to draw from, up to 2 MB of disk each (default: {Tuning.views})",
    )


def run(args: Namespace) -> int:
    from polypengine.datasets import find_sets

    sets, tuning = find_sets(args.sets), _tuning(args)
    encoder = ENCODERS.get(args.encoder, args.encoder)
    is_shipped_kind = encoder == MastSettings().encoder
    settings = MastSettings(
        encoder=encoder,
        input_size=args.size if args.size is not None else 336 if is_shipped_kind else 352,
        mutual_weight=args.mutual_weight,
        interval=args.delta,
        attention=args.attention,
        shared_weights=args.weight_sharing,
        finish=args.finish,
    )
    start: Path | Literal["pretrained", "random"]
    if args.init is None:
        start = resource(MODEL) if is_shipped_kind else "pretrained"
    else:
        start = args.init if args.init in ("pretrained", "random") else Path(args.init)

    from polypengine.devices import choose_device
    from polypengine.training import ranks
    from polypengine.training.train import train

    with ranks.process_group(choose_device(args.device)) as device, progress_bars() as on_progress:
        leads = ranks.rank() == 0
        header = train(
            sets,
            args.out,
            settings,
            _recipe(args, on_cpu=device.type == "cpu" or args.extend),
            start=start,
            device=device,
            checkpoint_seconds=args.checkpoint_seconds,
            on_progress=on_progress if leads else ignore_progress,
            extend=args.extend,
            tuning=tuning,
        )
    if leads:
        report(args, {"model": str(args.out), **asdict(header)}, f"Wrote {args.out}")
    return 0


def _tuning(args: Namespace) -> Tuning | None:
    if args.tune_blocks is None:
        if args.hard_views is not None:
            raise UserError("--hard-views needs --tune-blocks")
        return None
    if args.frozen or args.extend or args.cached_pairs is not None:
        raise UserError(
            "--tune-blocks cannot be combined with --frozen, --extend or --cached-pairs"
        )
    return Tuning(args.tune_blocks, Tuning.views if args.hard_views is None else args.hard_views)


def _recipe(args: Namespace, on_cpu: bool) -> Recipe:
    given = {k: v for k in asdict(FULL) if (v := getattr(args, k)) is not None}
    if args.tune_blocks is not None:
        return replace(TUNING, **given)
    frozen = args.frozen
    if frozen is None:
        frozen = on_cpu if args.encoder_rate is None else args.encoder_rate == 0
    recipe = replace(FROZEN if frozen else FULL, **given)
    if frozen != recipe.frozen:
        raise UserError("--encoder-rate must be 0 for a frozen encoder, and above 0 otherwise")
    drawn = recipe.steps * recipe.batch_size
    return replace(recipe, cached_pairs=min(recipe.cached_pairs, drawn))

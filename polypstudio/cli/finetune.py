"""Teach a model from checked frames alone.

It exits with 3 if the new model is written but not recommended.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from polypstudio.cli import adapt
from polypstudio.cli.common import true_sets


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help="the new model")
    adapt.add_options(parser, "PROJECT|SET")


def run(args: Namespace) -> int:
    from polypengine.adaptation.recordings import labelled_recordings

    return adapt.learn(args, lambda paths, _: labelled_recordings(true_sets(paths)), args.model, 0)

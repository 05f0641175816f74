"""Teach a model from checked frames alone.

It exits with 3 if the new model is written but not recommended.
"""

from argparse import ArgumentParser, Namespace

from polypstudio.cli import adapt


def configure(parser: ArgumentParser) -> None:
    adapt.add_options(parser, "PROJECT|SET")


def run(args: Namespace) -> int:
    from polypengine.adaptation.recordings import labelled_recordings
    from polypengine.datasets import find_sets

    return adapt.learn(args, lambda path, _: labelled_recordings(find_sets([path])), args.model, 0)

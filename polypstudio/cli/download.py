"""Fetch SAM 2.1 tiny, which improves clicks. No other command fetches it."""

from argparse import ArgumentParser, Namespace

from polypstudio.cli import common


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("what", choices=["sam"])
    common.add_json_option(parser)


def run(args: Namespace) -> int:
    from polypengine.assist.sam_files import download_sam
    from polypstudio.paths import sam_folder

    download_sam(sam_folder())
    common.report(args, {"sam": str(sam_folder())}, f"SAM is in {sam_folder()}")
    return 0

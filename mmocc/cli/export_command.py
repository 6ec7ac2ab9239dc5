"""`mmocc export`."""

import argparse

from mmocc.cli.argument_types import get_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint, or a config that names its weights")
    add("--out", metavar="F.onnx", required=True, help="the export")
    add("--weights", metavar="CKPT", help="for a config: its checkpoint")
    add("--int8", action="store_true", help="quantize the large layers to 8-bit integers")
    add(
        "--calibrate",
        metavar="INPUT",
        nargs="+",
        help="for --int8: a video, an image directory or a labels file like those it will run on",
    )


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.export import export

    export(**get_options(args))

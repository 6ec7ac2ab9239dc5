"""`mmocc partial train|detect`."""

import argparse

from mmocc.cli.argument_types import add_subcommand, get_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(dest="subcommand", metavar="train|detect", required=True)
    add = add_subcommand(
        subcommands, "train", "train on one or more images of an object"
    ).add_argument
    add("directory", metavar="OBJECT_DIR", help="NAME.jpg with NAME_mask.png; it names the class")
    add("--negatives", metavar="DIR", required=True, help="images without the object")
    add("--out", metavar="M.npz", required=True, help="the model to write")
    add("--examples", metavar="N", type=int, help="synthetic occluded examples (800)")
    add("--seed", metavar="S", type=int, help="the random seed (0)")

    add = add_subcommand(
        subcommands, "detect", "detect the object, and segment its occluded part"
    ).add_argument
    add("model", metavar="M", help="a model of `mmocc partial train`")
    add("inputs", metavar="IMAGE", nargs="+", help="or a labels file, an image directory, a video")
    add("--out", metavar="F", required=True, help="the detections, as JSON Lines")
    add(
        "--mode",
        choices=("full", "dpm", "rescore"),
        help="segment every window (full, the default), run the DPM, or rescore its best boxes",
    )
    add("--candidates", metavar="F", help="rescore the boxes of this detections file instead")
    add("--masks", metavar="D", help="a directory for a mask of each detection")
    add("--render", metavar="D", help="a directory for images of the segments and the result")
    add("--threshold", metavar="SCORE", type=float, help="the minimum score that --render draws")
    add("--top", metavar="N", type=int, help="candidates in an image (10, or 5 when rescoring)")
    add(
        "--smallest",
        metavar="PIXELS",
        type=float,
        help="the object's minimum length (default: where its box covers 2%% of the image)",
    )


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.partial_detection import partial_detect, partial_train

    (partial_train if args.subcommand == "train" else partial_detect)(**get_options(args))

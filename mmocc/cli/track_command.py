"""`mmocc track`."""

from __future__ import annotations

import argparse

from mmocc.cli.argument_types import (
    create_pair_parser,
    get_options,
    parse_frame_range,
    parse_input,
    parse_names,
)
from mmocc.cli.detect_command import add_model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: mmocc track street.mp4 --detections det.txt --out tracks.txt"
    add = parser.add_argument
    add(
        "inputs",
        metavar="INPUT",
        nargs="*",
        type=parse_input,
        help="a video, an image directory, a labels file, a camera index or a stream URL",
    )
    add(
        "--out",
        metavar="F",
        required=True,
        help="the tracks: .jsonl, .txt (MOT) or any format of convert",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--detections", metavar="FILE", help="detections in any format of convert")
    source.add_argument(
        "--detector",
        metavar="MODEL",
        help="a Hugging Face model name, a checkpoint, an export or an MMDetection config "
        "(default: a COCO detector)",
    )
    add(
        "--tracker",
        metavar="NAME|FILE",
        default="pretrained",
        help="pretrained (the default), kalman, or fine-tuned weights",
    )
    add("--offline", action="store_true", help="also use later frames to link tracks and fill gaps")
    add("--classes", metavar="a,b", type=parse_names, help="track only these classes")
    add("--frames", metavar="A:B", type=parse_frame_range, help="process frames A to B-1")
    add("--render", metavar="V.mp4", help="also write a video with the tracks drawn")
    add(
        "--size",
        metavar="HxW",
        type=create_pair_parser(int, "[xX×]", "1080x1920"),
        help="without INPUT: the frame size",
    )
    add("--fps", metavar="R", type=float, help="the frame rate (default: the video's)")
    add_model_flags(parser)


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.track import track

    track(**get_options(args))

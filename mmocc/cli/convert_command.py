"""`mmocc convert`."""

import argparse
from pathlib import Path

from mmocc.cli.argument_types import get_options, parse_frame_range

LABEL_FORMATS = ("coco-vid", "coco", "cvat", "mot", "vid", "kitti", "tao", "otb", "kitchen")
FORMATS = (*LABEL_FORMATS, "coco-results", "jsonl")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"FORMAT is one of {', '.join(FORMATS)}. jsonl is what `detect` writes."
    add = parser.add_argument
    add(
        "source",
        type=Path,
        nargs="+",
        metavar="SOURCE",
        help="a file, a zip or a sequence's directory; several are merged",
    )
    add("--out", type=Path, required=True, help="the file, zip or directory to write")
    add(
        "--from",
        dest="from_format",
        choices=(*FORMATS, "mmtrack"),
        metavar="FORMAT",
        help="default: detected from SOURCE; mmtrack converts an MMTracking checkpoint",
    )
    add(
        "--to",
        dest="to_format",
        choices=FORMATS,
        metavar="FORMAT",
        help="default: cvat for .xml and .zip, mot for .txt, jsonl for .jsonl, coco-vid for .json",
    )
    add("--video", type=Path, help="the video, the image directory or the directory of videos")
    add(
        "--frames",
        type=parse_frame_range,
        metavar="A:B",
        help="keep frames A to B-1 with their indices unchanged",
    )
    add(
        "--val",
        type=float,
        metavar="FRACTION",
        help="write train.json and val.json into --out, holding out this fraction of the videos, "
        "or the last frames of a single video",
    )
    add(
        "--fill-gaps",
        action="store_true",
        help="where a CVAT track goes outside and returns, interpolate it as hidden",
    )
    add(
        "--labels", type=Path, help="for detections: their labels, which give ids, sizes and videos"
    )
    add(
        "--min-score",
        type=float,
        help="drop lower-scoring detections (default: 0.3 when writing labels, else none)",
    )


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.convert import convert

    convert(**get_options(args))

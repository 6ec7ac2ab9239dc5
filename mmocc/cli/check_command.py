"""`mmocc check`."""

import argparse
from pathlib import Path

from mmocc.cli.convert_command import LABEL_FORMATS
from mmocc.cli.flag_messages import convert_parameters_to_flags
from mmocc.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "labels",
        type=Path,
        metavar="LABELS",
        help="labels, or a directory that `train --data` takes",
    )
    add(
        "--from",
        dest="format",
        choices=LABEL_FORMATS,
        metavar="FORMAT",
        help=f"one of {', '.join(LABEL_FORMATS)} (default: detected from LABELS)",
    )
    add("--video", type=Path, help="the video, the image directory or the directory of videos")
    add("--out", type=Path, help="the contact sheet (default: work_dirs/check/NAME.jpg)")


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.check import check
    from mmocc.io.annotations.label_counts import format_count

    sheet = args.out or Path("work_dirs", "check", f"{args.labels.resolve().stem}.jpg")
    report = check(
        args.labels, format=args.format, video=args.video, sheet=sheet, overwrite=args.overwrite
    )
    print(convert_parameters_to_flags(str(report)))
    if report.problems:
        raise InputError(
            f"{args.labels}: {format_count(len(report.problems), 'problem')}, as listed."
        )

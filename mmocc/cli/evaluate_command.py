"""`mmocc evaluate`."""

import argparse

from mmocc.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", metavar="LABELS", help="labels in any format that convert reads")
    parser.add_argument(
        "detections",
        metavar="DETECTIONS",
        nargs="+",
        help="detections or tracks in any format that convert reads; several are compared",
    )
    parser.add_argument("--out", metavar="M.json", help="write the metrics as JSON")
    parser.add_argument(
        "--map",
        metavar="FROM=TO",
        action="append",
        default=[],
        help="rename a class or a video of the detections to its name in the labels; repeatable",
    )
    parser.add_argument(
        "--protocol",
        choices=("coco", "vid"),
        default="coco",
        help="the rules for AP50: COCO's (default), or ImageNet VID's with motion bins",
    )
    parser.add_argument(
        "--report", metavar="R.html", help="write an HTML page of curves and errors"
    )
    parser.add_argument(
        "--masks",
        metavar="D",
        action="append",
        default=[],
        help="score the masks of `partial detect` against each NAME.occ.png; once for each file",
    )
    parser.add_argument(
        "--outlines", metavar="D", help="for --masks: training images, as CLASS/NAME_mask.png"
    )


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.evaluate import evaluate
    from mmocc.evaluation.metric_tables import format_comparison, format_table

    renames: dict[str, str] = {}
    for pair in args.map:
        old_name, _, new_name = (part.strip() for part in pair.partition("="))
        if not (old_name and new_name):
            raise InputError(f"--map {pair!r}: write it as FROM=TO, such as pedestrian=person.")
        if renames.setdefault(old_name, new_name) != new_name:
            raise InputError(
                f"--map {pair!r}: {old_name!r} is already mapped to {renames[old_name]!r}."
            )
    metrics = evaluate(
        args.labels,
        *args.detections,
        out=args.out,
        rename=renames,
        protocol=args.protocol,
        report=args.report,
        masks=args.masks,
        outlines=args.outlines,
        overwrite=args.overwrite,
    )
    print(format_table(metrics) if len(args.detections) == 1 else format_comparison(metrics))

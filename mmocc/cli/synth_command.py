"""`mmocc synth stills|videos`."""

import argparse

from mmocc.cli.argument_types import add_subcommand, create_pair_parser, get_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subcommands = parser.add_subparsers(dest="subcommand", metavar="stills|videos", required=True)
    stills = add_subcommand(subcommands, "stills", "objects pasted among distractors")
    _add_dataset_flags(stills, "stills", default_count=1500, default_objects="1:4")
    stills.add_argument("--rotation", type=float, metavar="DEG", help="the maximum rotation (30)")
    stills.add_argument(
        "--blends",
        type=lambda text: text.replace(",", " ").lower().split(),
        metavar="A,B",
        help="blend modes among none, gaussian, box, motion, poisson (none,gaussian,poisson)",
    )
    videos = add_subcommand(subcommands, "videos", "occluders hide, carry and release objects")
    _add_dataset_flags(videos, "videos", default_count=100, default_objects="1:3")
    videos.add_argument("--frames", type=int, metavar="N", help="the length of each video (64)")
    videos.add_argument("--leave", type=float, help="the fraction of objects that leave (0.1)")
    videos.add_argument("--shake", type=float, help="the fraction of videos that shake (0.3)")


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.synthesis import synth_stills, synth_videos

    (synth_stills if args.subcommand == "stills" else synth_videos)(**get_options(args))


def _add_dataset_flags(
    parser: argparse.ArgumentParser, name: str, default_count: int, default_objects: str
) -> None:
    add = parser.add_argument
    add("--out", required=True, metavar="DIR", help="the output directory")
    add("--cutouts", metavar="D", help="a directory for each class (built-in sprites)")
    add("--backgrounds", metavar="D", help="a directory of images (generated)")
    add("--count", type=int, metavar="N", help=f"{name} in both splits together ({default_count})")
    add("--val", type=float, help="the fraction of them that goes to val.json (0.2)")
    add(
        "--size",
        type=create_pair_parser(int, "[xX×]", "360x640"),
        metavar="HxW",
        help="the image size (128x128, or 480x640 with cutouts or backgrounds)",
    )
    add("--seed", type=int, metavar="S", help="the random seed (0)")
    add(
        "--objects",
        type=create_pair_parser(int, ":", "1:3"),
        metavar="A:B",
        help=f"objects in a scene ({default_objects})",
    )
    add(
        "--scale",
        type=create_pair_parser(float, ":", "0.2:0.5"),
        metavar="A:B",
        help="an object's size as a fraction of the image's short side",
    )
    add("--workers", type=int, metavar="N", help="threads (one per core, up to 8)")

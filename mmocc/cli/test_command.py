"""`mmocc test`."""

from argparse import ArgumentParser, Namespace

from mmocc.cli.runner_flags import add_runner_flags


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a path, or the name of a shipped config")
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a model.pth")
    add_runner_flags(parser)
    parser.add_argument("--out", metavar="F", help="write the detections as JSON Lines")
    parser.add_argument("--show-dir", metavar="D", help="write each video with its boxes drawn")


def run_command(args: Namespace) -> None:
    from mmocc.apis.test import test

    test(
        args.config,
        args.checkpoint,
        args.data,
        out=args.out,
        show_dir=args.show_dir,
        work_dir=args.work_dir,
        cfg_options=args.cfg_options,
        launcher=args.launcher,
        overwrite=args.overwrite,
    )

"""`mmocc train`."""

from argparse import ArgumentParser, Namespace

from mmocc.cli.runner_flags import add_runner_flags
from mmocc.utils.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "config",
        metavar="CONFIG",
        help="a path, a shipped config's name, or `tracker` for the pretrained tracker",
    )
    add_runner_flags(parser)
    parser.add_argument(
        "--detections",
        metavar="FILE",
        nargs="+",
        help="for `tracker`: any detector's output on the labeled videos",
    )
    parser.add_argument("--init", metavar="MODEL", help="fine-tune this model, with any classes")
    parser.add_argument("--steps", metavar="N", type=int, help="scale each stage to N steps")
    parser.add_argument(
        "--resume",
        metavar="PATH",
        nargs="?",
        const=True,
        default=False,
        help="resume from the work directory's last checkpoint, or from PATH",
    )
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument(
        "--auto-scale-lr",
        action="store_true",
        help="scale the learning rate with the total batch size",
    )


def run_command(args: Namespace) -> None:
    if args.config == "tracker":
        _run_tracker_training(args)
        return
    if args.detections:
        raise InputError("--detections applies only to `mmocc train tracker`.")
    from mmocc.apis.train import train

    train(
        args.config,
        args.data,
        work_dir=args.work_dir,
        init=args.init,
        steps=args.steps,
        resume=args.resume,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        cfg_options=args.cfg_options,
        launcher=args.launcher,
        overwrite=args.overwrite,
    )


def _run_tracker_training(args: Namespace) -> None:
    if not (args.data and args.detections):
        raise InputError("`mmocc train tracker` needs --data DIR and --detections FILE.")
    for name in ("resume", "amp", "auto_scale_lr", "cfg_options", "launcher"):
        if getattr(args, name) not in (None, False, "none"):
            raise InputError(f"`{name}` does not apply to `mmocc train tracker`.")
    from mmocc.apis.train_tracker import train_tracker

    train_tracker(
        args.data,
        args.detections,
        work_dir=args.work_dir,
        init=args.init,
        steps=args.steps,
        overwrite=args.overwrite,
    )

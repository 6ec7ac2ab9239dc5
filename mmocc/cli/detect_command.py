"""`mmocc detect`."""

import argparse

from mmocc.cli.argument_types import parse_input, parse_names
from mmocc.cli.runner_flags import add_launcher_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model", metavar="MODEL", help="a checkpoint, an export, or a config that names its weights"
    )
    add(
        "inputs",
        metavar="INPUT",
        nargs="+",
        type=parse_input,
        help="a video, an image directory, an image, a labels file, a camera index or a stream URL",
    )
    add("--out", metavar="F", required=True, help="the detections, as JSON Lines")
    add("--render", metavar="V.mp4", help="also write a video with the boxes drawn")
    add("--show-memory", action="store_true", help="draw the memory's L2 norm beside the frame")
    add("--threshold", metavar="SCORE", type=float, help="the minimum score that --render draws")
    add("--classes", metavar="a,b", type=parse_names, help="keep only these classes")
    add("--no-memory", action="store_true", help="reset the model's state on every frame")
    add_model_flags(parser)
    add_launcher_flags(parser)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `mmocc.load` takes."""
    add = parser.add_argument
    add("--weights", metavar="CKPT", help="for a config, mmocc's or MMDetection's: its checkpoint")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add(
        "--runtime",
        choices=["torch", "compiled", "onnxruntime", "openvino"],
        help="the first two run checkpoints, the others exports (default: depends on the model)",
    )
    add("--amp", action="store_true", help="run torch's backbone in 16 bits, if the hardware can")


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.detect import detect
    from mmocc.structures import DISPLAY_THRESHOLD

    detect(
        args.model,
        args.inputs,
        out=args.out,
        render=args.render,
        show_memory=args.show_memory,
        classes=args.classes,
        memory=not args.no_memory,
        threshold=DISPLAY_THRESHOLD if args.threshold is None else args.threshold,
        device=args.device,
        weights=args.weights,
        runtime=args.runtime,
        amp=args.amp,
        launcher=args.launcher,
        overwrite=args.overwrite,
    )

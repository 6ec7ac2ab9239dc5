"""`mmocc benchmark`."""

import argparse
import sys
from contextlib import redirect_stdout

from mmocc.cli.argument_types import create_pair_parser, get_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "models",
        metavar="CONFIG",
        nargs="+",
        help="a config's path or name, a checkpoint or an export",
    )
    add(
        "--size",
        metavar="HxW",
        type=create_pair_parser(int, "[xX×]", "600x1000"),
        help="the input size for all models (default: each model's configured size)",
    )
    add(
        "--runtime",
        choices=["torch", "fp32", "int8"],
        default="torch",
        help="run the models in torch (the default), or as float or INT8 exports",
    )
    add("--amp", action="store_true", help="run torch's backbones in 16 bits, if the hardware can")
    add("--video", metavar="V", help="time on its first frames (default: a generated video)")
    add("--data", metavar="DIR", help="also train each config on train.json and score on val.json")
    add("--steps", metavar="N", type=int, help="with --data: scale each stage to N steps")
    add("--work-dir", metavar="W", help="with --data: keep the trained models in W/NAME")
    add("--rounds", metavar="N", type=int, default=5, help="timing rounds for each model (5)")
    add("--device", help="to time and score on: cpu, cuda or cuda:N (default: a GPU if any)")
    add("--out", metavar="B.json", help="also write the measurements as JSON")


def run_command(args: argparse.Namespace) -> None:
    from mmocc.apis.benchmark import benchmark
    from mmocc.benchmarking.benchmark_table import format_benchmark

    with redirect_stdout(sys.stderr):  # Training logs to stdout, which the table needs.
        measurements = benchmark(**get_options(args))
    print(format_benchmark(measurements))

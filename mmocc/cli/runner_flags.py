"""The flags that mmocc's commands have in common with MMDetection's tools."""

from argparse import SUPPRESS, Action, ArgumentParser
from typing import Any


class _ConfigOptionsAction(Action):
    """MMEngine's KEY=VALUE parser, imported only when the flag is used."""

    def __call__(self, parser: ArgumentParser, namespace: Any, values: Any, *_: Any) -> None:
        from mmengine import DictAction

        for value in values:
            if "=" not in value:
                parser.error(f"--cfg-options takes KEY=VALUE, not {value!r}")
        try:
            DictAction(self.option_strings, self.dest)(parser, namespace, values)
        except AssertionError as error:
            parser.error(f"--cfg-options: {error}")


def add_runner_flags(parser: ArgumentParser) -> None:
    """Add --data, --work-dir, --cfg-options and the launcher flags."""
    parser.add_argument("--data", metavar="DIR", help="the directory of train.json and val.json")
    parser.add_argument("--work-dir", metavar="W", help="the directory for logs and checkpoints")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptionsAction,
        metavar="KEY=VALUE",
        help="override the config",
    )
    add_launcher_flags(parser)


def add_launcher_flags(parser: ArgumentParser) -> None:
    """Add --launcher, and --local-rank, which older launchers pass and nothing reads."""
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="run as one of the ranks that torchrun, srun or mpirun started",
    )
    parser.add_argument("--local-rank", "--local_rank", type=int, help=SUPPRESS)

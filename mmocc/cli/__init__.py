"""The `mmocc` command.

Each subcommand is a module here with `add_arguments(parser)` and `run_command(args)`.
Only the selected one is imported, and it imports its API in that function, so that --help is fast.
"""

import argparse
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

import mmocc
from mmocc.cli.flag_messages import FlagFormatter, format_error
from mmocc.utils.errors import InputError

_BROKEN_PIPE_STATUS = 141  # 128 + SIGPIPE, as a POSIX shell reports it
_HANGUP_SIGNALS = [signal.SIGHUP] if hasattr(signal, "SIGHUP") else []  # Windows has none.

COMMANDS = {
    "track": "track the objects of any detector through occlusion",
    "train": "train a model on labeled video",
    "test": "score a checkpoint with MMEngine's test loop",
    "detect": "detect objects in videos, image directories or a camera",
    "evaluate": "score detections against labels, by occlusion level",
    "convert": "convert labels or detections to another format, or split them",
    "check": "validate labels, and count their content",
    "synth": "generate labeled images or occlusion videos",
    "export": "write a model as one ONNX graph, in float or INT8",
    "benchmark": "compare the latency of models",
    "partial": "detect a partly occluded object from one image of it, without a GPU",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command.

    Args:
        argv: The arguments after the program name. The default is `sys.argv[1:]`.

    Returns:
        The exit status.
    """
    try:
        with _handle_termination_signals(), _propagate_broken_pipe():
            return _run_command_line(list(sys.argv[1:] if argv is None else argv))
    except BrokenPipeError:
        return _BROKEN_PIPE_STATUS
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:  # Discard the buffer, or the flush at interpreter exit fails too.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run_command_line(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="mmocc", description="Detect objects in video while they are hidden."
    )
    parser.add_argument("--version", action="version", version=f"mmocc {mmocc.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if arguments[:1] == [name]:
            module = import_module(f"mmocc.cli.{name}_command")
            module.add_arguments(command)
            _add_overwrite_flag(command)
    args = parser.parse_args(arguments)

    if isinstance(sys.stdout, io.TextIOWrapper):  # The terminal's encoding may lack a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # It logs each driver that finds no camera.
    log_handler = logging.StreamHandler()
    log_handler.setFormatter(FlagFormatter())
    logger = logging.getLogger("mmocc")
    logger.addHandler(log_handler)
    logger.setLevel(logging.INFO)
    try:
        try:
            module.run_command(args)
        finally:
            print(end="", flush=True)  # Detect a closed pipe before any error is reported.
    except BrokenPipeError:
        raise
    except InputError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            raise error.__cause__ from None
        return _report_error(str(error))
    except OSError as error:
        return _report_error(
            f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except KeyboardInterrupt:
        return _report_error("interrupted", status=130)
    finally:
        logger.removeHandler(log_handler)
    return 0


def _add_overwrite_flag(parser: argparse.ArgumentParser) -> None:
    """Add the flag to `parser`, or to each of its subcommands if it has any."""
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _add_overwrite_flag(subparser)
            return
    parser.add_argument(
        "--overwrite", action="store_true", help="replace existing files, but never an input"
    )


def _report_error(message: str, status: int = 1) -> int:
    with suppress(OSError):  # After SIGHUP, the terminal is closed.
        print(format_error(message), file=sys.stderr)
    return status


@contextmanager
def _handle_termination_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP, unless they are ignored, as under nohup."""

    def raise_interrupt(signal_number: int, frame: object) -> None:
        # A closing terminal can send SIGHUP twice, which would interrupt the cleanup.
        for hangup_signal in _HANGUP_SIGNALS:
            signal.signal(hangup_signal, signal.SIG_IGN)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal.SIGTERM, *_HANGUP_SIGNALS:
                if (previous_handler := signal.getsignal(signal_number)) is not None:
                    stack.callback(signal.signal, signal_number, previous_handler)
                    if previous_handler != signal.SIG_IGN:
                        signal.signal(signal_number, raise_interrupt)
        yield


@contextmanager
def _propagate_broken_pipe() -> Iterator[None]:
    """By default, each log handler (MMEngine's too) prints a traceback per record and continues."""
    default_handler = logging.Handler.handleError

    def handle_error(self: logging.Handler, record: logging.LogRecord) -> None:
        if isinstance(error := sys.exception(), BrokenPipeError):
            raise error
        default_handler(self, record)

    logging.Handler.handleError = handle_error  # type: ignore[method-assign]
    try:
        yield
    finally:
        logging.Handler.handleError = default_handler  # type: ignore[method-assign]

"""Time each command and its Python function on a generated input, and on one ten times as large.

    python benchmarks/commands.py [--only convert detect ...]

A command is timed from its start to its exit. A function is timed after one call on the small
input, which absorbs the import time. Memory is the peak of the largest process, imports included.
"""

from __future__ import annotations

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import command_inputs

import mmocc

VID_SUBSET_FRAME_COUNT = 17_612  # A tenth of ImageNet VID's validation set.


class Case(NamedTuple):
    """A command and its Python call, each run in an empty directory with N replaced by a size.

    `command_inputs` generates the inputs, ../KIND-N.
    """

    name: str
    sizes: tuple[int, ...]
    unit: str
    command: str | None
    call: str | None


def create_case(name: str, small_size: int, unit: str, command: str | None, call: str) -> Case:
    return Case(name, (small_size, 10 * small_size), unit, command, call)


def create_convert_case(source: str, frames: int = VID_SUBSET_FRAME_COUNT) -> Case:
    command = f"convert ../{source}-N --out a.json"
    call = f"mmocc.convert('../{source}-N', 'a.json')"
    return create_case(f"convert, from {source}", frames, "frames", command, call)


def create_detect_case(name: str, model: str) -> Case:
    command = f"detect {model} ../video-N.mp4 --out a.jsonl"
    call = f"mmocc.detect('{model}', '../video-N.mp4', out='a.jsonl')"
    return create_case(name, 50, "frames", command, call)


CASES = (
    Case("--help", (0,), "", "--help", None),
    *map(create_convert_case, ("coco", "cvat", "mot")),
    # One file per frame, so a larger input can take minutes to delete.
    create_convert_case("vid", VID_SUBSET_FRAME_COUNT // 10),
    create_case(
        "check", VID_SUBSET_FRAME_COUNT, "frames", "check ../coco-N", "mmocc.check('../coco-N')"
    ),
    create_case(
        "synth videos",
        10,
        "videos",
        "synth videos --out a --count N",
        "mmocc.synth_videos('a', count=N)",
    ),
    create_case(
        "synth stills",
        50,
        "stills",
        "synth stills --out a --count N",
        "mmocc.synth_stills('a', count=N)",
    ),
    create_case(
        "read_video", 50, "frames", None, "all(map(len, mmocc.read_video('../video-N.mp4')))"
    ),
    create_case(
        "evaluate",
        VID_SUBSET_FRAME_COUNT,
        "frames",
        "evaluate ../coco-N ../detections-N",
        "mmocc.evaluate('../coco-N', '../detections-N')",
    ),
    create_case(
        "train",
        5,
        "videos",
        "train permanence_tiny --data ../data-N --steps 2 --work-dir a",
        "mmocc.train('permanence_tiny', '../data-N', steps=2, work_dir='a')",
    ),
    create_case(
        "test",
        1,
        "videos",
        "test permanence_tiny ../model-1.pth --data ../val-N",
        "mmocc.test('permanence_tiny', '../model-1.pth', '../val-N')",
    ),
    create_detect_case("detect", "../model-1.pth"),
    create_detect_case("detect, an export", "../export-1.onnx"),
    Case(
        "export",
        (0,),
        "",
        "export ../model-1.pth --out a.onnx",
        "mmocc.export('../model-1.pth', out='a.onnx')",
    ),
    create_case(
        "export --int8",
        50,
        "frames",
        "export ../model-1.pth --out a.onnx --int8 --calibrate ../video-N.mp4",
        "mmocc.export('../model-1.pth', out='a.onnx', int8=True, calibrate='../video-N.mp4')",
    ),
    create_case(
        "partial train",
        20,
        "examples",
        "partial train ../object-96 --negatives ../images-1 --examples N --out a",
        "mmocc.partial_train('../object-96', negatives='../images-1', examples=N, out='a')",
    ),
    create_case(
        "partial detect",
        1,
        "images",
        "partial detect ../partial-20 ../images-N --out a.jsonl",
        "mmocc.partial_detect('../partial-20', '../images-N', out='a.jsonl')",
    ),
)


def substitute_size(invocation: str, size: int) -> str:
    return re.sub(r"\bN\b", str(size), invocation)


def format_cells(wall_seconds: float, cpu_seconds: float, max_rss: int) -> str:
    megabytes = max_rss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return f"{wall_seconds:.2f} | {cpu_seconds:.2f} | {megabytes:,.0f}"


def time_command(command: str, root: Path) -> str:
    arguments = [sys.executable, "-m", "mmocc", *command.split()]
    with tempfile.TemporaryDirectory(dir=root) as directory, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(arguments, cwd=directory, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall_seconds = time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            sys.exit(f"mmocc {command}\n{log.read()}")
    return format_cells(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def time_calls(calls: list[str], root: Path) -> list[str]:
    process = subprocess.run(
        [sys.executable, Path(__file__).resolve(), "--calls", calls[0], *calls],
        cwd=root,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{calls}\n{process.stderr}")
    return process.stdout.splitlines()[1:]


def run_calls(calls: list[str]) -> None:
    """Time `calls` in the subprocess that `time_calls` starts."""
    root = Path.cwd()
    for call in calls:
        with tempfile.TemporaryDirectory(dir=root) as directory, redirect_stdout(sys.stderr):
            os.chdir(directory)
            start, start_times = time.perf_counter(), os.times()
            eval(call, {"mmocc": mmocc})
            wall_seconds, cpu_seconds = (
                time.perf_counter() - start,
                sum(os.times()[:4]) - sum(start_times[:4]),
            )
            os.chdir(root)
        scopes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        print(
            format_cells(
                wall_seconds,
                cpu_seconds,
                max(resource.getrusage(scope).ru_maxrss for scope in scopes),
            )
        )


def measure_case(case: Case, root: Path) -> list[str]:
    invocations = [substitute_size(case.command or case.call or "", size) for size in case.sizes]
    # In another process, since a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(1) as pool:
        for name in re.findall(r"\.\./([\w.-]+)", " ".join(invocations)):
            pool.submit(command_inputs.ensure_input, root / name).result()
    command_cells = call_cells = [" | | "] * len(invocations)
    if case.command:
        command_cells = [time_command(invocation, root) for invocation in invocations]
    if case.call:
        call_cells = time_calls([substitute_size(case.call, size) for size in case.sizes], root)
    inputs = (f"{size:,} {case.unit[: -1 if size == 1 else None]}" for size in case.sizes)
    return [
        f"| {case.name} | {input_size if case.unit else ''} | {command} | {call} |"
        for input_size, command, call in zip(inputs, command_cells, call_cells, strict=True)
    ]


def main() -> None:
    names = list(dict.fromkeys(re.findall(r"\w+", case.name)[0] for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--calls", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.calls:
        return run_calls(args.calls)
    print("| | Input | Command: s | CPU s | MB | Function: s | CPU s | MB |")
    print("|---|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as temporary_directory:
        for case in CASES:
            if re.findall(r"\w+", case.name)[0] in args.only:
                print(*measure_case(case, Path(temporary_directory)), sep="\n", flush=True)


if __name__ == "__main__":
    main()

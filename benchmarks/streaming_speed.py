"""Time mmocc's ResNet-50 models on each runtime at 600x1000, and mmtrack 0.14.0's DFF and SELSA.

    python benchmarks/streaming_speed.py MMTRACK_ENV/bin/python VIDEO

All have random weights. mmocc's run through `mmocc.benchmark`. mmtrack's run as in
mmtrack_speed.py, before and after them, and the faster pass is reported.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from timeit import repeat

import cv2
import numpy as np
from mmtrack_parity import create_parser, run_mmtrack
from mmtrack_speed import FIRST_TIMED_FRAME
from onnx import helper, numpy_helper
from torch.utils.flop_counter import FlopCounterMode

import mmocc
from mmocc.benchmarking.random_models import DUMMY_CLASSES
from mmocc.checkpoints.config_loading import build_model, read_config
from mmocc.deploy.quantization import quantize_model
from mmocc.models import create_pipeline
from mmocc.runtime.sessions import SESSION_FACTORIES

MODELS = ["frame_r50_assembly", "learned_align_r50_assembly", "permanence_r50", "dff_r50_vid"]
SIZE = (600, 1000)


def time_mmtrack(python: str, frames, method: str) -> float:
    count = 10 if method == "dff" else 1
    job = {"method": method, "size": SIZE[::-1], "proposals": 300}
    timing, _ = run_mmtrack(
        python, frames, task="speed", first=FIRST_TIMED_FRAME, last=FIRST_TIMED_FRAME + count, **job
    )
    return timing["wall"] / count


def count_operations(name: str, frames) -> float:
    """Count the multiplications and additions of convolutions and matmuls, per average frame."""
    model = build_model(read_config(name).model, DUMMY_CLASSES, name).eval().requires_grad_(False)
    frames = frames[: min(model.key_interval, 2)]
    totals = []
    with FlopCounterMode(display=False) as counter:
        totals += [counter.get_total_flops() for _ in create_pipeline(model).stream(frames)]
    key_frame_flops, other_flops = totals[0], totals[-1] - totals[0]
    return (key_frame_flops + other_flops * (model.key_interval - 1)) / model.key_interval


def measure_peak_throughput(*, int8: bool) -> float:
    """Return the operations per second of the faster runtime on a stack of wide convolutions."""
    rng, layer_count = np.random.default_rng(0), 8
    features = rng.random((1, 256, 48, 84), np.float32)
    weight = rng.normal(0, 0.03, (256, 256, 3, 3)).astype(np.float32)
    names = list(map(str, range(layer_count + 1)))
    nodes = [helper.make_node("Relu", ["frame"], names[:1])]
    for source, output in pairwise(names):
        inputs = [source, ".detector.weight"]
        nodes.append(helper.make_node("Conv", inputs, [f"{output}.sum"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"{output}.sum"], [output]))
    graph_input, graph_output = (
        helper.make_tensor_value_info(name, 1, features.shape) for name in ("frame", names[-1])
    )
    graph = helper.make_graph(
        nodes, "peak", [graph_input], [graph_output], [numpy_helper.from_array(weight, inputs[1])]
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    model = quantize_model(model, [features]) if int8 else model
    sessions = (runtime(model) for runtime in SESSION_FACTORIES.values())
    seconds = min(
        min(repeat(partial(session, {"frame": features}), number=1, repeat=20))
        for session in sessions
    )
    return 2 * layer_count * weight.size * features[0, 0].size / seconds


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--runtimes", nargs="+", default=["torch", "amp", "fp32", "int8"])
    args = parser.parse_args()
    frames = [
        cv2.resize(frame, SIZE[::-1])
        for frame in mmocc.read_video(args.video, 0, FIRST_TIMED_FRAME + 25)
    ]
    operation_counts = {name: count_operations(name, frames) for name in MODELS}

    mmtrack_seconds = {
        method: time_mmtrack(args.python, frames, method) for method in ("dff", "selsa")
    }
    mmocc_results = {}
    for runtime in args.runtimes:
        options = {"amp": True} if runtime == "amp" else {"runtime": runtime}
        mmocc_results[runtime] = mmocc.benchmark(
            MODELS, size=SIZE, rounds=5, device="cpu", **options
        )
    mmtrack_seconds = {
        name: min(first_pass, time_mmtrack(args.python, frames, name))
        for name, first_pass in mmtrack_seconds.items()
    }

    print("mmtrack, seconds per frame: DFF {dff:.3f}, SELSA {selsa:.3f}".format(**mmtrack_seconds))
    float_peak, int8_peak = (measure_peak_throughput(int8=int8) / 1e9 for int8 in (False, True))
    print(f"Peak, GOP/s: float {float_peak:.0f}, INT8 {int8_peak:.0f}\n")
    print("| Model | Runtime | Seconds per frame | × DFF | × SELSA | GOP/s |")
    print("|---" * 6 + "|")
    for name in MODELS:
        for runtime, measurements in mmocc_results.items():
            seconds = measurements[name]["seconds_per_frame"]
            ratios = " | ".join(
                f"{baseline / seconds:.1f}" for baseline in mmtrack_seconds.values()
            )
            rate = operation_counts[name] / seconds / 1e9
            print(f"| `{name}` | {runtime} | {seconds:.3f} | {ratios} | {rate:.0f} |")


if __name__ == "__main__":
    main()

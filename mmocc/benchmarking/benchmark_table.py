"""Format benchmark measurements as a Markdown table with aligned columns."""

from collections.abc import Mapping

from mmocc.benchmarking.interleaved import Measurements
from mmocc.benchmarking.random_models import DUMMY_OBJECT_COUNT

_VISIBILITY_BINS = ("all", "visible", "partial", "hidden", "hidden>20")


def format_benchmark(measurements: Mapping[str, Measurements]) -> str:
    """Format the result of `mmocc.benchmark`.

    Args:
        measurements: The measurements by model name. There is at least one model.

    Returns:
        A table with one row for each model, followed by footnotes.
    """
    rows = [{"model": name, **_format_cells(entry)} for name, entry in measurements.items()]
    widths = {key: max(len(key), *(len(row[key]) for row in rows)) for key in rows[0]}
    header, separator = (
        {key: key for key in widths},
        {key: "-" * width for key, width in widths.items()},
    )
    lines = [
        f"| {' | '.join(row[key].ljust(width) for key, width in widths.items())} |"
        for row in (header, separator, *rows)
    ]
    first = next(iter(measurements.values()))
    footnotes = [
        f"On {first['device']}; threads: {first['threads']}. Seconds per frame are the median and "
        "the range of interleaved rounds after warm-up."
    ]
    if "AP50" in first:
        footnotes.append("The last columns are AP50 on val.json, by visibility bin.")
    if any(entry["random_weights"] for entry in measurements.values()):
        footnotes.append(
            "Random weights: there is no checkpoint, so the heads run in full and output "
            f"{DUMMY_OBJECT_COUNT} dummy objects per frame, to approximate a trained model's load."
        )
    return "\n".join([*lines, "", *footnotes])


def _format_cells(measurements: Measurements) -> dict[str, str]:
    gpu_memory = measurements["peak_gpu_memory_mb"]
    return {
        "size": "{}x{}".format(*measurements["size"]),
        "runtime": measurements["runtime"],
        "s/frame": f"{measurements['seconds_per_frame']:.4f}",
        "range": "{seconds_per_frame_min:.4f}-{seconds_per_frame_max:.4f}".format(**measurements),
        "latency, s": f"{measurements['latency_seconds']:.4f}",
        "peak MB": f"{measurements['peak_memory_mb']:,.0f}",
        **({} if gpu_memory is None else {"GPU MB": f"{gpu_memory:,.0f}"}),
        "parameters": f"{measurements['parameters'] / 1e6:.2f} M",
        "runs": "causal" if measurements["causal"] else "offline",
        "weights": "random" if measurements["random_weights"] else "trained",
        **{
            name: "-" if ap is None else f"{ap:.3f}"
            for name, ap in _get_ap_columns(measurements).items()
        },
    }


def _get_ap_columns(measurements: Measurements) -> dict[str, float | None]:
    if "AP50" not in measurements:
        return {}
    return {
        **{name: measurements["AP50"][name] for name in _VISIBILITY_BINS},
        "hidden, no memory": measurements["AP50_no_memory"]["hidden"],
    }

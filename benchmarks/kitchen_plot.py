"""Plot the curves of kitchen_partial.py in one figure."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

X_VALUES = np.linspace(0, 1, 101)  # of recall, and of false positives per image


def plot_curves(
    results: dict[str, dict[str, Any]], modes: Sequence[str], published: np.ndarray, path: Path
) -> None:
    """Plot each object's precision-recall curve, and the mean detection rate against FPPI.

    Args:
        results: Metrics by object and then by mode.
        modes: The three modes to plot.
        published: The published mean curves; column 0 is FPPI and the last is rLINE2D+OCLP.
        path: The image file to write.
    """
    figure = Figure((9, 8), layout="constrained")
    *panels, mean_panel = figure.subplots(3, 3).ravel()
    for mode, style in zip(modes, ("-", "--", ":"), strict=True):
        for panel, (name, metrics) in zip(panels, results.items(), strict=False):
            panel.plot(X_VALUES, metrics[mode]["precision_by_class"][name], style)
            panel.set(title=name, xlabel="recall", ylabel="precision", ylim=(0, 1.03))
        curves = [metrics[mode]["detection_rate"]["curve"] for metrics in results.values()]
        mean_panel.plot(X_VALUES, np.mean(curves, axis=0), style, label=mode)
    mean_panel.plot(published[:, 0], published[:, -1], "-.", color="gray", label="rLINE2D+OCLP")
    mean_panel.set(title="mean", xlabel="false positives per image", ylabel="detection rate")
    mean_panel.set_ylim(0, 1.03)
    mean_panel.legend(loc="lower right", fontsize="small")
    figure.savefig(path, dpi=90)

"""Format metrics as tables, for a terminal, a log or the report.

A run is one detections file. `runs` maps each run's path or name to its metrics.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePath

from mmocc.evaluation.identity import TRACKING_METRIC_FIELDS
from mmocc.evaluation.metric_values import Metrics
from mmocc.utils.errors import format_names
from mmocc.utils.terminal import align_columns, escape_control_characters

Table = list[list[str]]  # Rows of cells. The first row is the header.

_AP_TITLES = {
    "coco": {"AP50": "AP50", "AP": "AP"},
    "vid": {"AP50": "VID AP50", "COCO_AP50": "COCO AP50", "AP": "AP"},
}


def format_table(metrics: Metrics) -> str:
    """Format the metrics of one run.

    Args:
        metrics: The result of `score` or `mmocc.evaluate`.

    Returns:
        The tables and warnings, as plain text.
    """
    return format_comparison({"": metrics})


def format_comparison(runs: Mapping[str, Metrics]) -> str:
    """Return the text of `format_table` for several runs, given their metrics by path."""
    warnings = map(escape_control_characters, format_warnings(runs))
    return "\n\n".join([*map(align_columns, build_tables(runs)), *warnings])


def shorten_paths(paths: Collection[str]) -> list[str]:
    """Return the first of these that is unique: the stems, the parents' names, or `paths`."""
    for names in [PurePath(p).stem for p in paths], [PurePath(p).parent.name for p in paths]:
        if len(set(names)) == len(names):
            return names
    return list(paths)


def build_tables(runs: Mapping[str, Metrics]) -> list[Table]:
    """Build the tables that compare runs.

    Args:
        runs: The metrics of one or more detections files on the same labels, by path.

    Returns:
        The tables that have at least one row below the header.
    """
    runs = dict(zip(shorten_paths(runs) if len(runs) > 1 else [""], runs.values(), strict=True))
    ap_titles = _AP_TITLES[next(iter(runs.values()))["protocol"]]
    by_duration = {run: metrics["by_time_hidden"] for run, metrics in runs.items()}
    tables = (
        _build_ap_table("objects", runs, ap_titles, include_empty=True),
        _build_ap_table("frames hidden", by_duration, ap_titles, include_empty=False),
        _build_class_table(f"{ap_titles['AP50']} by class", runs),
        _build_detection_rate_table(runs),
        _build_segmentation_table(runs),
        _build_tracking_table(runs),
        _build_display_threshold_table(runs),
    )
    return [table for table in tables if len(table) > 1]


def get_class_counts(metrics: Metrics) -> dict[str, int]:
    """Return each labeled class's box count, or {} if there is one class, which equals `all`."""
    counts = {
        name: count
        for name, class_metrics in metrics["by_class"].items()
        if (count := class_metrics["boxes"]["all"])
    }
    return counts if len(counts) > 1 else {}


def format_warnings(runs: Mapping[str, Metrics]) -> list[str]:
    """Describe the boxes and frames that were excluded or missing.

    Args:
        runs: As in `build_tables`.

    Returns:
        One line for each warning.
    """
    warnings = []
    if unscored_count := next(iter(runs.values()))["boxes_unscored"]:
        warnings.append(
            f"Excluded {unscored_count:,} labeled boxes, in videos where their class is not "
            "exhaustively labeled."
        )
    for run, metrics in zip(shorten_paths(runs), runs.values(), strict=True):
        prefix = f"{run}: " if len(runs) > 1 else ""
        if missing_count := metrics["frames_lacking"]:
            warnings.append(
                f"{prefix}The detections lack {missing_count:,} of the {metrics['frames']:,} "
                "labeled frames. Objects on those frames count as missed."
            )
        if excluded_counts := metrics["left_out"]:
            warnings.append(
                f"{prefix}Excluded {sum(excluded_counts.values()):,} detections of classes that "
                f"are not in the labels: {format_names(excluded_counts)}. To score one, map it "
                "with `rename` DETECTED=LABELED."
            )
    return warnings


def _build_ap_table(
    title: str, runs: Mapping[str, Metrics], ap_titles: Mapping[str, str], *, include_empty: bool
) -> Table:
    header = [title, "boxes", *(f"{ap} {run}".strip() for ap in ap_titles.values() for run in runs)]
    return [header] + [
        _format_row(name, [run[key][name] for key in ap_titles for run in runs.values()], count)
        for name, count in next(iter(runs.values()))["boxes"].items()
        if count or include_empty
    ]


def _build_class_table(title: str, runs: Mapping[str, Metrics]) -> Table:
    first_run = next(iter(runs.values()))
    bin_names = [name for name, count in first_run["boxes"].items() if count]
    return [[title, *bin_names]] + [
        _format_row(f"{name} {run}".strip(), map(metrics["by_class"][name]["AP50"].get, bin_names))
        for name in get_class_counts(first_run)
        for run, metrics in runs.items()
    ]


def _build_detection_rate_table(runs: Mapping[str, Metrics]) -> Table:
    first_run = next(iter(runs.values()))
    rates = [metrics["detection_rate"] for metrics in runs.values()]
    return [
        ["detection rate at 1 FPPI", "boxes", *runs],
        _format_row("all", [rate["all"] for rate in rates], first_run["boxes"]["all"]),
        *(
            _format_row(f"{level} occluded", [rate["by_occlusion"][level] for rate in rates], count)
            for level, count in rates[0]["boxes"].items()
            if count
        ),
        *(
            _format_row(name, [rate["by_class"][name] for rate in rates], count)
            for name, count in get_class_counts(first_run).items()
        ),
    ]


def _build_segmentation_table(runs: Mapping[str, Metrics]) -> Table:
    errors = [metrics["segmentation"] for metrics in runs.values() if "segmentation" in metrics]
    if not errors:
        return []
    return [
        ["segmentation error", *runs],
        _format_row("cells of the box", [run["error"] for run in errors]),
        _format_row("cells on the object", [run["error_on_object"] for run in errors]),
        ["true positives", *(f"{run['detections']:,}" for run in errors)],
    ]


def _build_tracking_table(runs: Mapping[str, Metrics]) -> Table:
    table = [["tracking", *runs]]
    for key in (*TRACKING_METRIC_FIELDS, "min_score"):
        values = [metrics["identity"][key] for metrics in runs.values()]
        if any(value is not None for value in values):
            value_format = "," if key == "ID_switches" else ".3f"
            cells = ("-" if value is None else format(value, value_format) for value in values)
            table.append([key.replace("_", " "), *cells])
    return table


def _build_display_threshold_table(runs: Mapping[str, Metrics]) -> Table:
    identities = [metrics["identity"] for metrics in runs.values()]
    occlusion_count = identities[0]["occlusions"]
    rows = {
        "background detections per frame": [run["false_boxes_per_frame"] for run in runs.values()],
        f"same id after occlusion ({occlusion_count:,})": [run["same_id"] for run in identities],
    }
    return [["at the display threshold", *runs]] + [
        _format_row(title, values)
        for title, values in rows.items()
        if any(value is not None for value in values)
    ]


def _format_row(
    title: str, values: Iterable[float | None], box_count: int | None = None
) -> list[str]:
    cells = ["-" if value is None else f"{value:.3f}" for value in values]
    return [title, *cells] if box_count is None else [title, f"{box_count:,}", *cells]

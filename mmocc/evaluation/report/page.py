"""Render the report's HTML template."""

from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.metric_tables import build_tables, format_warnings, shorten_paths
from mmocc.evaluation.report import charts
from mmocc.evaluation.report.error_analysis import ErrorAnalysis
from mmocc.evaluation.report.error_crops import CROP_SIZE, load_crop_images
from mmocc.evaluation.report.timelines import build_timelines
from mmocc.structures import DISPLAY_THRESHOLD

_MAX_NAME_LENGTH = 300  # characters


def render_report(
    title: str, ground_truth: GroundTruth, analyses: Mapping[str, ErrorAnalysis]
) -> str:
    """Render the report.

    Args:
        title: The page's heading.
        ground_truth: The labels.
        analyses: The analysis of each detections file, by path.

    Returns:
        An HTML document that embeds its images and has no scripts.
    """
    runs = list(analyses.values())
    metrics = {path: analysis.metrics for path, analysis in analyses.items()}
    load_crop_images(crop for run in runs for crop in run.false_negatives + run.false_positives)
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["truncate_name"] = lambda text: text[:_MAX_NAME_LENGTH]
    return environment.get_template("report.html", globals={"zip": zip}).render(
        title=title,
        run_names=shorten_paths(analyses),
        video_count=len(ground_truth.videos),
        frame_count=ground_truth.image_count,
        display_threshold=DISPLAY_THRESHOLD,
        tables=build_tables(metrics),
        warnings=format_warnings(metrics),
        precision_charts=charts.build_precision_charts(runs),
        class_precision_charts=charts.build_class_precision_charts(runs),
        class_count=len(runs[0].metrics["precision_by_class"]),
        detection_rate_charts=charts.build_detection_rate_charts(runs),
        occlusion_chart=charts.build_occlusion_chart(runs),
        recall_chart=charts.build_recall_chart(ground_truth, runs),
        timelines=build_timelines(ground_truth, runs),
        track_count=ground_truth.track_indices.max(initial=-1) + 1,
        false_negatives=[run.false_negatives for run in runs],
        false_positives=[run.false_positives for run in runs],
        crop_size=CROP_SIZE,
    )

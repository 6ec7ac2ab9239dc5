"""Score detection files against labels."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

from mmocc.evaluation.ground_truth import GroundTruth
from mmocc.evaluation.scoring import Evaluation, Metrics, check_protocol
from mmocc.io.annotations.formats import find_label_files, read_labels
from mmocc.io.annotations.results_reader import read_results
from mmocc.io.output_guard import Outputs
from mmocc.io.video.media import list_media_files
from mmocc.structures import Results
from mmocc.utils.errors import InputError, format_names
from mmocc.utils.progress import show_progress


def evaluate(
    labels: str | Path,
    *detections: str | Path,
    out: str | Path | None = None,
    rename: Mapping[str, str] | None = None,
    protocol: str = "coco",
    report: str | Path | None = None,
    masks: str | Path | Sequence[str | Path] = (),
    outlines: str | Path | None = None,
    overwrite: bool = False,
) -> Metrics:
    """Score one or more detection files.

    Args:
        labels: Ground truth in any format that `convert` reads.
        detections: Detections or tracks in any format that `convert` reads.
        out: A JSON file to write the result to.
        rename: Maps class or video names of the detections to their names in the labels.
        protocol: The rules for AP50: "coco" or "vid".
        report: An HTML file to write the report to.
        masks: One mask directory of `partial_detect` for each file. Adds the segmentation error.
        outlines: The directory of training images with object masks, if the test images have none.
        overwrite: Whether `out` and `report` may replace files that this function did not write.

    Returns:
        The metrics of docs/metrics.md or, for several files, a dict of them by path.
    """
    check_protocol(protocol)
    if not detections:
        raise InputError("Pass at least one detections file.")
    mask_directories = _resolve_mask_directories(detections, masks, outlines)
    input_files = chain(find_label_files(labels, *detections), detections)
    outputs = Outputs("evaluate", input_files, overwrite=overwrite)
    outputs.check_file(out, [".json"])
    outputs.check_file(report, [".html", ".htm"])
    dataset = read_labels(labels)
    ground_truth = GroundTruth(dataset)
    outputs.add_inputs(list_media_files(*ground_truth.videos))
    class_names, video_names = _split_renames(rename or {}, ground_truth)
    if report is not None:  # Imported lazily, since it loads PyAV.
        from mmocc.evaluation.report.error_analysis import ErrorAnalysis
        from mmocc.evaluation.report.page import render_report

    metrics, analyses, detected_names = {}, {}, set[str]()
    for path in show_progress(dict.fromkeys(map(str, detections)), "scoring", unit="file"):
        original = read_results(Path(path), dataset, Path(labels), video_names)
        detected_names.update(original.classes, (video.name for video in original.videos))
        results = Results(
            tuple(class_names.get(name, name) for name in original.classes),
            tuple(replace(v, name=video_names.get(v.name, v.name)) for v in original.videos),
        )
        try:
            evaluation = Evaluation(ground_truth, results, protocol)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        metrics[path] = evaluation.metrics
        if mask_directories:  # Imported lazily, since it loads OpenCV.
            from mmocc.evaluation.segmentation import score_segmentation

            metrics[path]["segmentation"] = score_segmentation(
                evaluation.matcher,
                {video_names.get(video.name, video.name): video for video in original.videos},
                mask_directories[path],
                Path(outlines) if outlines else None,
            )
        if report is not None:
            analyses[path] = ErrorAnalysis(evaluation)
        del original, results, evaluation  # Only one file is in memory at a time.
    if unused_names := [name for name in rename or () if name not in detected_names]:
        logging.getLogger("mmocc").warning(
            "`rename` changed nothing for %s: the detections have no such class or video.",
            format_names(unused_names),
        )

    result = metrics if len(detections) > 1 else metrics[str(detections[0])]
    if out is not None:
        outputs.write_text(out, json.dumps(result, indent=2) + "\n")
    if report is not None:
        outputs.write_text(report, render_report(Path(labels).name, ground_truth, analyses))
    return result


def _resolve_mask_directories(
    detections: Sequence[str | Path],
    masks: str | Path | Sequence[str | Path],
    outlines: str | Path | None,
) -> dict[str, Path]:
    """Return the mask directory of each detections file, or {} if there are none."""
    directories = [Path(masks)] if isinstance(masks, str | Path) else [*map(Path, masks)]
    if (directories or outlines) and len(directories) != len(detections):
        raise InputError("For the segmentation error, pass `masks` once for each detections file.")
    for directory in filterfalse(Path.is_dir, directories):
        raise InputError(f"{directory}: no such directory.")
    return dict(zip(map(str, detections), directories, strict=False))


def _split_renames(
    rename: Mapping[str, str], ground_truth: GroundTruth
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the entries whose new name is a labeled class, and those where it is a video."""
    labeled_videos = {video.name for video in ground_truth.videos}
    for old, new in rename.items():
        if new not in ground_truth.classes and new not in labeled_videos:
            raise InputError(
                f"`rename` {f'{old}={new}'!r}: the labels have no class or video {new!r}. Their "
                f"classes are {format_names(ground_truth.classes)}. Use DETECTED=LABELED."
            )
    return (
        {old: new for old, new in rename.items() if new in ground_truth.classes},
        {old: new for old, new in rename.items() if new in labeled_videos},
    )

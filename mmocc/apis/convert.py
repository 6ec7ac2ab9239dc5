"""Convert labels and detections between formats, select frames, or split them."""

import logging
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.annotations.conversion import (
    check_annotations_output,
    read_annotations,
    select_output_format,
    write_annotations,
)
from mmocc.io.annotations.formats import find_label_files
from mmocc.io.annotations.label_counts import count_labels
from mmocc.io.annotations.label_transforms import merge_labels
from mmocc.io.annotations.results_conversion import filter_by_score
from mmocc.io.annotations.splits import select_frame_range, split_train_val
from mmocc.io.annotations.validation import find_media_mismatches
from mmocc.io.output_guard import Outputs
from mmocc.io.video.media import has_media, list_media_files
from mmocc.structures import DISPLAY_THRESHOLD, Labels
from mmocc.utils.errors import InputError

logger = logging.getLogger("mmocc")

_RESULT_FORMATS = ("jsonl", "coco-results", "mot", "kitti")  # These keep low scores by default.


def convert(
    source: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    video: str | Path | None = None,
    frames: tuple[int, int | None] | None = None,
    val: float | None = None,
    labels: str | Path | None = None,
    min_score: float | None = None,
    fill_gaps: bool = False,
    overwrite: bool = False,
) -> None:
    """Convert labels or detections. See docs/formats.md.

    Args:
        source: A file, a zip archive or a sequence directory. Several are merged.
        out: The file, zip archive or directory to write.
        from_format: None detects it from the source. "mmtrack" converts a checkpoint.
        to_format: None selects it by the extension of `out`, or coco-vid without one.
        video: The video, image directory or directory of videos that the boxes belong to.
        frames: (A, B) keeps frames A to B - 1, with their indices unchanged.
        val: Write `out`/train.json and `out`/val.json, with this fraction in the second.
        labels: For detections, the labels that give their ids, frame sizes and media paths.
        min_score: Drop detections below it, except between two boxes of a track above it.
        fill_gaps: Label a CVAT track as hidden wherever it goes outside and returns.
        overwrite: Replace existing files that are not this command's own unchanged output.
    """
    sources = [*map(Path, [source] if isinstance(source, str | Path) else source)]
    source_names, out = ", ".join(map(str, sources)), Path(out)
    if not sources:
        raise InputError("Name at least one source.")
    if len(sources) > 1 and (video or from_format == "mmtrack"):
        parameter = "video" if video else "from_format='mmtrack'"
        raise InputError(f"{source_names}: `{parameter}` takes one source.")
    if from_format == "mmtrack":
        options = to_format, video, frames, val, labels, min_score
        if fill_gaps or any(option is not None for option in options):
            raise InputError(
                f"{source_names}: `from_format='mmtrack'` takes `out` and no other option."
            )
        from mmocc.checkpoints.mmtrack_converter import convert_mmtrack  # It imports torch.

        return convert_mmtrack(sources[0], out, overwrite=overwrite)
    video, labels = (None if path is None else Path(path) for path in (video, labels))
    inputs = chain(find_label_files(*sources, *filter(None, [labels])), [video])
    outputs = Outputs("convert", inputs, overwrite=overwrite)
    if val is None:
        to_format = select_output_format(out, to_format)
        check_annotations_output(outputs, out, to_format)
    elif (to_format := to_format or "coco-vid") != "coco-vid" or out.suffix.lower() == ".json":
        raise InputError(f"{out}: `val` writes train.json and val.json. Give `out` a directory.")
    else:
        outputs.check_directory(out)
    parts = [
        read_annotations(path, from_format, video=video, labels=labels, fill_gaps=fill_gaps)
        for path in sources
    ]
    content = _merge_sources(sources, parts)
    outputs.add_inputs(list_media_files(*content.videos))
    if frames is not None:
        content = _select_frames(content, *frames, source_names)
    for entry in content.videos:
        if (entry.path or video) and has_media(entry):
            for problem in find_media_mismatches(entry):
                raise InputError(f"{source_names}: {problem}")
    if min_score is not None or to_format not in _RESULT_FORMATS:
        content = filter_by_score(content, DISPLAY_THRESHOLD if min_score is None else min_score)

    if val is None:
        write_annotations(outputs, content, out, to_format, labels)
    else:
        splits = dict(zip(("train.json", "val.json"), split_train_val(content, val), strict=True))
        with outputs.stage(out) as temporary_path:
            for name, split in splits.items():
                write_coco_vid(split, temporary_path / name)
        for name, split in splits.items():
            logger.info(f"Wrote {out / name}: {count_labels(split).format_summary()}.")
    missing = [entry.name for entry in content.videos if not has_media(entry)]
    if missing and to_format == "coco-vid":
        suffix = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        logger.info(f"Found no media for {missing[0]}{suffix}. Training needs it: see `video`.")


def _merge_sources(sources: list[Path], parts: list[Labels]) -> Labels:
    source_indices: dict[str, int] = {}
    for index, part in enumerate(parts):
        for name in (video.name for video in part.videos):
            if (first_index := source_indices.setdefault(name, index)) != index:
                raise InputError(
                    f"{sources[index]}: video {name} is also in {sources[first_index]}. Remove "
                    "one source, or rename a video if they are different ones."
                )
    return merge_labels(parts)


def _select_frames(labels: Labels, start: int, stop: int | None, source_names: str) -> Labels:
    selected = select_frame_range(labels, start, stop)
    if not selected.videos:
        last_frame = max(video.frame_ids.max(initial=0) for video in labels.videos)
        raise InputError(
            f"{source_names}: no labeled frame lies in {start}:{'' if stop is None else stop}. "
            f"The last is frame {last_frame}."
        )
    return selected

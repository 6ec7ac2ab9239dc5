"""Validate labels against each other and against their media files."""

from dataclasses import dataclass
from pathlib import Path

from mmocc.io.annotations.formats import find_label_files, read_valid_labels
from mmocc.io.annotations.label_counts import LabelCounts, count_labels
from mmocc.io.annotations.label_transforms import merge_labels, remap_classes
from mmocc.io.annotations.read_context import ReadContext, raise_first_problem
from mmocc.io.annotations.validation import (
    find_media_mismatches,
    find_missing_media,
    find_split_leaks,
    find_unknown_classes,
)
from mmocc.io.output_guard import Outputs
from mmocc.io.video.media import has_media, list_media_files
from mmocc.structures import Labels
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress
from mmocc.utils.terminal import escape_control_characters

_SHEET_SUFFIXES = (".jpg", ".jpeg", ".png")


@dataclass(frozen=True)
class CheckReport:
    """The result of `check`. The command prints its `str`."""

    counts: dict[Path, LabelCounts]
    notes: list[str]
    problems: list[str]
    sheet: Path | None

    def __str__(self) -> str:
        parts = []
        for path, counts in self.counts.items():
            parts += [f"{path}: {counts.format_summary()}.", counts.format_tables()]
        parts.append("\n".join(f"Note: {escape_control_characters(note)}" for note in self.notes))
        parts.append(f"Contact sheet: {self.sheet}" if self.sheet else "")
        problems = (f"Problem: {escape_control_characters(problem)}" for problem in self.problems)
        parts.append("\n".join(problems) or "No problems.")
        return "\n\n".join(filter(None, parts))


def check(
    labels: str | Path,
    *,
    format: str | None = None,
    video: str | Path | None = None,
    sheet: str | Path | None = None,
    overwrite: bool = False,
) -> CheckReport:
    """List every problem in labels, and count their content.

    Args:
        labels: Labels in any format, or a directory with train.json and val.json.
        format: None detects it.
        video: The video, image directory or directory of videos that the labels belong to.
        sheet: An image file for a contact sheet, which is drawn if any media file exists.
        overwrite: Replace an existing `sheet` that is not this command's own unchanged output.

    Returns:
        The counts, the informational messages and the problems.
    """
    if sheet is not None and Path(sheet).suffix.lower() not in _SHEET_SUFFIXES:
        raise InputError(f"{sheet}: a contact sheet is an image. End its name in .jpg or .png.")
    outputs = Outputs("check", find_label_files(labels), overwrite=overwrite)
    if sheet is not None and Path(sheet).exists():  # An unwritable directory is not an error.
        outputs.check_file(sheet, _SHEET_SUFFIXES)
    context = ReadContext(Path(labels))
    if (context.source / "train.json").is_file() and format is None and video is None:
        parts = _check_directory(context)
    else:
        parts = {context.source: _check_file(context, format, video, requires_media=False)}
    sheet_path = (
        None if sheet is None else _write_sheet(list(parts.values()), Path(sheet), context, outputs)
    )
    counts = {path: count_labels(part) for path, part in parts.items()}
    return CheckReport(counts, context.warnings, context.problems, sheet_path)


def load_training_labels(directory: str | Path) -> tuple[Labels, Labels | None]:
    """Read a directory's train.json and its val.json, if any, and raise their first problem.

    Args:
        directory: The data directory.

    Returns:
        The training and validation labels, both with the classes of train.json in its order.
    """
    directory = Path(directory)
    if not (directory / "train.json").is_file():
        cause = "contains no train.json" if directory.is_dir() else "is not a directory"
        raise InputError(f"{directory}: {cause}. `convert(val=0.2)` writes such a directory.")
    context = ReadContext(directory)
    train, *val = _check_directory(context).values()
    raise_first_problem(context.problems)
    return train, remap_classes(val[0], train.classes) if val else None


def _check_directory(context: ReadContext) -> dict[Path, Labels]:
    train, val = context.source / "train.json", context.source / "val.json"
    files = [train, val] if val.exists() or val.is_symlink() else [train]
    parts = {file: _check_file(context.with_source(file), requires_media=True) for file in files}
    if all(video.objects.ignored.all() for video in parts[train].videos):
        context.with_source(train).add_problem("contains no boxes to train on.")
    if val in parts:
        for problem in (*find_unknown_classes(*parts.values()), *find_split_leaks(*parts.values())):
            context.with_source(val).add_problem(problem)
    return parts


def _check_file(
    context: ReadContext,
    format: str | None = None,
    video: str | Path | None = None,
    *,
    requires_media: bool,
) -> Labels:
    labels = read_valid_labels(context, format, video)
    if not (requires_media or any(map(has_media, labels.videos))):
        context.add_warning(
            "no media file was found, so none was checked. Training needs them: see `video`."
        )
        return labels
    for video_labels in show_progress(labels.videos, "Checking", unit="video"):
        problems = [
            *find_missing_media(video_labels),
            *(find_media_mismatches(video_labels) if has_media(video_labels) else ()),
        ]
        for problem in problems:
            context.add_problem(problem)
    return labels


def _write_sheet(
    parts: list[Labels], sheet: Path, context: ReadContext, outputs: Outputs
) -> Path | None:
    classes = merge_labels(parts).classes
    all_videos = (video for part in parts for video in remap_classes(part, classes).videos)
    videos = tuple(video for video in all_videos if has_media(video) and len(video.frame_ids))
    if not videos:
        return None
    outputs.add_inputs(list_media_files(*videos))
    # Imported here, since training needs no drawing library.
    from mmocc.visualization.contact_sheet import write_contact_sheet

    try:
        with outputs.stage(sheet) as temporary_path:
            write_contact_sheet(Labels(classes, videos), temporary_path)
        return sheet
    except OSError as error:
        context.add_warning(f"the contact sheet was not written to {sheet}: {error.strerror}.")
    except InputError as error:  # A frame cannot be read, which a listed problem may explain.
        (context.warnings if context.problems else context.problems).append(
            f"no contact sheet: {error}"
        )
    return None

"""Run a pipeline over input videos, and write the detections and rendered videos."""

import logging
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

import numpy as np

from mmocc.inference.pipeline import FrameResult, make_timestamps_increase
from mmocc.inference.sharding import RunOutcome
from mmocc.io.detections_file import DetectionsWriter
from mmocc.io.input_sources import InputSource
from mmocc.io.output_guard import Outputs
from mmocc.io.video.decoding import TimedFrame
from mmocc.io.video.video_writer import (
    VIDEO_SUFFIXES,
    WRITE_ERRORS,
    VideoWriter,
    get_container_format,
)
from mmocc.structures import BoolArray
from mmocc.utils.background_threads import run_in_background
from mmocc.utils.errors import InputError
from mmocc.utils.progress import show_progress
from mmocc.visualization.rendering import Renderer

logger = logging.getLogger("mmocc")

# Maps a video and its decoded frames to one result for each frame. A result has no image if the
# function could not keep the frame.
type VideoProcessor = Callable[[InputSource, Iterator[TimedFrame]], Iterator[FrameResult]]


class DetectionJob:
    """One run of `detect` or `track`: the constructor checks the render paths, before slow work.

    Args:
        outputs: The command's outputs.
        sources: All videos of the run.
        render: The video to draw into, or None. Several sources give RENDER-NAME.EXT each.
        threshold: The minimum score of a drawn box.
        own_sources: Those of `sources` that this rank processes. The default is all.
    """

    def __init__(
        self,
        outputs: Outputs,
        sources: Sequence[InputSource],
        render: str | Path | None,
        threshold: float,
        own_sources: Sequence[InputSource] | None = None,
    ) -> None:
        self.outputs, self.threshold, self.outcome = outputs, threshold, RunOutcome()
        self.sources = sources if own_sources is None else own_sources
        self._ends_on_interrupt = len(sources) == 1 and sources[0].is_live
        self._render_paths = {} if render is None else _get_render_paths(Path(render), sources)
        # Also as a name template: a shell glob can put the first input in this argument.
        outputs.check_file(render, [*VIDEO_SUFFIXES])
        for source in self.sources if len(sources) > 1 else ():
            outputs.check_file(self._render_paths.get(source.name), [*VIDEO_SUFFIXES])

    def write_lines(self, path: Path, processor: VideoProcessor, classes: Sequence[str]) -> None:
        """Process the videos into the JSON Lines file `path`.

        Decoding errors and an interrupt are recorded in `outcome`, and not raised.
        """
        outcome = self.outcome
        with DetectionsWriter(path, classes) as writer:
            try:
                for source in takewhile(lambda _: not outcome.interrupted, self.sources):
                    self._process_source(source, processor, writer, classes)
            except KeyboardInterrupt:
                outcome.interrupted = True
        if self._ends_on_interrupt and outcome.frame_counts:
            outcome.interrupted = False

    def write_output(self, out: Path, processor: VideoProcessor, classes: Sequence[str]) -> None:
        """As `write_lines`, into the checked output `out`."""
        with self.outputs.stage(out) as temporary_path:
            self.write_lines(temporary_path, processor, classes)
            self.check_progress(out)
        self.log_output(out)

    def check_progress(self, out: Path) -> None:
        """Raise if no frame was processed, so that an older `out` stays. Mark a partial result."""
        if not self.outcome.frame_counts:
            raise self.outcome.create_error()
        if self.outcome.is_incomplete:
            self.outputs.mark_incomplete(out)

    def log_output(self, out: Path) -> None:
        """Log where `out` was written."""
        frame_count = sum(self.outcome.frame_counts.values())
        logger.info("Wrote %s. Frames: %d.", self.outputs.get_written_path(out), frame_count)

    def finish(self) -> dict[str, int]:
        """Raise the recorded errors, or else return the frame count of each video."""
        if paths := [
            *filter(None, map(self.outputs.get_written_path, self._render_paths.values()))
        ]:
            suffix = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
            logger.info("Rendered %s%s.", paths[0], suffix)
        if self.outcome.is_incomplete or self.outcome.render_errors:
            raise self.outcome.create_error()
        return self.outcome.frame_counts

    def _process_source(
        self,
        source: InputSource,
        processor: VideoProcessor,
        writer: DetectionsWriter,
        classes: Sequence[str],
    ) -> None:
        outcome, error_count = self.outcome, len(self.outcome.errors)
        render_path = self._render_paths.get(source.name)

        def save_result(result: FrameResult) -> None:
            writer.write(source.name, result.frame_index, result.detections, result.timestamp)
            outcome.frame_counts[source.name] = outcome.frame_counts.get(source.name, 0) + 1
            if render_path is not None:
                render_frame(result)

        with ExitStack() as stack:
            try:
                frames, fps = stack.enter_context(source.open())
            except InputError as error:
                outcome.errors.append(str(error))
                return
            results = self._process_frames(source, processor, make_timestamps_increase(frames, fps))
            if render_path is not None:
                render_frame = stack.enter_context(self._open_renderer(render_path, fps, classes))
                results = stack.enter_context(closing(_attach_images(results, source)))
            try:
                with run_in_background(save_result) as enqueue:
                    for result in show_progress(
                        results, source.name, unit="frame", total=source.frame_count
                    ):
                        enqueue(result)
            except KeyboardInterrupt:  # Caught here, so that the rendered video is kept.
                outcome.interrupted = True
            is_interrupted = outcome.interrupted and not self._ends_on_interrupt
            if render_path is not None and (is_interrupted or len(outcome.errors) > error_count):
                self.outputs.mark_incomplete(render_path)

    @contextmanager
    def _open_renderer(
        self, path: Path, fps: float, classes: Sequence[str]
    ) -> Iterator[Callable[[FrameResult], None]]:
        """Yield a function that renders a frame. A write error discards only this video."""
        errors: list[Exception] = []

        def render_frame(result: FrameResult) -> None:
            if not errors and result.image is not None:
                try:
                    renderer.write(
                        result.image,
                        result.detections,
                        timestamp=result.timestamp,
                        memory_map=result.memory_map,
                    )
                except WRITE_ERRORS as error:
                    errors.append(error)

        is_closing = False
        try:
            with (
                self.outputs.stage(path) as temporary_path,
                VideoWriter(temporary_path, fps, crf=21, threads=0) as video,
            ):
                renderer = Renderer(video, classes, threshold=self.threshold)
                yield render_frame
                is_closing = True
                if errors:
                    raise errors[0]
        except WRITE_ERRORS as error:
            if not is_closing:  # Raised by the model or the detections writer.
                raise
            reason = getattr(error, "strerror", None)
            message = f"{path}: rendering failed: {reason}." if reason else str(error)
            self.outcome.render_errors.append(message)

    def _process_frames(
        self, source: InputSource, processor: VideoProcessor, frames: Iterator[TimedFrame]
    ) -> Iterator[FrameResult]:
        def read_until_error() -> Iterator[TimedFrame]:
            try:
                yield from frames
            except InputError as error:  # The video ends here, so the detector flushes its buffer.
                self.outcome.errors.append(str(error))

        result = None
        try:
            for result in processor(source, read_until_error()):
                yield result
        except InputError as error:
            if result is None:
                raise
            self.outcome.errors.append(f"{source.name}: {error}")  # A later frame was rejected.


def _attach_images(results: Iterator[FrameResult], source: InputSource) -> Generator[FrameResult]:
    """Decode `source` a second time if the results lack their images."""
    for result in results:
        if result.image is None:
            with source.open() as (frames, _):
                for pending, frame in zip(chain([result], results), frames, strict=False):
                    yield replace(pending, image=frame.image)
            return
        yield result


def create_class_mask(class_names: Sequence[str], requested: Sequence[str] | None) -> BoolArray:
    """Return a flag for each of `class_names`: whether it is `requested`. None requests all."""
    for name in requested or ():
        if name not in class_names:
            raise InputError(
                f"`classes`: the model has no {name!r}. It has: {', '.join(class_names)}."
            )
    return np.array([not requested or name in requested for name in class_names], bool)


def _get_render_paths(render: Path, sources: Sequence[InputSource]) -> dict[str, Path]:
    """Return each source's rendered video: `render` for a single one, or else RENDER-NAME.EXT."""
    get_container_format(render)
    if len(sources) == 1:
        return {sources[0].name: render}
    stems = [re.sub(r"[^\w.-]+", "_", source.name)[-60:] for source in sources]
    if len({stem.casefold() for stem in stems}) < len(stems):
        stems = [f"{number}-{stem}" for number, stem in enumerate(stems, 1)]
    paths = (render.with_stem(f"{render.stem}-{stem}") for stem in stems)
    return dict(zip((source.name for source in sources), paths, strict=True))

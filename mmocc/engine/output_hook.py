"""Write the detections and rendered videos of a test run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmocc.io.detections_file import DETECTIONS_SUFFIXES, write_detections
from mmocc.io.output_guard import Outputs
from mmocc.io.video.decoding import DEFAULT_FPS
from mmocc.io.video.labeled_frames import read_timed_frames
from mmocc.io.video.media import list_media_files
from mmocc.io.video.video_writer import WRITE_ERRORS, VideoWriter
from mmocc.structures import DetectedVideo, Results, Video
from mmocc.utils.errors import InputError
from mmocc.visualization.rendering import Renderer


class OutputHook(Hook):
    """Writes the output files of `mmocc.test`.

    Args:
        classes: The model's class names.
        outputs: Guards existing files.
        out: The file for the detections of all ranks.
        show_dir: The directory for a rendering of each video.
    """

    def __init__(
        self,
        classes: Sequence[str],
        outputs: Outputs,
        *,
        out: str | Path | None,
        show_dir: str | Path | None,
    ) -> None:
        self.classes, self.outputs, self.out = classes, outputs, out
        self.show_dir = None if show_dir is None else Path(show_dir)
        self.render_errors: list[str] = []
        self.videos: list[DetectedVideo] = []

    def check_outputs(self, videos: Sequence[Video]) -> None:
        """Raise InputError if an output for `videos` is unwritable or would replace an input."""
        self.outputs.add_inputs(list_media_files(*videos))
        self.outputs.check_file(self.out, DETECTIONS_SUFFIXES)
        if self.show_dir is not None:
            for video in videos:
                self.outputs.check_file(_get_rendering_path(video, self.show_dir), [".mp4"])

    def after_test_iter(
        self,
        runner: Runner,
        batch_idx: int,
        data_batch: object = None,
        outputs: Sequence[dict[str, Any]] = (),
    ) -> None:
        for sample in outputs:
            if self.out is not None:
                self.videos.append(sample["detected"])
            if self.show_dir is not None:
                try:
                    self._render_video(sample["video"], sample["detected"], self.show_dir)
                except WRITE_ERRORS as error:  # Raised after the detections are written.
                    self.render_errors.append(f"{self.show_dir}: rendering failed: {error}")

    def after_test(self, runner: Runner) -> None:
        if self.out is not None:
            # "gpu" gathers over the process group; "cpu" would write to the working directory.
            videos = dist.collect_results(self.videos, len(runner.test_dataloader.dataset), "gpu")
            if videos is not None:
                with self.outputs.stage(self.out) as temporary_path:
                    write_detections(Results(tuple(self.classes), tuple(videos)), temporary_path)
        if self.render_errors:
            raise InputError(self.render_errors[0])
        if self.show_dir is not None and dist.is_main_process():
            self.outputs.remove_stale_files(self.show_dir.glob("*.mp4"))

    def _render_video(self, video: Video, detected: DetectedVideo, directory: Path) -> None:
        with (
            self.outputs.stage(_get_rendering_path(video, directory)) as temporary_path,
            VideoWriter(temporary_path, video.fps or DEFAULT_FPS) as writer,
        ):
            renderer = Renderer(writer, self.classes)
            for frame in read_timed_frames(video, detected.frame_ids.tolist()):
                renderer.write(
                    frame.image,
                    detected.get_detections(frame.frame_index),
                    timestamp=frame.timestamp,
                )


def _get_rendering_path(video: Video, directory: Path) -> Path:
    # Percent-encoding keeps a name with slashes unique and inside the directory.
    return directory / f"{quote(video.name, safe=' ')}.mp4"

"""Run a model on videos, and write its detections and rendered videos."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from mmocc.apis.load import load
from mmocc.inference.detection_job import DetectionJob, create_class_mask
from mmocc.inference.pipeline import FrameResult, VideoPipeline
from mmocc.inference.sharding import Shard, initialize_rank
from mmocc.io.detections_file import DETECTIONS_SUFFIXES
from mmocc.io.input_sources import InputSource, resolve_inputs
from mmocc.io.output_guard import Outputs
from mmocc.io.video.decoding import TimedFrame
from mmocc.io.video.live import NON_CAUSAL_MESSAGE
from mmocc.structures import DISPLAY_THRESHOLD
from mmocc.utils.errors import InputError
from mmocc.visualization.drawing import check_threshold

logger = logging.getLogger("mmocc")

Input = str | Path | int


def detect(
    model: str | Path | VideoPipeline,
    inputs: Input | Sequence[Input],
    *,
    out: str | Path,
    render: str | Path | None = None,
    show_memory: bool = False,
    classes: Sequence[str] | None = None,
    memory: bool = True,
    threshold: float = DISPLAY_THRESHOLD,
    device: str | None = None,
    weights: str | Path | None = None,
    runtime: str | None = None,
    amp: bool = False,
    launcher: str = "none",
    overwrite: bool = False,
) -> dict[str, int]:
    """Write one JSON line of detections for each frame.

    If an input is damaged, or on Ctrl-C, the outputs keep the frames processed so far, and then
    the InputError or KeyboardInterrupt is raised. Such a partial result never replaces a complete
    file: it goes to NAME.partial.EXT. Ctrl-C is the normal end of a camera or a stream.

    Args:
        model: What `mmocc.load` takes, or what it returns.
        inputs: Videos, image directories, images, labels files, a camera index or stream URLs.
        out: The detections file.
        render: A video to draw the boxes into. Several inputs give RENDER-NAME.EXT each.
        show_memory: Draw the L2 norm of the spatial memory beside each rendered frame.
        classes: The class names to keep. The default is all.
        memory: False resets the model's state on every frame.
        threshold: The minimum score of a rendered box.
        device: As in `mmocc.load`.
        weights: As in `mmocc.load`.
        runtime: As in `mmocc.load`.
        amp: As in `mmocc.load`.
        launcher: "pytorch", "slurm" or "mpi" shares the videos among that launcher's ranks. The
            last rank to finish writes `out`, and returns or raises for all of them.
        overwrite: Replace existing files that an earlier `detect` did not write.

    Returns:
        The frame count of each video, by name.
    """
    if show_memory and render is None:
        raise InputError("`show_memory` draws into the rendered video. Add `render=V.mp4`.")
    check_threshold(threshold)
    rank_info = initialize_rank(launcher)
    inputs, out = [inputs] if isinstance(inputs, Input) else list(inputs), Path(out)
    sources = resolve_inputs(inputs)
    if rank_info.rank >= len(sources):
        return {}
    input_files = chain([model, weights], inputs, *(source.list_files() for source in sources))
    outputs = Outputs("detect", input_files, overwrite=overwrite)
    outputs.check_file(out, DETECTIONS_SUFFIXES)
    shard = None
    if rank_info.world_size > 1:
        model_key = model.classes if isinstance(model, VideoPipeline) else model
        settings = [model_key, weights, runtime, amp, classes, memory]
        shard = Shard(rank_info, sources, out, settings)
    job = DetectionJob(outputs, sources, render, threshold, shard.sources if shard else None)

    pipeline = (
        model
        if isinstance(model, VideoPipeline)
        else load(model, device, weights=weights, runtime=runtime, amp=amp)
    )
    if not pipeline.detector.causal and any(source.is_live for source in sources):
        raise InputError(NON_CAUSAL_MESSAGE)
    class_mask = create_class_mask(pipeline.classes, classes)

    def process_video(source: InputSource, frames: Iterator[TimedFrame]) -> Iterator[FrameResult]:
        for result in pipeline.process_frames(
            frames, memory=memory, memory_maps=show_memory, is_live=source.is_live
        ):
            yield replace(
                result, detections=result.detections[class_mask[result.detections.labels]]
            )

    if shard is None:
        job.write_output(out, process_video, pipeline.classes)
        return job.finish()
    job.write_lines(shard.path, process_video, pipeline.classes)
    # Nothing is raised yet, since torchrun would stop the ranks that are still running.
    if (merged_outcome := shard.finish(job.outcome, outputs)) is None:
        logger.info("Rank %d is done. The last to finish writes %s.", rank_info.rank, out)
        return job.outcome.frame_counts
    job.outcome = merged_outcome
    job.check_progress(out)
    job.log_output(out)
    return job.finish()

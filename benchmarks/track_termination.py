"""Measure how often a track ends soon after its object permanently exits the image.

    python benchmarks/track_termination.py MODEL

MODEL's detector is trained on `mmocc synth videos` with the built-in sprites. Each video has one
object, which exits while visible, behind a static occluder, or carried by an occluder. An object's
boxes are those of every track that was ever displayed on it.
"""

from __future__ import annotations

import argparse

import numpy as np
from experiments import run_script

import mmocc
from mmocc.structures import DISPLAY_THRESHOLD
from mmocc.structures.boxes import compute_iou
from mmocc.synth.videos import make_video

GRACE_PERIOD = 10  # frames after the object exits
FRAME_COUNT = 80


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--videos", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000)
    args = parser.parse_args()
    model, rng = mmocc.load(args.model), np.random.default_rng(args.seed)
    is_terminated: list[bool] = []
    is_video_empty: list[bool] = []
    while len(is_terminated) < args.videos:
        images, objects = make_video(
            rng, size=(128, 128), frames=FRAME_COUNT, objects=(1, 1), leave=1
        )
        deadline_frame = int(objects.frames.max()) + GRACE_PERIOD
        if deadline_frame + GRACE_PERIOD <= FRAME_COUNT:
            stream = model.stream(images[: deadline_frame + GRACE_PERIOD])
            displayed = [
                detections[detections.scores >= DISPLAY_THRESHOLD] for detections in stream
            ]
            object_track_ids = {
                track_id
                for frame, box in zip(objects.frames, objects.boxes, strict=True)
                for track_id in displayed[frame].track_ids[
                    compute_iou(box[None], displayed[frame].boxes)[0] >= 0.5
                ]
            }
            late_track_ids = {
                track_id
                for detections in displayed[deadline_frame:]
                for track_id in detections.track_ids
            }
            is_terminated.append(not late_track_ids & object_track_ids)
            is_video_empty.append(not late_track_ids)
    print(
        f"From {GRACE_PERIOD} to {2 * GRACE_PERIOD - 1} frames after they exited the image, "
        f"{sum(is_terminated)} of {len(is_terminated)} objects had no box of score "
        f"{DISPLAY_THRESHOLD} or more. {sum(is_video_empty)} of their videos had no such box."
    )


if __name__ == "__main__":
    run_script(main)

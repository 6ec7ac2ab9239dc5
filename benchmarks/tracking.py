"""Time linking, coasting and Seq-NMS on generated boxes: python benchmarks/tracking.py [FRAMES]"""

import argparse
import time
from functools import partial

import numpy as np

from mmocc.structures import Detections
from mmocc.tracking.kalman import coast
from mmocc.tracking.linking import link
from mmocc.tracking.seq_nms import seq_nms


def generate_detections(
    frame_count: int, object_count: int, copy_count: int, clutter_count: int
) -> list[Detections]:
    """Generate random-walk objects with `copy_count` jittered boxes each, and weak clutter."""
    rng = np.random.default_rng(0)
    centers, sizes = (
        rng.uniform(0, 1000, (object_count, 2)),
        rng.uniform(60, 200, (object_count, 2)),
    )
    frames = []
    for _ in range(frame_count):
        centers = np.clip(centers + rng.normal(0, 3, centers.shape), 0, 1000)
        box_sizes = np.vstack(
            [sizes.repeat(copy_count, 0), rng.uniform(30, 300, (clutter_count, 2))]
        )
        box_centers = np.vstack(
            [centers.repeat(copy_count, 0), rng.uniform(0, 1000, (clutter_count, 2))]
        )
        boxes = np.hstack([box_centers - box_sizes / 2, box_centers + box_sizes / 2])
        boxes += rng.normal(0, 0.06, boxes.shape) * np.tile(box_sizes, 2)
        scores = np.concatenate(
            [rng.random(object_count * copy_count), 0.1 * rng.random(clutter_count) ** 4]
        )
        labels = np.zeros(len(boxes), np.int64)
        frames.append(Detections(boxes.astype(np.float32), scores.astype(np.float32), labels))
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=int, nargs="?", default=3000)
    frame_count = parser.parse_args().frames
    crowded_frames = generate_detections(frame_count, 30, 1, 70)
    for name, function, frames in (
        ("link, 30 objects and 70 clutter boxes", link, crowded_frames),
        ("coast, the same", partial(coast, width=1000, height=1000), crowded_frames),
        ("seq_nms, 300 boxes on one object", seq_nms, generate_detections(frame_count, 1, 300, 0)),
        (
            "seq_nms, 200 on ten objects and 100 clutter boxes",
            seq_nms,
            generate_detections(frame_count, 10, 20, 100),
        ),
    ):
        start = time.process_time()
        for _ in function(frames):
            pass
        frame_ms = 1000 * (time.process_time() - start) / frame_count
        print(f"{name}: {frame_ms:.2f} CPU ms per frame")


if __name__ == "__main__":
    main()

"""Run the pretrained tracker on a generated street scene, and compare it with Kalman coasting.

The detections are simulated from the ground truth: they are noisy, and absent for hidden people.
"""

from itertools import count
from pathlib import Path

import cv2
import numpy as np

import mmocc
from mmocc.io.annotations.coco_writer import write_coco_vid
from mmocc.io.detections_file import DetectionsWriter
from mmocc.io.video.video_writer import VideoWriter
from mmocc.structures import Detections, Image, Labels, Objects, Video
from mmocc.synth.textures import generate_background

FRAME_COUNT, FPS, HEIGHT, WIDTH = 300, 25, 360, 640
PERSON_COUNT = 9
OCCLUDERS = [(150, 120, 215, 345), (380, 150, 480, 350)]  # x1, y1, x2, y2
MIN_DETECTED_VISIBILITY = 0.4


def sample_boxes(rng: np.random.Generator) -> np.ndarray:
    """Return (frames, people, 4) boxes of people who cross the image, the farthest first."""
    bottoms = np.sort(rng.uniform(215, 335, PERSON_COUNT))
    heights = 0.55 * (bottoms - 90)
    times = np.arange(FRAME_COUNT)[:, None] / FPS
    speeds = rng.choice([-1, 1], PERSON_COUNT) * rng.uniform(0.5, 0.8, PERSON_COUNT) * heights
    sway = 4 * np.sin(times * rng.uniform(0.5, 1.5, PERSON_COUNT))
    centers = WIDTH / 2 + speeds * (times - rng.uniform(2, 10, PERSON_COUNT)) + sway
    columns = centers - heights / 5, bottoms - heights, centers + heights / 5, bottoms
    return np.stack(np.broadcast_arrays(*columns), 2)


def draw_person(image: Image, box: np.ndarray, colors: list[tuple[int, ...]]) -> None:
    """Draw a figure that fills `box`, with a color each for the head, torso and legs."""
    x1, y1, x2, y2 = box.round().astype(int).tolist()
    center, unit = (x1 + x2) // 2, (y2 - y1) // 10
    cv2.circle(image, (center, y1 + unit), unit, colors[0], -1)
    cv2.rectangle(image, (x1, y1 + 2 * unit), (x2, y1 + 6 * unit), colors[1], -1)
    cv2.rectangle(image, (x1 + unit // 2, y1 + 6 * unit), (x2 - unit // 2, y2), colors[2], -1)


def render_frame(
    background: Image, boxes: np.ndarray, colors: np.ndarray
) -> tuple[Image, np.ndarray]:
    """Return the image, and each person's visible fraction."""
    image, owners = background.copy(), np.zeros((HEIGHT, WIDTH), np.uint8)
    areas = np.zeros(PERSON_COUNT)
    for index, box in enumerate(boxes):
        draw_person(image, box, [(225, 185, 150), *map(tuple, colors[index].tolist())])
        draw_person(owners, box, [(index + 1,)] * 3)
        areas[index] = (owners == index + 1).sum()
    for x1, y1, x2, y2 in OCCLUDERS:
        image[y1:y2, x1:x2], owners[y1:y2, x1:x2] = background[y1:y2, x1:x2] // 3, 0
    visible_areas = np.bincount(owners.ravel(), minlength=PERSON_COUNT + 1)[1:]
    return image, visible_areas / np.maximum(areas, 1)


def generate_scene(directory: Path) -> None:
    """Write street.mp4, labels.json and detections.jsonl."""
    rng = np.random.default_rng(0)
    background, tracks = generate_background(rng, HEIGHT, WIDTH, None), sample_boxes(rng)
    colors, objects = rng.integers(20, 256, (PERSON_COUNT, 2, 3)), []
    with (
        VideoWriter(directory / "street.mp4", FPS) as video,
        DetectionsWriter(directory / "detections.jsonl", ["person"]) as writer,
    ):
        for frame_index, boxes in enumerate(tracks):
            image, visibility = render_frame(background, boxes, colors)
            video.write(image)
            is_inside = (boxes[:, 2] > 10) & (boxes[:, 0] < WIDTH - 10)
            columns = {"visibility": visibility, "track_ids": np.arange(PERSON_COUNT)}
            objects.append(Objects.from_columns(boxes, frames=frame_index, **columns)[is_inside])
            scores = np.clip(0.45 + 0.5 * visibility + rng.normal(0, 0.04, PERSON_COUNT), 0, 1)
            noisy_boxes = boxes + rng.normal(0, 1.2, boxes.shape)
            detections = Detections(noisy_boxes, scores, np.zeros(PERSON_COUNT, int))
            is_detected = is_inside & (visibility > MIN_DETECTED_VISIBILITY)
            writer.write("street", frame_index, detections[is_detected])
    frame_ids, path = np.arange(FRAME_COUNT), directory / "street.mp4"
    labeled = Video("street", WIDTH, HEIGHT, frame_ids, Objects.concatenate(objects), path)
    write_coco_vid(Labels(("person",), (labeled,)), directory / "labels.json")


def main() -> None:
    directories = (Path("work_dirs", f"demo-{n}" if n > 1 else "demo") for n in count(1))
    directory = next(path for path in directories if not path.exists())
    generate_scene(directory)
    video, detections = directory / "street.mp4", directory / "detections.jsonl"
    names = "HOTA", "IDF1", "hidden_recall", "id_retention"
    print("tracker".ljust(12) + "".join(name.rjust(15) for name in names))
    for tracker in "pretrained", "kalman":
        out = directory / f"{tracker}.jsonl"
        render = directory / "demo.mp4" if tracker == "pretrained" else None
        mmocc.track(video, detections=detections, tracker=tracker, out=out, render=render)
        metrics = mmocc.evaluate(directory / "labels.json", out)["identity"]
        print(tracker.ljust(12) + "".join(f"{metrics[name]:15.3f}" for name in names))
    print(f"\nWatch {directory / 'demo.mp4'}: a dashed box is a hidden person.")
    print("On your own video: .venv/bin/mmocc track VIDEO --out tracks.jsonl --render tracks.mp4")


if __name__ == "__main__":
    main()

"""A grid of labeled frames, to check visually that the boxes match the media."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageOps

from mmocc.io.video.labeled_frames import read_frames
from mmocc.structures import Detections, Image, Labels, Video
from mmocc.visualization.drawing import MIN_CANVAS_SIDE, draw_detections, render_caption

COLUMNS, ROWS, MARGIN = 4, 4, 4


def write_contact_sheet(labels: Labels, path: Path) -> None:
    """Draw up to 16 evenly spaced frames with their boxes.

    Args:
        labels: Labels whose media files exist.
        path: The image file. It is written in place, so pass a staged path.
    """
    tiles = [
        _draw_tile(image, video, frame, labels.classes)
        for video, frames in _sample_frames(labels)
        for frame, image in zip(frames, read_frames(video, frames), strict=True)
    ]
    width, height = (max(tile.size[side] for tile in tiles) + MARGIN for side in (0, 1))
    columns = min(COLUMNS, len(tiles))
    sheet = PIL.Image.new("RGB", (columns * width, -(-len(tiles) // columns) * height))
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (index % columns * width, index // columns * height))
    sheet.save(path, quality=90)


def _sample_frames(labels: Labels) -> Iterator[tuple[Video, list[int]]]:
    frames = [np.unique(video.objects.frames) for video in labels.videos]
    if not any(map(len, frames)):
        frames = [video.frame_ids for video in labels.videos]
    video_indices = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    frame_indices = np.concatenate(frames)
    positions = np.unique(np.linspace(0, len(frame_indices) - 1, COLUMNS * ROWS).astype(int))
    for video_index, group in groupby(positions, key=lambda position: video_indices[position]):
        yield labels.videos[video_index], frame_indices[list(group)].tolist()


def _draw_tile(image: Image, video: Video, frame: int, classes: tuple[str, ...]) -> PIL.Image.Image:
    # Resize before drawing, so that lines and captions stay legible.
    thumbnail = PIL.ImageOps.contain(PIL.Image.fromarray(image), (MIN_CANVAS_SIDE, MIN_CANVAS_SIDE))
    objects = video.get_objects(frame)
    objects = objects[~objects.ignored]
    boxes, scores = objects.boxes * (thumbnail.width / image.shape[1]), np.ones(len(objects))
    detections = Detections(boxes, scores, objects.labels, objects.visibility, objects.track_ids)
    canvas = draw_detections(np.asarray(thumbnail), detections, classes)
    title = render_caption(f"{video.name[-50:]}, frame {frame}", 13, (255, 255, 255), (0, 0, 0))
    tile = PIL.Image.new("RGB", (canvas.shape[1], len(title) + len(canvas)))
    tile.paste(PIL.Image.fromarray(title))
    tile.paste(PIL.Image.fromarray(canvas), (0, len(title)))
    return tile

"""Draw a video without and with a model's memory, side by side, as the README's GIF."""

import argparse

import numpy as np
import PIL.Image

import mmocc
from mmocc.visualization.drawing import draw_detections, render_caption

GIF_HEIGHT = 240


def render_panel(model, frames, *, memory: bool):
    title = render_caption("mmocc" if memory else "single frame", 20, (255, 255, 255), (0, 0, 0))
    for frame, detections in zip(frames, model.stream(frames, memory=memory), strict=True):
        image = draw_detections(frame, detections, model.classes)
        image[: title.shape[0], : title.shape[1]] = title
        yield np.pad(image, [(0, 0), (0, 0 if memory else 8), (0, 0)], constant_values=255)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("video")
    parser.add_argument("--out", default="docs/demo.gif")
    args = parser.parse_args()
    model, frames = mmocc.load(args.model), list(mmocc.read_video(args.video))
    panel_pairs = zip(
        *(render_panel(model, frames, memory=memory) for memory in (False, True)), strict=True
    )
    images = [PIL.Image.fromarray(np.hstack(pair)) for pair in panel_pairs]
    size = images[0].width * GIF_HEIGHT // images[0].height, GIF_HEIGHT
    images = [image.resize(size, PIL.Image.Resampling.LANCZOS) for image in images]
    # A shared palette lets the GIF omit the pixels that do not change between frames.
    palette = PIL.Image.fromarray(np.vstack(images[::8])).quantize(96, method=2)
    first_image, *other_images = (
        image.quantize(palette=palette, dither=PIL.Image.Dither.NONE) for image in images
    )
    first_image.save(args.out, save_all=True, append_images=other_images, duration=100, loop=0)


if __name__ == "__main__":
    main()

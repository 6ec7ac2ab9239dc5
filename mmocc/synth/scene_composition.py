"""Position objects and occluders, plan their trajectories, and convert them to layers."""

from collections.abc import Sequence

from mmocc.structures import Image
from mmocc.synth.layers import Layer
from mmocc.synth.motion import Canvas, SceneObject, select_free_position
from mmocc.synth.occluders import generate_occluders
from mmocc.synth.sprites import Sprite
from mmocc.synth.trajectories import (
    TrajectoryPlanner,
    create_moving_occluder,
    create_static_occluder,
    plan_object_motion,
)


def compose_scene(
    canvas: Canvas,
    sprites: Sequence[tuple[int, Sprite]],
    *,
    leave_probability: float,
    real_objects: Sequence[SceneObject] = (),
    obstacles: Sequence[SceneObject] = (),
    backgrounds: Sequence[Image] = (),
) -> list[Layer]:
    """Create the layers of a random occlusion scene.

    Args:
        canvas: The video's dimensions and random number generator.
        sprites: (label, sprite) of each object to paste.
        leave_probability: Probability that a pasted object leaves the image permanently.
        real_objects: Objects that are already in the video. They are occluded but never moved,
            and no layer overlaps them on the first frame.
        obstacles: Boxes that no pasted object or moving occluder overlaps on the first frame.
        backgrounds: RGB images to crop occluder textures from.

    Returns:
        The layers from back to front: the pasted objects, then the occluders.
    """
    rng = canvas.rng
    pasted_objects: list[SceneObject] = []
    for _, sprite in sprites:
        centers = canvas.sample_positions(sprite.extent, 48)
        occupied = [*pasted_objects, *real_objects, *obstacles]
        center = select_free_position(centers, sprite.extent, occupied, 0)
        pasted_objects.append(canvas.create_static_object(sprite.extent, center))
    occlusion_frames = [
        plan_object_motion(canvas, target, leaves_image=rng.random() < leave_probability)
        for target in pasted_objects
    ]
    for _ in real_objects:
        frame_index = int(rng.uniform(0.2, 0.7) * canvas.frame_count)
        occlusion_frames.append(frame_index if rng.random() < 0.5 else None)

    objects = [*pasted_objects, *real_objects]
    static_occlusions = [
        (target, frame) for target, frame in zip(objects, occlusion_frames, strict=True) if frame
    ]
    # A single object always gets a distractor occluder. With several, the others' serve as such.
    distractor_indices = rng.integers(len(objects), size=rng.integers(2) + (len(objects) == 1))
    targets = [*objects, *(objects[index] for index in distractor_indices)]
    extents = [_compute_common_extent(target, objects) for target in targets]
    extents += [target.extent * rng.uniform(1, 1.3) for target, _ in static_occlusions]
    occluder_sprites = generate_occluders(rng, extents, backgrounds=backgrounds)

    moving_occluders = [
        create_moving_occluder(canvas, sprite.extent, target, [*objects, *obstacles])
        for sprite, target in zip(occluder_sprites, targets, strict=False)
    ]
    static_occluders = [
        create_static_occluder(canvas, sprite.extent, target, frame, objects)
        for sprite, (target, frame) in zip(
            occluder_sprites[len(targets) :], static_occlusions, strict=True
        )
    ]
    TrajectoryPlanner(canvas, objects, moving_occluders).plan_trajectories()

    object_layers = [
        Layer(sprite, target.trajectory, label)
        for (label, sprite), target in zip(sprites, pasted_objects, strict=True)
    ]
    occluder_layers = [
        Layer(sprite, occluder.trajectory)
        for sprite, occluder in zip(
            occluder_sprites, [*moving_occluders, *static_occluders], strict=True
        )
        if occluder is not None
    ]
    return object_layers + [
        occluder_layers[index] for index in rng.permutation(len(occluder_layers))
    ]


def _compute_common_extent(target: SceneObject, objects: Sequence[SceneObject]) -> complex:
    """Bound all objects of similar size, so that an occluder's size does not identify `target`."""
    extents = [other.extent for other in objects if 1 / 1.4 < other.size / target.size < 1.4]
    return complex(max(extent.real for extent in extents), max(extent.imag for extent in extents))

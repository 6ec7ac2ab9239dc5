"""Trajectories and position sampling.

A point is the complex number x + y * 1j and an extent is width + height * 1j, both in pixels.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Points = NDArray[np.complex128]


@dataclass(eq=False)
class SceneObject:
    """A labeled object or an occluder, with its trajectory.

    Attributes:
        extent: Extent of its box.
        trajectory: Its center on each frame, shape (T,).
        planned_frame: The last frame up to which `trajectory` is final.
        is_movable: Whether an occluder may carry it, which overwrites the remaining trajectory.
        exit_frame: The frame from which it is to be carried out of the image, if any.
    """

    extent: complex
    trajectory: Points
    planned_frame: int = 0
    is_movable: bool = False
    exit_frame: int | None = None

    @property
    def size(self) -> float:
        """The square root of the box area, in pixels."""
        return math.sqrt(self.extent.real * self.extent.imag)

    @property
    def is_fully_planned(self) -> bool:
        """Whether the trajectory is final on every frame."""
        return self.planned_frame >= len(self.trajectory) - 1

    @property
    def position(self) -> complex:
        """The center on `planned_frame`."""
        return self.get_position(self.planned_frame)

    def get_position(self, frame_index: int) -> complex:
        """Return the center on a frame, with the index clamped to the last frame."""
        return complex(self.trajectory[min(frame_index, len(self.trajectory) - 1)])

    def get_positions_after(self, frame_index: int, step_count: int) -> Points:
        """Return the centers on the `step_count` frames after `frame_index`, clamped likewise."""
        return self.trajectory.take(frame_index + 1 + np.arange(step_count), mode="clip")

    def append_positions(self, points: Points) -> None:
        """Plan one frame per point, and hold the last point on all later frames."""
        unplanned = self.trajectory[self.planned_frame + 1 :]
        unplanned[: len(points)] = points[: len(unplanned)]
        unplanned[len(points) :] = points[-1]
        self.planned_frame += len(points)

    def count_steps_to(self, destination: complex, speed: float) -> int:
        """Return the frame count, at least 2, to `destination` at `speed` pixels per frame."""
        return max(2, math.ceil(abs(destination - self.position) / speed))

    def append_eased_arc(
        self, destination: complex | Points, step_count: int, *, curvature: float = 0
    ) -> None:
        """Plan an arc with ease-in and ease-out.

        Args:
            destination: A point, or the (step_count,) positions of a moving target.
            step_count: Duration in frames.
            curvature: Signed lateral deviation, relative to the distance. 0 is a straight line.
        """
        time = np.arange(1, step_count + 1) / step_count
        progress = time * (0.4 + time * (1.8 - 1.2 * time))
        offsets = (destination - self.position) * progress * (1 + 1j * curvature * (1 - progress))
        self.append_positions(self.position + offsets)

    def append_line(self, destination: complex, speed: float) -> None:
        """Plan a straight line to `destination` at a constant `speed` in pixels per frame."""
        step_count = self.count_steps_to(destination, speed)
        offsets = (destination - self.position) * np.arange(1, step_count + 1) / step_count
        self.append_positions(self.position + offsets)


@dataclass(frozen=True)
class Canvas:
    """The dimensions of a video, with methods that sample positions in it.

    Attributes:
        rng: Random number generator.
        extent: Extent of the image.
        frame_count: Length of the video.
        margin: Maximum camera shake, in pixels.
    """

    rng: Generator
    extent: complex
    frame_count: int
    margin: int = 0

    def create_static_object(self, extent: complex, center: complex) -> SceneObject:
        """Return an object of `extent` that is at `center` on every frame."""
        return SceneObject(extent, np.full(self.frame_count, center, complex))

    def sample_direction(self) -> complex:
        """Return a unit vector with a uniformly random angle."""
        return cmath.exp(2j * math.pi * self.rng.random())

    def reflect_points(self, points: Points, extent: complex) -> Points:
        """Reflect box centers at the image borders.

        Args:
            points: Centers of shape (N,).
            extent: The size of each box.

        Returns:
            Centers of shape (N,) whose boxes are inside the image.
        """
        inset = np.array([extent.real, extent.imag]) / 2 + self.margin + 1
        span = np.maximum(np.array([self.extent.real, self.extent.imag]) - 2 * inset, 1e-6)
        wrapped = (points.view(float).reshape(-1, 2) - inset) % (2 * span)
        return (inset + span - np.abs(wrapped - span)).view(complex).ravel()

    def sample_positions(self, extent: complex, count: int) -> Points:
        """Return `count` uniformly random centers at which a box of `extent` is in the image."""
        coordinates = self.rng.random(2 * count) * 100 * abs(self.extent)
        return self.reflect_points(coordinates.view(complex), extent)

    def sample_nearby_positions(
        self, origin: complex, unit_distance: float, extent: complex, count: int
    ) -> Points:
        """Sample centers around a point, reflected into the image.

        Args:
            origin: The point to sample around.
            unit_distance: Distances before reflection are 1.5 to 5 times this, in pixels.
            extent: Extent of the box that must be inside the image.
            count: Number of centers.

        Returns:
            Centers of shape (count,).
        """
        radii, angles = self.rng.random((2, count))
        offsets = unit_distance * (1.5 + 3.5 * radii) * np.exp(2j * np.pi * angles)
        return self.reflect_points(origin + offsets, extent)

    def find_nearest_exit(self, origin: complex, extent: complex) -> complex:
        """Return the center nearest to `origin` at which a box of `extent` is fully outside."""
        offset = extent / 2 + (self.margin + 2) * (1 + 1j)
        bottom_right = self.extent + offset
        exits = [
            complex(-offset.real, origin.imag),
            complex(bottom_right.real, origin.imag),
            complex(origin.real, -offset.imag),
            complex(origin.real, bottom_right.imag),
        ]
        return min(exits, key=lambda point: abs(point - origin))


def compute_clearance(
    centers: Points, extent: complex, obstacles: Sequence[SceneObject], frame_index: int
) -> NDArray[np.float64]:
    """Compute the distance from candidate boxes to the nearest obstacle.

    Args:
        centers: Centers of the candidates, shape (N,).
        extent: Extent of each candidate.
        obstacles: The objects to measure the distance to.
        frame_index: The frame on which to take the obstacles' positions.

    Returns:
        Gaps in pixels, shape (N,): negative for an overlap, and infinite without obstacles.
    """
    offsets = centers[:, None] - np.array([other.trajectory[frame_index] for other in obstacles])
    contact_offsets = (extent + np.array([other.extent for other in obstacles])) / 2
    gaps = abs(offsets.real) - contact_offsets.real, abs(offsets.imag) - contact_offsets.imag
    return np.maximum(*gaps).min(axis=1, initial=np.inf)


def select_free_position(
    centers: Points, extent: complex, obstacles: Sequence[SceneObject], frame_index: int
) -> complex:
    """Select a position that is clear of obstacles.

    Args:
        centers: Candidate box centers, of shape (N,).
        extent: The size of the box.
        obstacles: The objects to avoid.
        frame_index: As in `compute_clearance`.

    Returns:
        The first center with 2 pixels of clearance, or else the one with the largest clearance.
    """
    clearances = compute_clearance(centers, extent, obstacles, frame_index)
    return complex(centers[np.minimum(clearances, 2).argmax()])


def sample_camera_shake(rng: Generator, frame_count: int, amplitude: int) -> Points:
    """Sample camera offsets as the sum of a low-frequency and a high-frequency sinusoid.

    Args:
        rng: Random number generator.
        frame_count: Length of the video.
        amplitude: Maximum offset along each axis, in pixels.

    Returns:
        Integer-valued offsets of shape (frame_count,).
    """
    frequencies = rng.uniform((0.05, 0.5), (0.3, 1.6), (2, 2))
    waves = np.sin(np.arange(frame_count)[:, None, None] * frequencies + rng.uniform(0, 7, (2, 2)))
    return np.rint(waves @ (0.7, 0.3) * amplitude).view(complex).ravel()

"""Plan the trajectories of objects, and of the occluders that cross, follow and carry them.

A point is the complex number x + y * 1j and an extent is width + height * 1j, both in pixels.
"""

from collections.abc import Sequence

import numpy as np

from mmocc.synth.motion import Canvas, SceneObject, compute_clearance, select_free_position

_MIN_SPEED, _MAX_SPEED = 0.1, 0.4  # of an occluder, in object sizes per frame


def plan_object_motion(canvas: Canvas, target: SceneObject, *, leaves_image: bool) -> int | None:
    """Plan the motion that an object has independently of the occluders.

    Args:
        canvas: The video's dimensions and random number generator.
        target: A static object, which is modified in place.
        leaves_image: Whether the object leaves the image permanently.

    Returns:
        The frame on which a static occluder should occlude the object, or None.
    """
    rng, motion_sample = canvas.rng, canvas.rng.random()
    if leaves_image:
        exit_frame = int(rng.uniform(0.1, 0.5) * canvas.frame_count)
        if motion_sample < 0.45:
            target.is_movable, target.exit_frame = True, exit_frame
            return None
        _plan_exit(canvas, target, exit_frame)
        # A static occluder at the image border makes the object exit while it is occluded.
        border_frame = exit_frame + int((target.planned_frame - exit_frame) * 0.7)
        target.planned_frame = 0
        return border_frame if motion_sample < 0.7 else None
    if motion_sample < 0.8:
        target.is_movable = True
        if motion_sample < 0.12:
            velocity = canvas.sample_direction() * target.size * rng.uniform(0.01, 0.05)
            positions = target.trajectory + velocity * np.arange(canvas.frame_count)
            target.trajectory[:] = canvas.reflect_points(positions, target.extent)
        return None

    speed, occlusion_frame = target.size * rng.uniform(0.06, 0.22), None
    while not target.is_fully_planned:
        waypoints = canvas.sample_positions(target.extent, 6)
        target.append_line(complex(waypoints[abs(waypoints - target.position).argmax()]), speed)
        occlusion_frame = occlusion_frame or int(
            min(target.planned_frame, canvas.frame_count) * rng.uniform(0.5, 0.7)
        )
    target.planned_frame = 0
    return occlusion_frame


def _plan_exit(canvas: Canvas, target: SceneObject, earliest_frame: int) -> None:
    target.planned_frame = max(target.planned_frame, earliest_frame)
    destination = canvas.find_nearest_exit(target.position, target.extent)
    speed = target.size * canvas.rng.uniform(0.08, 0.3)
    target.append_line(destination, _compute_exit_speed(canvas, target, destination, speed))


def _compute_exit_speed(
    canvas: Canvas, scene_object: SceneObject, destination: complex, speed: float
) -> float:
    """Increase `speed`, at most fourfold, to arrive within 60% of the remaining frames."""
    frame_budget = max(1.0, 0.6 * (canvas.frame_count - scene_object.planned_frame))
    return max(speed, min(abs(destination - scene_object.position) / frame_budget, 4 * speed))


def create_static_occluder(
    canvas: Canvas,
    extent: complex,
    target: SceneObject,
    frame_index: int,
    obstacles: Sequence[SceneObject],
) -> SceneObject | None:
    """Create a static occluder on a moving object's trajectory.

    Args:
        canvas: The video's dimensions.
        extent: Extent of the occluder.
        target: The moving object.
        frame_index: The first of 16 frames whose positions of `target` are tried in order.
        obstacles: Objects that the occluder must not overlap on the first frame.

    Returns:
        The occluder, or None if every position overlaps an obstacle.
    """
    centers = target.get_positions_after(frame_index - 1, 16)
    free_centers = centers[compute_clearance(centers, extent, obstacles, 0) >= 2]
    return canvas.create_static_object(extent, free_centers[0]) if len(free_centers) else None


def create_moving_occluder(
    canvas: Canvas, extent: complex, target: SceneObject, obstacles: Sequence[SceneObject]
) -> SceneObject:
    """Create an occluder at its initial position, for `TrajectoryPlanner` to move.

    Args:
        canvas: The video's dimensions and random number generator.
        extent: Extent of the occluder.
        target: The object near which it starts.
        obstacles: Objects that the occluder must not overlap on the first frame.

    Returns:
        The occluder. It starts outside the image if no sampled position is free.
    """
    origin = target.get_position(0)
    centers = canvas.sample_nearby_positions(origin, target.size, target.extent, 16)
    free_centers = centers[compute_clearance(centers, extent, obstacles, 0) >= 2]
    center = free_centers[0] if len(free_centers) else canvas.find_nearest_exit(origin, extent)
    return canvas.create_static_object(extent, center)


class TrajectoryPlanner:
    """Plans the trajectories of occluders, and of the objects they carry, one action at a time.

    Args:
        canvas: The video's dimensions and random number generator.
        objects: The objects to occlude.
        occluders: The moving occluders, at their initial positions.
    """

    def __init__(
        self, canvas: Canvas, objects: Sequence[SceneObject], occluders: Sequence[SceneObject]
    ) -> None:
        self._canvas, self._rng = canvas, canvas.rng
        self._objects, self._occluders = objects, occluders
        self._mean_speed = self._rng.uniform(0.15, 0.35)

    def plan_trajectories(self) -> None:
        """Complete all trajectories in place."""
        for occluder in self._occluders:
            self._plan_delay(occluder, 0, 3)
        for target in self._objects:
            target.planned_frame += int(
                self._rng.random() ** 2 * min(self._canvas.frame_count / 3, 20)
            )
        while pending := [other for other in self._occluders if not other.is_fully_planned]:
            self._plan_next_action(min(pending, key=lambda occluder: occluder.planned_frame))
        for target in self._objects:
            if target.exit_frame is not None:  # No occluder carried it out of the image.
                _plan_exit(self._canvas, target, target.exit_frame)

    def _plan_next_action(self, occluder: SceneObject) -> None:
        action_sample, target = self._rng.random(), self._select_target(occluder)
        if target is not None and action_sample < (0.85 if target.is_movable else 0.6):
            self._plan_occlusion(occluder, target)
        elif target is not None and action_sample < 0.95:
            self._plan_crossing(occluder, target)
        elif len(self._occluders) > 1 and self._rng.random() < 0.35:
            other_occluders = [other for other in self._occluders if other is not occluder]
            self._plan_crossing(occluder, self._sample_neighbor(occluder, other_occluders))
        else:
            self._plan_random_move(occluder)

    def _select_target(self, occluder: SceneObject) -> SceneObject | None:
        """Return a nearby object that fits under `occluder` and that no other one has reserved."""
        candidates = [
            target
            for target in self._objects
            if target.planned_frame <= occluder.planned_frame + 4
            and 1.25 * target.extent.real <= occluder.extent.real
            and 1.25 * target.extent.imag <= occluder.extent.imag
        ]
        return self._sample_neighbor(occluder, candidates) if candidates else None

    def _sample_neighbor(
        self, occluder: SceneObject, candidates: Sequence[SceneObject]
    ) -> SceneObject:
        """Return the nearest candidate, with each distance scaled by a random factor."""
        return min(
            candidates,
            key=lambda other: (
                abs(other.get_position(occluder.planned_frame) - occluder.position)
                * (0.5 + self._rng.random())
            ),
        )

    def _sample_speed(self, occluder: SceneObject) -> float:
        speed = min(max(self._mean_speed * self._rng.uniform(0.7, 1.3), _MIN_SPEED), _MAX_SPEED)
        return speed * occluder.size / 2  # A typical occluder is twice the size of an object.

    def _plan_delay(self, occluder: SceneObject, low: int, high: int) -> None:
        """Hold the position for a random frame count in [low, high)."""
        occluder.planned_frame += int(self._rng.integers(low, high))

    def _plan_move(self, occluder: SceneObject, destination: complex) -> None:
        """Move along a random arc, then pause with probability 0.5."""
        step_count = occluder.count_steps_to(destination, self._sample_speed(occluder))
        occluder.append_eased_arc(destination, step_count, curvature=self._rng.uniform(-0.4, 0.4))
        if self._rng.random() < 0.5:
            self._plan_delay(occluder, 1, 8)

    def _plan_random_move(self, occluder: SceneObject) -> None:
        (destination,) = self._canvas.sample_nearby_positions(
            occluder.position, occluder.size / 2, occluder.extent / 2, 1
        )
        self._plan_move(occluder, complex(destination))

    def _estimate_intercept_steps(self, occluder: SceneObject, target: SceneObject) -> int:
        """Return the frame count that `occluder` needs to reach a possibly moving target."""
        speed, start_frame = self._sample_speed(occluder), occluder.planned_frame
        step_count = occluder.count_steps_to(target.get_position(start_frame), speed)
        intercept = target.get_position(start_frame + step_count)
        return max(step_count // 2, occluder.count_steps_to(intercept, speed))

    def _plan_crossing(self, occluder: SceneObject, target: SceneObject) -> None:
        """Cross an object or another occluder without stopping."""
        step_count = self._estimate_intercept_steps(occluder, target)
        intercept = target.get_position(occluder.planned_frame + step_count)
        jitter = self._canvas.sample_direction() * occluder.size * 0.2
        direction = intercept - occluder.position + jitter
        overshoot = direction / (abs(direction) or 1) * occluder.size * self._rng.uniform(0.8, 1.5)
        (destination,) = self._canvas.reflect_points(np.array([intercept + overshoot]), 0)
        self._plan_move(occluder, complex(destination))

    def _plan_occlusion(self, occluder: SceneObject, target: SceneObject) -> None:
        """Move onto an object, carry or follow it, and then move away."""
        margin = occluder.extent - 1.5 * target.extent
        max_offset = max(0.0, min(margin.real, margin.imag)) * 0.25
        if self._rng.random() < 0.08:  # A larger offset leaves the object partially visible.
            max_offset += 0.6 * target.size
        offset = self._canvas.sample_direction() * max_offset * self._rng.random()

        step_count = max(
            self._estimate_intercept_steps(occluder, target),
            target.planned_frame - occluder.planned_frame,
            3,
        )
        positions = target.get_positions_after(occluder.planned_frame, step_count)
        occluder.append_eased_arc(
            positions + offset, step_count, curvature=self._rng.uniform(-0.4, 0.4)
        )
        if not (target.is_movable and (target.exit_frame is not None or self._rng.random() < 0.7)):
            duration = int(self._rng.integers(2, 14 if target.is_movable else 32))
            positions = target.get_positions_after(occluder.planned_frame, duration)
            occluder.append_positions(positions + offset)
        elif not occluder.is_fully_planned:
            self._plan_transport(occluder, target)
        if not target.is_fully_planned:
            target.planned_frame = occluder.planned_frame + int(self._rng.integers(8, 36))
        self._plan_random_move(occluder)

    def _plan_transport(self, occluder: SceneObject, target: SceneObject) -> None:
        """Carry an occluded object through random waypoints, and out if it has an `exit_frame`."""
        canvas, start_frame, exit_frame = self._canvas, occluder.planned_frame, target.exit_frame
        offset = complex(np.rint(target.get_position(start_frame)) - np.rint(occluder.position))
        self._plan_delay(occluder, 1, 5)
        obstacles = [other for other in self._objects if other is not target]
        for _ in range(self._rng.integers(1, 4)):
            if occluder.is_fully_planned or (
                exit_frame is not None and occluder.planned_frame >= exit_frame
            ):
                break
            centers = canvas.sample_nearby_positions(
                occluder.position + offset, target.size, target.extent, 6
            )
            waypoint = select_free_position(centers, target.extent, obstacles, -1)
            self._plan_move(occluder, waypoint - offset)
        # The curvature of an arc must not take the object out of the image.
        positions = occluder.trajectory[start_frame:]
        positions[:] = canvas.reflect_points(positions + offset, target.extent / 2) - offset
        if exit_frame is not None:
            exit_point = canvas.find_nearest_exit(
                occluder.position, occluder.extent + target.extent
            )
            speed = _compute_exit_speed(canvas, occluder, exit_point, self._sample_speed(occluder))
            occluder.append_eased_arc(exit_point, occluder.count_steps_to(exit_point, speed))
            target.planned_frame, target.exit_frame = 2 * canvas.frame_count, None
        self._plan_delay(occluder, 1, 5)
        # Round to integer pixels, so that the object does not jitter relative to its occluder.
        target.trajectory[start_frame:] = np.rint(positions) + offset

"""Where each pixel's point was a step ago, and whether it could be seen there."""

import math

import numpy as np

from precnet_keras.data_utils.sinav.tracer.jit import inline, kernel
from precnet_keras.data_utils.sinav.tracer.rays import SKY, first_hit
from precnet_keras.data_utils.sinav.tracer.shading import Traced
from precnet_keras.data_utils.sinav.tracer.vector import Vector, along, times, turned
from precnet_keras.data_utils.sinav.tracer.view import View


@inline
def _carried_back(point: Vector, now: np.ndarray, before: np.ndarray) -> Vector:
    angle = before[2] - now[2]
    arm = turned((point[0] - now[0], point[1] - now[1], point[2]), math.cos(angle), math.sin(angle))
    return arm[0] + before[0], arm[1] + before[1], arm[2]


@kernel
def _follow(now: View, before: View, traced: Traced, flow: np.ndarray, occluded: np.ndarray) -> None:
    height, width = occluded.shape
    for y in range(height):
        for x in range(width):
            thing = traced.thing[y, x]
            point = times(now.to_ray, (1.0 * x, 1.0 * y, 1.0))  # the sky is a direction, and stays one
            if thing != SKY:
                point = along(now.eye, point, traced.depth[y, x])
                body = now.solids[thing].body if thing >= 0 else 0
                if body:
                    point = _carried_back(point, now.bodies[body], before.bodies[body])
                point = along(point, before.eye, -1.0)
            u, v, depth = times(before.to_screen, point)
            flow[y, x, 0], flow[y, x, 1], occluded[y, x] = 0.0, 0.0, True
            if depth < 1e-3:
                continue
            u, v = u / depth, v / depth
            flow[y, x, 0], flow[y, x, 1] = u - x, v - y
            if -0.5 < u < width - 0.5 and -0.5 < v < height - 0.5:
                nearest = first_hit(before, u, v)[0]
                occluded[y, x] = nearest < (math.inf if thing == SKY else depth * (1 - 1e-5))


def backward_flow(now: View, before: View, traced: Traced) -> tuple[np.ndarray, np.ndarray]:
    """The flow (H, W, 2) and the occlusion mask (H, W). The mask takes a second ray, in the earlier view."""
    flow, occluded = np.empty((*traced.depth.shape, 2), np.float32), np.empty(traced.depth.shape, np.bool_)
    _follow(now, before, traced, flow, occluded)
    return flow, occluded

"""Where each posting is, for filters by distance."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from jobrec.models.live.growing import grown
from jobrec.pipeline.data.features import unit_vectors
from jobrec.pipeline.numeric.arrays import F32, Array, F32x2, Mask
from jobrec.pipeline.numeric.jit import kernel
from jobrec.pipeline.rules.matching import EARTH_KM
from jobrec.pipeline.schema.fields import Field

# Coordinates are held in 32 bits, which moves a place by up to two metres.
ROUNDING_KM = 0.002


class Places:
    """One field of coordinates. `degrees` has the saved model's rows of (latitude, longitude), NaN where missing."""

    def __init__(self, field: Field, degrees: F32x2) -> None:
        self.field, self.degrees = field, degrees

    @cached_property
    def _points(self) -> F32x2:
        return unit_vectors(self.degrees).astype(np.float32)

    def copy(self) -> Places:
        other = Places(self.field, self.degrees)
        if "_points" in vars(self):
            other._points = self._points.copy()
        return other

    def update(self, rows: Array, degrees: Array) -> None:
        self._points = grown(self._points, rows.max() + 1, np.nan)
        self._points[rows] = unit_vectors(degrees)

    def within(self, latitude: float, longitude: float, km: float, size: int) -> Mask:
        """Which of the first `size` rows are at most `km` from the place, along the surface."""
        centre = unit_vectors(np.array([[latitude, longitude]]))[0].astype(np.float32)
        angle = (km + ROUNDING_KM) / EARTH_KM
        found = np.zeros(size, bool)
        _mark_near(self._points[:size].ravel(), centre, np.inf if angle >= np.pi else 2 * np.sin(angle / 2), found)
        return found


@kernel
def _mark_near(points: F32, centre: F32, chord: float, found: Mask) -> None:
    x, y, z = centre[0], centre[1], centre[2]
    for row in range(len(points) // 3):
        squared = (points[3 * row] - x) ** 2 + (points[3 * row + 1] - y) ** 2 + (points[3 * row + 2] - z) ** 2
        found[row] = squared <= chord * chord

"""Smoothing that leaves invalid samples out, and leaves them invalid."""

from __future__ import annotations

import numpy as np

from imgkit._core.blurring import Smoothing
from imgkit._core.sink import WIDEST_IN_LANES, Sink
from imgkit._engine.block import Array
from imgkit._engine.derived import Patch, Reach
from imgkit._operator import bandwise, run_precisely
from imgkit.cube import Cube
from imgkit.errors import UsageError

MAX_SIGMA = 100


def smoothed(cube: Cube, taps: Array, transposable: bool = True) -> Cube:
    radius, in_lanes = len(taps) // 2, cube.source.suits_lanes and len(taps) <= WIDEST_IN_LANES

    def kernel(patch: Patch) -> None:
        run_precisely(
            patch,
            Reach.halo(radius),
            lambda lines, out, wide: Smoothing(taps).run(Sink(lines, out, None, in_lanes), patch.top, patch.left, wide),
        )

    return bandwise(cube, kernel, radius, transposable=transposable, planar=not in_lanes)


def blurred(cube: Cube, sigma: float, transposable: bool = True) -> Cube:
    """A Gaussian cut off at 4σ, as in SciPy."""
    if not 0 <= sigma <= MAX_SIGMA:
        raise UsageError(f"sigma must be from 0 to {MAX_SIGMA} pixels, not {sigma}")
    if not (radius := int(4 * sigma + 0.5)):
        return cube
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return smoothed(cube, taps / taps.sum(), transposable)

"""A scene drawn as the front of a cube, with spectra on its top and right sides."""

from __future__ import annotations

import numpy as np

from imgkit._engine.block import Array
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.pictures import Style, painted

WHITE = 0xFFFFFFFF


def _spread(count: int, length: int) -> Array:
    """The nearest of `length` items for each of `count` pixels."""
    return (2 * np.arange(count) + 1) * length // (2 * count)


def with_slices(front: Array, cube: Cube, through: tuple[int, int] | None) -> Array:
    x, y = through or (cube.width // 2, cube.height // 2)
    if not (0 <= x < cube.width and 0 <= y < cube.height):
        raise UsageError(f"{cube.name}: pixel {x},{y} is outside the {cube.width} × {cube.height} image")
    height, width = front.shape
    depth = max(8, max(height, width) * 3 // 10)
    cube = cube.spectral()
    order = np.arange(cube.depth) if cube.wavelengths is None else np.argsort(cube.wavelengths, kind="stable")
    bands, steps = np.unique(order[_spread(depth, cube.depth)], return_inverse=True)
    row = cube.select(bands, (0, y, cube.width, 1)).read(masked=True)[0, _spread(width, cube.width)]
    column = cube.select(bands, (x, 0, 1, cube.height)).read(masked=True)[_spread(height, cube.height), 0]
    sides = painted(Cube(np.ma.concatenate([row, column])), Style(percentiles=(1, 99), colormap="viridis")).render()
    canvas = np.full((height + depth, width + depth), WHITE, np.uint32)
    canvas[depth:, :width] = front
    for step, band in enumerate(steps):
        canvas[depth - 1 - step, step + 1 : step + 1 + width] = sides[:width, band]
        canvas[depth - step : depth - step + height, width + step] = sides[width:, band]
    # Dashes show where the slices were taken.
    scene = canvas[depth:, :width]
    for line in (scene[(2 * y + 1) * height // (2 * cube.height)], scene[:, (2 * x + 1) * width // (2 * cube.width)]):
        line[(np.arange(len(line)) % 8 < 3) & (line != 0)] = WHITE
    return canvas

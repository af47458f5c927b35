"""One pass over a scan that gathers all that the checks look at."""

from __future__ import annotations

import math

import numpy as np

from imgkit._engine.block import Array, Block, Window
from imgkit.cube import Cube
from imgkit.stats import brightness_stats, gather_stats

THUMBNAIL = 320
PROBES = 32
LARGEST = np.finfo(np.float32).max


def _evenly(length: int, count: int) -> Array:
    return np.linspace(0, length - 1, min(length, count)).round().astype(np.intp)


class Grid:
    """The samples at some rows and columns, as float32 (bands, rows, columns) with NaN where invalid."""

    def __init__(self, rows: Array, columns: Array, depth: int) -> None:
        self.rows, self.columns, self.planes = rows, columns, np.empty((depth, len(rows), len(columns)), np.float32)

    def take_from(self, block: Block, window: Window) -> None:
        down, across = (
            slice(*np.searchsorted(at, ends)) for at, ends in ((self.rows, window[:2]), (self.columns, window[2:]))
        )
        rows, columns = self.rows[down] - window.top, self.columns[across] - window.left
        if not (len(rows) and len(columns)):
            return

        def pick(array: Array) -> Array:
            array = array.transpose(2, 0, 1)
            for axis, at in ((1, rows), (2, columns)):
                is_run = at[-1] - at[0] < len(at)
                array = array[(slice(None),) * axis + (slice(at[0], at[-1] + 1),)] if is_run else array.take(at, axis)
            return array.transpose(1, 2, 0)

        part = Block(
            pick(block.values), block.picks, block.nodata, None if block.hidden is None else pick(block.hidden)
        )
        self.planes[:, down, across] = part.floats().transpose(2, 0, 1).clip(-LARGEST, LARGEST)


class Survey:
    """Exact statistics, and four samples whose sizes do not grow with the scan."""

    def __init__(self, cube: Cube) -> None:
        height, width, depth = cube.shape
        scale = min(THUMBNAIL / max(height, width), math.sqrt(2e6 / (height * width * depth)), 1)
        side = int(np.clip(math.sqrt(1e6 / depth), 64, 512))
        self.cube = cube
        self.overview = Grid(
            _evenly(height, max(round(height * scale), 2)), _evenly(width, max(round(width * scale), 2)), depth
        )
        self.rows = Grid(_evenly(height, int(np.clip(2e6 // (width * depth), 24, 256))), np.arange(width), depth)
        self.columns = Grid(np.arange(height), _evenly(width, int(np.clip(2e6 // (height * depth), 12, PROBES))), depth)
        top, left = max(height - side, 0) // 2, max(width - side, 0) // 2
        self.patch = Grid(np.arange(top, min(top + side, height)), np.arange(left, min(left + side, width)), depth)
        self.grids = [self.overview, self.rows, self.columns, self.patch]
        self.stats = gather_stats(cube, self._take_from)
        self._move_patch_onto_data()

    def _take_from(self, block: Block, window: Window) -> None:
        for grid in self.grids:
            grid.take_from(block, window)

    def _move_patch_onto_data(self) -> None:
        valid = ~np.isnan(self.overview.planes).all(axis=0)
        if valid.any() and np.isnan(self.patch.planes).all(axis=0).mean() > 0.5:
            places = np.argwhere(valid)
            row, column = places[len(places) // 2]
            height, width = self.patch.planes.shape[1:]
            top = int(np.clip(self.overview.rows[row] - height // 2, 0, self.cube.height - height))
            left = int(np.clip(self.overview.columns[column] - width // 2, 0, self.cube.width - width))
            part = self.cube.select(window=(left, top, width, height)).read(masked=True).astype(np.float32)
            self.patch.planes = np.ma.filled(part, np.nan).transpose(2, 0, 1).copy()

    def hide(self, value: float) -> None:
        """Take `value` for nodata from here on."""
        for grid in self.grids:
            grid.planes[grid.planes == np.float32(value)] = np.nan
        self.stats = brightness_stats(self.thumbnail())
        self._move_patch_onto_data()

    def thumbnail(self) -> Cube:
        return Cube.of(Cube(self.overview.planes, "byx").source, self.cube.metadata, self.cube.name)

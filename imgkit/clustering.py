"""k-means by splitting: palettes grow where the error is largest. Nothing in it is random."""

from __future__ import annotations

import numpy as np

from imgkit._core import clusters
from imgkit._core.lines import Lines
from imgkit._engine.block import Array, Block, Window, allocate
from imgkit._engine.strips import each_block
from imgkit._engine.threads import in_parallel
from imgkit.cube import Cube

GROWTH = 1.3
OVERSHOOT = 1.8  # Lloyd's steps fall short; going further converges in about half as many
_ROW = 1024
_GOLDEN = 40503  # the golden ratio, in 16 bits


def spread_over(total: int, count: int) -> Array:
    """Up to `count` ascending indices below `total`, evenly spread but on no grid."""
    if total <= count:
        return np.arange(total)
    steps, starts = np.arange(count), np.arange(count + 1) * total // count
    return starts[:-1] + ((steps * _GOLDEN & 0xFFFF) * np.diff(starts) >> 16)


def float_lines(block: Block) -> Lines:
    narrow = block.values.dtype.itemsize <= 2 or block.values.dtype == np.float32
    return (block if narrow else Block.of(block.floats())).lines()


def sample_of(cube: Cube, count: int) -> Array:
    """float32 (pixels, bands) with NaN for invalid samples; no pixel is wholly invalid."""
    total = cube.width * cube.height
    places = spread_over(total, total if total < 1.5 * count else count)
    rows, columns = np.divmod(places, cube.width)
    sample = np.empty((cube.depth, len(places)), np.float32).T

    def pick(block: Block, window: Window) -> None:
        own = np.arange(*np.searchsorted(rows, window[:2]))
        own = own[(columns[own] >= window.left) & (columns[own] < window.right)]
        at = (rows[own] - window.top)[None], (columns[own] - window.left)[None]
        sample[own] = Block(
            block.values[at], block.picks, block.nodata, None if block.hidden is None else block.hidden[at]
        ).floats()[0]

    if len(places) == total:
        sample = cube.source.read(cube.source.window, np.arange(cube.depth)).floats().reshape(-1, cube.depth)
    else:
        list(each_block(cube.source, pick, by_rows=True))
    valid = ~np.isnan(sample.T).all(axis=0) if np.isnan(sample).any() else slice(None)
    if len(places) < total and len(sample[valid]) < count // 64:  # mostly nodata: take what there is
        return np.concatenate(
            list(each_block(cube.source, lambda block, _: _valid_pixels(block, count // 64), by_rows=True))
        )
    return sample[valid]


def _valid_pixels(block: Block, most: int) -> Array:
    pixels = block.floats()[~block.invalid().all(axis=2)]
    return pixels[spread_over(len(pixels), most)]


class Points:
    """Runs of pixels (runs, pixels, bands), laid out for the kernel. All pixels of a run share a palette."""

    def __init__(self, runs: Array) -> None:
        (self.count, self.run, self.depth), self.runs = runs.shape, runs
        width = min(max(1, _ROW // self.run), self.count) * self.run
        planes = np.full((self.depth, -(-self.count * self.run // width) * width), np.nan, np.float32)
        planes[:, : self.count * self.run] = runs.reshape(-1, self.depth).T
        self.values = planes.reshape(self.depth, -1, width).transpose(1, 2, 0)
        step = max(-(-len(self.values) // 16), 16384 // (width * self.depth))
        self.parts = [
            (slice(top, top + step), Block.of(self.values[top : top + step]).lines())
            for top in range(0, len(self.values), step)
        ]

    def thinned(self, pixels: int) -> Points:
        count = max(1, pixels // self.run)
        return self if count >= self.count else Points(self.runs[spread_over(self.count, count)])

    def measure(self, centers: Array) -> tuple[Array, Array, Array]:
        """By center and band: the number of samples, their mean offset, and their squared error about that mean."""
        centers = np.ascontiguousarray(centers, np.float32)
        sums = np.zeros((len(self.parts), *centers.shape, 4), np.float32)
        in_parallel(
            lambda index: clusters.assign(self.parts[index][1], centers, self.run, sums=sums[index]), range(len(sums))
        )
        count, total, squares, _ = np.moveaxis(sums.sum(axis=0), -1, 0)
        shift = total / np.maximum(count, 1)
        return count, shift, np.maximum(squares - total * shift, 0)

    def assign(self, centers: Array) -> tuple[Array, Array]:
        """Each pixel's index among all centers, and its squared distance, as (runs, pixels)."""
        centers = np.ascontiguousarray(centers, np.float32)
        indices, distances = (allocate((*self.values.shape[:2], 1), dtype) for dtype in (np.int32, np.float32))
        in_parallel(
            lambda part: clusters.assign(part[1], centers, self.run, indices[part[0]], distances[part[0]]), self.parts
        )
        size = self.count * self.run
        return indices.ravel()[:size].reshape(-1, self.run), distances.ravel()[:size].reshape(-1, self.run)

    def mean(self) -> Array:
        """As one palette of one center."""
        return self.refine(np.nan_to_num(np.fmax.reduce(self.values[:1], axis=1))[None], 1)

    def refine(self, centers: Array, steps: int) -> Array:
        for step in range(steps):
            count, shift, error = self.measure(centers)
            centers = centers + shift * (OVERSHOOT if 0 < step < steps - 1 else 1)
            idle = count.max(axis=2) == 0
            for palette in np.flatnonzero(idle.any(axis=1) & ~idle.all(axis=1)) if step < steps - 2 else ():
                free = np.flatnonzero(idle[palette])[: int((~idle[palette]).sum())]
                centers[palette, free] = _split(centers[palette], count[palette], error[palette], len(free))
        return centers

    def grow(self, centers: Array, size: int, steps: int = 2) -> Array:
        """Split the worst centers of each palette until it has `size`."""
        while (have := centers.shape[1]) < size:
            count, shift, error = self.measure(centers)
            centers, more = centers + shift, min(max(1, int(have * (GROWTH - 1))), size - have)
            added = [_split(*each, more) for each in zip(centers, count, error, strict=True)]
            centers = self.refine(np.concatenate([centers, added], axis=1), steps)
        return centers


def _split(centers: Array, count: Array, error: Array, how_many: int) -> Array:
    """Move the worst centers aside along their widest band, and return their mirror images."""
    worst = np.argsort(-error.sum(axis=1), kind="stable")[:how_many]
    widest, offset = error[worst].argmax(axis=1), np.zeros_like(centers[worst])
    offset[np.arange(len(worst)), widest] = 0.5 * np.sqrt(error[worst, widest] / np.maximum(count[worst, widest], 1))
    centers[worst] -= offset
    return centers[worst] + 2 * offset


def fit(pixels: Array, count: int) -> Array:
    """`count` centers (count, bands) for `pixels` (pixels, bands): rough work on few pixels, the last on all."""
    scale = 2.0 ** np.frexp(np.fmax(np.nanmax(pixels), -np.nanmin(pixels)))[1]  # squares stay within float32
    points = Points(pixels[:, None] / np.float32(min(scale, 2.0**127)))
    few = points.thinned(max(8192, 48 * count))
    centers = few.grow(few.mean(), count)
    centers = points.thinned(max(16384, 160 * count)).refine(centers, 10)
    return points.refine(centers, 3)[0] * np.float32(min(scale, 2.0**127))

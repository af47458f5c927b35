"""Brightness statistics of each band."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import numpy as np

from imgkit._core import moments
from imgkit._core.sink import TYPES
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.strips import each_block, in_place_bytes, usual_bytes
from imgkit._engine.threads import using_threads
from imgkit._operator import bandwise
from imgkit._table import BandTable, plain
from imgkit.cube import Cube
from imgkit.io.reading import as_cube


class BrightnessStats(BandTable):
    """``count``, ``min``, ``max``, ``mean`` and ``std`` (population): arrays with one entry a band.

    A band with no valid sample has count 0 and NaN elsewhere.
    """

    def __init__(self, cube: Cube, count: Array, least: Array, most: Array, mean: Array, std: Array) -> None:
        self.cube, self.count, self.wavelengths = cube, count.astype(np.int64), cube.wavelengths
        self.min, self.max, self.mean, self.std = (
            np.where(count > 0, each, np.nan) for each in (least, most, mean, std)
        )

    def columns(self) -> dict[str, list[Any]]:
        whole = self.cube.dtype.kind != "f"
        ends = {"min": plain(self.min, whole), "max": plain(self.max, whole)}
        return {"count": self.count.tolist(), **ends, "mean": plain(self.mean), "std": plain(self.std)}

    def combined(self) -> dict[str, float]:
        """The same five figures for the whole cube."""
        seen = self.count > 0
        if not seen.any():
            return {"count": 0, **dict.fromkeys(("min", "max", "mean", "std"), np.nan)}
        count, unit = (
            self.count[seen],
            2.0 ** (np.frexp(np.fmax(-self.min[seen], self.max[seen]).astype(float).max())[1] - 1),
        )
        means, stds = self.mean[seen] / unit, self.std[seen] / unit  # so that no square overflows
        mean = np.average(means, weights=count)
        mean, std = unit * mean, unit * np.sqrt(np.average(stds**2 + (means - mean) ** 2, weights=count))
        return {
            "count": int(count.sum()),
            "min": self.min[seen].min(),
            "max": self.max[seen].max(),
            "mean": mean,
            "std": std,
        }

    def plot(self, ax: Any = None) -> Any:
        """See `plot_brightness`."""
        from imgkit.plots import plot_brightness

        return plot_brightness(self, ax)


def is_small_integer(cube: Cube) -> bool:
    return cube.dtype.kind != "f" and cube.dtype.itemsize <= 2


def _moments(block: Block) -> Array:
    """A row a band: count, min, max, pivot, and the sums of (sample − pivot) and of its square."""
    if block.values.dtype.char not in TYPES or block.hidden is not None:
        block = Block.of(block.planes(np.result_type(block.values, np.float32)))
    runs, picks, depth = block.runs()
    found = moments.of_runs(runs, picks, depth, block.nodata)
    return found if depth == 1 else found[block.picks]


def _batches(parts: Iterable[Array]) -> Iterable[Array]:
    parts = iter(parts)
    while batch := list(islice(parts, 64)):
        yield np.moveaxis(np.array(batch), 2, 0)


def _merge_exactly(cube: Cube, parts: Iterable[Array]) -> BrightnessStats:
    count, total, squares = (np.zeros(cube.depth, object) for _ in range(3))
    least, most = np.full(cube.depth, np.inf), np.full(cube.depth, -np.inf)
    for batch in _batches(parts):
        least, most = np.minimum(least, batch[1].min(0)), np.maximum(most, batch[2].max(0))
        counts, pivots, sums, sums_of_squares = batch[[0, 3, 4, 5]].astype(np.int64)
        count += counts.sum(0).astype(object)
        total += (sums + counts * pivots).sum(0).astype(object)
        squares += (sums_of_squares + pivots * (2 * sums + counts * pivots)).sum(0).astype(object)
    divisor = np.maximum(count, 1)
    variance = ((count * squares - total * total) / (divisor * divisor)).astype(float)
    return BrightnessStats(cube, count, least, most, (total / divisor).astype(float), np.sqrt(variance))


def _merge_stably(cube: Cube, parts: Iterable[Array]) -> BrightnessStats:
    count, origin, mean, scatter = (np.zeros(cube.depth) for _ in range(4))
    least, most = np.full(cube.depth, np.inf), np.full(cube.depth, -np.inf)
    for counts, lows, highs, pivots, sums, squares in _batches(parts):
        least, most = np.minimum(least, lows.min(0)), np.maximum(most, highs.max(0))
        # Means are held as offsets from each band's first valid sample.
        origin = np.where(count > 0, origin, pivots[(counts > 0).argmax(0), np.arange(cube.depth)])
        shifts = sums / np.maximum(counts, 1)
        means, joint = (pivots - origin) + shifts, count + counts.sum(0)
        joint_mean = (count * mean + (counts * means).sum(0)) / np.maximum(joint, 1)
        scatter += count * (mean - joint_mean) ** 2 + (
            squares - sums * shifts + counts * (means - joint_mean) ** 2
        ).sum(0)
        count, mean = joint, joint_mean
    return BrightnessStats(
        cube, count, least, most, origin + mean, np.sqrt(np.maximum(scatter, 0) / np.maximum(count, 1))
    )


def _exact_ends(cube: Cube) -> tuple[Array, Array]:
    """For 64-bit integers that a double cannot hold."""
    limits = np.iinfo(cube.dtype)

    def ends(block: Block, _: Window) -> tuple[Array, Array]:
        values, valid = block.array(), ~block.invalid()
        return values.min((0, 1), where=valid, initial=limits.max), values.max((0, 1), where=valid, initial=limits.min)

    lows, highs = zip(*each_block(cube.source, ends), strict=True)
    return np.min(lows, 0).astype(object), np.max(highs, 0).astype(object)


def gather_stats(cube: Cube, onlooker: Callable[[Block, Window], object] | None = None) -> BrightnessStats:
    """`onlooker` sees each block of the same pass."""

    def measure(block: Block, window: Window) -> Array:
        if onlooker:
            onlooker(block, window)
        return _moments(block)

    source = cube.source
    longest = usual_bytes(source) if source.masked or cube.dtype.char not in TYPES else in_place_bytes(source)
    # Doubles hold the sums of 2²¹ squares of 16-bit samples exactly.
    strip_bytes = min(longest, cube.dtype.itemsize * cube.depth << 21)
    parts = each_block(source, measure, strip_bytes=strip_bytes)
    with np.errstate(over="ignore", invalid="ignore"):
        stats = (_merge_exactly if is_small_integer(cube) else _merge_stably)(cube, parts)
    if (overflowed := (stats.count > 0) & ~np.isfinite(stats.std)).any():  # doubles whose squares are none
        small = gather_stats(
            bandwise(cube, lambda patch: np.ldexp(patch.block.floats(float), -600, patch.out), dtype=float)
        )
        stats.mean[overflowed], stats.std[overflowed] = np.ldexp([small.mean, small.std], 600)[:, overflowed]
    if cube.dtype.kind != "f" and (np.fmax(-stats.min, stats.max) >= 2**53).any():
        stats.min, stats.max = (np.where(stats.count > 0, each, np.nan) for each in _exact_ends(cube))
    return stats


def brightness_stats(cube: Any, threads: int | None = None) -> BrightnessStats:
    """Count, minimum, maximum, mean and population standard deviation of each band's valid samples, in one pass.

    Parameters
    ----------
    cube : Cube, path or array
    threads : int, optional

    Returns
    -------
    BrightnessStats
        Also offers ``combined()``, ``to_dict()``, ``to_pandas()`` and ``plot()``.

    Examples
    --------
    >>> imgkit.brightness_stats(imgkit.Cube([[1, 3, -9999]], nodata=-9999)).mean
    array([2.])
    """
    with using_threads(threads):
        return gather_stats(as_cube(cube))

"""Histograms of each band."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from imgkit._core import counting
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.strips import each_block, in_place_bytes
from imgkit._engine.threads import using_threads
from imgkit._operator import rereadable, whole_numbers
from imgkit._table import BandTable, plain
from imgkit._value_counts import count_values
from imgkit.cube import Cube
from imgkit.errors import ImgkitError, UsageError
from imgkit.io.reading import as_cube
from imgkit.percentiles import checked_percents, of_counts, percentiles
from imgkit.stats import brightness_stats, is_small_integer

FLOAT_BINS = 1024


class Histogram(BandTable):
    """``counts`` (bands, bins) of the valid samples, and the ``edges`` (bins + 1) that all bands share.

    If ``exact``, bin i counts the one value ``edges[i]``.
    """

    def __init__(self, cube: Cube, counts: Array, edges: Array, exact: bool) -> None:
        self.cube, self.counts, self.edges, self.exact = cube, counts, edges, exact

    @property
    def total(self) -> Array:
        """The counts of the whole cube."""
        return self.counts.sum(axis=0)

    def percentile(self, q: Any, combined: bool = False) -> Array:
        """Percentiles of each band, shaped (bands, *q.shape), or with `combined` of the whole cube.

        An exact histogram gives what numpy.percentile gives; others are right to within a bin.
        """
        q = checked_percents(q)
        if combined:
            return of_counts(self.total, self.edges, self.exact, q)
        return np.array([of_counts(counts, self.edges, self.exact, q) for counts in self.counts])

    def rebin(self, bins: int, range: tuple[float, float] | None = None) -> Histogram:
        """Evenly spaced bins over `range`, as numpy.histogram makes them. Each old bin moves whole."""
        values = self.edges[:-1] if self.exact else (self.edges[:-1] + self.edges[1:]) / 2
        edges = even_edges(bins, range, (self.edges[0], self.edges[-1 - self.exact]))
        return self._joined(
            np.append(np.searchsorted(values, edges[:-1]), np.searchsorted(values, edges[-1], "right")), edges
        )

    def coarsened(self, at_most: int) -> Histogram:
        """Neighboring bins joined in equal numbers, which draws no false comb."""
        step = -(-self.counts.shape[1] // at_most)
        if step == 1:
            return self
        cuts = np.arange(0, self.counts.shape[1] + step, step)
        return self._joined(
            np.minimum(cuts, self.counts.shape[1]), self.edges[0] + cuts * (self.edges[1] - self.edges[0])
        )

    def _joined(self, cuts: Array, edges: Array) -> Histogram:
        counts = [np.diff(np.append(0, np.cumsum(row))[cuts]) for row in self.counts]
        return Histogram(self.cube, np.array(counts), edges, False)

    def columns(self) -> dict[str, list[Any]]:
        percents = (0, 2, 25, 50, 75, 98, 100)
        # One hot pixel can put all else into a single bin, so only exact counts are trusted with these.
        found = self.percentile(percents) if self.exact else percentiles(self.cube, percents)[0]
        levels = {f"p{q}": plain(values) for q, values in zip(percents, found.T, strict=True)}
        return {"count": self.counts.sum(axis=1).tolist(), **levels}

    def to_pandas(self) -> Any:
        """A DataFrame of the counts: a row a bin, by its lower edge, and a column a band."""
        import pandas

        return pandas.DataFrame(self.counts.T, pandas.Index(self.edges[:-1], name="value"), self.cube.file_bands)

    def plot(self, ax: Any = None) -> Any:
        """See `plot_histogram`."""
        from imgkit.plots import plot_histogram

        return plot_histogram(self, ax)


def checked_range(limits: Any) -> Array:
    limits = np.asarray(limits, float)
    if limits.shape[-1:] != (2,) or not (np.isfinite(limits).all() and (limits[..., 0] < limits[..., 1]).all()):
        raise UsageError(f"a range is (low, high) with low below high, not {limits.tolist()}")
    return limits


def even_edges(bins: int, limits: tuple[float, float] | None, span: tuple[float, float]) -> Array:
    (bins,) = whole_numbers("bins", bins, 1)
    low, high = (0, 1) if limits is None and np.isnan(span[0]) else span if limits is None else checked_range(limits)
    low, high = float(low), float(high)
    if not np.isfinite(high - low):
        raise ImgkitError(f"values from {low:g} to {high:g} are too far apart for bins; declare the fill as nodata")
    # Widened where the bins would be narrower than doubles can tell apart.
    least = max(8 * bins * math.ulp(max(-low, high)), 1e-290, float(low == high))
    spare = max(least - (high - low), 0) / 2
    return np.linspace(low - spare, high + spare, bins + 1)


def count_bins(cube: Cube, edges: Array) -> Histogram:
    """`edges` are evenly spaced."""
    tables: dict[int, Array] = {}

    def count(block: Block, _: Window) -> None:
        if (thread := threading.get_ident()) not in tables:
            tables[thread] = np.zeros((cube.depth, len(edges)), np.int64)
        counting.count_bins(block.lines(), edges[0], edges[-1], tables[thread])

    list(each_block(cube.source, count, strip_bytes=in_place_bytes(cube.source)))
    return Histogram(cube, np.sum([table[:, :-1] for table in tables.values()], axis=0), edges, False)


def histogram(
    cube: Any, bins: int | None = None, range: tuple[float, float] | None = None, threads: int | None = None
) -> Histogram:
    """Count each band's valid samples.

    Parameters
    ----------
    cube : Cube, path or array
    bins : int, optional
        Evenly spaced bins, as in ``numpy.histogram``. By default integers of up to 16 bits get one exact bin a
        value, from the cube's minimum to its maximum, and other types get 1024 bins.
    range : (float, float), optional
        By default the cube's minimum and maximum, which for floats takes a pass of its own.
    threads : int, optional

    Returns
    -------
    Histogram
        ``counts``, ``edges``, ``total``, ``percentile(q)``, ``rebin(bins)``, ``to_pandas()`` and ``plot()``.

    Examples
    --------
    >>> found = imgkit.histogram(np.array([[5, 5, 7]], np.uint8))
    >>> found.counts.tolist(), found.edges.tolist()
    ([[2, 0, 1]], [5, 6, 7, 8])
    """
    cube = as_cube(cube)
    with using_threads(threads):
        if is_small_integer(cube):
            counts, low = count_values(cube.source)
            exact = Histogram(cube, counts, np.arange(low, low + counts.shape[1] + 1), True)
            return exact if bins is None and range is None else exact.rebin(256 if bins is None else bins, range)
        span = (np.nan, np.nan)
        if range is None:
            cube = rereadable(cube) if cube.source.chunks else cube
            whole = brightness_stats(cube).combined()
            span = (whole["min"], whole["max"])
        return count_bins(cube, even_edges(FLOAT_BINS if bins is None else bins, range, span))

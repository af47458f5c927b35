"""Exact percentiles of each band of a cube of any size, as numpy.percentile gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from imgkit._core.brackets import split
from imgkit._engine.block import Array, Block
from imgkit._engine.strips import each_block
from imgkit._operator import separate_bands
from imgkit._value_counts import count_values
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.stats import is_small_integer

SAMPLE = 1 << 16


def checked_percents(q: Any) -> Array:
    q = np.asarray(q, float)
    if not ((q >= 0) & (q <= 100)).all():
        raise UsageError(f"percentiles run from 0 to 100, not {q}")
    return q


def of_counts(counts: Array, edges: Array, exact: bool, q: Array) -> Array:
    """From one histogram. Samples lie at their bin's lower edge if it is `exact`, else evenly within it."""
    reached = np.cumsum(counts)
    if not reached[-1]:
        return np.full(q.shape, np.nan)
    rank = q / 100 * (reached[-1] - 1)
    ranks = np.stack([np.floor(rank), np.ceil(rank)]).astype(np.int64)
    bins = np.searchsorted(reached, ranks, side="right")
    within = 0 if exact else 1 - (reached[bins] - ranks - 0.5) / counts[bins]
    low, high = edges[bins] + within * (edges[bins + 1] - edges[bins])
    return low + (rank - ranks[0]) * (high - low)


def percentiles(cube: Cube, q: Sequence[float]) -> tuple[Array, Array]:
    """The levels (bands, len(q)), NaN for an empty band, and each band's valid count. May read `cube` twice."""
    percents = checked_percents(q)
    if is_small_integer(cube):
        table, low = count_values(cube.source)
        edges = np.arange(low, low + table.shape[1] + 1)
        return np.array([of_counts(row, edges, True, percents) for row in table]), table.sum(axis=1)
    levels, counts = zip(*(_of_band(band, percents / 100) for band in separate_bands(cube)), strict=True)
    return np.array(levels), np.array(counts)


def _sampled(block: Block, step: int) -> Array:
    """Every `step`-th sample, if it is valid."""
    mask = block.mask()
    order: Literal["K", "C"] = "K" if mask is None else "C"
    values, hidden = block.array().ravel(order)[::step], None if mask is None else mask.ravel()[::step, None, None]
    values = Block.of(values[:, None, None], block.nodata, hidden).floats(np.float64).ravel()
    return values[values == values]


def _of_band(band: Cube, shares: Array) -> tuple[Array, int]:
    """A sample brackets each wanted rank; a second pass counts what lies below, and keeps what lies within."""
    pixels = band.width * band.height
    step = max(pixels // SAMPLE, 16 * (2 * pixels > SAMPLE)) | 1
    while step > 1 and np.gcd(step, pixels) > 1:
        step += 2
    parts = each_block(band.source, lambda block, _: _sampled(block, step), strip_bytes=8 << 20)
    sample = np.sort(np.concatenate(list(parts)))
    if step == 1:
        return np.array([_at_rank(share * (len(sample) - 1), sample) for share in shares]), len(sample)
    padded, doubt = np.concatenate([[-np.inf], sample, [np.inf]]), 5.0
    while True:
        spread = doubt * (np.sqrt(len(sample) * shares * (1 - shares)) + 1)
        brackets = padded.take((shares * len(sample) + 1 + [-spread, spread]).astype(int), mode="clip").T.copy()
        levels, count = _within(band, shares, brackets)
        if not count or not np.isnan(levels).any():
            return levels, count
        doubt *= 8


def _within(band: Cube, shares: Array, ends: Array) -> tuple[Array, int]:
    """NaN for each rank that misses its bracket."""
    counts, tallies, kept = zip(*each_block(band.source, lambda block, _: split(block.lines(), ends)), strict=True)
    levels = []
    for index, (below, up_to_low, up_to_high) in enumerate(np.sum(tallies, axis=0)):
        (low, high), rank = ends[index], shares[index] * (sum(counts) - 1)
        ordered = np.concatenate([[low], np.sort(np.concatenate([strip[index] for strip in kept])), [high]])
        place = np.clip(rank - up_to_low + 1, 0, len(ordered) - 1)
        levels.append(_at_rank(place, ordered) if below <= rank <= up_to_high - 1 else np.nan)
    return np.array(levels), sum(counts)


def _at_rank(rank: float, ordered: Array) -> float:
    if not len(ordered):
        return np.nan
    low, high = float(ordered[int(rank)]), float(ordered[int(np.ceil(rank))])
    return low + (rank - int(rank)) * (high - low)

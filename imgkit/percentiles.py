"""Exact percentiles of each band of a cube of any size, as numpy.percentile gives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Block, Window
from imgkit._engine.strips import each_block
from imgkit._operator import separate_bands
from imgkit.cube import Cube
from imgkit.histograms import checked_percents, histogram
from imgkit.stats import is_small_integer

SAMPLE = 1 << 16


def percentiles(cube: Cube, q: Sequence[float]) -> tuple[Array, Array]:
    """The levels (bands, len(q)), NaN for an empty band, and each band's valid count. May read `cube` twice."""
    shares = checked_percents(q) / 100
    if is_small_integer(cube):
        found = histogram(cube)
        return found.percentile(q), found.counts.sum(axis=1)
    levels, counts = zip(*(_of_band(band, shares) for band in separate_bands(cube)), strict=True)
    return np.array(levels), np.array(counts)


def _valid(block: Block, step: int = 1) -> Array:
    values = block.array()
    if values.dtype.kind != "f" or block.nodata is not None or block.hidden is not None:
        values = block.floats(np.result_type(values.dtype, np.float32))
    values = values.ravel("K")[::step]
    finite = np.isfinite(values)
    return values if finite.all() else values[finite]


def _of_band(band: Cube, shares: Array) -> tuple[Array, int]:
    """A sample brackets each wanted rank; a second pass counts what lies below, and keeps what lies within."""
    step = band.width * band.height // SAMPLE | 1
    while step > 1 and np.gcd(step, band.width * band.height) > 1:
        step += 2
    sample = np.sort(
        np.concatenate(list(each_block(band.source, lambda block, _: _valid(block, step).copy(), strip_bytes=8 << 20)))
    )
    if step == 1:
        return np.array([_at_rank(share * (len(sample) - 1), sample) for share in shares]), len(sample)
    padded, doubt = np.concatenate([[-np.inf], sample, [np.inf]]).astype(sample.dtype), 5.0
    while True:
        spread = doubt * (np.sqrt(len(sample) * shares * (1 - shares)) + 1)
        brackets = padded.take((shares * len(sample) + 1 + [-spread, spread]).astype(int), mode="clip").T
        levels, count = _within(band, shares, brackets)
        if not count or not np.isnan(levels).any():
            return levels, count
        doubt *= 8


def _within(band: Cube, shares: Array, brackets: Array) -> tuple[Array, int]:
    def split(block: Block, _: Window) -> tuple[int, list[tuple[Any, ...]]]:
        values, parts = _valid(block), []
        for low, high in brackets:
            above = values >= low
            inside = values[above & (values <= high)]
            # Ties at the ends may be most of the image, so they are only counted.
            parts.append(
                (
                    len(values) - np.count_nonzero(above),
                    len(inside),
                    np.count_nonzero(inside == low),
                    inside[(inside > low) & (inside < high)],
                )
            )
        return len(values), parts

    counts, strips = zip(*each_block(band.source, split, strip_bytes=1 << 20), strict=True)
    levels = []
    for share, (low, high), parts in zip(shares, brackets, zip(*strips, strict=True), strict=True):
        below, inside, tied = np.sum([part[:3] for part in parts], axis=0)
        rank, ordered = (
            share * (sum(counts) - 1) - below,
            np.concatenate([[low], np.sort(np.concatenate([part[3] for part in parts])), [high]]),
        )
        levels.append(
            _at_rank(np.clip(rank - tied + 1, 0, len(ordered) - 1), ordered) if 0 <= rank <= inside - 1 else np.nan
        )
    return np.array(levels), sum(counts)


def _at_rank(rank: float, ordered: Array) -> float:
    if not len(ordered):
        return np.nan
    low, high = float(ordered[int(rank)]), float(ordered[int(np.ceil(rank))])
    return low + (rank - int(rank)) * (high - low)

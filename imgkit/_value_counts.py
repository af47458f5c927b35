"""One exact count for each value of each band, for integers of up to 16 bits."""

from __future__ import annotations

import mmap
import threading
from typing import Any

import numpy as np

from imgkit._core import counting
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.source import Source
from imgkit._engine.strips import each_block, in_place_bytes
from imgkit._engine.threads import in_parallel

COUNTER_LIMIT = 2**32 - 1
Part = tuple[int, int, Array]  # a band, a value, and the counts from that value on


class _Counters:
    """One thread's 32-bit counter for each value of each band. Only the pages in use take memory."""

    def __init__(self, planes: int, depth: int, dtype: np.dtype[Any], rows: Array) -> None:
        size = counting.table_size(dtype)
        memory = mmap.mmap(-1, 4 * planes * depth * size, flags=mmap.MAP_PRIVATE)
        self.table, self.zero = np.frombuffer(memory, np.uint32).reshape(-1, size), -np.iinfo(dtype).min
        self.spans = np.tile(np.array([1 << 20, -1 << 20, 0], np.intc), (planes, 1))
        self.rows, self.depth, self.of_bytes, self.pixels = rows, depth, dtype.itemsize == 1, 0

    def parts(self) -> list[Part]:
        if self.of_bytes:
            counts = self.table[self.rows, : 256 * counting.COPIES].reshape(len(self.rows), -1, 256)
            return [(band, 0, row) for band, row in enumerate(counts.sum(axis=1, dtype=np.uint32))]
        spans = zip(self.rows.tolist(), self.spans[self.rows // self.depth].tolist(), strict=True)
        return [
            (band, low, self.table[row, low + self.zero : high + 1 + self.zero])
            for band, (row, (low, high, _)) in enumerate(spans)
            if low <= high
        ]


def count_values(source: Source) -> tuple[Array, int]:
    """The counts (bands, values), and the value of their first column."""
    current: dict[tuple[int, int], _Counters] = {}
    every: list[_Counters] = []

    def count(block: Block, window: Window) -> None:
        if block.values.dtype == np.int8 or block.hidden is not None:
            block = _without_mask(block)
        runs, picks, depth = block.runs()
        key, pixels = (threading.get_ident(), depth), window.shape[0] * window.shape[1]
        counters, rows = current.get(key), np.arange(source.shape[2]) if depth == 1 else block.picks
        if counters is None or counters.pixels + pixels > COUNTER_LIMIT:
            counters = current[key] = _Counters(len(picks), depth, runs.dtype, rows)
            every.append(counters)
        counters.pixels += pixels
        counting.count_values(runs, picks, depth, block.nodata, counters.table, counters.spans)
        if block.hidden is not None:  # masked samples were counted as the filler
            filler = int(block.values[block.hidden][0]) + counters.zero
            counters.table[rows, filler] -= block.hidden.sum((0, 1), np.uint32)

    # Interleaved strips are passed over once for every few bands, and so should stay in the cache.
    list(each_block(source, count, strip_bytes=4 << 20 if source.suits_lanes else in_place_bytes(source)))
    return _merged([part for each in every for part in each.parts()], source.shape[2], source.nodata)


def _merged(parts: list[Part], depth: int, nodata: float | None) -> tuple[Array, int]:
    low = min((start for _, start, _ in parts), default=0)
    counts = np.zeros((depth, max((start + len(row) for _, start, row in parts), default=1) - low), np.int64)

    def merge(bands: range) -> None:
        for band, start, row in parts:
            if band in bands:
                counts[band, start - low : start - low + len(row)] += row

    step = max(1, min(depth, 500_000 // counts.shape[1]))
    in_parallel(merge, [range(first, first + step) for first in range(0, depth, step)])
    if nodata is not None and 0 <= nodata - low < counts.shape[1]:
        counts[:, int(nodata) - low] = 0
    if counts[:, 0].any() and counts[:, -1].any():
        return counts, low
    filled = np.flatnonzero(counts.any(axis=0))
    return (counts[:, filled[0] : filled[-1] + 1].copy(), low + int(filled[0])) if len(filled) else (counts[:, :1], 0)


def _without_mask(block: Block) -> Block:
    """A block that the kernel can read, with the first unmasked sample as the filler of masked ones."""
    values, mask = block.array().astype(np.int16 if block.values.dtype == np.int8 else block.values.dtype), block.mask()
    if mask is None or not mask.any():
        return Block.of(values, block.nodata)
    mask = np.broadcast_to(mask, values.shape)
    if mask.all():
        return Block.of(values[:0], block.nodata)
    np.copyto(values, values[np.unravel_index(mask.argmin(), mask.shape)], where=mask)
    return Block.of(values, block.nodata, mask)

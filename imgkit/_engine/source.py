"""Sources hand out blocks. Files, arrays and computed results all look alike to the engine."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from imgkit._core.lines import FEWEST_IN_LANES
from imgkit._engine.block import Array, Block, Window, allocate

PANEL_BYTES = 32 << 20


class Source:
    """A (rows, columns, bands) grid of samples. Subclasses override `read` or `fill`."""

    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    nodata: float | None = None
    masked: bool = False
    mask_per_band: bool = False
    planar: bool = True  # a band's samples lie together, rather than a pixel's
    column_major: bool = False
    in_memory: bool = False
    chunks: tuple[int, int] | None = None  # the rows and columns that have to be decoded together
    overlap: int = 0  # rows that two neighboring strips both read
    uses_blas: bool = False
    files: tuple[str, ...] = ()

    @property
    def window(self) -> Window:
        return Window(0, self.shape[0], 0, self.shape[1])

    @property
    def may_have_gaps(self) -> bool:
        return self.dtype.kind == "f" or self.masked or self.nodata is not None

    @property
    def suits_lanes(self) -> bool:
        """Whether band-by-band kernels are faster if their result stays interleaved."""
        return not (self.planar or self.masked) and self.shape[2] >= FEWEST_IN_LANES

    def pixel_bytes(self, depth: int) -> int:
        """The bytes that pass through the cache for one pixel of `depth` bands."""
        return (depth if self.planar else self.shape[2]) * self.dtype.itemsize

    def inherit(self, parent: Source) -> None:
        for name in Source.__annotations__:
            setattr(self, name, getattr(parent, name))

    def empty(self, shape: tuple[int, int], depth: int) -> Block:
        values = allocate((*shape, depth), self.dtype, self.planar, self.column_major)
        hidden = None
        if self.masked:
            hidden = allocate((*shape, depth if self.mask_per_band else 1), bool, self.planar, self.column_major)
        return Block.of(values, self.nodata, hidden)

    def read(self, window: Window, bands: Array) -> Block:
        block = self.empty(window.shape, len(bands))
        self.fill(window, bands, block)
        return block

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        out.paste(self.read(window, bands))

    def panels(self, region: Window, bands: Array, overlap: int) -> Iterator[tuple[Window, Source]]:
        """Cut `region` into windows, each with a source that is cheap to read there and `overlap` pixels up and left.

        Chunked sources decode a panel of whole chunks at a time, and carry its last rows and columns over to the
        next panels. So each chunk is decoded once, and memory does not grow with the image.
        """
        if self.chunks is None:
            yield region, self
            return
        (rows, columns), (height, width) = self.chunks, region.shape
        chunk_count = PANEL_BYTES // (rows * columns * len(bands) * self.dtype.itemsize)
        across = min(max(chunk_count, 2 if self.shape[2] > 1 and not self.planar else 1), -(-width // columns) + 1)
        rows, columns = rows * max(1, chunk_count // across), columns * across
        store = self.empty((min(rows + overlap, height), min(columns + overlap, width)), len(bands))
        above, below = (self.empty((min(overlap, height), width), len(bands)) for _ in range(2))
        beside = store.part(slice(0), slice(0))
        for top, bottom in _cuts(region.top, region.bottom, rows):
            for left, right in _cuts(region.left, region.right, columns):
                held = Window(max(top - overlap, region.top), bottom, max(left - overlap, region.left), right)
                panel = store.part(slice(held.shape[0]), slice(held.shape[1]))
                fresh, span = slice(left - held.left, None), slice(left - region.left, right - region.left)
                if left > held.left:
                    panel.part(slice(None), slice(left - held.left)).paste(beside)
                panel.part(slice(top - held.top), fresh).paste(above.part(slice(top - held.top), span))
                self.fill(Window(top, bottom, left, right), bands, panel.part(slice(top - held.top, None), fresh))
                kept_rows, kept_columns = (min(overlap, size) for size in held.shape)
                below.part(slice(kept_rows), span).paste(panel.part(slice(held.shape[0] - kept_rows, None), fresh))
                beside = self.empty((held.shape[0], kept_columns), len(bands))
                beside.paste(panel.part(slice(None), slice(held.shape[1] - kept_columns, None)))
                yield Window(top, bottom, left, right), _Panel(self, panel, held)
            above, below = below, above


def _cuts(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    return pairwise([start, *range(start // step * step + step, stop, step), stop])


class _Panel(Source):
    """Decoded samples, of just the bands that the panels were asked for."""

    def __init__(self, parent: Source, block: Block, held: Window) -> None:
        self.inherit(parent)
        self.block, self.held, self.chunks = block, held, None

    def read(self, window: Window, bands: Array) -> Block:
        return self.block.part(*window.inside(self.held).slices)

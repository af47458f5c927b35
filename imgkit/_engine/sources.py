"""Sources over arrays and over other sources."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Block, Window, sentinel
from imgkit._engine.source import Source
from imgkit._engine.threads import in_parallel


def native_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype.newbyteorder("=")


class ArraySource(Source):
    in_memory = True

    def __init__(self, values: Array, hidden: Array | None = None) -> None:
        self.values, self.hidden = values, hidden
        self.shape, self.dtype = values.shape, native_type(values.dtype)
        self.masked = hidden is not None
        self.mask_per_band = hidden is not None and hidden.shape[2] > 1
        down, across, deep = (
            abs(step) if size > 1 else np.inf for step, size in zip(values.strides, self.shape, strict=True)
        )
        self.column_major = down < across < np.inf
        self.planar = not deep < min(down, across)

    def read(self, window: Window, bands: Array) -> Block:
        block = Block(self.values, bands, None, self.hidden).part(*window.slices)
        if block.values.dtype == self.dtype and block.values.flags.aligned:
            return block
        return Block.of(block.array().astype(self.dtype), None, block.mask())


class LazyArraySource(Source):
    """Anything that slices like an array: Dask, Zarr, h5py, or xarray over one of them."""

    def __init__(self, array: Any, axes: str) -> None:
        self.array, self.axes = array, axes
        sizes = dict(zip(axes, array.shape, strict=True))
        self.shape, self.dtype = (sizes["y"], sizes["x"], sizes.get("b", 1)), native_type(np.dtype(array.dtype))
        self.planar = axes[-1] != "b" or len(axes) == 2
        chunks = dict(zip(axes, getattr(array, "chunks", None) or (), strict=False))
        self.chunks = int(np.max(chunks.get("y", 1))), int(np.max(chunks.get("x", sizes["x"])))
        self.masked = self.mask_per_band = hasattr(getattr(array, "_meta", None), "mask") or hasattr(array, "mask")

    def read(self, window: Window, bands: Array) -> Block:
        first = int(bands.min())
        slices = dict(zip("yxb", (*window.slices, slice(first, int(bands.max()) + 1)), strict=True))
        part = self.array[tuple(slices[axis] for axis in self.axes)]
        part = np.asanyarray(part.compute() if hasattr(part, "compute") else part)
        hidden = as_rows_columns_bands(np.ma.getmaskarray(part), self.axes) if self.masked else None
        values = as_rows_columns_bands(np.asarray(part, self.dtype), self.axes)
        return Block(values, bands - first, None, hidden)


def as_rows_columns_bands(array: Array, axes: str) -> Array:
    if "b" not in axes:
        array, axes = array[..., None], axes + "b"
    return array.transpose([axes.index(axis) for axis in "yxb"])


class Selection(Source):
    """A window and some bands of another source, with a nodata value."""

    def __init__(self, parent: Source, region: Window, bands: Array, nodata: float | None) -> None:
        self.inherit(parent)
        if isinstance(parent, Selection):
            region, bands = region.moved(parent.region.top, parent.region.left), parent.bands[bands]
            parent = parent.parent
        self.parent: Source = parent
        self.region: Window = region
        self.bands: Array = bands
        self.shape, self.nodata = (*region.shape, len(bands)), sentinel(nodata, parent.dtype)

    def pixel_bytes(self, depth: int) -> int:
        return self.parent.pixel_bytes(depth)

    def _outer(self, window: Window, bands: Array) -> tuple[Window, Array]:
        return window.moved(self.region.top, self.region.left), self.bands[bands]

    def read(self, window: Window, bands: Array) -> Block:
        return self.parent.read(*self._outer(window, bands))._replace(nodata=self.nodata)

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        self.parent.fill(*self._outer(window, bands), out)

    def panels(self, region: Window, bands: Array, overlap: int) -> Iterator[tuple[Window, Source]]:
        for window, panel in self.parent.panels(*self._outer(region, bands), overlap):
            same = panel is self.parent
            yield window.inside(self.region), self if same else Selection(panel, self.region, self.bands, self.nodata)


class Stack(Source):
    """The bands of several sources of one size, in turn."""

    def __init__(self, members: Sequence[Source]) -> None:
        self.members = members
        self.starts = np.cumsum([0, *(member.shape[2] for member in members)])
        self.shape = (*members[0].shape[:2], int(self.starts[-1]))
        self.dtype = np.result_type(*{member.dtype for member in members})
        self.in_memory = all(member.in_memory for member in members)
        self.files = tuple(dict.fromkeys(path for member in members for path in member.files))
        # One member's nodata value may be data in another; then a mask says what is missing.
        self.mixed_nodata = len({member.nodata for member in members}) > 1
        self.nodata = None if self.mixed_nodata else members[0].nodata
        self.masked = self.mask_per_band = self.mixed_nodata or any(member.masked for member in members)
        if chunks := [member.chunks for member in members if member.chunks]:
            self.chunks = max(rows for rows, _ in chunks), max(columns for _, columns in chunks)

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        owners = np.searchsorted(self.starts, bands, side="right") - 1
        ends = [0, *(np.flatnonzero(np.diff(owners)) + 1), len(bands)]

        def fill_run(index: int) -> None:
            run, owner = slice(ends[index], ends[index + 1]), owners[ends[index]]
            member, own = self.members[owner], bands[run] - self.starts[owner]
            part = out.part(slice(None), slice(None), run)
            if part.hidden is None:
                member.fill(window, own, part)
            else:
                block = member.read(window, own)
                part.paste(Block.of(block.array(), None, block.invalid()) if self.mixed_nodata else block)

        in_parallel(fill_run, range(len(ends) - 1))


class Converted(Source):
    """Another source seen through a function of its stored samples, such as an alpha band or a palette.

    `convert(read, bands)` gives the block for `bands`, and may call `read` for any of the parent's bands.
    """

    def __init__(
        self, parent: Source, depth: int, convert: Callable[[Callable[[Array], Block], Array], Block], **traits: Any
    ) -> None:
        self.inherit(parent)
        self.parent, self.convert, self.shape = parent, convert, (*parent.shape[:2], depth)
        vars(self).update(traits)

    def read(self, window: Window, bands: Array) -> Block:
        return self.convert(lambda wanted: self.parent.read(window, wanted), bands)


def with_alpha(source: Source, alpha: int) -> Source:
    """Hide the pixels where band `alpha` is 0, and drop that band."""

    def convert(read: Callable[[Array], Block], bands: Array) -> Block:
        block = read(np.append(bands + (bands >= alpha), alpha))
        hidden = block.values[:, :, block.picks[-1], None] == 0
        return Block(block.values, block.picks[:-1], None, hidden if block.hidden is None else hidden | block.hidden)

    return Converted(source, source.shape[2] - 1, convert, masked=True)


def with_mask(source: Source, mask: Source) -> Source:
    """Hide the samples where `mask`, of one band or of as many, is 0."""
    depth, per_band = source.shape[2], mask.shape[2] > 1

    def convert(read: Callable[[Array], Block], bands: Array) -> Block:
        block, shown = read(bands), read(depth + (bands if per_band else np.arange(1)))
        hidden = shown.array() == 0
        return Block.of(block.array(), None, hidden if block.hidden is None else hidden | block.mask())

    both = Stack([source, mask])
    return Converted(both, depth, convert, masked=True, mask_per_band=per_band or both.mask_per_band)

"""A rectangle of a cube, and its samples in memory."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from imgkit._core.affine import rescale
from imgkit._core.lines import Lines
from imgkit._core.sink import Sink

Array = np.ndarray[Any, Any]


class Window(NamedTuple):
    """Rows top to bottom and columns left to right, ends excluded."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def moved(self, down: int, across: int) -> Window:
        return Window(self.top + down, self.bottom + down, self.left + across, self.right + across)

    def inside(self, outer: Window) -> Window:
        """This window, counted from the corner of `outer`."""
        return self.moved(-outer.top, -outer.left)


def allocate(shape: tuple[int, ...], dtype: Any, planar: bool = True, column_major: bool = False) -> Array:
    """An empty (rows, columns, bands) array in the given memory order."""
    order = (1, 0) if column_major else (0, 1)
    axes = (2, *order) if planar else (*order, 2)
    return np.empty([shape[axis] for axis in axes], dtype).transpose([axes.index(axis) for axis in range(3)])


def sentinel(nodata: float | None, dtype: np.dtype[Any]) -> float | None:
    """`nodata` as a sample of `dtype` holds it; None if no valid sample could equal it."""
    if nodata is None or not np.isfinite(float(nodata)):
        return None
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(nodata))
    limits = np.iinfo(dtype)
    return int(nodata) if nodata == int(nodata) and limits.min <= nodata <= limits.max else None


def take_bands(array: Array, picks: Array) -> Array:
    """A view where the picks are a run, else a copy."""
    first, count = int(picks[0]), len(picks)
    is_run = count == 1 or (picks[-1] - first == count - 1 and bool((picks[1:] > picks[:-1]).all()))
    return array[:, :, first : first + count] if is_run else array[:, :, picks]


def is_packed(array: Array) -> bool:
    """Whether it has several bands, and each row holds its pixels' bands in turn with nothing between."""
    return array.shape[2] > 1 and array.strides[1:] == (array.shape[2] * array.itemsize, array.itemsize)


def as_one_plane(packed: Array) -> Array:
    return packed.reshape(len(packed), -1, 1)


def per_band(values: Array, like: Array) -> Array:
    """One value a band, laid out so that NumPy runs through whole rows of `like`, and not pixel by pixel."""
    return np.tile(values, (like.shape[1], 1)) if like.shape[2] > 1 and like.strides[2] == like.itemsize else values


class Block(NamedTuple):
    """The bands `picks` of `values`. Kernels apply the picks as they read, which spares a copy."""

    values: Array  # (rows, columns, bands) with any strides, in native byte order
    picks: Array
    nodata: float | None = None  # as `sentinel` gives it
    hidden: Array | None = None  # True where masked: one plane for all bands, or one for each band of `values`

    @classmethod
    def of(cls, values: Array, nodata: float | None = None, hidden: Array | None = None) -> Block:
        return cls(values, np.arange(values.shape[2]), nodata, hidden)

    def array(self) -> Array:
        return take_bands(self.values, self.picks)

    def mask(self) -> Array | None:
        return self.hidden if self.hidden is None or self.hidden.shape[2] == 1 else take_bands(self.hidden, self.picks)

    def invalid(self) -> Array:
        values, mask = self.array(), self.mask()
        invalid = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros_like(values, bool)
        if self.nodata is not None:
            invalid |= values == self.nodata
        if mask is not None:
            invalid |= mask
        return invalid

    def floats(self, dtype: Any = np.float32) -> Array:
        """A copy with NaN for invalid samples."""
        with np.errstate(over="ignore"):
            values = self.array().astype(dtype)
        may_miss = self.nodata is not None or self.hidden is not None or self.values.dtype.kind == "f"
        if may_miss and (invalid := self.invalid()).any():
            np.copyto(values, np.nan, where=invalid)
        return values

    def lines(self) -> Lines:
        values = self.values
        if values.dtype.char in "BhHfd":
            return Lines(values, self.hidden, self.picks, self.nodata)
        if values.itemsize > 2:
            return Block.of(self.floats(np.float64)).lines()
        return self._replace(values=values.astype(np.float32 if values.dtype.kind == "f" else np.int16)).lines()

    def planes(self, dtype: Any) -> Array:
        """A band-by-band copy. As floats, invalid samples are NaN."""
        planes = allocate((*self.values.shape[:2], len(self.picks)), dtype)
        if planes.size:
            rescale(Sink(self.lines(), planes), np.tile([0.0, 1, 0], (len(self.picks), 1)))
        return planes

    def runs(self) -> tuple[Array, Array, int]:
        """As the counting kernels take it: contiguous runs, the planes to read, and the bands in each."""
        values, size = self.values, self.values.itemsize
        if abs(values.strides[0]) < abs(values.strides[1]):
            values = values.swapaxes(0, 1)
        depth = values.shape[2]
        if is_packed(values) and 2 * len(self.picks) > depth:
            values, picks = as_one_plane(values), np.arange(1)
        elif values.strides[1] == size:
            picks, depth = self.picks, 1
        else:
            values, picks, depth = Block(values, self.picks).planes(values.dtype), np.arange(len(self.picks)), 1
        if values.strides[0] == values.shape[1] * size:
            values = values.reshape(1, -1, values.shape[2])
        return values, picks, depth

    def part(self, *slices: slice) -> Block:
        return self._replace(values=self.values[slices], hidden=None if self.hidden is None else self.hidden[slices])

    def transposed(self) -> Block:
        hidden = None if self.hidden is None else self.hidden.swapaxes(0, 1)
        return self._replace(values=self.values.swapaxes(0, 1), hidden=hidden)

    def paste(self, other: Block) -> None:
        self.values[...] = other.array()
        if self.hidden is not None:
            mask = other.mask()
            self.hidden[...] = False if mask is None else mask

"""Pooling: spatial and spectral binning as one operation."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from imgkit._core import windows
from imgkit._core.sink import TYPES, Sink
from imgkit._core.windows import Op
from imgkit._engine.block import Array, Block, Window, allocate, as_one_plane, is_packed
from imgkit._engine.derived import Derived, Patch, Reach
from imgkit._engine.source import Source
from imgkit._engine.sources import ArraySource
from imgkit._engine.strips import LARGEST_STRIP_BYTES, each_block
from imgkit._engine.threads import using_threads
from imgkit._operator import delivered, whole_numbers
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.metadata import Metadata
from imgkit.stats import is_small_integer

OPS = {"mean": Op.MEAN, "max": Op.MAX, "min": Op.MIN, "sum": Op.SUM}


class _Axis(NamedTuple):
    size: int
    stride: int
    dilation: int
    padding: int
    outputs: int

    @classmethod
    def over(cls, length: int, size: int, stride: int, dilation: int, padding: int, partial: bool) -> _Axis:
        spare = length + 2 * padding - (size - 1) * dilation - 1
        outputs = (
            min(max(-(-spare // stride), 0), (length + padding - 1) // stride) + 1 if partial else spare // stride + 1
        )
        # Taps past the image never count, however large the window is.
        size = min(size, (length + padding - 1) // dilation + 1)
        return cls(size, stride if outputs > 1 else min(stride, length), dilation, padding, outputs)

    @property
    def reach(self) -> Reach:
        return Reach((self.size - 1) * self.dilation + 1, self.padding, self.stride)

    def at(self, start: int) -> tuple[int, int, int, int]:
        return self.size, self.stride, self.dilation, start

    def touching(self, start: int, stop: int) -> tuple[int, int]:
        """The outputs whose windows meet these inputs."""
        return min(self.reach.outputs_ready(start), self.outputs), min(
            (stop - 1 + self.padding) // self.stride + 1, self.outputs
        )


class _Pooling:
    """Rows and columns are pooled first, in floats with NaN for empty windows; then bands, by the same kernel."""

    def __init__(self, cube: Cube, op: Op, axes: tuple[_Axis, ...]) -> None:
        self.cube, self.op, (self.rows, self.columns, self.bands) = cube, op, axes
        self.spatial_only = self.bands == (1, 1, 1, 0, cube.depth)
        self.has_gaps = cube.source.may_have_gaps
        small, selects = is_small_integer(cube), op in (Op.MAX, Op.MIN)
        # float32 holds the sum of 256 16-bit samples exactly.
        narrow = (
            (small or cube.dtype == np.float32) if selects else small and np.prod([axis.size for axis in axes]) <= 256
        )
        self.working = np.dtype(np.float32 if narrow else np.float64)
        may_be_empty = cube.source.masked or any(
            axis.padding and (axis.dilation > 1 or axis.padding >= axis.size) for axis in axes
        )
        self.nodata = None if cube.dtype.kind == "f" else cube.source.nodata
        if op == Op.SUM and cube.dtype.kind != "f" and cube.dtype.itemsize < 8:
            self.dtype, self.nodata = (
                np.dtype(np.int64),
                np.iinfo(np.int64).min if self.has_gaps or may_be_empty else None,
            )
        elif selects and (self.nodata is not None or not may_be_empty):
            self.dtype = cube.dtype
        else:
            self.dtype, self.nodata = np.result_type(cube.dtype, np.float64 if op == Op.SUM else np.float32), None
        self.planar = cube.source.planar or cube.source.masked or not (self.spatial_only and self.dtype.char in TYPES)

    def spatial(
        self, block: Block, op: Op, top: int, left: int, out: Array, places: Array | None = None, swap: bool = False
    ) -> Array:
        rows, columns = (self.columns, self.rows) if swap else (self.rows, self.columns)
        wide, target, lanes = np.float64 in (self.working, out.dtype), out, 1
        every_band = np.array_equal(block.picks, np.arange(block.values.shape[2]))
        if every_band and block.hidden is None and is_packed(out) and is_packed(block.values):
            block, target, lanes = Block.of(as_one_plane(block.values), block.nodata), as_one_plane(out), out.shape[2]
        windows.pool(Sink(block.lines(), target, self.nodata), op, rows.at(top), columns.at(left), wide, places, lanes)
        return out

    def spectral(self, planes: Array, op: Op, places: Array | None = None) -> Array:
        if self.spatial_only:
            return planes
        return self.across_bands(
            Block.of(planes), op, allocate((*planes.shape[:2], self.bands.outputs), planes.dtype), places
        )

    def across_bands(self, block: Block, op: Op, out: Array, places: Array | None = None) -> Array:
        sink = Sink(Block.of(block.array().swapaxes(0, 2), block.nodata).lines(), out.swapaxes(0, 2), self.nodata)
        wide, swapped = np.float64 in (self.working, out.dtype), None if places is None else places.swapaxes(0, 2)
        windows.pool(sink, op, self.bands.at(-self.bands.padding), (1, 1, 1, 0), wide, swapped)
        return out

    def mean(self, totals: Array, counts: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return self.spectral(totals, Op.SUM) / self.spectral(counts, Op.SUM)

    def store(self, values: Array, out: Array) -> None:
        with np.errstate(invalid="ignore"):
            np.copyto(out, values, casting="unsafe")
        if self.nodata is not None:
            np.copyto(out, self.nodata, where=np.isnan(values))

    def kernel(self, patch: Patch) -> None:
        def spatial(op: Op, out: Array | None = None) -> Array:
            out = allocate((*patch.out.shape[:2], self.cube.depth), self.working) if out is None else out
            return self.spatial(patch.block, op, patch.top, patch.left, out, swap=patch.transposed)

        direct, source = self.dtype.char in TYPES, self.cube.source
        if direct and self.spatial_only:
            spatial(self.op, patch.out)
        elif direct and self.rows[:4] == self.columns[:4] == (1, 1, 1, 0) and source.planar and not source.masked:
            self.across_bands(patch.block, self.op, patch.out)
        elif self.op == Op.MEAN and self.has_gaps and not self.spatial_only:
            self.store(self.mean(spatial(Op.SUM), spatial(Op.COUNT)), patch.out)
        else:
            self.store(self.spectral(spatial(self.op), self.op), patch.out)

    def streamed(self) -> Source:
        reach, size = (self.rows.reach, self.columns.reach), (self.rows.outputs, self.columns.outputs)
        return Derived(self.cube.source, self.kernel, self.bands.outputs, self.dtype, reach, size, True, self.planar)

    def by_parts(self, with_positions: bool) -> tuple[Source, Array | None]:
        """Merge what each strip adds to each window, so that no window has to fit in memory."""
        op, shape = (
            Op.SUM if self.op == Op.MEAN else self.op,
            (self.rows.outputs, self.columns.outputs, self.cube.depth),
        )
        whole, notes = allocate(shape, np.float64), allocate(shape, np.int64 if with_positions else np.float64)
        whole[...], notes[...] = np.nan, -1 if with_positions else 0  # notes: places or counts

        def part_of(block: Block, window: Window) -> tuple[Window, Array, Array] | None:
            touched = Window(*self.rows.touching(*window[:2]), *self.columns.touching(*window[2:]))
            if min(touched.shape) < 1:
                return None
            top = touched.top * self.rows.stride - self.rows.padding - window.top
            left = touched.left * self.columns.stride - self.columns.padding - window.left
            values, noted = (allocate((*touched.shape, shape[2]), each.dtype) for each in (whole, notes))
            self.spatial(block, op, top, left, values, noted if with_positions else None)
            return touched, values, self.spatial(block, Op.COUNT, top, left, noted) if self.op == Op.MEAN else noted

        for touched, values, noted in filter(None, each_block(self.cube.source, part_of)):
            old, old_notes = whole[touched.slices], notes[touched.slices]
            if with_positions:
                np.copyto(
                    old_notes, noted, where=np.isnan(old) | (values > old) | ((values == old) & (noted < old_notes))
                )
            elif self.op == Op.MEAN:
                old_notes += noted
            if op == Op.SUM:
                old[...] = np.where(np.isnan(old), values, old + np.nan_to_num(values))
            else:
                (np.fmax if op == Op.MAX else np.fmin)(old, values, out=old)
        out = allocate((*shape[:2], self.bands.outputs), self.dtype)
        band_taps = allocate(out.shape, np.int64) if with_positions else None
        if band_taps is not None:
            band_taps[...] = 0
        self.store(self.mean(whole, notes) if self.op == Op.MEAN else self.spectral(whole, op, band_taps), out)
        return ArraySource(out), None if band_taps is None else self.positions(notes, band_taps)

    def positions(self, places: Array, band_taps: Array) -> Array:
        def inputs(axis: _Axis, index: int, taps: Array) -> Array:
            starts = np.arange(axis.outputs) * axis.stride - axis.padding
            return starts.reshape([-1 if each == index else 1 for each in range(3)]) + taps * axis.dilation

        band = inputs(self.bands, 2, band_taps)
        places = np.take_along_axis(places, np.clip(band, 0, self.cube.depth - 1), 2)
        row_taps, column_taps = np.divmod(places, self.columns.size)
        found = np.stack([inputs(self.rows, 0, row_taps), inputs(self.columns, 1, column_taps), band], axis=-1)
        return np.where(((places < 0) | (band_taps < 0))[..., None], -1, found)

    def metadata(self) -> Metadata:
        metadata = self.cube.metadata
        if not self.spatial_only:
            lengths = (
                None
                if metadata.wavelengths is None
                else self.spectral(metadata.wavelengths[None, None], Op.MEAN).ravel()
            )
            metadata = metadata.of_map()._replace(
                wavelengths=lengths if lengths is not None and np.isfinite(lengths).all() else None
            )
        elif self.op == Op.SUM:
            metadata = metadata._replace(offsets=None)
        return metadata


def lazy_pool(
    cube: Cube,
    size: Any,
    op: str = "mean",
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    partial: bool = True,
    return_positions: bool = False,
) -> tuple[Cube, Array | None]:
    if op not in OPS or (return_positions and op != "max"):
        raise UsageError(
            f"op must be {'max for positions' if return_positions else 'one of ' + ', '.join(OPS)}, not {op!r}"
        )
    sizes = whole_numbers("size", size, 3, last=1)
    strides = sizes if stride is None else whole_numbers("stride", stride, 3, last=sizes[2])
    dilations, paddings = (
        whole_numbers("dilation", dilation, 3, last=1),
        whole_numbers("padding", padding, 3, 0, last=0),
    )
    cube = cube.spectral() if sizes[2] > 1 else cube
    settings = list(zip(cube.shape, sizes, strides, dilations, paddings, strict=True))
    if any(padding >= (size - 1) * dilation + 1 for _, size, _, dilation, padding in settings):
        raise UsageError(f"padding {paddings} must be smaller than the window {sizes}")
    axes = tuple(_Axis.over(*each, partial) for each in settings)
    if min(axis.outputs for axis in axes) < 1:
        raise UsageError(f"{cube.name}: no whole window of {sizes} fits in shape {cube.shape}; keep partial windows")
    pooling = _Pooling(cube, OPS[op], axes)
    window_bytes = axes[0].reach.size * cube.width * cube.source.pixel_bytes(cube.depth)
    if return_positions or (window_bytes > 2 * LARGEST_STRIP_BYTES and axes[0].stride * axes[1].stride >= 64):
        source, positions = pooling.by_parts(return_positions)
        source.files = cube.source.files
    else:
        source, positions = pooling.streamed(), None
    # Each output pixel is centered on its window.
    corner = [((size - 1) * dilation + 1 - stride) / 2 - padding for _, size, stride, dilation, padding in settings[:2]]
    metadata = pooling.metadata().regridded(corner[0], corner[1], strides[0], strides[1])
    return Cube.of(source, metadata, cube.name, pooling.nodata), positions


def pool(
    cube: Any,
    size: Any,
    op: str = "mean",
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    partial: bool = True,
    return_positions: bool = False,
    threads: int | None = None,
) -> Any:
    """Reduce windows of rows, columns and bands to one sample each. Padding and invalid samples are not counted.

    Parameters
    ----------
    cube : Cube, path or array
    size : int, (rows, columns) or (rows, columns, bands)
        A window as large as the image gives global pooling.
    op : {"mean", "max", "min", "sum"}
        Means are float32, sums int64 or float64; maxima and minima keep the cube's type.
    stride, padding, dilation : int or tuple, optional
        As in PyTorch. The stride defaults to the size.
    partial : bool
        Keep the windows that run over the border.
    return_positions : bool
        Also return where each maximum lies.
    threads : int, optional

    Returns
    -------
    pooled : Cube
        With wavelengths and georeferencing to match. A file's result is computed when it is read or saved.
    positions : int64 array (rows, columns, bands, 3)
        If asked for: row, column and band in the input, or -1 for an empty window.

    Examples
    --------
    >>> np.asarray(imgkit.pool([[1, 3, 8]], (1, 2))).ravel().tolist()
    [2.0, 8.0]
    """
    cube = as_cube(cube)
    with using_threads(threads):
        pooled, positions = lazy_pool(cube, size, op, stride, padding, dilation, partial, return_positions)
        return (pooled, positions) if return_positions else delivered(pooled, cube)

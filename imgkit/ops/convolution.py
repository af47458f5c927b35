"""Convolution, as PyTorch means it: the kernel is not flipped."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from imgkit._core.convolving import Correlation
from imgkit._core.sink import WIDEST_IN_LANES, Sink
from imgkit._engine.block import Array
from imgkit._engine.derived import Derived, Patch, Reach
from imgkit._engine.threads import using_threads
from imgkit._operator import delivered, run_precisely, whole_numbers
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.smoothing import blurred

PADDING_MODES = {"zeros": "constant", "nearest": "edge", "replicate": "edge"}
PATCH_BYTES = 1 << 20  # of the patch matrix that is built at a time


class Gradients(NamedTuple):
    input: Array
    weight: Array
    bias: Array


class _Convolution:
    def __init__(
        self, cube: Cube, weight: Any, stride: Any, padding: Any, dilation: Any, groups: int, mode: str
    ) -> None:
        self.cube, self.weight, (self.groups,) = cube, np.asarray(weight, float), whole_numbers("groups", groups, 1)
        shapes = f"weight {self.weight.shape} does not fit cube {cube.shape}"
        if (
            self.weight.ndim != 4
            or not self.weight.size
            or self.weight.shape[1] * groups != cube.depth
            or len(self.weight) % groups
        ):
            raise UsageError(
                f"{shapes} with groups={groups}; it must be (out, bands / groups, rows, columns), with out a "
                "multiple of groups"
            )
        if mode not in PADDING_MODES:
            raise UsageError(f"padding_mode must be zeros or nearest, not {mode!r}")
        self.mode, self.stride, self.dilation = (
            PADDING_MODES[mode],
            whole_numbers("stride", stride, 2),
            whole_numbers("dilation", dilation, 2),
        )
        self.spans = [
            (size - 1) * spread + 1 for size, spread in zip(self.weight.shape[2:], self.dilation, strict=True)
        ]
        if isinstance(padding, str) and padding in ("same", "valid"):
            self.pads = [((span - 1) // 2, span // 2) if padding == "same" else (0, 0) for span in self.spans]
        else:
            self.pads = [(each, each) for each in whole_numbers("padding", padding, 2, 0)]
        rows, columns = (
            Reach(span, pad[0], step) for span, pad, step in zip(self.spans, self.pads, self.stride, strict=True)
        )
        height, width = (
            (cube.shape[axis] + sum(self.pads[axis]) - self.spans[axis]) // self.stride[axis] + 1 for axis in (0, 1)
        )
        if min(height, width) < 1:
            raise UsageError(f"{shapes}: the kernel is larger than the padded image")
        self.reach, self.size = (rows, columns), (height, width)
        self.dtype = np.result_type(cube.dtype, np.float32)

    def per_band(self, patch: Patch, bias: Array, in_lanes: bool) -> None:
        order = slice(None, None, -1 if patch.transposed else 1)
        weight = self.weight[:, 0].swapaxes(1, 2) if patch.transposed else self.weight[:, 0]
        kernel = Correlation(
            weight, bias, self.cube.depth, self.stride[order], self.dilation[order], self.mode == "constant"
        )
        run_precisely(
            patch,
            self.reach[patch.transposed],
            lambda lines, out, wide: kernel.run(Sink(lines, out, None, in_lanes), patch.top, patch.left, wide),
        )

    def windows(self, planes: Array) -> Array:
        """A view (bands, kernel rows, kernel columns, rows, columns) of padded planes."""
        view = sliding_window_view(planes, self.spans, axis=(1, 2), writeable=True)
        return view[:, :: self.stride[0], :: self.stride[1], :: self.dilation[0], :: self.dilation[1]].transpose(
            0, 3, 4, 1, 2
        )

    def pieces(self, rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
        pixels = max(256, PATCH_BYTES // (self.weight[0].size * self.groups * self.dtype.itemsize))
        down = max(1, pixels // columns)
        return (
            (slice(y, y + down), slice(x, x + pixels)) for y in range(0, rows, down) for x in range(0, columns, pixels)
        )

    def dense(self, patch: Patch, bias: Array) -> None:
        planes, out = patch.block.floats(self.dtype).transpose(2, 0, 1), patch.out.transpose(2, 0, 1)
        for axis, start in enumerate((patch.top, patch.left), 1):
            wanted = start + np.arange((out.shape[axis] - 1) * self.stride[axis - 1] + self.spans[axis - 1])
            outside = (wanted < 0) | (wanted >= planes.shape[axis])
            if outside.any() or start:
                planes = planes.take(wanted, axis, mode="clip")
                if self.mode == "constant":
                    planes.swapaxes(0, axis)[outside] = 0
        weight = self.weight.reshape(self.groups, len(self.weight) // self.groups, -1).astype(self.dtype)
        windows, has_gaps = self.windows(planes), np.isnan(planes.min())
        for piece in self.pieces(*out.shape[1:]):
            patches = windows[(..., *piece)].reshape(self.groups, weight.shape[2], -1)
            result = weight @ (np.nan_to_num(patches) if has_gaps else patches)
            if has_gaps:  # an output does not read a band whose whole kernel is zero
                reads = np.broadcast_to(self.weight.any(axis=(2, 3), keepdims=True), self.weight.shape).reshape(
                    weight.shape
                )
                result[reads.astype(np.float32) @ np.isnan(patches).astype(np.float32) > 0] = np.nan
            target = out[(..., *piece)]
            np.add(result.reshape(target.shape), bias[:, None, None].astype(self.dtype), out=target)

    def result(self, bias: Array) -> Cube:
        cube, depth = self.cube, len(self.weight)
        per_band = self.groups == cube.depth and self.dtype == np.float32
        alike = depth == cube.depth and (self.weight == self.weight[0]).all() and (bias == bias[0]).all()
        fits = self.stride == (1, 1) and max(self.spans) <= WIDEST_IN_LANES
        in_lanes = bool(per_band and alike and fits and cube.source.suits_lanes)
        kernel = partial(self.per_band, bias=bias, in_lanes=in_lanes) if per_band else partial(self.dense, bias=bias)
        source = Derived(cube.source, kernel, depth, self.dtype, self.reach, self.size, per_band, not in_lanes)
        source.uses_blas = not per_band or cube.source.uses_blas
        metadata = cube.metadata.of_map()
        if self.groups == cube.depth:
            metadata = cube.metadata.of_bands(np.arange(depth) // (depth // cube.depth), cube.depth)._replace(
                offsets=None
            )
        top, left = ((reach.size - reach.stride) / 2 - reach.before for reach in self.reach)
        return Cube.of(source, metadata.regridded(top, left, *self.stride), cube.name)


def conv2d(
    cube: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    threads: int | None = None,
) -> Cube:
    """Convolve, as ``torch.nn.functional.conv2d`` does. A 1 × 1 kernel mixes bands.

    Parameters
    ----------
    cube : Cube, path or array
    weight : array (out, bands / groups, rows, columns)
    bias : array (out,), optional
    stride, dilation : int or (rows, columns)
    padding : int, (rows, columns), "same" or "valid"
    groups : int
        The number of bands filters each band alone, and keeps the wavelengths.
    padding_mode : {"zeros", "nearest"}
    threads : int, optional

    Returns
    -------
    Cube
        float32, or float64 for 32-bit integers and wider. NaN where an invalid sample lies under the kernel.
    """
    cube = as_cube(cube)
    convolution = _Convolution(cube, weight, stride, padding, dilation, groups, padding_mode)
    bias = np.zeros(len(convolution.weight)) if bias is None else np.asarray(bias, float)
    if bias.shape != convolution.weight.shape[:1]:
        raise UsageError(
            f"bias {bias.shape} does not fit weight {convolution.weight.shape}; give one value an output band"
        )
    with using_threads(threads):
        return delivered(convolution.result(bias), cube)


def conv2d_gradients(
    cube: Any,
    weight: Any,
    upstream: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
    threads: int | None = None,
) -> Gradients:
    """The gradients of ``sum(conv2d(cube, weight, bias, ...) * upstream)``. The cube is held in memory.

    Outputs that are NaN, in `conv2d`'s result or in `upstream`, count for nothing.

    Parameters
    ----------
    cube, weight, stride, padding, dilation, groups, padding_mode, threads
        As for `conv2d`.
    upstream : Cube or array
        Shaped like `conv2d`'s result.

    Returns
    -------
    input, weight, bias : float64 arrays
        Shaped like the cube, the weight and the bias.
    """
    from threadpoolctl import threadpool_limits

    cube, upstream = as_cube(cube), as_cube(upstream)
    convolution = _Convolution(cube, weight, stride, padding, dilation, groups, padding_mode)
    shape = convolution.weight.shape
    if upstream.shape != (*convolution.size, shape[0]):
        raise UsageError(
            f"upstream {upstream.shape} does not fit the convolution's result {(*convolution.size, shape[0])}"
        )
    values, slopes = (
        each.read(masked=True, threads=threads).astype(float).transpose(2, 0, 1) for each in (cube, upstream)
    )
    slopes = slopes.filled(0)
    if np.ma.is_masked(values):
        slopes[np.isnan(convolution.result(np.zeros(shape[0])).read(threads=threads)).transpose(2, 0, 1)] = 0
    padded = np.pad(values.filled(0), [(0, 0), *convolution.pads], convolution.mode)  # type: ignore[call-overload]
    of_input, grouped = np.zeros_like(padded), convolution.weight.reshape(groups, shape[0] // groups, -1)
    windows, targets, of_weight = convolution.windows(padded), convolution.windows(of_input), np.zeros_like(grouped)
    with threadpool_limits(threads, "blas"):
        for piece in convolution.pieces(*convolution.size):
            slope, target = slopes[(..., *piece)].reshape(groups, shape[0] // groups, -1), targets[(..., *piece)]
            of_weight += slope @ windows[(..., *piece)].reshape(groups, grouped.shape[2], -1).swapaxes(1, 2)
            spread = (grouped.swapaxes(1, 2) @ slope).reshape(target.shape)
            for row, column in np.ndindex(shape[2:]):  # tap by tap, because windows overlap
                target[:, row, column] += spread[:, row, column]
    for axis, (before, _) in enumerate(convolution.pads, 1):
        lines, stop = of_input.swapaxes(0, axis), before + cube.shape[axis - 1]
        if convolution.mode == "edge":
            lines[before] += lines[:before].sum(axis=0)
            lines[stop - 1] += lines[stop:].sum(axis=0)
        of_input = lines[before:stop].swapaxes(0, axis)
    return Gradients(of_input.transpose(1, 2, 0), of_weight.reshape(shape), slopes.sum(axis=(1, 2)))


def gaussian(cube: Any, sigma: float, threads: int | None = None) -> Cube:
    """Smooth each band. Invalid samples are left out of their neighbors' means, and stay invalid.

    Parameters
    ----------
    cube : Cube, path or array
    sigma : float
        In pixels. The kernel ends at 4σ, and the nearest pixel is repeated outside the image.
    threads : int, optional

    Returns
    -------
    Cube
    """
    cube = as_cube(cube)
    with using_threads(threads):
        return delivered(blurred(cube, sigma), cube)

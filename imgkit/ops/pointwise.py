"""Operators on single pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Window
from imgkit._engine.derived import Patch
from imgkit._engine.threads import using_threads
from imgkit._operator import bandwise, delivered, rereadable
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.pooling import lazy_pool
from imgkit.stats import brightness_stats

Formula = Callable[[Array, Window], Array]


def _applied(cube: Cube, formula: Formula, threads: int | None, original: Cube | None = None) -> Cube:
    """`formula` may work in place on its floats, which hold NaN for invalid samples."""
    dtype = np.result_type(cube.dtype, np.float32)

    def kernel(patch: Patch) -> None:
        with np.errstate(all="ignore"):
            patch.out[...] = formula(patch.block.floats(dtype), patch.window)

    result = bandwise(cube, kernel, dtype=dtype, planar=cube.source.planar)
    result.metadata = result.metadata._replace(scales=None, offsets=None)
    with using_threads(threads):
        return delivered(result, original or cube)


def _per_band(name: str, value: Any, cube: Cube) -> Array:
    if np.shape(value) not in ((), (cube.depth,)):
        raise UsageError(f"{name} {np.shape(value)} does not fit cube {cube.shape}; give one value, or one a band")
    return np.broadcast_to(np.asarray(value, float), cube.depth)


def normalize(
    cube: Any,
    mean: Any = None,
    std: Any = None,
    gain: Any = 1,
    offset: Any = 0,
    eps: float = 0,
    threads: int | None = None,
) -> Cube:
    """(sample − mean) / √(std² + eps) × gain + offset, band by band. A flat band becomes its offset.

    Parameters
    ----------
    cube : Cube, path or array
    mean, std : float or array (bands,), optional
        By default those of each band's valid samples.
    gain, offset : float or array (bands,)
    eps : float
    threads : int, optional

    Returns
    -------
    Cube
    """
    cube = as_cube(cube)
    if mean is None or std is None:
        stats = brightness_stats(cube, threads)
        mean, std = stats.mean if mean is None else mean, stats.std if std is None else std
    mean, std, gain, offset = (
        _per_band(*each, cube) for each in {"mean": mean, "std": std, "gain": gain, "offset": offset}.items()
    )
    spread = np.sqrt(std**2 + eps)
    scale = np.divide(gain, spread, out=np.zeros(cube.depth), where=spread != 0)

    def formula(values: Array, _: Window) -> Array:
        rounded = mean.astype(values.dtype)  # what rounding loses goes into the offset
        values -= rounded
        values *= scale.astype(values.dtype)
        values += (offset + (rounded - mean) * scale).astype(values.dtype)
        return values

    return _applied(cube, formula, threads)


def _reference(name: str, reference: Any, cube: Cube, average: bool | None) -> Callable[[Window], Array]:
    if not isinstance(reference, str | Cube) and np.asarray(reference).dtype.kind in "iuf":
        if np.ndim(reference) < 2:
            spectrum = _per_band(name, reference, cube)
            return lambda _: spectrum
        if np.shape(reference) == (cube.width, cube.depth) and cube.depth > 1:
            reference = np.asanyarray(reference)[None]
    frames = as_cube(reference)
    if frames.shape[1:] != cube.shape[1:]:
        raise UsageError(f"{name} {frames.shape} does not fit cube {cube.shape}; they need the same columns and bands")
    if frames.height == cube.height and not average:
        frames, bands = rereadable(frames), np.arange(cube.depth)
        return lambda window: frames.source.read(window, bands).floats(np.result_type(frames.dtype, np.float32))
    line = lazy_pool(frames, (frames.height, 1))[0].read()
    return lambda window: line[:, window.left : window.right]


def calibrate(
    cube: Any, dark: Any, white: Any, reflectance: Any = 1, average: bool = False, threads: int | None = None
) -> Cube:
    """(sample − dark) / (white − dark) × reflectance; NaN where white is not above dark.

    Parameters
    ----------
    cube : Cube, path or array
    dark, white : float, array (bands,), array (columns, bands), Cube or path
        A reference of the cube's size applies pixel by pixel. One with another number of rows is taken for
        pushbroom lines: their mean applies to every row.
    reflectance : float or array (bands,)
        Of the white panel.
    average : bool
        Take a reference for pushbroom lines even if it has as many rows as the cube.
    threads : int, optional

    Returns
    -------
    Cube
    """
    cube = as_cube(cube)
    with using_threads(threads):
        dark_at, white_at = _reference("dark", dark, cube, average), _reference("white", white, cube, average)
    reflectance = _per_band("reflectance", reflectance, cube)

    def formula(values: Array, window: Window) -> Array:
        floor = dark_at(window)
        span = white_at(window) - floor
        values -= floor.astype(values.dtype, copy=False)
        values *= np.where(span > 0, reflectance / span, np.nan).astype(values.dtype)
        return values

    return _applied(cube, formula, threads)


def sigmoid(cube: Any, threads: int | None = None) -> Cube:
    """1 / (1 + exp(−sample)), for samples of any size.

    Parameters
    ----------
    cube : Cube, path or array
    threads : int, optional

    Returns
    -------
    Cube
    """

    def formula(values: Array, _: Window) -> Array:
        np.exp(np.negative(values, out=values), out=values)  # an infinity here gives the right 0
        values += 1
        return np.reciprocal(values, out=values)

    return _applied(as_cube(cube), formula, threads)


def softmax(cube: Any, threads: int | None = None) -> Cube:
    """exp(sample) over its sum along the pixel's valid good bands, for samples of any size. Bad bands give NaN.

    Parameters
    ----------
    cube : Cube, path or array
    threads : int, optional

    Returns
    -------
    Cube
    """
    cube = as_cube(cube)
    used = cube.metadata.used

    def formula(values: Array, _: Window) -> Array:
        if used is not None:
            values[:, :, ~used] = np.nan
        values -= np.fmax.reduce(values, axis=2, keepdims=True)
        total = np.exp(values, out=values).sum(axis=2, keepdims=True)
        values /= np.nansum(values, axis=2, keepdims=True) if np.isnan(total).any() else total
        return values

    return _applied(cube, formula, threads)

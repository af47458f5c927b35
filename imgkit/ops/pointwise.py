"""Operators on single pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from imgkit._core.affine import rescale
from imgkit._core.sink import Sink
from imgkit._engine.block import Array, Window
from imgkit._engine.derived import Patch
from imgkit._engine.threads import using_threads
from imgkit._operator import bandwise, delivered, rereadable
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.pooling import lazy_pool
from imgkit.stats import brightness_stats

Formula = Callable[[Array, Window], object]


def _applied(
    cube: Cube, threads: int | None, origin: Any = 0, scale: Any = 1, offset: Any = 0, then: Formula | None = None
) -> Cube:
    """(sample − origin) × scale + offset, with NaN for invalid samples; `then` goes on from there, in place."""
    terms, in_lanes = np.empty((cube.depth, 3)), cube.source.suits_lanes
    terms[:, 0], terms[:, 1], terms[:, 2] = origin, scale, offset

    def kernel(patch: Patch) -> None:
        rescale(Sink(patch.block.lines(), patch.out, None, in_lanes), terms)
        if then:
            with np.errstate(all="ignore"):
                then(patch.out.swapaxes(0, 1) if patch.transposed else patch.out, patch.window)

    result = bandwise(
        cube, kernel, dtype=np.result_type(cube.dtype, np.float32), planar=not in_lanes, transposable=True
    )
    result.metadata = result.metadata._replace(scales=None, offsets=None)
    with using_threads(threads):
        return delivered(result, cube)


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
    return _applied(cube, threads, mean, scale, offset)


def _reference(name: str, reference: Any, cube: Cube, average: bool) -> Array | Callable[[Window], Array]:
    """One spectrum, or a function that gives the reference under a window."""
    if not isinstance(reference, str | Cube) and np.asarray(reference).dtype.kind in "iuf":
        if np.ndim(reference) < 2:
            return _per_band(name, reference, cube)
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
        references = _reference("dark", dark, cube, average), _reference("white", white, cube, average)
    reflectance = _per_band("reflectance", reflectance, cube)

    def terms(window: Window) -> tuple[Array, Array]:
        floor, ceiling = (each(window) if callable(each) else each for each in references)
        with np.errstate(all="ignore"):
            return floor, np.where(ceiling > floor, reflectance / (ceiling - floor), np.nan)

    def formula(values: Array, window: Window) -> None:
        floor, scale = terms(window)
        values -= floor.astype(values.dtype, copy=False)
        values *= scale.astype(values.dtype)

    if any(map(callable, references)):
        return _applied(cube, threads, then=formula)
    return _applied(cube, threads, *terms(cube.source.window))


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

    def formula(values: Array, _: Window) -> None:
        np.exp(values, out=values)  # an infinity here gives the right 0
        values += 1
        np.reciprocal(values, out=values)

    return _applied(as_cube(cube), threads, scale=-1, then=formula)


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

    def formula(values: Array, _: Window) -> None:
        if used is not None:
            values[:, :, ~used] = np.nan
        values -= np.fmax.reduce(values, axis=2, keepdims=True)
        total = np.exp(values, out=values).sum(axis=2, keepdims=True)
        values /= np.nansum(values, axis=2, keepdims=True) if np.isnan(total).any() else total

    return _applied(cube, threads, then=formula)

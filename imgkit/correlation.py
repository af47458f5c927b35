"""Pearson correlation between spectra."""

from __future__ import annotations

from typing import Any

import numpy as np

from imgkit._core.spectra import Comparison, Measure, Pairing
from imgkit._engine.block import Array, Block
from imgkit._engine.derived import Patch
from imgkit._engine.threads import using_threads
from imgkit._operator import map_of, plane_of
from imgkit.cube import Cube
from imgkit.edges import comparison_map, require_spectra
from imgkit.errors import ImgkitError, UsageError
from imgkit.io.reading import as_cube, stack_cubes


def _spectrum_or_cube(data: Any) -> Array | Cube:
    listed = isinstance(data, list | tuple) and np.asarray(data).dtype.kind in "biuf"
    if (listed or hasattr(data, "ndim")) and np.ndim(data) == 1:
        return np.where(
            getattr(data, "mask", False) if isinstance(data, np.ndarray) else False, np.nan, np.asarray(data, float)
        )
    return as_cube(data)


def _correlate(a: Block, b: Block, out: Array) -> None:
    Comparison(a.lines(), Measure.PEARSON, Pairing.TWO_CUBES, b.lines()).run(0, 0, out)


def _with_spectrum(cube: Cube, spectrum: Array) -> Cube:
    if len(spectrum) != cube.depth:
        raise UsageError(f"{cube.name}: has {cube.depth} bands, but the spectrum has {len(spectrum)} values")
    good = cube.spectral()
    require_spectra(good)
    spectrum = spectrum if cube.metadata.used is None else spectrum[cube.metadata.used]
    with np.errstate(over="ignore", invalid="ignore"):  # the narrowest type that holds it is the fastest
        forms = (spectrum.astype(dtype) for dtype in (np.int16, np.uint16, np.float32, np.float64))
        spectrum = next(form for form in forms if np.array_equal(form, spectrum, equal_nan=True))

    def kernel(patch: Patch) -> None:
        _correlate(patch.block, Block.of(np.broadcast_to(spectrum, (*patch.out.shape[:2], good.depth))), patch.out)

    return map_of(good, kernel, transposable=True)


def _with_cube(a: Cube, b: Cube) -> Cube:
    if a.shape != b.shape:
        raise UsageError(f"cubes of shapes {a.shape} and {b.shape} cannot be compared pixel by pixel")
    used = np.logical_and.reduce(
        [np.ones(a.depth, bool) if each.metadata.used is None else each.metadata.used for each in (a, b)]
    )
    a, b = a.select(used), b.select(used)
    require_spectra(a)
    bands = np.arange(a.depth)
    together = a.source.chunks or b.source.chunks  # stacked, both are decoded panel by panel

    def kernel(patch: Patch) -> None:
        first, picks = patch.block, patch.block.picks
        second = first._replace(picks=picks[a.depth :]) if together else b.source.read(patch.window, bands)
        _correlate(first._replace(picks=picks[: a.depth]), second, patch.out)

    return map_of(stack_cubes([a, b], a.name) if together else a, kernel)


def pearson(a: Any, b: Any, threads: int | None = None) -> Any:
    """Pearson's r over the good bands that are valid in both; NaN where either spectrum is flat.

    Parameters
    ----------
    a, b : 1-D array, Cube, path or array
        Two spectra, a cube and a spectrum, or two cubes of one shape. At least 3 bands.
    threads : int, optional

    Returns
    -------
    float, or float32 array (rows, columns)

    Examples
    --------
    >>> imgkit.pearson([1, 2, 3], [30, 20, 10])
    -1.0
    """
    a, b = sorted(map(_spectrum_or_cube, (a, b)), key=lambda each: not isinstance(each, Cube))
    with using_threads(threads):
        if not isinstance(a, Cube):
            return float(plane_of(_with_spectrum(Cube(a[None, None]), b))[0, 0])
        return plane_of(_with_cube(a, b) if isinstance(b, Cube) else _with_spectrum(a, b))


def neighborhood_correlation(cube: Any, threads: int | None = None) -> Array:
    """The least r among right, down and both diagonal pairs of the 2 × 2 block at each pixel.

    Two flat spectra count as r = 1, and one as r = 0.

    Parameters
    ----------
    cube : Cube, path or array
        At least 3 bands.
    threads : int, optional

    Returns
    -------
    float32 array (rows, columns)
    """
    with using_threads(threads):
        return plane_of(comparison_map(as_cube(cube).spectral(), Measure.PEARSON, pairing=Pairing.SQUARE))


def resampled(cube: Cube, values: Array, wavelengths: Array) -> Array:
    """A spectrum at the cube's wavelengths, by straight lines; NaN beyond its ends."""
    if cube.wavelengths is None:
        if len(values) == cube.depth:
            return values
        raise ImgkitError(
            f"{cube.name}: has no wavelengths to resample the spectrum to; give one value for each of its "
            f"{cube.depth} bands"
        )
    # Rounded copies of the cube's own wavelengths are taken band for band, overlapping detectors included.
    if len(values) == cube.depth and np.allclose(wavelengths, cube.wavelengths, rtol=1e-5, atol=0.006):
        return values
    order = np.argsort(wavelengths, kind="stable")
    return np.interp(cube.wavelengths, wavelengths[order], values[order], np.nan, np.nan)


def lazy_correlation(cube: Cube, reference: Array, what: str) -> Cube:
    """r against a reference that must be able to give one."""
    result = _with_spectrum(cube, reference)
    usable = reference[np.isfinite(reference) & (True if cube.metadata.used is None else cube.metadata.used)]
    if len(usable) < 3 or np.ptp(usable) == 0:
        cause = f"has values for only {len(usable)} of the bands" if len(usable) < 3 else "is flat"
        cause = cause if len(usable) else "is missing in every band"
        raise ImgkitError(f"{cube.name}: {what} {cause}, so nothing correlates with it; choose another reference")
    return result

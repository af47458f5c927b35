"""Edge maps: Sobel gradients, and differences between the spectra on either side of a pixel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkit._core.gradients import Gradients, Kind
from imgkit._core.lines import Lines
from imgkit._core.spectra import Comparison, Measure, Pairing
from imgkit._core.stencil import Stencil
from imgkit._engine.block import Array, Block
from imgkit._engine.derived import Patch, Reach
from imgkit._engine.threads import using_threads
from imgkit._operator import map_of, plane_of, run_precisely
from imgkit.cube import Cube
from imgkit.errors import ImgkitError, UsageError
from imgkit.io.reading import as_cube
from imgkit.smoothing import blurred, smoothed


class Gradient(NamedTuple):
    gx: Array
    gy: Array


class Derivative(NamedTuple):
    x: Array
    y: Array
    xy: Array


def stencil_map(cube: Cube, make: Callable[[Lines, bool], Stencil], depth: int = 1, transposable: bool = True) -> Cube:
    """On column-major data a `transposable` stencil's x and y planes trade places."""

    def kernel(patch: Patch) -> None:
        run_precisely(
            patch, Reach.halo(1), lambda lines, out, wide: make(lines, wide).run(patch.top + 1, patch.left + 1, out)
        )

    return map_of(cube, kernel, depth, halo=1, transposable=transposable)


def gradient_map(cube: Cube, kind: Kind, depth: int = 1, transposable: bool = True) -> Cube:
    return stencil_map(cube, lambda lines, wide: Gradients(lines, kind, wide), depth, transposable)


def comparison_map(cube: Cube, measure: Measure, depth: int = 1, pairing: Pairing = Pairing.CROSS) -> Cube:
    if measure == Measure.PEARSON:
        require_spectra(cube)
    return stencil_map(cube, lambda lines, wide: Comparison(lines, measure, pairing, wide), depth)


def against(cube: Cube, spectrum: Array, measure: Measure) -> Cube:
    """Each pixel compared with one spectrum."""

    def kernel(patch: Patch) -> None:
        other = Block.of(np.broadcast_to(spectrum, (*patch.out.shape[:2], cube.depth))).lines()
        Comparison(patch.block.lines(), measure, Pairing.TWO_CUBES, True).run(0, 0, patch.out, other)

    return map_of(cube, kernel, transposable=True)


def require_spectra(cube: Cube) -> None:
    if cube.depth < 3:
        raise ImgkitError(
            f"{cube.name}: Pearson correlation needs at least 3 bands, not {cube.depth}; use a scan or --bands "
            "with more"
        )


METHODS: dict[str, Callable[[Cube], Cube]] = {
    "material": lambda cube: smoothed(gradient_map(cube, Kind.MATERIAL), np.array([0.25, 0.5, 0.25])),
    "sobel": lambda cube: gradient_map(cube, Kind.MAGNITUDE),
    "signature": lambda cube: comparison_map(cube, Measure.DISTANCE),
    "angle": lambda cube: comparison_map(cube, Measure.ANGLE),
    "pearson": lambda cube: comparison_map(cube, Measure.PEARSON),
}


def lazy_edge_map(cube: Cube, method: str = "material", sigma: float = 0) -> Cube:
    if method not in METHODS:
        raise UsageError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    return METHODS[method](blurred(cube.spectral(), sigma))


def edge_map(cube: Any, method: str = "material", sigma: float = 0, threads: int | None = None) -> Array:
    """The strength of the edge at each pixel, over all good bands.

    Parameters
    ----------
    cube : Cube, path or array
    method : {"material", "sobel", "signature", "angle", "pearson"}
        ``material`` is Sobel with shading damped, ``sobel`` is √Σ(gx² + gy²), and the others are the ``xy`` of
        `signature_derivative` (plain and normalized) and `pearson_derivative`.
    sigma : float
        Smooth the bands first, with a Gaussian of this many pixels.
    threads : int, optional

    Returns
    -------
    float32 array (rows, columns)
        NaN where no band is valid at the pixel and at all the neighbors that the method reads.

    Examples
    --------
    >>> imgkit.edge_map(np.array([[0, 0, 65535]], np.uint16), "sobel").tolist()
    [[0.0, 262140.0, 262140.0]]
    """
    with using_threads(threads):
        return plane_of(lazy_edge_map(as_cube(cube), method, sigma))


def sobel(cube: Any, threads: int | None = None) -> Gradient:
    """Each band's Sobel gradient: right minus left, and lower minus upper, weighted 1, 2, 1 and unscaled.

    Parameters
    ----------
    cube : Cube, path or array
    threads : int, optional

    Returns
    -------
    gx, gy : float32 arrays (rows, columns, bands)
        NaN where any of the band's 3 × 3 samples is invalid.
    """
    cube = as_cube(cube)
    halves = np.split(gradient_map(cube, Kind.BANDS, 2 * cube.depth).read(threads=threads), 2, axis=2)
    return Gradient(*(halves[::-1] if cube.source.column_major else halves))


def _derivative(cube: Cube, measure: Measure, threads: int | None) -> Derivative:
    first, second, larger = np.moveaxis(comparison_map(cube.spectral(), measure, 3).read(threads=threads), 2, 0)
    return Derivative(second, first, larger) if cube.source.column_major else Derivative(first, second, larger)


def signature_derivative(cube: Any, normalize: bool = False, threads: int | None = None) -> Derivative:
    """The distance between the spectra on either side of each pixel: x = ‖R − L‖, y = ‖D − U‖.

    Parameters
    ----------
    cube : Cube, path or array
    normalize : bool
        Divide each spectrum by its length first, so that brightness does not count.
    threads : int, optional

    Returns
    -------
    x, y, xy : float32 arrays (rows, columns)
        ``xy`` is the larger of the two.
    """
    return _derivative(as_cube(cube), Measure.ANGLE if normalize else Measure.DISTANCE, threads)


def pearson_derivative(cube: Any, threads: int | None = None) -> Derivative:
    """How unlike the spectra on either side of each pixel are: x = 1 − r(L, R), y = 1 − r(U, D).

    Two flat spectra count as r = 1, and one as r = 0.

    Parameters
    ----------
    cube : Cube, path or array
        At least 3 bands.
    threads : int, optional

    Returns
    -------
    x, y, xy : float32 arrays (rows, columns)
        From 0 to 2; ``xy`` is the larger of the two.
    """
    return _derivative(as_cube(cube), Measure.PEARSON, threads)


def signature_length(cube: Any, threads: int | None = None) -> Array:
    """The Euclidean length of each pixel's spectrum, over its valid good bands.

    Parameters
    ----------
    cube : Cube, path or array
    threads : int, optional

    Returns
    -------
    float32 array (rows, columns)
    """
    cube = as_cube(cube).spectral()
    with using_threads(threads):
        return plane_of(against(cube, np.zeros(cube.depth), Measure.DISTANCE))

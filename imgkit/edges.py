"""Edge maps: Sobel gradients, and differences between the spectra on either side of a pixel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from imgkit._core.gradients import Gradients, Kind
from imgkit._core.neighbors import Neighbors
from imgkit._core.spectra import Comparison, Measure, Pairing
from imgkit._engine.block import Array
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


def gradient_map(cube: Cube, kind: Kind, depth: int = 1, transposable: bool = True) -> Cube:
    """On column-major data the x and y planes of a `transposable` map trade places."""
    halo = int(kind != Kind.LENGTH)

    def kernel(patch: Patch) -> None:
        top, left = patch.top + halo, patch.left + halo
        run_precisely(
            patch, Reach.halo(halo), lambda lines, out, wide: Gradients(lines, kind, wide).run(top, left, out)
        )

    return map_of(cube, kernel, depth, halo, transposable=transposable)


def comparison_map(cube: Cube, measure: Measure, depth: int = 1, pairing: Pairing = Pairing.CROSS) -> Cube:
    if measure == Measure.PEARSON:
        require_spectra(cube)

    def kernel(patch: Patch) -> None:
        lines, top, left = patch.block.lines(), patch.top + 1, patch.left + 1
        for span in Neighbors(lines, measure, pairing).run(top, left, patch.out):
            Comparison(lines, measure, pairing).run(top, left + span.start, patch.out[:, span])

    return map_of(cube, kernel, depth, halo=1, transposable=True)


def require_spectra(cube: Cube) -> None:
    if cube.depth < 3:
        raise ImgkitError(
            f"{cube.name}: Pearson correlation needs at least 3 bands, not {cube.depth}; use a scan or --bands "
            "with more"
        )


METHODS: dict[str, Callable[[Cube], Cube]] = {
    "material": lambda cube: smoothed(gradient_map(cube, Kind.MATERIAL), np.array([0.25, 0.5, 0.25])),
    "sobel": lambda cube: gradient_map(cube, Kind.MAGNITUDE),
    "signature": lambda cube: gradient_map(cube, Kind.SIGNATURE),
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


def _derivative(planes: Cube, threads: int | None) -> Derivative:
    first, second, larger = np.moveaxis(planes.read(threads=threads), 2, 0)
    return Derivative(second, first, larger) if planes.source.column_major else Derivative(first, second, larger)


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
    cube = as_cube(cube).spectral()
    planes = comparison_map(cube, Measure.ANGLE, 3) if normalize else gradient_map(cube, Kind.SIGNATURE, 3)
    return _derivative(planes, threads)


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
    return _derivative(comparison_map(as_cube(cube).spectral(), Measure.PEARSON, 3), threads)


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
    with using_threads(threads):
        return plane_of(gradient_map(as_cube(cube).spectral(), Kind.LENGTH))

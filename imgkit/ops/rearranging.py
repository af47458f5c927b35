"""Operators that move samples without changing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from imgkit._engine.block import Block, Window, allocate
from imgkit._engine.derived import Derived, Patch, Reach
from imgkit._engine.sources import ArraySource
from imgkit._engine.strips import each_block
from imgkit._engine.threads import using_threads
from imgkit._operator import delivered, unmasked, whole_numbers
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube, stack_cubes


def pixel_unshuffle(
    cube: Any, downscale_factor: int, crop: bool = False, wavelengths: Any = None, threads: int | None = None
) -> Cube:
    """Turn each r × r cell of a filter mosaic into r² bands: band c·r² + i·r + j is row i, column j of band c.

    Parameters
    ----------
    cube : Cube, path or array
    downscale_factor : int
        r
    crop : bool
        Drop the partial cells at the right and the bottom, rather than refuse them.
    wavelengths : array_like, optional
        Of the new bands.
    threads : int, optional

    Returns
    -------
    Cube
    """
    original, (r,) = as_cube(cube), whole_numbers("downscale_factor", downscale_factor, 1)
    cube = unmasked(original)
    if min(cube.height, cube.width) < r or (not crop and (cube.height % r or cube.width % r)):
        raise UsageError(f"cube {cube.shape} is no whole number of cells {(r, r)}; pass crop=True to drop partial ones")

    def kernel(patch: Patch) -> None:
        values = patch.block.array()
        for row, column in np.ndindex(r, r):
            patch.out[:, :, row * r + column :: r * r] = values[row::r, column::r]

    cell, depth = Reach(r, 0, r), cube.depth * r * r
    source = Derived(cube.source, kernel, depth, cube.dtype, (cell, cell), (cube.height // r, cube.width // r))
    metadata = cube.metadata.of_bands(np.arange(depth) // r**2, cube.depth)._replace(
        file_bands=None, default_bands=None
    )
    result = Cube(Cube.of(source, metadata.regridded(0, 0, r, r), cube.name, cube.nodata), wavelengths=wavelengths)
    with using_threads(threads):
        return delivered(result, original)


def pixel_shuffle(cube: Any, upscale_factor: int, threads: int | None = None) -> Cube:
    """The inverse of `pixel_unshuffle`. The result is held in memory.

    Parameters
    ----------
    cube : Cube, path or array
    upscale_factor : int
    threads : int, optional

    Returns
    -------
    Cube
    """
    cube, (r,) = unmasked(as_cube(cube)), whole_numbers("upscale_factor", upscale_factor, 1)
    if cube.depth % r**2:
        raise UsageError(f"the bands of cube {cube.shape} are no whole number of cells {(r, r)}")
    whole = allocate((cube.height * r, cube.width * r, cube.depth // r**2), cube.dtype)

    def spread(block: Block, window: Window) -> None:
        values, out = block.array(), whole[window.top * r : window.bottom * r, window.left * r : window.right * r]
        for row, column in np.ndindex(r, r):
            out[row::r, column::r] = values[:, :, row * r + column :: r * r]

    with using_threads(threads):
        list(each_block(cube.source, spread))
    source = ArraySource(whole)
    source.files, metadata, lengths = cube.source.files, cube.metadata.of_map(), cube.wavelengths
    if lengths is not None and not np.ptp(lengths.reshape(-1, r * r), axis=1).any():
        metadata = metadata._replace(wavelengths=lengths[:: r * r])
    return Cube.of(source, metadata.regridded(0, 0, 1 / r, 1 / r), cube.name, cube.nodata)


def stack(cubes: Sequence[Any], crop: bool = False, threads: int | None = None) -> Cube:
    """The bands of several cubes as one. Each keeps its own missing samples.

    Parameters
    ----------
    cubes : sequence of Cube, path or array
    crop : bool
        Cut all to their common size, from the top left corner.
    threads : int, optional

    Returns
    -------
    Cube
        With wavelengths, if all have them.
    """
    if not (cubes := [as_cube(each) for each in cubes]):
        raise UsageError("there are no cubes to stack")
    width, height = min(cube.width for cube in cubes), min(cube.height for cube in cubes)
    if not crop and len({cube.shape[:2] for cube in cubes}) > 1:
        shapes = " and ".join(dict.fromkeys(str(cube.shape) for cube in cubes))
        raise UsageError(f"cubes {shapes} differ in size; pass crop=True to cut them to {(height, width)}")
    result = stack_cubes([cube.select(window=(0, 0, width, height)) for cube in cubes], cubes[0].name)
    with using_threads(threads):
        return delivered(unmasked(result), result)

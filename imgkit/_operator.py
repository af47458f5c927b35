"""What operators share: making a lazy result of a kernel, and computing or keeping one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from imgkit._core.lines import Lines
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.derived import Derived, Kernel, Patch, Reach
from imgkit._engine.raw import RawLayout, RawSource, Scratch
from imgkit._engine.source import Source
from imgkit._engine.sources import ArraySource, Selection
from imgkit._engine.strips import collect
from imgkit.cube import Cube
from imgkit.errors import UsageError

KEPT_BYTES = 128 << 20  # larger intermediate results of files go to a scratch file


def map_of(
    cube: Cube, kernel: Kernel, depth: int = 1, halo: int = 0, nodata: float | None = None, **traits: Any
) -> Cube:
    """A lazy result on the same grid, with bands of its own."""
    source = Derived(cube.source, kernel, depth, reach=(Reach.halo(halo), Reach.halo(halo)), **traits)
    return Cube.of(source, cube.metadata.of_map(), cube.name, nodata)


def bandwise(cube: Cube, kernel: Kernel, halo: int = 0, nodata: float | None = None, **traits: Any) -> Cube:
    """A lazy result on the same grid, with the same bands."""
    return Cube.of(map_of(cube, kernel, cube.depth, halo, **traits).source, cube.metadata, cube.name, nodata)


def run_precisely(patch: Patch, rows: Reach, run: Callable[[Lines, Array, bool], object]) -> None:
    """Call run(lines, out, wide) in float32, and again in float64 for the rows that read huge or tiny samples."""
    lines = patch.block.lines()
    run(lines, patch.out, lines.wide)
    if lines.extreme_rows.any():
        precise = np.empty_like(patch.out)
        run(lines, precise, True)
        read = patch.top + np.arange(len(precise))[:, None] * rows.stride + np.arange(rows.size)
        affected = lines.extreme_rows.take(read, mode="clip").any(axis=1)
        patch.out[affected] = precise[affected]


def in_one_read(cube: Cube, builders: Sequence[Callable[[Cube], Cube]]) -> Cube:
    """The one-band maps that `builders` make of `cube`, as the bands of a result that reads it only once."""
    halo = (max(build(cube).source.overlap for build in builders) - cube.source.overlap + 1) // 2

    def kernel(patch: Patch) -> None:
        part = Cube.of(held(patch.block), cube.metadata, cube.name, patch.block.nodata)
        inner = Window(0, patch.out.shape[0], 0, patch.out.shape[1]).moved(patch.top + halo, patch.left + halo)
        for index, build in enumerate(builders):
            build(part).source.fill(inner, np.arange(1), Block.of(patch.out[:, :, index : index + 1]))

    return map_of(cube, kernel, len(builders), halo)


def held(block: Block) -> Source:
    source = ArraySource(block.values, block.hidden)
    return Selection(source, source.window, block.picks, block.nodata)


def unmasked(cube: Cube) -> Cube:
    """The same samples with nodata, or else NaN, in place of a mask."""
    if not cube.source.masked:
        return cube
    blank = cube.source.nodata
    dtype = cube.dtype if blank is not None else np.result_type(cube.dtype, np.float32)

    def kernel(patch: Patch) -> None:
        patch.out[...] = patch.block.array()
        np.copyto(patch.out, np.nan if blank is None else blank, where=patch.block.invalid())

    return bandwise(cube, kernel, nodata=blank, dtype=dtype, planar=cube.source.planar)


def kept(cube: Cube, in_memory: bool = False) -> Cube:
    """Compute or decode `cube` now, for a result that is read more than once."""
    if cube.source.in_memory and not in_memory:
        return cube
    is_small = math.prod(cube.shape) * cube.dtype.itemsize <= KEPT_BYTES
    if in_memory or is_small or not (cube.source.files or cube.source.chunks):
        block = collect(cube.source)
        source: Source = ArraySource(block.values, block.hidden)
    else:
        cube, scratch = unmasked(cube), Scratch()
        layout = RawLayout(cube.shape, cube.dtype, "bsq" if cube.source.planar else "bip")
        with scratch.descriptor() as descriptor:
            layout.write(descriptor, cube.source)
        source = RawSource(scratch, layout)
    source.files = cube.source.files
    return Cube.of(source, cube.metadata, cube.name, cube.nodata)


def rereadable(cube: Cube) -> Cube:
    """`cube`, kept if reading it again would cost more than copying its samples."""
    source = cube.source.parent if isinstance(cube.source, Selection) else cube.source
    plain = isinstance(source, RawSource) and (source.planar or source.shape[2] <= 2 * cube.depth)
    return cube if plain and math.prod(cube.shape) * cube.dtype.itemsize > KEPT_BYTES // 4 else kept(cube)


def separate_bands(cube: Cube) -> list[Cube]:
    """Each band alone, and cheap to read more than once."""
    if cube.depth > 3 and not cube.source.planar:
        planes = unmasked(cube)
        cube = bandwise(
            planes, lambda patch: np.copyto(patch.out, patch.block.array()), 0, planes.nodata, dtype=planes.dtype
        )
    cube = rereadable(cube) if cube.depth > 3 else cube
    return [cube.select(band) for band in range(cube.depth)]


def delivered(result: Cube, original: Cube) -> Cube:
    """An array's result is computed now, since the array may change; a file's is streamed when it is read."""
    return kept(result, in_memory=True) if original.source.in_memory else result


def plane_of(cube: Cube) -> Array:
    return collect(cube.source).values[:, :, 0]


def whole_numbers(name: str, value: Any, count: int, least: int = 1, last: int | None = None) -> tuple[int, ...]:
    """One number for rows and columns, or one for each; `last` is the default of a third, for bands."""
    values = list(value) if np.ndim(value) == 1 else [value] * min(count, 2)
    values += [last] * (len(values) == 2 < count)
    if len(values) != count or not all(isinstance(each, Integral) and least <= int(each) < 2**31 for each in values):
        form = {1: "", 2: " or (rows, columns)", 3: ", (rows, columns) or (rows, columns, bands)"}[count]
        raise UsageError(f"{name} must be a whole number of at least {least}{form}, not {value!r}")
    return tuple(map(int, values))

"""Lazy RGBA pictures of maps, bands and masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from imgkit._core import paint
from imgkit._engine.block import Array
from imgkit._engine.derived import Patch
from imgkit._operator import map_of, plane_of, rereadable
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.histograms import checked_range
from imgkit.percentiles import percentiles

BAND_PERCENTILES = (2.0, 98.0)
MAP_PERCENTILE = 99.5


class Picture(NamedTuple):
    pixels: Cube  # one band of uint32 RGBA
    gray: bool = False
    opaque: bool = False

    @classmethod
    def of(cls, pixels: Array, like: Cube | None = None) -> Picture:
        """`like` covers the same ground, at any scale."""
        cube, channels = Cube(pixels), channels_of(pixels)
        if like is not None:
            cube.source.files = like.source.files
            cube.metadata = like.metadata.of_map().regridded(0, 0, like.height / cube.height, like.width / cube.width)
        gray = bool(((pixels ^ (pixels >> 8)) & 0xFFFF == 0).all())
        return cls(cube, gray, bool(channels[:, :, 3].min() == 255))

    def render(self) -> Array:
        return np.ascontiguousarray(plane_of(self.pixels))


class Style(NamedTuple):
    """How values become colors."""

    range: Any = None
    percentiles: Sequence[float] | None = None
    gamma: float = 1.0
    colormap: str | None = None


def channels_of(pixels: Array) -> Array:
    """uint32 RGBA as (rows, columns, 4) bytes."""
    return np.ascontiguousarray(pixels, "<u4")[:, :, None].view(np.uint8)


def packed(channels: Array) -> Array:
    """Bytes of RGB or RGBA, along the last axis, as uint32 RGBA."""
    rgba = np.full((*channels.shape[:-1], 4), 255, np.uint8)
    rgba[..., : channels.shape[-1]] = channels
    return rgba.view("<u4")[..., 0]


def is_picture(array: Any) -> bool:
    """Whether this is what `preview` returns, rather than a band of 32-bit counts."""
    if not (isinstance(array, np.ndarray) and array.ndim == 2 and array.dtype == np.uint32 and array.size):
        return False
    return bool(((array >= 0xFF000000) | (array == 0)).all())


def color_table(style: Style, inverted: bool = False) -> Array | None:
    if not 0 < style.gamma < np.inf:
        raise UsageError(f"gamma must be a positive number, not {style.gamma}")
    if style.gamma == 1 and style.colormap in (None, "gray") and not inverted:
        return None
    levels = np.rint(255 * np.linspace(0, 1, 256 if style.gamma == 1 else 65536) ** (1 / style.gamma)).astype(np.uint8)
    colors = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)
    if style.colormap not in (None, "gray"):
        from matplotlib import colormaps

        if style.colormap not in colormaps:
            raise UsageError(f"{style.colormap!r} is no matplotlib colormap; try viridis, magma or cividis")
        colors = colormaps[style.colormap](np.linspace(0, 1, 256), bytes=True)[:, :3]
    return packed(colors[::-1] if inverted else colors)[levels]


def measured_ranges(cube: Cube, wanted: Sequence[float] | None) -> tuple[Array, Array]:
    """Each band's (low, high) and valid count. With no `wanted` percentiles, a map's range."""
    if wanted is not None:
        checked_range(wanted)
    levels, counts = percentiles(cube, wanted or [MAP_PERCENTILE])
    ranges = np.nan_to_num(levels if wanted else np.column_stack([np.zeros(cube.depth), levels]))
    if (flat := (ranges[:, 0] >= ranges[:, 1]) & (counts > 0)).any():  # nearly all samples are equal: show the rest
        ends = percentiles(cube, [0, 100])[0]
        ranges[flat] = (ends if wanted else ends * [0, 1])[flat]
    flat = ranges[:, 0] >= ranges[:, 1]
    spare = np.maximum(abs(ranges[:, :1]), 1) * np.where(ranges[:, :1] == 0, [0, 1], [-1, 1])
    return np.where(flat[:, None], ranges[:, :1] + spare, ranges), counts


def fixed_ranges(limits: Any, depth: int) -> Array:
    limits = checked_range(limits)
    if limits.shape not in ((2,), (depth, 2)):
        raise UsageError(f"give one range, or one for each of the {depth} bands, not {limits.tolist()}")
    return np.array(np.broadcast_to(limits, (depth, 2)), order="C")


def painted(cube: Cube, style: Style, is_map: bool = False, on_empty: Callable[[Array], None] | None = None) -> Picture:
    """One band or three, stretched. `on_empty` hears which bands have no valid sample."""
    if style.colormap and cube.depth != 1:
        raise UsageError("a colormap needs a single band; choose one")
    table = color_table(style, cube.metadata.inverted and cube.depth == 1)
    if style.range is None:
        cube = rereadable(cube)
        ranges, counts = measured_ranges(cube, style.percentiles or (None if is_map else BAND_PERCENTILES))
        opaque = bool(counts.max() == cube.width * cube.height)
        if on_empty and not counts.all():
            on_empty(counts == 0)
    else:
        ranges, cube = fixed_ranges(style.range, cube.depth), rereadable(cube) if cube.source.chunks else cube
        opaque = not cube.source.may_have_gaps
    ranges = np.ascontiguousarray(ranges)
    pixels = map_of(cube, lambda patch: paint.paint(patch.block.lines(), ranges, table, patch.out), dtype=np.uint32)
    return Picture(pixels, cube.depth == 1 and style.colormap in (None, "gray"), opaque)


def stretched(cube: Cube, ranges: Array) -> Cube:
    """Each band from 0 to 255 over its range; 0 where invalid."""
    ranges = np.ascontiguousarray(ranges)
    return map_of(
        cube,
        lambda patch: paint.paint(patch.block.lines(), ranges, None, patch.out),
        cube.depth,
        dtype=np.uint8,
        transposable=True,
    )


def overlaid(picture: Picture, strength: Picture, color: Any) -> Picture:
    """`color` laid over a picture, the more the brighter `strength` is."""
    from PIL import ImageColor

    try:
        tint = (
            np.array(ImageColor.getcolor(color, "RGB") if isinstance(color, str) else color, np.uint8)
            .reshape(3)
            .astype(np.uint16)
        )
    except (ValueError, OverflowError, TypeError):
        raise UsageError(f"{color!r} is no color; give a name, #rrggbb or three numbers from 0 to 255") from None

    def kernel(patch: Patch) -> None:
        below = channels_of(patch.block.array()[:, :, 0])
        share = channels_of(strength.pixels.source.read(patch.window, np.arange(1)).array()[:, :, 0])[:, :, :1].astype(
            np.uint16
        )
        mixed = packed((below[:, :, :3] * (255 - share) + tint * share + 127) // 255)
        patch.out[:, :, 0] = np.where(below[:, :, 3], mixed, 0)

    return Picture(map_of(picture.pixels, kernel, dtype=np.uint32), False, picture.opaque)

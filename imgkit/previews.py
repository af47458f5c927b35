"""Pictures of scans: which bands to show, and at what size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from imgkit._engine.block import Array
from imgkit._engine.derived import Patch
from imgkit._engine.threads import using_threads
from imgkit._operator import in_one_read, kept, map_of, whole_numbers
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io.reading import as_cube
from imgkit.metadata import Metadata
from imgkit.pictures import (
    Picture,
    Style,
    channels_of,
    fixed_ranges,
    is_picture,
    measured_ranges,
    overlaid,
    packed,
    painted,
    stretched,
)
from imgkit.stats import brightness_stats

if TYPE_CHECKING:
    from PIL.Image import Image

TRUE_COLOR = (640, 550, 460)
MAX_ZOOMED_PIXELS = 1 << 28


def default_bands(cube: Cube, usable: Array) -> list[int]:
    metadata, choices = cube.metadata, np.flatnonzero(usable)
    if metadata.default_bands and usable[list(metadata.default_bands)].all():
        return list(metadata.default_bands)
    if cube.wavelengths is not None:
        nearest = [int(choices[abs(cube.wavelengths[choices] - length).argmin()]) for length in TRUE_COLOR]
        if len(set(nearest)) == 3:
            return nearest
        choices = choices[np.argsort(cube.wavelengths[choices], kind="stable")]
    if metadata.rgb or (cube.depth == 3 == len(choices) and cube.wavelengths is None):
        return [0, 1, 2]
    return choices[[0] if len(choices) == 1 else len(choices) * np.array([5, 3, 1]) // 6].tolist()


def _shrunk(cube: Cube, max_size: int | None, op: str = "mean") -> Cube:
    factor = max(cube.width, cube.height) // (max_size or cube.width + cube.height)
    if factor < 2:
        return cube
    from imgkit.pooling import lazy_pool

    return lazy_pool(cube, factor, op)[0]


def _resized(picture: Picture, cube: Cube, max_size: int) -> Picture:
    from PIL import Image

    scale = max_size / max(cube.width, cube.height)
    size = max(1, round(cube.width * scale)), max(1, round(cube.height * scale))
    channels = np.asarray(to_pil(picture.render()).resize(size, Image.Resampling.HAMMING))
    return Picture.of(np.where(channels[:, :, 3], packed(channels[:, :, :3]), 0), picture.pixels)


def kind_of(data: Any) -> str:
    """A bare 2-D array of floats, none negative, is a map; one of booleans is a mask."""
    if isinstance(data, np.ndarray) and data.dtype == bool:
        return "mask"
    is_map = isinstance(data, np.ndarray) and data.ndim == 2 and data.dtype.kind == "f" and data.size
    return "map" if is_map and not np.fmin.reduce(data, axis=None) < 0 else "bands"


def lazy_preview(
    cube: Cube,
    kind: str = "bands",
    bands: Any = None,
    style: Style = Style(),
    overlay: Any = None,
    overlay_color: Any = "yellow",
    max_size: int | None = None,
    zoom: int = 1,
    slices: Any = None,
) -> Picture:
    (zoom,), (max_size,) = (
        whole_numbers("zoom", zoom, 1),
        [None] if max_size is None else whole_numbers("max_size", max_size, 1),
    )
    style = style._replace(range=(0, 1)) if kind == "mask" and style.range is None else style
    usable = (
        np.ones(cube.depth, bool) if cube.metadata.used is None or not cube.metadata.used.any() else cube.metadata.used
    )
    chosen = cube.find_bands(default_bands(cube, usable)[:3] if bands is None else bands)[0]
    if bands is None and style.colormap:
        chosen = chosen[len(chosen) // 2 :][:1]
    if len(chosen) not in (1, 3):
        raise UsageError(f"{cube.name}: a preview shows one band or three, not {len(chosen)}")
    empty: list[Array] = []
    picture = painted(_shrunk(cube.select(chosen), max_size), style, kind == "map", empty.append)
    if empty and bands is None and (filled := usable & (brightness_stats(cube).count > 0)).any():
        picture = painted(
            _shrunk(cube.select(default_bands(cube, filled)[: len(chosen)]), max_size), style, kind == "map"
        )
    if overlay is not None:
        layer = as_cube(overlay)
        if layer.shape != (*cube.shape[:2], 1):
            raise UsageError(
                f"an overlay of shape {layer.shape} does not fit a scene of shape {cube.shape}; it needs that "
                "size, and one band"
            )
        picture = overlaid(picture, painted(_shrunk(layer, max_size, "max"), Style(), is_map=True), overlay_color)
    if max_size and max(picture.pixels.shape) > max_size:
        picture = _resized(picture, cube, max_size)
    if zoom > 1:
        if picture.pixels.width * picture.pixels.height * zoom**2 > MAX_ZOOMED_PIXELS:
            raise UsageError(f"{cube.name}: zoom {zoom} would give over {MAX_ZOOMED_PIXELS:,} pixels; choose less")
        picture = Picture.of(picture.render().repeat(zoom, 0).repeat(zoom, 1), picture.pixels)
    if slices not in (None, False):
        from imgkit.cube_view import with_slices

        picture = Picture.of(with_slices(picture.render(), cube, None if slices is True else slices), cube)
        picture.pixels.metadata = Metadata()  # the scene no longer fills the picture
    return picture


def preview(
    cube: Any,
    bands: Any = None,
    *,
    range: Any = None,
    percentiles: Sequence[float] | None = None,
    gamma: float = 1.0,
    colormap: str | None = None,
    overlay: Any = None,
    overlay_color: Any = "yellow",
    max_size: int | None = None,
    zoom: int = 1,
    slices: Any = None,
    threads: int | None = None,
) -> Array:
    """A picture of a cube, a band, a map or a mask.

    Parameters
    ----------
    cube : Cube, path or array
        A 2-D float array with no negative value is a map, and runs from 0 to its 99.5th percentile.
        Bands run from their 2nd to their 98th.
    bands : optional
        One band or three, in any form that `Cube.select` takes. By default the header's, else those nearest
        640, 550 and 460 nm, else the file's own RGB, else three good bands spread over the depth.
    range : (low, high) or one pair a band, optional
        A fixed range, which makes pictures of different scans comparable.
    percentiles : (low, high), optional
    gamma : float
        Above 1 brightens the midtones.
    colormap : str, optional
        A matplotlib colormap, for one band.
    overlay : array or Cube, optional
        A mask or an edge map to lay over the scene, in `overlay_color`.
    overlay_color : str or (red, green, blue)
    max_size : int, optional
        Shrink the longer side to this many pixels.
    zoom : int
        Repeat each pixel, for small scenes.
    slices : True or (x, y), optional
        Draw the scene as a cube, whose sides are the spectra of this row and column (True: the middle ones).
    threads : int, optional

    Returns
    -------
    uint32 array (rows, columns)
        Red in the low byte, then green, blue and alpha. Alpha is 0 only where data is missing.

    Examples
    --------
    >>> [hex(pixel) for pixel in imgkit.preview(np.array([[0, 5, np.nan]]))[0]]
    ['0xff000000', '0xffffffff', '0x0']
    """
    with using_threads(threads):
        style = Style(range, percentiles, gamma, colormap)
        return lazy_preview(
            as_cube(cube), kind_of(cube), bands, style, overlay, overlay_color, max_size, zoom, slices
        ).render()


def to_pil(picture: Any, **options: Any) -> Image:
    """A preview as an RGBA ``PIL.Image``.

    Parameters
    ----------
    picture : uint32 array, or anything that `preview` takes
    **options
        For `preview`.

    Returns
    -------
    PIL.Image.Image
    """
    from PIL import Image

    return Image.fromarray(channels_of(picture if is_picture(picture) else preview(picture, **options)))


def to_uint8(cube: Any, range: Any = None, threads: int | None = None) -> Array:
    """All bands in 8 bits: `range` maps to 0–255, rounded and clipped.

    Parameters
    ----------
    cube : Cube, path or array
    range : (low, high) or one pair a band, optional
        By default the whole cube's minimum and maximum.
    threads : int, optional

    Returns
    -------
    uint8 array (rows, columns, bands)
        A masked array if the cube has invalid samples.
    """
    cube = as_cube(cube)
    with using_threads(threads):
        can_miss = cube.source.may_have_gaps
        whole = brightness_stats(cube).combined() if can_miss or range is None else None
        if range is None and whole is not None:
            low, high = np.nan_to_num([whole["min"], whole["max"]])
            range = low, high if high > low else low + max(1, abs(low))
        levels = stretched(cube, fixed_ranges(range, cube.depth)).read()
        if whole is None or whole["count"] == levels.size:
            return levels
        mask = map_of(cube, lambda patch: np.copyto(patch.out, patch.block.invalid()), cube.depth, dtype=bool)
        return np.ma.MaskedArray(levels, mask.read())


def lazy_composite(cube: Cube, sigma: float = 0) -> Picture:
    from imgkit.contours import SIGMA, linked, ridge_map
    from imgkit.edges import lazy_edge_map

    builders = [
        lambda part, method=method: lazy_edge_map(part, method, sigma) for method in ("pearson", "angle", "signature")
    ]
    maps = kept(in_one_read(cube.spectral(), [*builders, lambda part: ridge_map(part, sigma or SIGMA)]))
    strengths, contours = maps.select(slice(3)), np.asarray(linked(maps.select(3), missing=0))
    ranges, counts = measured_ranges(strengths, None)

    def kernel(patch: Patch) -> None:
        values = patch.block.array()
        levels = stretched(Cube(values), ranges).read()
        floor = np.floor_divide(levels[:, :, :1] + np.uint16(1), 3).astype(np.uint8)
        levels[:, :, :1] = contours[patch.window.slices] * np.uint8(255)
        np.maximum(levels, floor, out=levels)
        patch.out[:, :, 0] = painted(Cube(levels), Style((0, 255))).render()
        np.copyto(patch.out, 0, where=np.isnan(values[:, :, :1]))

    return Picture(map_of(strengths, kernel, dtype=np.uint32), False, bool(counts[0] == cube.width * cube.height))


def composite(cube: Any, sigma: float = 0, threads: int | None = None) -> Array:
    """Four edge maps in one picture, from one read: Canny in red, angle in green, signature in blue, Pearson in gray.

    Parameters
    ----------
    cube : Cube, path or array
        At least 3 bands.
    sigma : float
        Smooth the bands first. Canny smooths by 1 pixel if this is 0.
    threads : int, optional

    Returns
    -------
    uint32 array (rows, columns)
        As from `preview`.
    """
    with using_threads(threads):
        return lazy_composite(as_cube(cube), sigma).render()

"""Reduce a picture to N colors, or a cube to N spectra."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from imgkit._core import clusters
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.derived import Patch
from imgkit._engine.sources import ArraySource, with_alpha
from imgkit._engine.strips import each_block
from imgkit._engine.threads import in_parallel, using_threads
from imgkit._operator import map_of, plane_of, rereadable, whole_numbers
from imgkit.clustering import fit, float_lines, sample_of, spread_over
from imgkit.cube import Cube
from imgkit.errors import UsageError
from imgkit.io import reading
from imgkit.pictures import channels_of, is_picture, packed

MAX_COLORS = 4096
SAMPLE_PIXELS, SAMPLE_VALUES = 1 << 17, 1 << 22
DITHER_ROWS = 128  # error diffusion starts afresh in each band of rows, so that threads can share the work


class Quantized(NamedTuple):
    """``palette[indices]`` is the result, in the form that the input had."""

    palette: Array
    indices: Array
    missing: int | None  # the index of transparent or nodata pixels
    colors: Array | None = None  # 8-bit RGB or RGBA for each index, if the input was a picture

    def indexed(self) -> tuple[Array, Array]:
        """The indices and a color for each; a cube's classes get colors that are easy to tell apart."""
        if self.colors is not None:
            return self.indices, self.colors
        colors = class_colors(len(self.palette))
        if self.missing is not None:
            colors[self.missing] = 0
        return self.indices, colors


def class_colors(count: int) -> Array:
    import colorsys

    shades = [
        colorsys.hsv_to_rgb((0.6 + at * 0.381966) % 1, (0.75, 0.5, 0.9)[at % 3], (0.7, 0.95, 0.85, 0.55)[at % 4])
        for at in range(count)
    ]
    return np.rint(255 * np.column_stack([shades, np.ones(count)])).astype(np.uint8)


def is_eight_bit_picture(cube: Cube) -> bool:
    return cube.dtype == np.uint8 and cube.depth - (cube.metadata.alpha is not None) in (1, 3)


def picture_or_cube(image: Any) -> tuple[Array | None, Cube]:
    """The 8-bit RGB or RGBA channels if `image` is a picture, and its cube."""
    if is_picture(image):
        return channels_of(image), Cube(image)
    if hasattr(image, "getbands"):
        image = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    cube = reading.open(image, keep_alpha=True) if isinstance(image, str | os.PathLike) else reading.as_cube(image)
    if isinstance(image, np.ndarray) and cube.depth == 4 and cube.dtype == np.uint8:
        cube.metadata = cube.metadata._replace(alpha=3)
    alpha = cube.metadata.alpha
    colors = [band for band in range(cube.depth) if band != alpha]
    if not is_eight_bit_picture(cube):
        if alpha is not None:
            cube = Cube.of(with_alpha(cube.source, alpha), cube.select(colors).metadata, cube.name, cube.nodata)
        return None, cube
    channels = np.asarray(cube)
    if len(colors) == 1 or alpha not in (None, 3):
        channels = channels[:, :, colors * (3 // len(colors)) + [alpha] * (alpha is not None)]
    if cube.source.masked or cube.source.nodata is not None:
        hidden = np.ma.getmaskarray(cube.select(colors).read(masked=True)).all(axis=2)
        channels = channels_of(np.where(hidden, 0, packed(channels))) if hidden.any() else channels
    return channels, cube


def _nearest(cube: Cube, centers: Array, missing: int) -> Array:
    """Each pixel's nearest center; `missing` where it has no valid band."""
    largest = float(np.abs(centers).max())
    scale = 1.0 if not largest or 1e-9 < largest < 1e12 else 2.0 ** -np.frexp(largest)[1]
    table = np.ascontiguousarray(centers[None].astype(float) * scale, np.float32)

    def kernel(patch: Patch) -> None:
        found = np.empty(patch.out.shape, np.int32)
        block = patch.block if scale == 1 else Block.of(patch.block.floats(np.float64) * scale)
        clusters.assign(float_lines(block), table, 1, found)
        np.copyto(patch.out, found if found.min() >= 0 else np.where(found < 0, missing, found), casting="unsafe")

    return plane_of(map_of(cube, kernel, dtype=np.uint8 if max(len(centers) - 1, missing) < 256 else np.uint16))


def _rows_of(pixels: Array) -> Array:
    """The distinct rows, in a fixed order."""
    if pixels.dtype == np.uint8 and pixels.shape[1] in (3, 4):
        return channels_of(np.unique(packed(pixels))[None])[0, :, : pixels.shape[1]]
    rows = np.ascontiguousarray(pixels)
    return np.unique(rows.view(f"V{rows.shape[1] * rows.itemsize}")).view(rows.dtype).reshape(-1, rows.shape[1])


def _few_distinct(cube: Cube, sample: Array, limit: int) -> Array | None:
    """All distinct pixels, if there are at most `limit`."""
    known = _rows_of(sample[spread_over(len(sample), 16 * limit)])
    if len(known) > limit or np.isnan(known).any():
        return None
    table = np.ascontiguousarray(known[None], np.float32)

    def strangers(block: Block, window: Window) -> Array:
        distances = np.empty((*window.shape, 1), np.float32)
        clusters.assign(float_lines(block), table, 1, distances=distances)
        at = np.nonzero(distances[:, :, 0])
        return _rows_of(block.floats()[at].astype(known.dtype)) if len(at[0]) else known[:0]

    for found in each_block(cube.source, strangers):
        if len(found) and (len(known := _rows_of(np.concatenate([known, found]))) > limit or np.isnan(known).any()):
            return None
    return known


def dithered(channels: Array, palettes: Array, choices: Array) -> Array:
    """Indices into all of `palettes` (palettes, colors, channels); -1 where `choices` of palette is -1."""
    table = np.zeros((len(palettes), 4, palettes.shape[1]), np.float32)
    table[:, : palettes.shape[2]] = palettes.swapaxes(1, 2)
    indices = np.full((*channels.shape[:2], 1), -1, np.int32)
    bands = [slice(top, top + DITHER_ROWS) for top in range(0, len(channels), DITHER_ROWS)]
    in_parallel(lambda rows: clusters.diffuse(channels[rows], table, choices[rows, :, None], indices[rows]), bands)
    return indices[:, :, 0]


def split_alpha(channels: Array) -> tuple[Array, Array | None]:
    """The channels that vary among visible pixels, and where pixels are transparent, if anywhere."""
    if channels.shape[2] == 3:
        return channels, None
    alpha = channels[:, :, 3].copy()
    hidden = alpha == 0
    return channels if (alpha + np.uint8(1) > 1).any() else channels[:, :, :3], hidden if hidden.any() else None


def as_colors(centers: Array, channels: int) -> Array:
    """Rounded to 8 bits, and opaque where alpha was not fitted."""
    colors = np.full((*centers.shape[:-1], channels), 255, np.uint8)
    colors[..., : centers.shape[-1]] = np.clip(np.rint(centers), 0, 255)
    return colors


def require_room(colors: int, reserved: bool) -> None:
    if colors <= reserved:
        raise UsageError("transparent or missing pixels take one color of their own, so at least 2 colors are needed")


def _of_picture(channels: Array, colors: int, dither: bool) -> tuple[Array, Array, int | None]:
    whole = Cube(channels)
    rows, columns = np.divmod(spread_over(whole.width * whole.height, 16 * colors), whole.width)
    if (exact := _few_distinct(whole, channels[rows, columns], colors)) is not None:
        clear = np.flatnonzero(packed(exact) >> 24 == 0)
        return exact, _nearest(whole, exact, 0), int(clear[0]) if len(clear) else None
    visible, hidden = split_alpha(channels)
    require_room(colors, hidden is not None)
    cube = Cube.of(ArraySource(visible, None if hidden is None else hidden[:, :, None]), whole.metadata, "picture")
    if not len(sample := sample_of(cube, SAMPLE_PIXELS)):
        return np.zeros((1, 4), np.uint8), np.zeros(channels.shape[:2], np.uint8), 0
    room = colors - (hidden is not None)
    exact = None if hidden is None else _few_distinct(cube, sample, room)
    palette = _rows_of(as_colors(fit(sample, room) if exact is None else exact, channels.shape[2]))
    fitted, missing = palette[:, : cube.depth], None if hidden is None else len(palette)
    if dither:
        choices = np.broadcast_to(np.int32(0), channels.shape[:2]) if hidden is None else -hidden.astype(np.int32)
        indices = (dithered(visible, fitted[None], choices) % (len(palette) + 1)).astype(
            np.uint8 if colors <= 256 else np.uint16
        )
    else:
        indices = _nearest(cube, fitted, missing or 0)
    return palette if hidden is None else np.pad(palette, ((0, 1), (0, 0))), indices, missing


def _of_cube(cube: Cube, classes: int) -> Quantized:
    good = cube.spectral()
    cube = rereadable(good) if good.source.chunks else good
    can_miss = cube.source.may_have_gaps
    has_gaps = can_miss and any(each_block(cube.source, lambda block, _: bool(block.invalid().all(axis=2).any())))
    require_room(classes, has_gaps)
    sample = sample_of(cube, min(SAMPLE_PIXELS, max(SAMPLE_VALUES // cube.depth, 16 * classes)))
    if not len(sample):
        return Quantized(np.full((1, cube.depth), np.nan, np.float32), np.zeros(cube.shape[:2], np.uint8), 0)
    spectra = _few_distinct(cube, sample, classes - has_gaps)
    spectra = _rows_of(fit(sample, classes - has_gaps)) if spectra is None else spectra
    spectra = spectra[np.argsort(spectra.sum(axis=1, dtype=float), kind="stable")]
    indices = _nearest(cube, spectra, len(spectra) * has_gaps)
    spectra[:, np.isnan(sample).all(axis=0)] = np.nan
    palette = np.pad(spectra, ((0, int(has_gaps)), (0, 0)), constant_values=np.nan)
    return Quantized(palette, indices, len(spectra) if has_gaps else None)


def quantize(image: Any, colors: int = 256, dither: bool = False, threads: int | None = None) -> Quantized:
    """The best N colors for a picture, or N representative spectra for a cube: an unsupervised class map.

    The same input always gives the same result, and one with N colors or fewer comes back unchanged.

    Parameters
    ----------
    image : array, preview, PIL.Image, Cube or path
        8-bit data with 1 or 3 bands, with or without alpha, is a picture. Anything else is a cube.
    colors : int
        At most 4096. Transparent or missing pixels take one of them.
    dither : bool
        Floyd–Steinberg error diffusion, for pictures.
    threads : int, optional

    Returns
    -------
    Quantized
        ``palette[indices]`` is the picture; ``missing`` is the index of missing pixels, or None.
        A cube's palette is float32 (classes, good bands), from dark to bright.

    Examples
    --------
    >>> result = imgkit.quantize(np.array([[0, 2, 200, 202]], np.uint8), colors=2)
    >>> result.palette[result.indices].tolist()
    [[1, 1, 201, 201]]
    """
    (colors,) = whole_numbers("colors", colors, 1)
    if colors > MAX_COLORS:
        raise UsageError(f"a palette holds at most {MAX_COLORS} colors, not {colors}")
    with using_threads(threads):
        channels, cube = picture_or_cube(image)
        flat = isinstance(image, np.ndarray) and image.ndim == 2
        if channels is None:
            if dither:
                raise UsageError(f"{cube.name}: only 8-bit pictures can be dithered; make a preview of it first")
            result = _of_cube(cube, colors)
            return result._replace(palette=result.palette[:, 0]) if flat else result
        table, indices, missing = _of_picture(channels, colors, dither)
    palette = (
        packed(table)
        if is_picture(image)
        else table[:, 0]
        if flat
        else table[:, :1]
        if cube.depth == 1 and missing is None
        else table
    )
    return Quantized(palette, indices, missing, table)

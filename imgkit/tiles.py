"""Reduce a picture to tiles, each of which uses one of a few shared palettes."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from imgkit._engine.block import Array
from imgkit._engine.threads import using_threads
from imgkit._operator import whole_numbers
from imgkit.clustering import Points, fit, spread_over
from imgkit.errors import UsageError
from imgkit.palettes import as_colors, dithered, picture_or_cube, require_room, split_alpha
from imgkit.pictures import channels_of, packed
from imgkit.tile_packing import pack

FLIP_X, FLIP_Y = 1, 2
MAX_TILE = 64
TRAINING_PIXELS = 1 << 18
_BATCH_PIXELS = 1 << 21


class Tiled(NamedTuple):
    """Tile t of ``tilemap`` shows ``palettes[tile_palettes[t]][tiles[t]]``, mirrored as ``flips`` says."""

    palettes: Array  # uint8 (palettes, colors, channels); unused entries repeat a used one
    tiles: Array  # uint8 (tiles, size, size): indices into the tile's palette
    tile_palettes: Array  # (tiles,)
    tilemap: Array  # (rows of tiles, columns of tiles)
    flips: Array  # as tilemap: 1 left-right, 2 up-down, 3 both
    size: tuple[int, int]  # the picture's rows and columns

    def _all_indices(self) -> Array:
        return self.tiles + (self.tile_palettes * self.palettes.shape[1])[:, None, None].astype(np.uint16)

    def indexed(self) -> tuple[Array, Array]:
        """The picture as indices into the colors of all palettes, and those colors."""
        placed = _mirrored(self._all_indices()[self.tilemap.ravel()], self.flips.ravel())
        return _joined(placed, self.tilemap.shape[1])[: self.size[0], : self.size[1]], self.palettes.reshape(
            -1, self.palettes.shape[2]
        )

    def render(self) -> Array:
        """The 8-bit picture, (rows, columns, channels)."""
        indices, colors = self.indexed()
        return colors.take(indices, axis=0)

    def sheet(self, columns: int = 16) -> Tiled:
        """The stored tiles side by side; the last row is filled up with tile 0."""
        columns = min(columns, len(self.tiles))
        order = np.pad(np.arange(len(self.tiles)), (0, -len(self.tiles) % columns)).reshape(-1, columns)
        side = self.tiles.shape[1]
        return self._replace(
            tilemap=order, flips=np.zeros(order.shape, np.uint8), size=(len(order) * side, columns * side)
        )

    def to_dict(self) -> dict[str, Any]:
        arrays = {name: value.tolist() for name, value in self._asdict().items() if name != "size"}
        return {
            "format_version": 1,
            "width": self.size[1],
            "height": self.size[0],
            "tile_size": self.tiles.shape[1],
            **arrays,
        }


def _cut(picture: Array, side: int) -> Array:
    """(tiles, side, side), with the last pixels repeated to fill partial tiles."""
    picture = np.pad(picture, [(0, -size % side) for size in picture.shape], "edge")
    return picture.reshape(-1, side, picture.shape[1] // side, side).swapaxes(1, 2).reshape(-1, side, side)


def _joined(tiles: Array, columns: int) -> Array:
    side = tiles.shape[1]
    return tiles.reshape(-1, columns, side, side).swapaxes(1, 2).reshape(-1, columns * side)


def _mirrored(tiles: Array, flips: Array | int) -> Array:
    tiles, flips = tiles.copy(), np.broadcast_to(flips, len(tiles))
    for bit, axis in ((FLIP_X, 2), (FLIP_Y, 1)):
        tiles[flips & bit > 0] = np.flip(tiles[flips & bit > 0], axis)
    return tiles


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The first of each distinct row, in order of appearance, and which of those each row is."""
    rows = np.ascontiguousarray(rows).reshape(len(rows), -1)
    _, firsts, inverse = np.unique(
        rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0], return_index=True, return_inverse=True
    )
    return np.sort(firsts), np.argsort(np.argsort(firsts))[inverse]


def _lossless(pixels: Array, palettes: int, colors: int) -> tuple[Array, Array] | None:
    """RGBA palettes, and each tile's indices into all of them, if the tiles' own colors can be made to fit."""
    for some in (pixels[spread_over(len(pixels), 64)], pixels):
        ordered = np.sort(some.reshape(len(some), -1))
        if (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1).max() >= colors:
            return None
    firsts, kinds = _distinct(pixels)
    every, ids = np.unique(pixels[firsts], return_inverse=True)
    if len(every) > palettes * colors:
        return None
    ids, sets = ids.reshape(len(firsts), -1), np.zeros((len(firsts), len(every)), bool)
    np.put_along_axis(sets, ids, True, axis=1)
    if (held := pack(sets[_distinct(np.packbits(sets, axis=1))[0]], palettes, colors)) is None:
        return None
    choice = held[:, ids].all(axis=2).argmax(axis=0)
    table = np.array([np.resize(every[palette], colors) for palette in held])
    indices = (np.cumsum(held, axis=1) - 1)[choice[:, None], ids] + choice[:, None] * colors
    return channels_of(table), indices[kinds].reshape(pixels.shape)


def _as_runs(tiles: Array, depth: int) -> Array:
    """float32 (tiles, pixels, depth) of RGBA tiles, with NaN where transparent."""
    channels = channels_of(tiles.reshape(len(tiles), -1))
    runs = channels[:, :, :depth].astype(np.float32)
    runs[channels[:, :, 3] == 0] = np.nan
    return runs


def _fitted_palettes(pixels: Array, depth: int, palettes: int, colors: int) -> Array:
    visible = np.flatnonzero(pixels.max(axis=(1, 2)) >> 24)
    runs = _as_runs(
        pixels[visible[spread_over(len(visible), max(TRAINING_PIXELS // pixels[0].size, 16 * palettes))]], depth
    )
    points = Points(runs)
    few = points.thinned(max(65536, 8 * palettes * points.run))
    # Tiles start in groups of like color and contrast, and change palettes freely as those grow.
    features = np.hstack([np.nanmean(few.runs, axis=1), np.nanstd(few.runs, axis=1)])
    means, spreads = np.hsplit(fit(features, palettes), 2)
    centers = np.stack([means - spreads, means + spreads][:colors], axis=1)
    centers = few.grow(few.refine(centers, 3), colors, steps=3)
    return points.refine(few.refine(centers, 8), 12)


def _indices(pixels: Array, fitted: Array, reserved: bool) -> Array:
    """Each tile's indices into all palettes; if `reserved`, each palette starts with a transparent color."""
    step = max(1, _BATCH_PIXELS // pixels[0].size)
    batches = (Points(_as_runs(pixels[at : at + step], fitted.shape[2])) for at in range(0, len(pixels), step))
    return _with_reserved(
        np.concatenate([batch.assign(fitted)[0] for batch in batches]), fitted.shape[1], reserved
    ).reshape(pixels.shape)


def _with_reserved(indices: Array, colors: int, reserved: bool) -> Array:
    if not reserved:
        return indices
    palette = np.maximum(indices.max(axis=1, keepdims=True), 0) // colors
    return np.where(indices < 0, palette * (colors + 1), indices + palette + 1)


def _merged(pixels: Array, table: Array, budget: int, flips: bool) -> tuple[Array, Array]:
    """Cluster the tiles, draw each cluster's mean with its best palette, and give each tile the nearest of those."""
    side, (palettes, colors, _) = pixels.shape[1], table.shape
    tiles = channels_of(pixels.reshape(len(pixels), -1)).reshape(-1, side, side, 4)
    depth = 3 if tiles[..., 3].min() == 255 else 4
    tiles = tiles[..., :depth]
    sample = tiles[spread_over(len(tiles), max(8192, 4 * budget))].astype(np.float32)
    if flips:  # turn the brighter side of each tile to the left and to the top
        ramp, light = np.arange(side) - (side - 1) / 2, sample.sum(axis=3)
        sample = _mirrored(sample, FLIP_X * (light.sum(axis=1) @ ramp > 0) + FLIP_Y * (light.sum(axis=2) @ ramp > 0))
    means = fit(sample.reshape(len(sample), -1), budget).reshape(budget, -1, depth)
    stored = Points(means).assign(table[:, :, :depth])[0].reshape(budget, side, side)
    stored = np.concatenate([_mirrored(stored, flip) for flip in range(4 if flips else 1)])
    drawn, step = (
        table.reshape(palettes * colors, 4)[stored, :depth].reshape(1, len(stored), -1),
        _BATCH_PIXELS // side**2,
    )
    nearest = [
        Points(part.reshape(len(part), 1, -1)).assign(drawn)[0][:, 0]
        for part in np.split(tiles, range(step, len(tiles), step))
    ]
    return table, stored[np.concatenate(nearest)]


def _stored_once(table: Array, indices: Array, flips: bool) -> tuple[Array, Array, Array]:
    """The tiles to store; and for each tile, which of those it is and how that is mirrored."""
    _, color_ids = np.unique(packed(table).ravel(), return_inverse=True)
    looks = color_ids.astype(np.uint8 if color_ids.max() < 256 else np.uint16)[indices]
    firsts, kinds = _distinct(looks)
    turns = np.zeros(len(firsts), np.uint8)
    if flips:
        ids = _distinct(
            np.stack([_mirrored(looks[firsts], flip) for flip in range(4)], axis=1).reshape(-1, *looks.shape[1:])
        )[1]
        ids = ids.reshape(-1, 4)  # ids go by first appearance, so the least is a stored tile as it stands
        kept, same = _distinct(ids.min(axis=1))
        firsts, kinds, turns = firsts[kept], same[kinds], ids.argmin(axis=1).astype(np.uint8)[kinds]
        return indices[firsts], kinds, turns
    return indices[firsts], kinds, turns[kinds]


def reduce_tiles(
    image: Any,
    tile: int = 8,
    palettes: int = 8,
    colors: int = 16,
    max_tiles: int | None = None,
    flips: bool = False,
    dither: bool = False,
    threads: int | None = None,
) -> Tiled:
    """Cut a picture into tiles that each use one of a few palettes; lossless where their colors can be made to fit.

    Parameters
    ----------
    image : array, preview, PIL.Image, Cube or path
        An 8-bit picture. Any other cube is reduced as `preview` shows it.
    tile : int
        A tile's side, up to 64. The picture's size need not be a multiple of it.
    palettes, colors : int
        Up to 256 palettes of up to 256 colors. Transparency takes one color.
    max_tiles : int, optional
        Merge the most similar tiles until no more are left. Identical tiles are always stored once.
    flips : bool
        Store mirrored tiles once, too.
    dither : bool
    threads : int, optional

    Returns
    -------
    Tiled
        ``palettes``, ``tiles``, ``tile_palettes``, ``tilemap``, ``flips``, ``render()``, ``sheet()``, ``to_dict()``.
    """
    for name, value, most in (("tile", tile, MAX_TILE), ("palettes", palettes, 256), ("colors", colors, 256)):
        if whole_numbers(name, value, 1)[0] > most:
            raise UsageError(f"{name} can be at most {most}, not {value}")
    if max_tiles is not None:
        whole_numbers("max_tiles", max_tiles, 1)
    with using_threads(threads):
        channels, cube = picture_or_cube(image)
        if channels is None:
            from imgkit.previews import preview

            channels = channels_of(preview(cube))
        pixels, columns = _cut(packed(channels), tile), -(-channels.shape[1] // tile)
        found = _lossless(pixels, palettes, colors)
        if found is None and channels.shape[2] == 4:  # what transparent pixels hide need not be kept
            pixels[pixels >> 24 == 0] = 0
            found = _lossless(pixels, palettes, colors)
        if found is None:
            visible, hidden = split_alpha(channels)
            reserved = hidden is not None
            require_room(colors, reserved)
            table = as_colors(_fitted_palettes(pixels, visible.shape[2], palettes, colors - reserved), 4)
            fitted = table[:, :, : visible.shape[2]]
            table, indices = np.pad(table, ((0, 0), (int(reserved), 0), (0, 0))), _indices(pixels, fitted, reserved)
            if dither:
                choices = _joined(np.where(pixels >> 24, indices // colors, -1).astype(np.int32), columns)
                diffused = _cut(
                    dithered(channels_of(_joined(pixels, columns))[:, :, : fitted.shape[2]], fitted, choices), tile
                )
                indices = _with_reserved(diffused.reshape(len(pixels), -1), fitted.shape[1], reserved).reshape(
                    pixels.shape
                )
        else:
            table, indices = found
        stored, tilemap, turns = _stored_once(table, indices, flips)
        if max_tiles is not None and len(stored) > max_tiles:
            stored, tilemap, turns = _stored_once(*_merged(pixels, table, max_tiles, flips), flips)
    # Drop the palettes and colors that no tile needs.
    used, tile_palettes = np.unique(stored[:, 0, 0] // colors, return_inverse=True)
    needed = np.bincount(stored.ravel(), minlength=len(table) * colors).reshape(-1, colors) > 0
    table = np.array(
        [
            table[index][np.pad(np.flatnonzero(needed[index]), (0, colors - needed[index].sum()), "edge")]
            for index in used
        ]
    )
    tiles = (np.cumsum(needed, axis=1) - 1).astype(np.uint8).ravel()[stored]
    size = channels.shape[0], channels.shape[1]
    return Tiled(
        table[:, :, : channels.shape[2]],
        tiles,
        tile_palettes,
        tilemap.reshape(-1, columns),
        turns.reshape(-1, columns),
        size,
    )

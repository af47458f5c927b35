"""The samples of one TIFF page."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from imgkit._engine.block import Array, Block, Window, sentinel, take_bands
from imgkit._engine.raw import File, RawLayout, RawSource
from imgkit._engine.source import Source
from imgkit._engine.sources import native_type
from imgkit._engine.threads import in_parallel
from imgkit.cube import check_samples
from imgkit.errors import ImgkitError, damage_reported

# The most bytes that one stored byte can stand for: none, LZW, deflate (twice) and PackBits.
_MAX_RATIO = {1: 1, 5: 4096, 8: 1100, 32946: 1100, 32773: 128}
_ANY_RATIO, _TRUSTED_BYTES = 40_000, 256 << 20
_TASK_BYTES = 256 << 10


def source_of(file: File, page: Any, nodata: float | None) -> Source:
    """Refuses a page that claims more than its file holds."""
    key = page.keyframe
    if key.dtype is None or key.imagedepth != 1:
        kind = (
            "volumes" if key.imagedepth != 1 else f"{key.bitspersample}-bit samples of format {int(key.sampleformat)}"
        )
        raise ImgkitError(f"{file.name}: TIFF {kind} are not supported; convert the file")
    shape, planar = (key.imagelength, key.imagewidth, key.samplesperpixel), key.planarconfig == 2
    check_samples(file.name, shape, key.dtype)
    chunks = (key.tilelength, key.tilewidth) if key.is_tiled else (min(key.rowsperstrip, shape[0]), shape[1])
    grid = (shape[2] if planar else 1, -(-shape[0] // chunks[0]), -(-shape[1] // chunks[1]))
    offsets, sizes = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    if min(len(offsets), len(sizes)) < math.prod(grid):
        raise ImgkitError(
            f"{file.name}: truncated or damaged: {shape[1]} × {shape[0]} pixels need {math.prod(grid):,} strips or "
            f"tiles, but it lists {min(len(offsets), len(sizes)):,}; copy it again"
        )
    offsets, sizes = (each[: math.prod(grid)].reshape(grid) for each in (offsets, sizes))
    file.require(int((offsets.astype(float) + sizes).max()))
    line = -(-chunks[1] * (1 if planar else shape[2]) * int(np.sum(key.bitspersample)) // 8)
    rows = np.minimum(chunks[0], shape[0] - chunks[0] * np.arange(grid[1]))[:, None]
    if line * chunks[0] > _TRUSTED_BYTES:  # too large to try, even where the codec has no known limit
        too_short = sizes * float(_MAX_RATIO.get(key.compression, _ANY_RATIO)) < chunks[0] * float(line)
    else:
        ratio = _MAX_RATIO.get(key.compression, 0) * (key.photometric != 6)
        too_short = (sizes * float(ratio) < rows * float(line)) & (sizes * ratio > 0)
    if too_short.any():
        raise ImgkitError(
            f"{file.name}: truncated or damaged: its header claims {line * chunks[0] * sizes.size:,} bytes of samples, "
            f"more than the {sizes.sum():,} stored can hold; copy it again"
        )
    plain = key.compression == key.predictor == key.fillorder == 1 and key.bitspersample == 8 * key.dtype.itemsize
    in_order = (np.diff(offsets[:, :, 0]) == line * chunks[0]).all() and sizes.all() and offsets.all()
    if plain and in_order and chunks[1] == shape[1] and not key.is_subsampled:
        dtype = key.dtype.newbyteorder(page.parent.byteorder)
        if planar or shape[2] == 1:
            return RawSource(file, RawLayout(shape, dtype, "bsq", offsets[:, 0, 0].copy()))
        return RawSource(file, RawLayout(shape, dtype, "bip", int(offsets[0, 0, 0])))
    return _Segments(file, page, shape, chunks, offsets, sizes, nodata)


def _decode_jpeg_plane(data: bytes, index: int, jpegtables: bytes | None, jpegheader: bytes | None) -> tuple[Array]:
    """tifffile would ask for the color space of the whole page, though each plane is gray."""
    import imagecodecs

    return (imagecodecs.jpeg_decode(data, tables=jpegtables)[None, :, :, None],)


class _Segments(Source):
    """Strips or tiles that tifffile decodes one by one."""

    def __init__(
        self,
        file: File,
        page: Any,
        shape: tuple[int, int, int],
        chunks: tuple[int, int],
        offsets: Array,
        sizes: Array,
        nodata: float | None,
    ) -> None:
        key = page.keyframe
        self.file, self.files, self.offsets, self.sizes = file, (file.path,), offsets, sizes
        self.shape, self.dtype, self.planar = shape, native_type(key.dtype), len(offsets) == shape[2]
        self.segment, self.chunks = chunks, (min(chunks[0], shape[0]), min(chunks[1], shape[1]))
        self.decode, self.tables = key.decode, {"jpegtables": page.jpegtables, "jpegheader": key.jpegheader}
        if key.compression == 7 and self.planar and shape[2] > 1:
            self.decode = _decode_jpeg_plane
        # As in GDAL, an absent tile holds nodata.
        not_finite = nodata is not None and self.dtype.kind == "f" and not math.isfinite(nodata)
        self.blank = nodata if not_finite else sentinel(nodata, self.dtype) or 0

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        (rows, columns), (_, down, across) = self.segment, self.offsets.shape
        planes = list(enumerate(bands.tolist())) if self.planar else [(0, 0)]
        segments = [
            (slot, plane, row, column)
            for slot, plane in planes
            for row in range(window.top // rows, -(-window.bottom // rows))
            for column in range(window.left // columns, -(-window.right // columns))
        ]
        batch = max(1, _TASK_BYTES // (rows * columns * self.pixel_bytes(1)))

        def decode_batch(first: int) -> None:
            with self.file.descriptor() as descriptor:
                for slot, plane, row, column in segments[first : first + batch]:
                    own = Window(row * rows, (row + 1) * rows, column * columns, (column + 1) * columns)
                    part = Window(
                        max(own[0], window[0]), min(own[1], window[1]), max(own[2], window[2]), min(own[3], window[3])
                    )
                    target = out.values[(*part.inside(window).slices, slice(slot, slot + 1 if self.planar else None))]
                    size, offset = int(self.sizes[plane, row, column]), int(self.offsets[plane, row, column])
                    if not (size and offset):
                        target[...] = self.blank
                        continue
                    if len(data := os.pread(descriptor, size, offset)) < size:
                        raise EOFError
                    with damage_reported(self.file.name):
                        values = self.decode(data, (plane * down + row) * across + column, **self.tables)[0][0]
                        values = values[part.inside(own).slices]
                        if values.shape[:2] != part.shape:
                            raise ValueError("a strip or tile is too short")
                        target[...] = values if self.planar else take_bands(values, bands)

        in_parallel(decode_batch, range(0, len(segments), batch))
        if out.hidden is not None:
            out.hidden[...] = False

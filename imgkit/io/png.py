"""PNG output, compressed strip by strip on all threads."""

from __future__ import annotations

import struct
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from imgkit._core import paint
from imgkit._engine import strips
from imgkit._engine.block import Array, Block, Window
from imgkit._engine.source import Source

_ADLER = 65521


def _chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join(
        [struct.pack(">I", len(data)), kind, data, struct.pack(">I", isal_zlib.crc32(data, isal_zlib.crc32(kind)))]
    )


def _joined_adler(first: int, second: int, second_size: int) -> int:
    low = (first & 0xFFFF) + (second & 0xFFFF) - 1
    high = (first >> 16) + (second >> 16) + second_size * ((first & 0xFFFF) - 1)
    return high % _ADLER << 16 | low % _ADLER


def write(
    file: BinaryIO, pixels: Source, gray: bool = False, opaque: bool = False, palette: Array | None = None
) -> None:
    """Write uint32 RGBA `pixels`, or uint8 indices into a `palette` of RGB or RGBA rows."""
    channels = (1 if gray else 3) + (not opaque)
    color_type = 3 if palette is not None else {1: 0, 2: 4, 3: 2, 4: 6}[channels]

    def compress(block: Block, window: Window) -> tuple[bytes, int, int]:
        values = np.ascontiguousarray(block.array())
        rows = (
            paint.png_rows(values, channels) if palette is None else np.pad(values[:, :, 0], ((0, 0), (1, 0))).ravel()
        )
        # Flushed raw streams join into one valid stream.
        packer = isal_zlib.compressobj(1, wbits=-15)
        data = packer.compress(rows.data) + packer.flush(isal_zlib.Z_SYNC_FLUSH)
        return _chunk(b"IDAT", data), isal_zlib.adler32(rows.data), rows.size

    height, width, _ = pixels.shape
    file.write(b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, color_type, 0, 0, 0)))
    if palette is not None:
        file.write(_chunk(b"PLTE", palette[:, :3].tobytes()))
        if palette.shape[1] == 4 and palette[:, 3].min() < 255:
            file.write(_chunk(b"tRNS", palette[:, 3].tobytes()))
    file.write(_chunk(b"IDAT", b"\x78\x01"))
    checksum = 1
    # Short strips, since a whole wave of them waits in memory for its turn.
    for chunk, adler, size in strips.each_block(pixels, compress, by_rows=True, strip_bytes=strips.STRIP_BYTES):
        file.write(chunk)
        checksum = _joined_adler(checksum, adler, size)
    file.write(_chunk(b"IDAT", b"\x03\x00" + struct.pack(">I", checksum)) + _chunk(b"IEND", b""))

"""PNG and JPEG input, and JPEG output. These formats are decoded and encoded whole."""

from __future__ import annotations

import io
import logging
import struct

import numpy as np

from imgkit._engine.block import Array
from imgkit._engine.raw import File
from imgkit._engine.sources import ArraySource
from imgkit.cube import Cube, check_samples
from imgkit.errors import ImgkitError
from imgkit.metadata import Metadata

JPEG_MAX_SIDE = 65500
_SILENCE = logging.NullHandler()


def read(file: File, kind: str) -> tuple[Cube, int | None]:
    """The cube, and which band is alpha."""
    pixels = np.atleast_3d(_decode_png(file) if kind == "PNG" else _decode_jpeg(file))
    source, depth = ArraySource(pixels), pixels.shape[2]
    source.files = (file.path,)
    return Cube.of(source, Metadata(rgb=depth >= 3), file.name), None if depth % 2 else depth - 1


def _decode_png(file: File) -> Array:
    import imagecodecs

    with open(file.path, "rb") as handle:
        data = handle.read()
    if b"IEND" not in data[-4096:]:
        raise ImgkitError(
            f"{file.name}: truncated: the PNG stops after {file.size:,} bytes, before its end; copy it again"
        )
    width, height, bits, color = struct.unpack_from(">IIBB", data, 16)
    check_samples(file.name, (height, width, 1), np.dtype(np.uint8))
    # Deflate packs at most 1032 bytes into one.
    file.require(
        width * height * bits * {2: 3, 4: 2, 6: 4}.get(color, 1) // 8 // 1032, f"{width} × {height} pixels need over"
    )
    # libpng's remarks are logged, and concern nothing that a user could act on.
    logging.getLogger("imagecodecs").addHandler(_SILENCE)
    return imagecodecs.png_decode(data)


def _decode_jpeg(file: File) -> Array:
    # The plugin itself, because Image.open refuses honest pictures of over 179 megapixels.
    from PIL.JpegImagePlugin import JpegImageFile

    with JpegImageFile(file.path) as image:
        # Each 8 × 8 block takes at least one bit.
        file.require(image.width * image.height // 512, f"{image.width} × {image.height} pixels need over")
        return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def write_jpeg(path: str, pixels: Array, gray: bool) -> None:
    """JPEG has no alpha: missing data comes out black."""
    from PIL import Image

    image = Image.frombuffer("RGBX", pixels.shape[1::-1], np.ascontiguousarray(pixels), "raw", "RGBX", 0, 1)
    encoded = io.BytesIO()  # writing to a file itself, Pillow misses a full disk
    (image.getchannel("R") if gray else image).save(encoded, "JPEG", quality=92, subsampling=0)
    with open(path, "wb") as file:
        file.write(encoded.getbuffer())

"""NumPy's .npy files, as (rows, columns[, bands])."""

from __future__ import annotations

import numpy as np
from numpy.lib import format as npy_format

from imgkit._engine.block import Array, Block, Window
from imgkit._engine.raw import File, RawLayout, RawSource
from imgkit._engine.source import Source
from imgkit.cube import Cube, check_samples
from imgkit.errors import ImgkitError
from imgkit.metadata import Metadata


class _Transposed(Source):
    def __init__(self, parent: Source) -> None:
        self.inherit(parent)
        self.parent, self.shape, self.column_major = parent, (parent.shape[1], parent.shape[0], parent.shape[2]), True

    def read(self, window: Window, bands: Array) -> Block:
        return self.parent.read(Window(*window[2:], *window[:2]), bands).transposed()


def read(file: File) -> Cube:
    with open(file.path, "rb") as handle:
        first_version = npy_format.read_magic(handle) == (1, 0)
        shape, fortran, dtype = (
            npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
        )(handle)
        start = handle.tell()
    if len(shape) not in (2, 3):
        raise ImgkitError(f"{file.name}: holds an array of shape {shape}; save it as (rows, columns, bands)")
    height, width, depth = (*shape, 1)[:3]
    check_samples(file.name, (height, width, depth), dtype)
    layout = RawLayout(
        (width, height, depth) if fortran else (height, width, depth), dtype, "bsq" if fortran else "bip", start
    )
    file.require(start + layout.size)
    source = RawSource(file, layout)
    return Cube.of(_Transposed(source) if fortran else source, Metadata(), file.name)


def write(path: str, cube: Cube, dtype: np.dtype, flat: bool) -> None:
    header = {
        "descr": npy_format.dtype_to_descr(dtype),
        "fortran_order": False,
        "shape": cube.shape[: 2 if flat else 3],
    }
    with open(path, "wb") as handle:
        npy_format.write_array_header_1_0(handle, header)
        handle.flush()
        RawLayout(cube.shape, cube.dtype, "bip", handle.tell()).write(handle.fileno(), cube.source)

"""Uncompressed samples in a file, read and written in place with positional I/O."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from imgkit._core import rawio
from imgkit._engine.block import Array, Block, Window, allocate
from imgkit._engine.source import Source
from imgkit._engine.sources import native_type
from imgkit._engine.strips import each_block, in_place_bytes
from imgkit.errors import ImgkitError

WHOLE_BAND_BYTES = 128 << 20  # a band may have to be copied before it is written


class File:
    """An input file. It is opened for each read, so a cube holds no descriptor, however many files it stacks."""

    def __init__(self, name: str) -> None:
        self.name, self.path = name, os.path.abspath(name)
        status = os.stat(name)
        self.size, self.identity = status.st_size, (status.st_ino, status.st_size, status.st_mtime_ns)

    def require(self, size: int, what: str = "its header describes") -> None:
        if size > self.size:
            raise ImgkitError(
                f"{self.name}: truncated: {what} {size:,} bytes, but the file has {self.size:,}; copy it again"
            )

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        try:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                yield descriptor
                status = os.fstat(descriptor)
                if (status.st_ino, status.st_size, status.st_mtime_ns) != self.identity:
                    raise EOFError
            finally:
                os.close(descriptor)
        except EOFError:
            raise ImgkitError(f"{self.name}: the file shrank or changed while it was read; try again") from None
        except OSError as error:
            raise ImgkitError(f"{self.name}: cannot read: {error.strerror}") from error


class Scratch(File):
    """A temporary file with no name, which goes with its last reference or with the process."""

    def __init__(self) -> None:
        import tempfile

        self.name, self.path = tempfile.gettempdir(), ""
        self.handle = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.handle.close)

    @contextmanager
    def descriptor(self) -> Iterator[int]:
        try:
            yield self.handle.fileno()
        except OSError as error:
            raise ImgkitError(f"{self.name}: {error.strerror}; set TMPDIR to a folder with more room") from error


class RawLayout:
    """Where each sample lies in a file. `start` is one offset, or for "bsq" one offset a band."""

    def __init__(self, shape: tuple[int, int, int], dtype: Any, interleave: str, start: int | Array = 0) -> None:
        self.shape, self.dtype, self.interleave = shape, np.dtype(dtype), interleave
        height, width, depth = shape
        line = width * self.dtype.itemsize
        self.size = height * line * depth
        self.row_step = line if interleave == "bsq" else line * depth
        band_step = {"bsq": height * line, "bil": line, "bip": self.dtype.itemsize}[interleave]
        self.offsets = start if isinstance(start, np.ndarray) else start + band_step * np.arange(depth, dtype=np.int64)

    def move_planes(self, descriptor: int, window: Window, bands: Array, planes: Array, write: bool) -> None:
        offsets = self.offsets[bands] + (window.top * self.row_step + window.left * self.dtype.itemsize)
        rawio.transfer(descriptor, planes, offsets, self.row_step, write)

    def move_rows(self, descriptor: int, window: Window, rows: Array, write: bool) -> None:
        """Move all bands at once; `rows` is C-contiguous in the file's own order."""
        offset = self.offsets[:1] + (window.top * self.row_step + window.left * self.shape[2] * self.dtype.itemsize)
        rawio.transfer(descriptor, rows.reshape(len(rows), -1, 1), offset, self.row_step, write)

    def write(self, descriptor: int, source: Source) -> None:
        def write_block(block: Block, window: Window, first: int = 0) -> None:
            values = block.array()
            if self.interleave == "bip":
                self.move_rows(descriptor, window, np.ascontiguousarray(values, self.dtype), True)
                return
            if values.dtype != self.dtype or not values[:, :, 0].flags.c_contiguous:
                values = np.ascontiguousarray(values.transpose(2, 0, 1), self.dtype).transpose(1, 2, 0)
            self.move_planes(descriptor, window, first + np.arange(values.shape[2]), values, True)

        rawio.reserve(descriptor, int(self.offsets[0]), self.size)
        in_order = source.in_memory and source.planar and not source.column_major and self.interleave == "bsq"
        if in_order and self.size // self.shape[2] <= WHOLE_BAND_BYTES:  # a file takes long writes best
            for band in range(self.shape[2]):
                write_block(source.read(source.window, np.array([band])), source.window, band)
        else:
            list(each_block(source, write_block, by_rows=True, strip_bytes=in_place_bytes(source)))


class RawSource(Source):
    def __init__(self, file: File, layout: RawLayout) -> None:
        self.file, self.layout, self.files = file, layout, (file.path,) if file.path else ()
        self.shape, self.dtype = layout.shape, native_type(layout.dtype)
        self.planar = layout.interleave != "bip" or self.shape[2] == 1

    def _native(self, values: Array) -> Array:
        return values.view(self.dtype) if self.layout.dtype.isnative else values.astype(self.dtype)

    def read(self, window: Window, bands: Array) -> Block:
        layout, (rows, columns), (_, width, depth) = self.layout, window.shape, self.shape
        with self.file.descriptor() as descriptor:
            if not self.planar:
                values = np.empty((rows, columns, depth), layout.dtype)
                layout.move_rows(descriptor, window, values, False)
            elif layout.interleave == "bil" and columns == width and 4 * len(bands) > depth:
                values = np.empty((rows, depth, columns), layout.dtype)
                layout.move_rows(descriptor, window, values, False)
                values = values.swapaxes(1, 2)
            else:
                values = allocate((rows, columns, len(bands)), layout.dtype)
                layout.move_planes(descriptor, window, bands, values, False)
                bands = np.arange(len(bands))
        return Block(self._native(values), bands)

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        values = out.values
        direct = values.dtype == self.layout.dtype and values.strides[1] == values.itemsize and out.hidden is None
        if direct and self.layout.interleave == "bsq":
            with self.file.descriptor() as descriptor:
                self.layout.move_planes(descriptor, window, bands, values, False)
        else:
            super().fill(window, bands, out)

"""Sources that are computed on demand, each strip from the parent's samples around it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from imgkit._engine.block import Array, Block, Window
from imgkit._engine.source import Source


class Reach(NamedTuple):
    """Along one axis, output i reads `size` inputs from i * stride − before on."""

    size: int = 1
    before: int = 0
    stride: int = 1

    @classmethod
    def halo(cls, radius: int) -> Reach:
        return cls(2 * radius + 1, radius)

    def inputs(self, start: int, stop: int, limit: int) -> tuple[int, int]:
        """The inputs that exist under these outputs; the nearest one if none does."""
        first = min(max(start * self.stride - self.before, 0), limit - 1)
        return first, max(min((stop - 1) * self.stride - self.before + self.size, limit), first + 1)

    def outputs_ready(self, inputs: int) -> int:
        return max((inputs + self.before - self.size) // self.stride + 1, 0)


class Patch(NamedTuple):
    """A kernel's task. Only the image's border cuts `block` short, so clamping to it repeats the nearest pixel."""

    block: Block
    top: int  # the first row of `block` that the first output reads; negative beyond the border
    left: int
    out: Array
    transposed: bool  # rows and columns of all the above are swapped
    window: Window  # where `out` lies in the result


Kernel = Callable[[Patch], object]


class Derived(Source):
    """`kernel` applied to all bands of `parent`.

    A `transposable` kernel gets column-major data with its axes swapped, which makes its rows contiguous.
    """

    def __init__(
        self,
        parent: Source,
        kernel: Kernel,
        depth: int = 1,
        dtype: Any = np.float32,
        reach: tuple[Reach, Reach] = (Reach(), Reach()),
        size: tuple[int, int] | None = None,
        transposable: bool = False,
        planar: bool = True,
    ) -> None:
        self.parent, self.kernel, self.reach, self.planar = parent, kernel, reach, planar
        self.shape, self.dtype = (*(size or parent.shape[:2]), depth), np.dtype(dtype)
        self.column_major = transposable and parent.column_major
        self.files, self.chunks, self.inputs = parent.files, parent.chunks, np.arange(parent.shape[2])
        self.uses_blas = parent.uses_blas
        rows = reach[self.column_major]
        self.overlap = -(-(parent.overlap + max(rows.size - rows.stride, 0)) // rows.stride)

    def pixel_bytes(self, depth: int) -> int:
        area = self.reach[0].stride * self.reach[1].stride
        # An array is read in place, so its strips need not fit in the cache.
        read = self.parent.pixel_bytes(self.parent.shape[2]) * area // (16 if self.parent.in_memory else 1)
        return max(read, self.shape[2] * self.dtype.itemsize)

    def _inputs_under(self, window: Window) -> Window:
        (rows, columns), (height, width, _) = self.reach, self.parent.shape
        return Window(*rows.inputs(*window[:2], height), *columns.inputs(*window[2:], width))

    def _compute(self, window: Window, out: Array) -> None:
        (rows, columns), needed = self.reach, self._inputs_under(window)
        block = self.parent.read(needed, self.inputs)
        top = window.top * rows.stride - rows.before - needed.top
        left = window.left * columns.stride - columns.before - needed.left
        if self.column_major:
            self.kernel(Patch(block.transposed(), left, top, out.swapaxes(0, 1), True, window))
        else:
            self.kernel(Patch(block, top, left, out, False, window))

    def read(self, window: Window, bands: Array) -> Block:
        block = self.empty(window.shape, self.shape[2])
        self._compute(window, block.values)
        return block._replace(picks=bands)

    def fill(self, window: Window, bands: Array, out: Block) -> None:
        fastest = 2 if not self.planar else 0 if self.column_major else 1
        fits = out.values.dtype == self.dtype and out.values.strides[fastest] == self.dtype.itemsize
        if fits and out.hidden is None and len(bands) == self.shape[2] and (bands[1:] > bands[:-1]).all():
            self._compute(window, out.values)
        else:
            super().fill(window, bands, out)

    def panels(self, region: Window, bands: Array, overlap: int) -> Iterator[tuple[Window, Source]]:
        needed = self._inputs_under(region)
        behind = max(overlap * reach.stride + reach.size - (not overlap) for reach in self.reach)
        for held, panel in self.parent.panels(needed, self.inputs, behind):
            # A panel yields the outputs whose last input it holds.
            ends = []
            for index, end in enumerate(held):
                first, last = index // 2 * 2, index // 2 * 2 + 1
                ready = min(max(self.reach[index // 2].outputs_ready(end), region[first]), region[last])
                ends.append(region[first] if end == needed[first] else region[last] if end == needed[last] else ready)
            if min(Window(*ends).shape) > 0:
                over_panel = copy.copy(self)
                over_panel.parent = panel
                yield Window(*ends), over_panel

"""Run work over a source in cache-sized strips, on all threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial

import numpy as np

from imgkit._engine.block import Block, Window
from imgkit._engine.source import Source
from imgkit._engine.threads import Result, in_parallel, serial_blas, thread_count

STRIP_BYTES = 2 << 20
FILE_STRIP_BYTES = 8 << 20  # each strip costs a system call a band
SMALLEST_STRIP_BYTES = 256 << 10
LARGEST_STRIP_BYTES = 16 << 20
IN_PLACE_STRIP_BYTES = 32 << 20  # each strip costs a little a band
WAVE = 32  # strips a thread between two reports of progress

# Once glibc has freed a block this large, it reuses smaller ones instead of mapping fresh pages for every strip.
np.empty(24 << 20, np.uint8)

# Called with the share of the current pass that is done.
progress: ContextVar[Callable[[float], None] | None] = ContextVar("progress", default=None)


def usual_bytes(source: Source) -> int:
    return FILE_STRIP_BYTES if source.files and not source.chunks else STRIP_BYTES


def in_place_bytes(source: Source) -> int:
    """Strips for work that holds no copy of its own: large where the source holds none either."""
    return IN_PLACE_STRIP_BYTES if source.in_memory else usual_bytes(source)


def _strips(source: Source, window: Window, by_columns: bool, strip_bytes: int) -> list[Window]:
    """The cut never depends on the number of threads, so neither does any result."""
    start, stop = window[2:] if by_columns else window[:2]
    line_bytes = window.shape[not by_columns] * source.pixel_bytes(source.shape[2])
    shared = max((stop - start) // 32, SMALLEST_STRIP_BYTES // line_bytes)
    amortized = min(16 * source.overlap, max(LARGEST_STRIP_BYTES // line_bytes, 2 * source.overlap))
    step = max(min(strip_bytes // line_bytes, shared), amortized, 1)
    cuts = [(first, min(first + step, stop)) for first in range(start, stop, step)]
    return [Window(*window[:2], *cut) if by_columns else Window(*cut, *window[2:]) for cut in cuts]


def each_strip(
    source: Source, task: Callable[[Source, Window], Result], by_rows: bool = False, strip_bytes: int | None = None
) -> Iterator[Result]:
    """Yield task(a source that is cheap to read there, window) for windows that cover `source`, in order."""
    report, done = progress.get(), 0
    strip_bytes = strip_bytes or usual_bytes(source)
    for region, panel in source.panels(source.window, np.arange(source.shape[2]), 0):
        strips = _strips(source, region, source.column_major and not by_rows, strip_bytes)
        wave = WAVE * thread_count()
        for first in range(0, len(strips), wave):
            with serial_blas(source.uses_blas):
                results = in_parallel(partial(task, panel), strips[first : first + wave])
            yield from results
            if report:
                done += sum(strip.shape[0] * strip.shape[1] for strip in strips[first : first + wave])
                report(done / (source.shape[0] * source.shape[1]))


def each_block(
    source: Source, task: Callable[[Block, Window], Result], by_rows: bool = False, strip_bytes: int | None = None
) -> Iterator[Result]:
    bands = np.arange(source.shape[2])
    return each_strip(source, lambda panel, window: task(panel.read(window, bands), window), by_rows, strip_bytes)


def collect(source: Source) -> Block:
    """All of `source`, in new memory."""
    whole = source.empty(source.shape[:2], source.shape[2])

    def fill(panel: Source, window: Window) -> None:
        panel.fill(window, whole.picks, whole.part(*window.slices))

    list(each_strip(source, fill, strip_bytes=in_place_bytes(source)))
    return whole

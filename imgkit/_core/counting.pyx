"""Histogram kernels. They add to tables that the caller keeps for each thread."""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int16_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from imgkit._core.lines cimport MAX_GROUP, TILE, Lines, Request, Survey, advance, is_empty
from imgkit._core.view cimport View, address, aligned, data_of, fetch_ahead, planes_of, real, round_up

ctypedef fused whole:
    uint8_t
    int16_t
    uint16_t

cdef enum:
    PIECE = 1024
    BANDS_AT_ONCE = 8  # of interleaved data; their tables share the second-level cache
    PAD = 16 * 17  # keeps equal values of different bands out of one cache set

cpdef enum:
    COPIES = 4  # neighboring bytes are often equal, and would each wait for the same counter

cdef struct Tally:
    int least, most, blank


def table_size(dtype):
    """The counters a band needs; value v has counter v − the type's minimum. Bytes have COPIES tables in a row."""
    return (1 << 16 if dtype.itemsize == 2 else 256 * COPIES) + PAD


cdef inline Py_ssize_t pitch_of(const whole* kind) noexcept nogil:
    return (256 * COPIES if whole is uint8_t else 1 << 16) + PAD


cdef inline Py_ssize_t copy_for(const whole* kind, Py_ssize_t pixel) noexcept nogil:
    return 256 * (pixel & (COPIES - 1)) if whole is uint8_t else 0


cdef inline Tally survey(const whole* run, Py_ssize_t length, Tally* tally) noexcept nogil:
    """The range of `run` with nodata; `tally` widens to its range without."""
    cdef Py_ssize_t i
    cdef whole low = run[0], high = run[0]
    cdef uint16_t above = 65535, below = 65535, blank = <uint16_t>tally.blank
    for i in range(length):
        low, high = min(low, run[i]), max(high, run[i])
    cdef Tally own = Tally(low, high, 0)
    cdef int least = low, most = high
    if low != high and (low == tally.blank or high == tally.blank):
        for i in range(length):  # the distances from nodata, less one, which puts nodata itself last
            above, below = min(above, <uint16_t>(run[i] - blank - 1)), min(below, <uint16_t>(blank - run[i] - 1))
        least += 1 + above if low == tally.blank else 0
        most -= 1 + below if high == tally.blank else 0
    if least != tally.blank:
        tally.least, tally.most = min(tally.least, least), max(tally.most, most)
    return own


cdef inline void count_run(const whole* run, Py_ssize_t length, uint32_t* table) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(length >> 4):
        fetch_ahead(<const char*>(run + 16 * i + 2 * PIECE), 1, True)
        for k in range(16):
            table[copy_for(run, k) + run[16 * i + k]] += 1
    for i in range(length & ~15, length):
        table[run[i]] += 1


cdef void count_plane(const whole* run, Py_ssize_t length, uint32_t* table, Tally* tally) noexcept nogil:
    """Equal values in a row would each wait for the same counter, so they are counted in bulk."""
    cdef Py_ssize_t i, k, size
    cdef Tally own
    cdef whole differs
    while length > 0:
        size = min(length, PIECE)
        own = survey(run, size, tally)
        if own.least == own.most:
            table[own.least] += size
            fetch_ahead(<const char*>(run + 2 * PIECE), size * sizeof(whole), True)
        elif own.least <= tally.blank <= own.most:
            for i in range(size >> 5):
                differs = run[32 * i] ^ run[32 * i + 31]
                if not differs:
                    for k in range(32):
                        differs |= run[32 * i + k] ^ run[32 * i]
                if differs:
                    count_run(run + 32 * i, 32, table)
                else:
                    table[run[32 * i]] += 32
            count_run(run + (size & ~31), size & 31, table)
        else:
            count_run(run, size, table)
        run, length = run + size, length - size


cdef inline void count_pixels(
    const whole* run, Py_ssize_t pixels, Py_ssize_t depth, Py_ssize_t bands, uint32_t* tables
) noexcept nogil:
    cdef Py_ssize_t i, band, pitch = pitch_of(run)
    for i in range(pixels):
        if bands >= BANDS_AT_ONCE:
            fetch_ahead(<const char*>(run + (i + 16) * depth), 64, True)
        for band in range(bands):
            tables[copy_for(run, i if bands <= BANDS_AT_ONCE else 0) + band * pitch + run[i * depth + band]] += 1


cdef void count_runs(
    const whole* kind, const View* view, const Py_ssize_t* picks, Py_ssize_t planes, Py_ssize_t depth,
    uint32_t* tables, Tally* tally,
) noexcept nogil:
    cdef Py_ssize_t plane, y, x, size, bands, first = 0, pitch = pitch_of(kind)
    cdef const whole* run
    if whole is int16_t:
        tables += 32768
    if depth == 1:
        for plane in range(planes):
            for y in range(view.rows):
                run = <whole*>address(view, y, 0, picks[plane])
                if whole is uint8_t:
                    count_run(run, view.columns, tables + plane * pitch)
                else:
                    count_plane(run, view.columns, tables + plane * pitch, tally + plane)
        return
    while first < depth:
        bands = BANDS_AT_ONCE if depth - first >= BANDS_AT_ONCE else min(depth - first, 4)
        if whole is uint8_t and depth - first >= 2 * BANDS_AT_ONCE:  # their tables are small
            bands = 2 * BANDS_AT_ONCE
        for y in range(view.rows):
            x = 0
            while x < view.columns:
                run, size = <whole*>address(view, y, x, 0), min(view.columns - x, 128 * depth)
                if first == 0 and whole is not uint8_t:
                    survey(run, size, tally)
                if whole is uint8_t and bands > BANDS_AT_ONCE:
                    count_pixels(run + first, size // depth, depth, 2 * BANDS_AT_ONCE, tables + first * pitch)
                elif bands == BANDS_AT_ONCE:
                    count_pixels(run + first, size // depth, depth, BANDS_AT_ONCE, tables + first * pitch)
                elif depth == 3:
                    count_pixels(run, size // 3, 3, 3, tables)
                else:
                    count_pixels(run + first, size // depth, depth, min(bands, 4), tables + first * pitch)
                x += size
        first += bands


def count_values(runs, picks, Py_ssize_t depth, nodata, tables, spans):
    """Count every value, nodata too. Arguments are as for the moments.

    Each plane's row of `spans` (least, most, and a spare) widens to the range of its other 16-bit values.
    """
    cdef View view = planes_of(runs, runs.itemsize)
    cdef Py_ssize_t planes = len(picks)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(picks, np.intp, 1)
    cdef uint32_t* out = <uint32_t*>data_of(tables, np.uint32, planes * depth * table_size(runs.dtype))
    cdef Tally* tally = <Tally*>data_of(spans, np.intc, 3 * planes)
    spans[:, 2] = 1 << 20 if nodata is None else nodata
    cdef int kind = "BhH".index(runs.dtype.char)
    with nogil:
        if kind == 0:
            count_runs(<uint8_t*>NULL, &view, chosen, planes, depth, out, tally)
        elif kind == 1:
            count_runs(<int16_t*>NULL, &view, chosen, planes, depth, out, tally)
        else:
            count_runs(<uint16_t*>NULL, &view, chosen, planes, depth, out, tally)


cdef void count_line(
    const real* line, Py_ssize_t length, double low, double high, int bins, int64_t* counts
) noexcept nogil:
    """Invalid samples, and those out of range, go to one more counter."""
    cdef int found[TILE]
    cdef Py_ssize_t i, k
    cdef double value, step = (high - low) / bins, scale = 1 / step
    cdef int nearest, inside
    for i in range(round_up(length, 16)):
        value = line[i]
        inside = (value >= low) & (value <= high)
        nearest = min(<int>((value - low) * scale + 0.5 if inside else 0), bins - 1)
        # The edge itself decides. `fabs` keeps its product and sum apart, so that it rounds as in numpy.linspace.
        found[i] = ((nearest - (value < fabs(nearest * step) + low) - bins) & -inside) + bins
    for i in range(length >> 3):
        for k in range(8):
            counts[found[8 * i + k]] += 1
    for i in range(length & ~7, length):
        counts[found[i]] += 1


def count_bins(Lines source not None, double low, double high, tables):
    """Count into evenly spaced bins, as numpy.histogram does. `tables` is (bands, bins + 1)."""
    cdef Py_ssize_t i, bins = tables.shape[1] - 1
    if not (0 < bins < 2**31 - 1 and low < high and np.isfinite(high - low)):
        raise ValueError("expected bins over a finite range")
    cdef int64_t* out = <int64_t*>data_of(tables, np.int64, source.depth * (bins + 1))
    cdef int64_t* counts
    memory = bytearray(MAX_GROUP * TILE * 8 + 64)
    cdef void* lines = aligned(memory)
    cdef Survey found[MAX_GROUP]
    cdef Request request
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            source.load(&request, lines, found)
            for i in range(request.count):
                counts = out + (request.band + i) * (bins + 1)
                if not is_empty(found + i) and source.wide:
                    count_line(<double*>lines + i * TILE, request.length, low, high, bins, counts)
                elif not is_empty(found + i):
                    count_line(<float*>lines + i * TILE, request.length, low, high, bins, counts)

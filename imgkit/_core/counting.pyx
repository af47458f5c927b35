"""Histogram kernels. They add to tables that the caller keeps for each thread."""

import numpy as np

from libc.stdint cimport int16_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from imgkit._core.lines cimport MAX_GROUP, TILE, Lines, Request, Survey, advance, is_empty
from imgkit._core.view cimport View, address, aligned, data_of, fetch_ahead, planes_of, real

ctypedef fused whole:
    uint8_t
    int16_t
    uint16_t

cdef enum:
    PIECE = 1024
    BANDS_AT_ONCE = 32  # of interleaved data; their tables share the second-level cache
    PAD = 16 * 17  # keeps equal values of different bands out of one cache set

cdef struct Tally:
    int least, most, blank


def table_size(dtype):
    """The counters a band needs; value v has counter v − the type's minimum."""
    return (1 << 8 * dtype.itemsize) + PAD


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
            table[run[16 * i + k]] += 1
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
    cdef Py_ssize_t i, band, pitch = (1 << 8 * sizeof(whole)) + PAD
    for i in range(pixels):
        if bands == BANDS_AT_ONCE:
            fetch_ahead(<const char*>(run + (i + 16) * depth), 128, True)
        for band in range(bands):
            tables[band * pitch + run[i * depth + band]] += 1


cdef void count_runs(
    const whole* kind, const View* view, const Py_ssize_t* picks, Py_ssize_t planes, Py_ssize_t depth,
    uint32_t* tables, Tally* tally,
) noexcept nogil:
    cdef Py_ssize_t plane, y, x, size, bands, first = 0, pitch = (1 << 8 * sizeof(whole)) + PAD
    cdef const whole* run
    if whole is int16_t:
        tables += 32768
    if depth == 1:
        for plane in range(planes):
            for y in range(view.rows):
                count_plane(<whole*>address(view, y, 0, picks[plane]), view.columns, tables + plane * pitch, tally)
        return
    while first < depth:
        bands = BANDS_AT_ONCE if depth - first >= BANDS_AT_ONCE else 8 if depth - first >= 8 else min(depth - first, 4)
        for y in range(view.rows):
            x = 0
            while x < view.columns:
                run, size = <whole*>address(view, y, x, 0), min(view.columns - x, 128 * depth)
                if first == 0:
                    survey(run, size, tally)
                if bands == BANDS_AT_ONCE:
                    count_pixels(run + first, size // depth, depth, BANDS_AT_ONCE, tables + first * pitch)
                elif bands == 8:
                    count_pixels(run + first, size // depth, depth, 8, tables + first * pitch)
                else:
                    count_pixels(run + first, size // depth, depth, min(bands, 4), tables + first * pitch)
                x += size
        first += bands


def count_values(runs, picks, Py_ssize_t depth, nodata, tables):
    """Count every value, nodata too, and return the range of the others. Arguments are as for the moments."""
    cdef View view = planes_of(runs, runs.itemsize)
    cdef Py_ssize_t planes = len(picks)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(picks, np.intp, 1)
    cdef uint32_t* out = <uint32_t*>data_of(tables, np.uint32, planes * depth * table_size(runs.dtype))
    cdef Tally tally = Tally(1 << 20, -(1 << 20), 1 << 20 if nodata is None else nodata)
    cdef int kind = "BhH".index(runs.dtype.char)
    with nogil:
        if kind == 0:
            count_runs(<uint8_t*>NULL, &view, chosen, planes, depth, out, &tally)
        elif kind == 1:
            count_runs(<int16_t*>NULL, &view, chosen, planes, depth, out, &tally)
        else:
            count_runs(<uint16_t*>NULL, &view, chosen, planes, depth, out, &tally)
    return tally.least, tally.most


cdef void count_line(
    const real* line, Py_ssize_t length, const double* edges, Py_ssize_t bins, int64_t* counts
) noexcept nogil:
    cdef int found[TILE]
    cdef Py_ssize_t i, index
    cdef double place, low = edges[0], high = edges[bins], scale = bins / (high - low)
    cdef double doubt = min(1e-15 * scale * max(-low, high) + 1e-9, 1)
    cdef int lower, upper
    for i in range(length):
        place = (line[i] - low) * scale
        place = place if (line[i] >= low) & (line[i] <= high) else -2
        lower, upper = <int>(place + 2 - doubt), <int>(place + 2 + doubt)
        found[i] = -1 if place < 0 else lower - 2 if lower == upper else -2
    for i in range(length):
        index = found[i]
        if index == -2:  # so close to an edge that the edge itself has to decide
            index = min(<Py_ssize_t>((line[i] - low) * scale), bins - 1)
            while line[i] < edges[index]:
                index -= 1
            while index < bins - 1 and line[i] >= edges[index + 1]:
                index += 1
        if index >= 0:
            counts[index] += 1


def count_bins(Lines source not None, edges, tables):
    """Count into evenly spaced bins, as numpy.histogram does."""
    cdef Py_ssize_t i, bins = len(edges) - 1
    cdef const double* limits = <double*>data_of(edges, np.float64, 2)
    if not (np.isfinite(limits[bins] - limits[0]) and (np.diff(edges) > 0).all()):
        raise ValueError("edges must rise over a finite range")
    cdef int64_t* out = <int64_t*>data_of(tables, np.int64, source.depth * bins)
    memory = bytearray(MAX_GROUP * TILE * 8 + 64)
    cdef void* lines = aligned(memory)
    cdef Survey states[MAX_GROUP]
    cdef Request request
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            source.load(&request, lines, states)
            for i in range(request.count):
                if not is_empty(states + i) and source.wide:
                    count_line(<double*>lines + i * TILE, request.length, limits, bins, out + (request.band + i) * bins)
                elif not is_empty(states + i):
                    count_line(<float*>lines + i * TILE, request.length, limits, bins, out + (request.band + i) * bins)

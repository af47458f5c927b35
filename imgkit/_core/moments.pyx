"""Per-band count, minimum, maximum, and the sum and sum of squares of (sample − pivot), in one pass.

Sums run in many lanes side by side, which vectorizes without reordering any addition.
"""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memset

from imgkit._core.lines cimport MAX_GROUP, TILE, Lines, Request, Survey, advance, is_empty
from imgkit._core.view cimport View, address, aligned, data_of, fetch_ahead, planes_of, real, round_up

ctypedef fused whole:
    uint8_t
    int16_t
    uint16_t

cdef enum:
    LANES = 1024
    PLANAR_LANES = 128
    UNROLL = 4
    ROUNDS = 32768  # additions that a 32-bit lane holds
    FLOAT_LANES = TILE // 8

cdef struct Moments:
    double count, least, most, pivot, total, squares

cdef struct Lanes:
    int32_t total[LANES]
    uint32_t wrapped[LANES]  # Σ x² modulo 2³²
    uint32_t upper[LANES]  # Σ (x² >> 16), from which the wraps can be counted
    uint16_t missing[LANES]

cdef struct FloatLanes:
    double total[FLOAT_LANES]
    double squares[FLOAT_LANES]
    double least[FLOAT_LANES]
    double most[FLOAT_LANES]


cdef inline void add_rounds(
    const whole* run, Py_ssize_t length, Py_ssize_t period, int rounds, Lanes* lanes, whole* least, whole* most,
    bint check, whole blank,
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef whole value, low, high
    cdef int32_t total
    cdef uint32_t square, wrapped, upper
    cdef uint16_t missing
    for i in range(length):
        low, high, total, wrapped, upper, missing = least[i], most[i], 0, 0, 0, 0
        for k in range(rounds):
            value = run[k * period + i]
            square = <uint32_t>value * <uint32_t>value
            total, wrapped, upper = total + value, wrapped + square, upper + (square >> 16)
            low = low if check and value == blank else min(low, value)
            high = high if check and value == blank else max(high, value)
            missing += value == blank
        least[i], most[i] = low, high
        lanes.total[i] += total
        lanes.wrapped[i] += wrapped
        lanes.upper[i] += upper
        if check:
            lanes.missing[i] += missing


cdef void add_runs(
    const whole* start, Py_ssize_t step, Py_ssize_t runs, Py_ssize_t length, Py_ssize_t period, Py_ssize_t width,
    bint check, whole blank, Moments* out, Py_ssize_t depth,
) noexcept nogil:
    """Add the first `width` lanes of each period of the runs; lane i belongs to out[i % depth]."""
    cdef Lanes lanes
    cdef whole least[LANES]
    cdef whole most[LANES]
    cdef const whole* run
    cdef Py_ssize_t i, band, rounds, y = 0, x = 0
    cdef int64_t missing, total, squares, upper
    cdef whole low, high, top = <whole>(32767 if whole is int16_t else 65535)
    while y < runs:
        rounds = 0
        for i in range(width):
            least[i], most[i] = top, <whole>(top + 1)
            lanes.total[i], lanes.wrapped[i], lanes.upper[i], lanes.missing[i] = 0, 0, 0, 0
        while y < runs and rounds < ROUNDS - UNROLL:
            run = <const whole*>(<const char*>start + y * step) + x
            if length - x >= (UNROLL - 1) * period + width:
                if period == width:
                    fetch_ahead(<const char*>(run + UNROLL * period) + 2048, UNROLL * period * sizeof(whole), True)
                if check:
                    add_rounds(run, width, period, UNROLL, &lanes, &least[0], &most[0], True, blank)
                else:
                    add_rounds(run, width, period, UNROLL, &lanes, &least[0], &most[0], False, blank)
                x, rounds = x + UNROLL * period, rounds + UNROLL
            else:
                add_rounds(run, min(width, length - x), period, 1, &lanes, &least[0], &most[0], check, blank)
                x, rounds = x + period, rounds + 1
            if x >= length:
                x, y = 0, y + 1
        for band in range(min(depth, width)):
            missing, total, squares, low, high = 0, 0, 0, least[band], most[band]
            for i in range(width // min(depth, width)):
                i = band + i * depth
                upper = <int64_t>lanes.upper[i] << 16
                missing, total = missing + lanes.missing[i], total + lanes.total[i]
                squares += upper + <uint32_t>(lanes.wrapped[i] - <uint32_t>upper)
                low, high = min(low, least[i]), max(high, most[i])
            out[band].count -= missing
            out[band].total += total - missing * blank
            out[band].squares += squares - missing * blank * blank
            out[band].least, out[band].most = min(out[band].least, low), max(out[band].most, high)


cdef void add_planes(
    const whole* kind, const View* view, const Py_ssize_t* picks, Py_ssize_t planes, Py_ssize_t depth, double nodata,
    Moments* out,
) noexcept nogil:
    cdef Py_ssize_t plane, first, period = PLANAR_LANES if depth == 1 else depth
    cdef bint check = nodata == nodata
    cdef whole blank = <whole>(nodata if check else 0)
    while (period % 32 or period < PLANAR_LANES) and period + depth <= LANES:
        period += depth
    for plane in range(planes):
        for first in range(round_up(period, LANES) // LANES):
            first *= LANES
            add_runs(
                <const whole*>address(view, 0, first, picks[plane]), view.row_step, view.rows, view.columns - first,
                period, min(period - first, LANES), check, blank, out + plane * depth + first, depth,
            )


def of_integers(runs, picks, Py_ssize_t depth, nodata):
    """Moments about 0 of the planes `picks` of `runs`, whose rows interleave `depth` bands."""
    cdef View view = planes_of(runs, runs.itemsize)
    cdef Py_ssize_t planes = len(picks)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(picks, np.intp, 1)
    result = np.tile([view.rows * view.columns // depth, np.inf, -np.inf, 0, 0, 0], (planes * depth, 1))
    cdef Moments* out = <Moments*>data_of(result, np.float64, 6)
    cdef double blank = NAN if nodata is None else nodata
    cdef int kind = "BhH".index(runs.dtype.char)
    with nogil:
        if kind == 0:
            add_planes(<uint8_t*>NULL, &view, chosen, planes, depth, blank, out)
        elif kind == 1:
            add_planes(<int16_t*>NULL, &view, chosen, planes, depth, blank, out)
        else:
            add_planes(<uint16_t*>NULL, &view, chosen, planes, depth, blank, out)
    return result


cdef void add_line(real* line, Py_ssize_t length, bint gaps, FloatLanes* lanes, Moments* out) noexcept nogil:
    cdef Py_ssize_t i = 0, k, width = round_up(length, 128) // 8
    cdef int missing = 0
    cdef double total, squares, offset
    cdef real low, high, value
    if not out.count:
        while line[i] != line[i]:
            i += 1
        out.pivot = line[i]
        for k in range(FLOAT_LANES):
            lanes.least[k] = lanes.most[k] = out.pivot
    # The pivot is a valid sample and adds nothing to the sums, so it can stand in for gaps and padding.
    cdef real pivot = <real>out.pivot
    if gaps:
        for i in range(length):
            missing += line[i] != line[i]
            line[i] = line[i] if line[i] == line[i] else pivot
    for i in range(length, 8 * width):
        line[i] = pivot
    out.count += length - missing
    for i in range(width):
        total, squares, low, high = 0, 0, pivot, pivot
        for k in range(8):
            value = line[k * width + i]
            offset = <double>value - <double>pivot
            total, squares, low, high = total + offset, squares + offset * offset, min(low, value), max(high, value)
        lanes.total[i] += total
        lanes.squares[i] += squares
        lanes.least[i], lanes.most[i] = min(lanes.least[i], <double>low), max(lanes.most[i], <double>high)


def of_lines(Lines source not None):
    """Moments about each band's first valid sample."""
    result = np.tile([0, np.inf, -np.inf, 0, 0, 0], (source.depth, 1))
    memory, lane_memory = bytearray(MAX_GROUP * TILE * 8 + 64), bytearray(source.depth * sizeof(FloatLanes) + 64)
    cdef Moments* out = <Moments*>data_of(result, np.float64, 6)
    cdef FloatLanes* lanes = <FloatLanes*>aligned(lane_memory)
    cdef void* lines = aligned(memory)
    cdef Survey found[MAX_GROUP]
    cdef Request request
    cdef Py_ssize_t i, band
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            source.load(&request, lines, found)
            for i in range(request.count):
                band = request.band + i
                if not is_empty(found + i) and source.wide:
                    add_line(<double*>lines + i * TILE, request.length, found[i].missing, lanes + band, out + band)
                elif not is_empty(found + i):
                    add_line(<float*>lines + i * TILE, request.length, found[i].missing, lanes + band, out + band)
        for band in range(source.depth):
            for i in range(FLOAT_LANES if out[band].count else 0):
                out[band].total += lanes[band].total[i]
                out[band].squares += lanes[band].squares[i]
                out[band].least = min(out[band].least, lanes[band].least[i])
                out[band].most = max(out[band].most, lanes[band].most[i])
    return result

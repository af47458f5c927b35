"""Per-band count, minimum, maximum, and the sum and sum of squares of (sample − pivot), in one pass.

Sums run in many lanes side by side, which vectorizes without reordering any addition.
"""

import numpy as np

from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t

from imgkit._core.view cimport View, address, data_of, fetch_ahead, planes_of, real, round_up, sample

cdef enum:
    LANES = 1024
    FEWEST_BYTES = 256  # that the lanes span
    ROUNDS = 32768  # additions that a 32-bit lane holds

cdef struct Moments:
    double count, least, most, pivot, total, squares

cdef struct Lanes:
    int32_t missing[LANES]
    int32_t total[LANES]
    uint32_t wrapped[LANES]  # Σ x² modulo 2³²
    uint32_t upper[LANES]  # Σ (x² >> 16), from which the wraps can be counted
    # Floats are summed as offsets from the lane's minimum so far.
    int32_t count[LANES + 16]
    double offsets[LANES + 8]
    double squares[LANES + 8]


cdef inline int unroll(const sample* kind) noexcept nogil:
    return 4 if sizeof(sample) == 2 else 6


cdef inline void move_pivot(double down, double count, double* offsets, double* squares) noexcept nogil:
    squares[0] += down * (2 * offsets[0] + count * down)
    offsets[0] += count * down


cdef inline void add_integers(
    const sample* run, Py_ssize_t length, Py_ssize_t period, int rounds, Lanes* lanes, sample* ends, bint check,
    sample blank,
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef sample value, low, high
    cdef int32_t total
    cdef uint32_t square, wrapped, upper
    cdef uint16_t missing, short_total, short_square, short_wrapped, short_upper
    for i in range(length):
        low, high, total, wrapped, upper, missing = ends[i], ends[LANES + i], 0, 0, 0, 0
        short_total = short_wrapped = short_upper = 0
        for k in range(rounds):
            value = run[k * period + i]
            low = low if check and value == blank else min(low, value)
            high = high if check and value == blank else max(high, value)
            missing += value == blank
            if sample is uint8_t:  # the same at half the width, so that vectors hold twice as many
                short_square = <uint16_t>value * <uint16_t>value
                short_total += value
                short_wrapped += short_square
                short_upper += short_square >> 8
            elif sample is int16_t or sample is uint16_t:
                square = <uint32_t>value * <uint32_t>value
                total, wrapped, upper = total + value, wrapped + square, upper + (square >> 16)
        if sample is uint8_t:
            total, wrapped = short_total, (<uint32_t>short_upper << 8) + <uint16_t>(short_wrapped - (short_upper << 8))
        else:
            lanes.upper[i] += upper
        ends[i], ends[LANES + i] = low, high
        lanes.total[i] += total
        lanes.wrapped[i] += wrapped
        if check:
            lanes.missing[i] += missing


cdef inline real marked(real value, bint check, real blank) noexcept nogil:
    """NaN if invalid. Arithmetic, because GCC multiplies the work that follows a condition."""
    return value * (<real>NAN if check and value == blank else <real>0) + value


cdef inline void add_floats(
    const real* run, Py_ssize_t length, Py_ssize_t period, int rounds, Lanes* lanes, real* ends, bint check, real blank
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef real value, low, high
    cdef double offset, offsets, squares
    cdef int32_t count
    for i in range(length):
        low, high, count = ends[i], ends[LANES + i], lanes.count[i]
        for k in range(rounds):
            value = marked(run[k * period + i], check, blank)
            low, high, count = value if value < low else low, value if value > high else high, count + (value == value)
        offsets, squares = lanes.offsets[i], lanes.squares[i]
        move_pivot(<double>ends[i] - <double>low, lanes.count[i], &offsets, &squares)
        for k in range(rounds):
            offset = <double>marked(run[k * period + i], check, blank) - <double>low
            offset = offset if offset > 0 else 0
            offsets, squares = offsets + offset, squares + offset * offset
        ends[i], ends[LANES + i] = low, high
        lanes.count[i], lanes.offsets[i], lanes.squares[i] = count, offsets, squares


cdef inline void add_rounds(
    const sample* run, Py_ssize_t length, Py_ssize_t period, int rounds, Lanes* lanes, sample* ends, bint check,
    sample blank,
) noexcept nogil:
    if sample is float or sample is double:
        add_floats(run, length, period, rounds, lanes, ends, check, blank)
    else:
        add_integers(run, length, period, rounds, lanes, ends, check, blank)


cdef inline void collect(
    Lanes* lanes, const sample* ends, Py_ssize_t first, Py_ssize_t step, Py_ssize_t count, sample blank,
    Moments* out,
) noexcept nogil:
    """Add up one band's lanes."""
    cdef Py_ssize_t i
    cdef int64_t upper, missing = 0, total = 0, squares = 0
    cdef sample low = ends[first], high = ends[LANES + first]
    for i in range(count):
        i = first + i * step
        low, high = min(low, ends[i]), max(high, ends[LANES + i])
        if not (sample is float or sample is double):
            upper = <int64_t>lanes.upper[i] << 16
            missing, total = missing + lanes.missing[i], total + lanes.total[i]
            squares += upper + <uint32_t>(lanes.wrapped[i] - <uint32_t>upper)
        elif lanes.count[i]:
            out.pivot = out.pivot if out.count else ends[i]
            move_pivot(ends[i] - out.pivot, lanes.count[i], &lanes.offsets[i], &lanes.squares[i])
            out.count += lanes.count[i]
            out.total += lanes.offsets[i]
            out.squares += lanes.squares[i]
    if not (sample is float or sample is double):
        out.count -= missing
        out.total += total - missing * blank
        out.squares += squares - missing * blank * blank
    out.least, out.most = min(out.least, low), max(out.most, high)


cdef void add_runs(
    const sample* start, Py_ssize_t step, Py_ssize_t runs, Py_ssize_t length, Py_ssize_t period, Py_ssize_t width,
    bint check, sample blank, Moments* out, Py_ssize_t depth,
) noexcept nogil:
    """Add the first `width` lanes of each period of the runs; lane i belongs to out[i % depth]."""
    cdef Lanes lanes
    cdef sample ends[2 * LANES]  # each lane's minimum and maximum
    cdef const sample* run
    cdef Py_ssize_t i, rounds, y = 0, x = 0, many = unroll(start)
    while y < runs:
        rounds = 0
        for i in range(width):
            if sample is float or sample is double:
                ends[i], ends[LANES + i] = <sample>(FLT_MAX if sample is float else DBL_MAX), -INFINITY
                lanes.count[i], lanes.offsets[i], lanes.squares[i] = 0, 0, 0
            else:
                ends[i] = <sample>(32767 if sample is int16_t else 65535)
                ends[LANES + i] = <sample>(ends[i] + 1)
                lanes.total[i], lanes.wrapped[i], lanes.upper[i], lanes.missing[i] = 0, 0, 0, 0
        while y < runs and rounds < ROUNDS - many:
            run = <const sample*>(<const char*>start + y * step) + x
            if length - x >= (many - 1) * period + width:
                if period == width:
                    fetch_ahead(<const char*>(run + many * period) + 2048, many * period * sizeof(sample), True)
                if check:
                    add_rounds(run, width, period, many, &lanes, &ends[0], True, blank)
                else:
                    add_rounds(run, width, period, many, &lanes, &ends[0], False, blank)
                x, rounds = x + many * period, rounds + many
            else:
                add_rounds(run, min(width, length - x), period, 1, &lanes, &ends[0], check, blank)
                x, rounds = x + period, rounds + 1
            if x >= length:
                x, y = 0, y + 1
        for i in range(min(depth, width)):
            collect(&lanes, &ends[0], i, depth, width // min(depth, width), blank, out + i)


cdef void add_planes(
    const sample* kind, const View* view, const Py_ssize_t* picks, Py_ssize_t planes, Py_ssize_t depth, double nodata,
    Moments* out,
) noexcept nogil:
    cdef Py_ssize_t plane, first, period = depth, size = sizeof(sample)
    cdef bint check = nodata == nodata
    cdef sample blank = <sample>(nodata if check else 0)
    while (period * size % 64 or period * size < FEWEST_BYTES) and period + depth <= LANES:
        period += depth
    for plane in range(planes):
        for first in range(round_up(period, LANES) // LANES):
            first *= LANES
            add_runs(
                <const sample*>address(view, 0, first, picks[plane]), view.row_step, view.rows, view.columns - first,
                period, min(period - first, LANES), check, blank, out + plane * depth + first, depth,
            )


def of_runs(runs, picks, Py_ssize_t depth, nodata):
    """Moments of the planes `picks` of `runs`, whose rows interleave `depth` bands. The pivot of integers is 0."""
    cdef View view = planes_of(runs, runs.itemsize)
    cdef Py_ssize_t planes = len(picks)
    cdef const Py_ssize_t* chosen = <Py_ssize_t*>data_of(picks, np.intp, 1)
    cdef int kind = "BhHfd".index(runs.dtype.char)
    result = np.zeros((planes * depth, 6))
    result[:, :3] = view.rows * view.columns // depth if kind < 3 else 0, np.inf, -np.inf
    cdef Moments* out = <Moments*>data_of(result, np.float64, 6)
    cdef double blank = NAN if nodata is None else nodata
    with nogil:
        if kind == 0:
            add_planes(<uint8_t*>NULL, &view, chosen, planes, depth, blank, out)
        elif kind == 1:
            add_planes(<int16_t*>NULL, &view, chosen, planes, depth, blank, out)
        elif kind == 2:
            add_planes(<uint16_t*>NULL, &view, chosen, planes, depth, blank, out)
        elif kind == 3:
            add_planes(<float*>NULL, &view, chosen, planes, depth, blank, out)
        else:
            add_planes(<double*>NULL, &view, chosen, planes, depth, blank, out)
    return result

"""Smoothing that skips invalid samples."""

from libc.string cimport memset

from imgkit._core.filters cimport Filter, Task
from imgkit._core.view cimport aligned, data_of, real, round_up

cdef enum:
    PIECE = 32  # items that are mended at a time


cdef inline void add_taps(
    const real** lines, Py_ssize_t radius, Py_ssize_t first, int count, const double* taps, bint start, real* out,
    Py_ssize_t length,
) noexcept nogil:
    cdef const real* before[4]
    cdef const real* after[4]
    cdef const real* middle = lines[radius]
    cdef real weights[4]
    cdef real total
    cdef Py_ssize_t i, k
    for k in range(count):
        before[k], after[k], weights[k] = lines[first + k], lines[2 * radius - first - k], <real>taps[first + k]
    for i in range(length):
        total = middle[i] if start else out[i]
        for k in range(count):  # as differences from the middle, so that flat areas stay exactly flat
            total += weights[k] * ((before[k][i] + after[k][i]) - (middle[i] + middle[i]))
        out[i] = total


cdef void blend(const real** lines, const double* taps, Py_ssize_t radius, real* out, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t done = 4 if radius >= 4 else 1
    if radius >= 4:
        add_taps(lines, radius, 0, 4, taps, True, out, length)
    else:
        add_taps(lines, radius, 0, 1, taps, True, out, length)
    while done + 4 <= radius:
        add_taps(lines, radius, done, 4, taps, False, out, length)
        done += 4
    for done in range(done, radius):
        add_taps(lines, radius, done, 1, taps, False, out, length)


cdef void mend(
    const real** rows, const double* taps, Py_ssize_t radius, Py_ssize_t lanes, Py_ssize_t start, Py_ssize_t stop,
    double* totals, real* out,
) noexcept nogil:
    """Replace the NaN that spread from a gap by the weighted mean of the valid samples."""
    cdef Py_ssize_t i, k, length = round_up(stop - start, 8), span = round_up(length + 2 * radius * lanes, 8)
    cdef double* shares = totals + span
    cdef double* total = shares + span
    cdef double* share = total + span
    cdef double tap
    cdef const real* row
    memset(totals, 0, 4 * span * sizeof(double))
    for k in range(2 * radius + 1):
        row, tap = rows[k] + start, taps[k]
        for i in range(span):
            totals[i] += tap * row[i] if row[i] == row[i] else 0
            shares[i] += tap if row[i] == row[i] else 0
    for k in range(2 * radius + 1):
        tap = taps[k]
        for i in range(length):
            total[i] += tap * totals[i + k * lanes]
            share[i] += tap * shares[i + k * lanes]
    row, out = rows[radius] + radius * lanes + start, out + start
    for i in range(length):
        out[i] = <real>(total[i] / share[i]) if (row[i] == row[i]) & (out[i] != out[i]) else out[i]


cdef void smooth(Smoothing self, const real** rows, const Task* task) noexcept nogil:
    cdef Py_ssize_t i, k, radius = self.height // 2, length = task.length * task.lanes, start = 0, stop
    cdef Py_ssize_t span = round_up(length + 2 * radius * task.lanes, 16)
    cdef real* out = <real*>task.scratch
    cdef real* column = out + span
    cdef const real* middle = rows[radius] + radius * task.lanes
    cdef const real** shifted = <const real**>self.pointers
    cdef int spread
    for k in range(self.height):
        shifted[k] = column + k * task.lanes
    blend(rows, self.taps, radius, column, span)
    blend(shifted, self.taps, radius, out, round_up(length, 16))
    for k in range(round_up(length, PIECE) // PIECE + 1 if task.gaps else 0):
        spread, stop = 0, min(k * PIECE, length)
        for i in range(stop, min(stop + PIECE, length)):
            spread |= (out[i] != out[i]) & (middle[i] == middle[i])
        if not spread:
            if start < stop:
                mend(rows, self.taps, radius, task.lanes, start, stop, <double*>column, out)
            start = stop + PIECE
    self.sink.store(out, self.wide, task.y, task.x, task.length, task.band)


cdef class Smoothing(Filter):
    """The weighted mean of the valid samples, by an odd number (3 or more) of symmetric taps that sum to 1."""

    cdef bytearray memory
    cdef char* pointers  # one a tap

    def __init__(self, taps):
        self.weights, self.taps = taps, <double*>data_of(taps, "float64", 3)
        self.height = self.width = len(taps)
        self.stack = self.down = self.across = 1
        self.memory = bytearray(8 * len(taps) + 64)
        self.pointers = aligned(self.memory)

    cdef void apply(self, const Task* task) noexcept nogil:
        if self.wide:
            smooth(self, <const double**>task.rows, task)
        else:
            smooth(self, <const float**>task.rows, task)

"""Filters that treat each band alone: correlation with a kernel, and smoothing that skips invalid samples."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from imgkit._core.lines cimport TILE, Lines, Request, Survey, tile_for
from imgkit._core.view cimport View, address, aligned, data_of, planes_of, real, round_up

cdef enum:
    STACK = 4  # output rows that share each load

# One band's input rows for `count` output rows; index 0 of each is the first column that the first output reads.
cdef struct Task:
    const void** rows
    Py_ssize_t band, count, length
    bint gaps
    void* scratch
    View out  # starts at the first output


cdef class Filter:
    cdef Py_ssize_t height, width, stack  # the window, dilated, and the output rows taken at a time
    cdef Py_ssize_t down, across  # strides
    cdef bint zero_padding, wide
    cdef object weights
    cdef const double* taps

    cdef void apply(self, const Task* task) noexcept nogil:
        pass

    cdef void load(self, Lines source, const Request* request, char* lines, Survey* states) noexcept nogil:
        cdef Py_ssize_t band, before, inside, size = 8 if self.wide else 4
        source.load(request, lines, states)
        if self.zero_padding:
            before = min(max(-request.x, 0), request.length)
            inside = min(max(source.values.columns - request.x, before), request.length)
            inside = inside if 0 <= request.y < source.values.rows else before
            for band in range(request.count):
                memset(lines + band * request.pitch * size, 0, before * size)
                memset(lines + (band * request.pitch + inside) * size, 0, (request.length - inside) * size)

    def run(self, Lines source not None, Py_ssize_t top, Py_ssize_t left, out, bint wide):
        """Fill the float32 planes `out`, whose first pixel reads from (top, left) on."""
        self.wide = wide
        cdef View view = planes_of(out, 4)
        cdef Py_ssize_t size = 8 if wide else 4, held = self.height + (self.stack - 1) * self.down
        cdef Py_ssize_t tile = max(1, tile_for(source, view.columns * self.across, TILE, held * size) // self.across)
        cdef Py_ssize_t pitch = round_up(tile * self.across + self.width + 16, 16), bands = source.together
        memory = [bytearray(n + 64) for n in (held * bands * pitch * size, held * bands * sizeof(Survey), held * 8, STACK * pitch * 8)]
        cdef char* ring = aligned(memory[0])
        cdef Survey* states = <Survey*>aligned(memory[1])
        cdef Task task
        cdef Request request
        cdef Py_ssize_t x, y, first, band, row, slot, kept, needed
        task.rows, task.scratch, task.out = <const void**>aligned(memory[2]), aligned(memory[3]), view
        request.margin, request.pitch, request.itemsize = 0, pitch, size
        with nogil:
            for x in range(round_up(view.columns, tile) // tile):
                task.length = min(tile, view.columns - x * tile)
                request.x = left + x * tile * self.across
                request.length = (task.length - 1) * self.across + self.width
                for first in range(round_up(source.depth, bands) // bands):
                    first *= bands
                    for y in range(round_up(view.rows, self.stack) // self.stack):
                        y *= self.stack
                        task.count, task.out.data = min(self.stack, view.rows - y), address(&view, y, x * tile, 0)
                        needed = self.height + (task.count - 1) * self.down
                        kept = held - self.stack * self.down if y else 0
                        for band in range(min(bands, source.depth - first)):
                            task.band, task.gaps = first + band, False
                            request.band, request.count = task.band, min(source.group, source.depth - task.band)
                            slot = y * self.down % held
                            for row in range(held):
                                task.rows[row] = ring + (slot * bands + band) * pitch * size
                                request.y = top + y * self.down + row
                                if band % source.group == 0 and kept <= row < needed:
                                    self.load(source, &request, <char*>task.rows[row], states + slot * bands + band)
                                task.gaps |= row < needed and states[slot * bands + band].missing != 0
                                slot = slot + 1 if slot + 1 < held else 0
                            self.apply(&task)


cdef inline void add_column(
    const real** rows, Py_ssize_t x, const double* taps, Py_ssize_t tap_step, int count, int stack,
    real* sums, Py_ssize_t length,
) noexcept nogil:
    """Add `count` taps of one kernel column to `stack` output rows."""
    cdef real weights[7]
    cdef const real* lines[7 + STACK]
    cdef real values[7 + STACK]
    cdef real total
    cdef Py_ssize_t i, tap, row
    for tap in range(count):
        weights[tap] = <real>taps[tap * tap_step]
    for row in range(count + stack - 1):
        lines[row] = rows[row] + x
    for i in range(length):
        for row in range(count + stack - 1):
            values[row] = lines[row][i]
        for row in range(stack):
            total = sums[row * TILE + i]
            for tap in range(count):
                total += weights[tap] * values[row + tap]
            sums[row * TILE + i] = total


cdef void correlate(Correlation self, const real** rows, const Task* task, Py_ssize_t plane) noexcept nogil:
    cdef real sums[STACK * TILE]
    cdef const double* taps = self.taps + plane * (self.tap_rows * self.tap_columns + 1)
    cdef Py_ssize_t i, row, column, x, count, step = self.tap_columns, across = self.across
    cdef Py_ssize_t length = round_up((task.length - 1) * across + 1, 16), outputs = task.length
    cdef real bias = <real>taps[self.tap_rows * step]
    cdef float* out
    for row in range(self.stack):
        for i in range(length):
            sums[row * TILE + i] = bias
    for column in range(self.tap_columns):
        row, x = 0, column * self.spread_across
        while row < self.tap_rows:
            count = min((self.tap_rows - row - 1) | 1, self.tap_rows - row, 7)
            if self.stack == 1:
                count = 1
                add_column(rows + row * self.spread_down, x, taps + row * step + column, step, 1, 1, &sums[0], length)
            elif count == 7:
                add_column(rows + row, x, taps + row * step + column, step, 7, STACK, &sums[0], length)
            elif count == 5:
                add_column(rows + row, x, taps + row * step + column, step, 5, STACK, &sums[0], length)
            elif count == 3:
                add_column(rows + row, x, taps + row * step + column, step, 3, STACK, &sums[0], length)
            else:
                add_column(rows + row, x, taps + row * step + column, step, 1, STACK, &sums[0], length)
            row += count
    for row in range(task.count):
        out = <float*>address(&task.out, row, 0, plane)
        for i in range(outputs):
            out[i] = <float>sums[row * TILE + i * across]


cdef class Correlation(Filter):
    """Each band with its own kernels; an invalid sample under a kernel gives NaN."""

    cdef Py_ssize_t tap_rows, tap_columns, spread_down, spread_across, multiplier

    def __init__(self, weight, bias, Py_ssize_t depth, stride, dilation, bint zero_padding):
        self.multiplier, self.tap_rows, self.tap_columns = len(weight) // depth, weight.shape[1], weight.shape[2]
        self.down, self.across = stride
        self.spread_down, self.spread_across = dilation
        self.height = (self.tap_rows - 1) * self.spread_down + 1
        self.width = (self.tap_columns - 1) * self.spread_across + 1
        self.stack, self.zero_padding = STACK if self.down == self.spread_down == 1 else 1, zero_padding
        self.weights = np.ascontiguousarray(np.column_stack([weight.reshape(len(weight), -1), bias]), np.float64)
        self.taps = <double*>data_of(self.weights, np.float64, 2)

    cdef void apply(self, const Task* task) noexcept nogil:
        cdef Py_ssize_t plane
        for plane in range(task.band * self.multiplier, (task.band + 1) * self.multiplier):
            if self.wide:
                correlate(self, <const double**>task.rows, task, plane)
            else:
                correlate(self, <const float**>task.rows, task, plane)


cdef inline void blend(
    const real* middle, const real* before, const real* after, real weight, const real* base, real* out,
    Py_ssize_t length,
) noexcept nogil:
    # As differences from the middle, so that flat areas stay exactly flat.
    cdef Py_ssize_t i
    for i in range(length):
        out[i] = base[i] + weight * ((before[i] - middle[i]) + (after[i] - middle[i]))


cdef void smooth_clean(const real** rows, const double* taps, Py_ssize_t radius, const Task* task) noexcept nogil:
    cdef Py_ssize_t i, k, length = task.length, span = round_up(length + 2 * radius, 16)
    cdef real* column = <real*>task.scratch
    cdef const real* here = column + radius
    cdef real* line = column + span
    cdef float* out = <float*>address(&task.out, 0, 0, task.band)
    for k in range(radius):
        blend(rows[radius], rows[k], rows[2 * radius - k], <real>taps[k],
              <const real*>column if k else rows[radius], column, span)
    for k in range(radius):
        blend(here, column + k, column + 2 * radius - k, <real>taps[k],
              <const real*>line if k else here, line, round_up(length, 16))
    if real is float:
        memcpy(out, line, length * 4)
    else:
        for i in range(length):
            out[i] = <float>line[i]


cdef void smooth_gaps(const real** rows, const double* taps, Py_ssize_t radius, const Task* task) noexcept nogil:
    cdef Py_ssize_t i, k, length = task.length, span = round_up(length + 2 * radius, 16)
    cdef double* totals = <double*>task.scratch
    cdef double* shares = totals + span
    cdef double* total = shares + span
    cdef double* share = total + span
    cdef double tap
    cdef const real* row
    cdef float* out = <float*>address(&task.out, 0, 0, task.band)
    memset(totals, 0, 4 * span * sizeof(double))
    for k in range(2 * radius + 1):
        row, tap = rows[k], taps[k]
        for i in range(span):
            totals[i] += tap * row[i] if row[i] == row[i] else 0
            shares[i] += tap if row[i] == row[i] else 0
    for k in range(2 * radius + 1):
        tap = taps[k]
        for i in range(length):
            total[i] += tap * totals[i + k]
            share[i] += tap * shares[i + k]
    row = rows[radius] + radius
    for i in range(length):
        out[i] = <float>(total[i] / share[i]) if row[i] == row[i] else NAN


cdef class Smoothing(Filter):
    """The weighted mean of the valid samples, by an odd number (3 or more) of symmetric taps that sum to 1."""

    def __init__(self, taps):
        self.weights, self.taps = taps, <double*>data_of(taps, np.float64, 3)
        self.height = self.width = len(taps)
        self.stack = self.down = self.across = 1

    cdef void apply(self, const Task* task) noexcept nogil:
        if task.gaps and self.wide:
            smooth_gaps(<const double**>task.rows, self.taps, self.height // 2, task)
        elif task.gaps:
            smooth_gaps(<const float**>task.rows, self.taps, self.height // 2, task)
        elif self.wide:
            smooth_clean(<const double**>task.rows, self.taps, self.height // 2, task)
        else:
            smooth_clean(<const float**>task.rows, self.taps, self.height // 2, task)

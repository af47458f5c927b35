"""Correlation of each band with its own kernels."""

import numpy as np

from imgkit._core.filters cimport STACK, Filter, Task
from imgkit._core.lines cimport TILE
from imgkit._core.view cimport data_of, real, round_up

cdef enum:
    PITCH = TILE + 16


cdef inline void add_taps(
    const real** rows, Py_ssize_t x, Py_ssize_t step, const double* taps, Py_ssize_t tap_step, int height, int width,
    int stack, const double* bias, real* sums, Py_ssize_t length,
) noexcept nogil:
    """Add `height` × `width` taps to `stack` output rows, or with a `bias` start them. Columns lie `step` apart."""
    cdef real weights[7][3]
    cdef const real* lines[7 + STACK]
    cdef real values[7 + STACK][3]
    cdef real total, start = 0 if bias == NULL else <real>bias[0]
    cdef Py_ssize_t i, tap, row, column
    for tap in range(height):
        for column in range(width):
            weights[tap][column] = <real>taps[tap * tap_step + column]
    for row in range(height + stack - 1):
        lines[row] = rows[row] + x
    for i in range(length):
        for row in range(height + stack - 1):
            for column in range(width):
                values[row][column] = lines[row][i + column * step]
        for row in range(stack):
            total = sums[row * PITCH + i] if width == 1 else start
            for column in range(width):
                for tap in range(height):
                    total += weights[tap][column] * values[row + tap][column]
            sums[row * PITCH + i] = total


cdef void add_columns(
    Correlation self, const real** rows, const double* taps, Py_ssize_t step, real* sums, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t i, row, column, x, count, width = self.tap_columns
    cdef const double* first
    for row in range(self.stack):
        for i in range(length):
            sums[row * PITCH + i] = <real>taps[self.tap_rows * width]
    for column in range(width):
        row, x = 0, column * step
        while row < self.tap_rows:
            count, first = min(self.tap_rows - row, 7), taps + row * width + column
            count -= 1 - count % 2
            if self.stack == 1:
                count = 1
                add_taps(rows + row * self.spread_down, x, 0, first, width, 1, 1, 1, NULL, sums, length)
            elif count == 7:
                add_taps(rows + row, x, 0, first, width, 7, 1, STACK, NULL, sums, length)
            elif count == 5:
                add_taps(rows + row, x, 0, first, width, 5, 1, STACK, NULL, sums, length)
            elif count == 3:
                add_taps(rows + row, x, 0, first, width, 3, 1, STACK, NULL, sums, length)
            else:
                add_taps(rows + row, x, 0, first, width, 1, 1, STACK, NULL, sums, length)
            row += count


cdef void correlate(Correlation self, const real** rows, const Task* task, Py_ssize_t plane) noexcept nogil:
    cdef real memory[STACK * PITCH + 16]
    cdef real* sums = <real*>((<size_t>&memory[0] + 63) & ~<size_t>63)
    cdef const double* taps = self.taps + (plane if task.lanes == 1 else 0) * (self.tap_rows * self.tap_columns + 1)
    cdef Py_ssize_t i, row, across = self.across, step = self.spread_across * task.lanes
    cdef Py_ssize_t length = round_up(((task.length - 1) * across + 1) * task.lanes, 16)
    if self.tap_rows == self.tap_columns == 3 and self.stack == STACK:
        add_taps(rows, 0, step, taps, 3, 3, 3, STACK, taps + 9, sums, length)
    else:
        add_columns(self, rows, taps, step, sums, length)
    for row in range(task.count):
        for i in range(task.length if across > 1 else 0):
            sums[i] = sums[i * across]
        self.sink.store(sums, self.wide, task.y + row, task.x, task.length, plane)
        sums += PITCH


cdef class Correlation(Filter):
    """An invalid sample under a kernel gives NaN. In lanes, all bands take the first kernel, and there is no stride."""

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

"""The pass that narrows exact percentiles down to the few samples around them."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memset

from imgkit._core.lines cimport TILE, Lines, Request, Survey, advance
from imgkit._core.view cimport aligned, data_of, real, round_up

cdef enum:
    PIECE = 32

cdef struct Tally:
    int64_t below, up_to_low, up_to_high, kept


cdef void split_line(
    real* line, Py_ssize_t length, double start, double stop, Tally* tally, double* kept
) noexcept nogil:
    cdef real low = <real>start, high = <real>stop
    cdef Py_ssize_t i, _, count = tally.kept
    cdef int below = 0, up_to_low = 0, up_to_high = 0, under_high = 0, inside
    for i in range(length):
        below, up_to_low = below + (line[i] < low), up_to_low + (line[i] <= low)
        under_high, up_to_high = under_high + (line[i] < high), up_to_high + (line[i] <= high)
    for i in range(length, round_up(length, PIECE)):
        line[i] = low
    for _ in range(round_up(length, PIECE) // PIECE if under_high > up_to_low else 0):
        inside = 0
        for i in range(PIECE):
            inside += (line[i] > low) & (line[i] < high)
        for i in range(PIECE if inside else 0):
            kept[count] = line[i]
            count += (line[i] > low) & (line[i] < high)
        line += PIECE
    tally[0] = Tally(tally.below + below, tally.up_to_low + up_to_low, tally.up_to_high + up_to_high, count)


def split(Lines source not None, brackets):
    """One band's valid samples, counted; and for each (low, high): those below low, up to low, up to high, between.

    Ties at the ends may be most of the image, so only the samples between are kept.
    """
    cdef Py_ssize_t index, count = len(brackets), room = source.values.rows * source.values.columns + 1, valid = 0
    if source.depth != 1:
        raise TypeError("expected one band")
    tallies, between, memory = np.zeros((count, 4), np.int64), np.empty((count, room)), bytearray(TILE * 8 + 64)
    cdef const double* ends = <double*>data_of(brackets, np.float64, 2 * count)
    cdef Tally* tally = <Tally*>data_of(tallies, np.int64, 4 * count)
    cdef double* kept = <double*>data_of(between, np.float64, 1)
    cdef void* line = aligned(memory)
    cdef double low, high
    cdef Survey found
    cdef Request request
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            source.load(&request, line, &found)
            valid += request.length - found.missing
            for index in range(count):
                low, high = ends[2 * index], ends[2 * index + 1]
                if source.wide:
                    split_line(<double*>line, request.length, low, high, tally + index, kept + index * room)
                else:
                    split_line(<float*>line, request.length, low, high, tally + index, kept + index * room)
    return valid, tallies[:, :3], [row[:size].copy() for row, size in zip(between, tallies[:, 3])]

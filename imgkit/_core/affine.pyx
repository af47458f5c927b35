"""Shift and scale each band. Invalid samples become NaN."""

import numpy as np

from libc.string cimport memset

from imgkit._core.lines cimport LANES, MAX_GROUP, TILE, Lines, Request, Survey, advance, first_band
from imgkit._core.sink cimport Sink
from imgkit._core.view cimport aligned, data_of, real, round_up


cdef void scale_line(real* line, Py_ssize_t length, const double* terms, Py_ssize_t lane_step) noexcept nogil:
    cdef real origin[LANES]
    cdef real scale[LANES]
    cdef real offset[LANES]
    cdef Py_ssize_t i, lane
    cdef const double* own
    for lane in range(LANES):
        own = terms + lane * lane_step
        origin[lane], scale[lane] = <real>own[0], <real>own[1]
        offset[lane] = <real>(own[2] + (origin[lane] - own[0]) * own[1])  # with what rounding took from the origin
    for i in range(round_up(length, LANES) // LANES):
        for lane in range(LANES):
            line[i * LANES + lane] = (line[i * LANES + lane] - origin[lane]) * scale[lane] + offset[lane]


def rescale(Sink sink not None, terms):
    """(sample − origin) × scale + offset, with a row of these three `terms` for each band."""
    cdef Lines source = sink.source
    cdef const double* table = <double*>data_of(terms, np.float64, 3 * sink.out.bands)
    cdef const double* own
    cdef bint wide = source.wide or sink.itemsize == 8
    memory = bytearray(MAX_GROUP * TILE * 8 + 64)
    cdef char* lines = aligned(memory)
    cdef char* line
    cdef Survey found[MAX_GROUP]
    cdef Request request
    cdef Py_ssize_t i, lane_step = 3 if source.lanes > 1 else 0
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            request.itemsize = 8 if wide else 4
            source.load(&request, lines, found)
            for i in range(request.count):
                line, own = lines + i * TILE * request.itemsize, table + 3 * first_band(source, request.band + i)
                if wide:
                    scale_line(<double*>line, request.length * source.lanes, own, lane_step)
                else:
                    scale_line(<float*>line, request.length * source.lanes, own, lane_step)
                sink.store(line, wide, request.y, request.x, request.length, request.band + i)

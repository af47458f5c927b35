"""Canny's last two steps: thinning edges to their ridges, and hysteresis."""

import numpy as np

from libc.math cimport fabsf
from libc.stdint cimport uint8_t
from libc.string cimport memchr

from imgkit._core.view cimport View, address, clamp, data_of, planes_of

cdef enum:
    WEAK = 1
    STRONG = 2
    KEPT = 3


cdef inline float ridge(
    const float* up, const float* row, const float* down, Py_ssize_t left, Py_ssize_t x, Py_ssize_t right,
    float dx, float dy,
) noexcept nogil:
    """The strength where it peaks along (dx, dy), between interpolated neighbors; else its negative."""
    cdef float north = up[x], south = down[x], west = row[left], east = row[right], here = row[x]
    cdef float northwest = up[left], northeast = up[right], southwest = down[left], southeast = down[right]
    cdef bint flat = fabsf(dx) >= fabsf(dy), falling = (dx >= 0) == (dy >= 0)
    cdef float slope = min(fabsf(dx), fabsf(dy)) / max(fabsf(dx), fabsf(dy), <float>1e-30)
    cdef float back = west if flat else north, ahead = east if flat else south
    back += slope * ((northwest if falling else southwest if flat else northeast) - back)
    ahead += slope * ((southeast if falling else northeast if flat else southwest) - ahead)
    # Of two equal pixels across a step, the first is the edge.
    return here if (here > back) & (here >= ahead) else -here


def thin(tensor, Py_ssize_t top, out):
    """Suppress non-maxima of full rows of the tensor's planes, from row `top` on."""
    cdef View source = planes_of(tensor, 4), view = planes_of(out, 4)
    cdef Py_ssize_t x, y, last = source.columns - 1
    cdef const float* up
    cdef const float* row
    cdef const float* down
    cdef const float* dx
    cdef const float* dy
    cdef float* line
    with nogil:
        for y in range(top, top + view.rows):
            up = <float*>address(&source, clamp(y - 1, source.rows), 0, 0)
            down = <float*>address(&source, clamp(y + 1, source.rows), 0, 0)
            row, line = <float*>address(&source, y, 0, 0), <float*>address(&view, y - top, 0, 0)
            dx, dy = <float*>address(&source, y, 0, 1), <float*>address(&source, y, 0, 2)
            line[0] = ridge(up, row, down, 0, 0, min(last, 1), dx[0], dy[0])
            line[last] = ridge(up, row, down, max(last - 1, 0), last, last, dx[last], dy[last])
            for x in range(1, last):
                line[x] = ridge(up, row, down, x - 1, x, x + 1, dx[x], dy[x])


def link(levels):
    """In a frame of zeros, set to 3 each pixel of level 2 and each of level 1 that connects to one."""
    cdef Py_ssize_t size = levels.size, width = levels.shape[1], at, count, dy, dx, start = 0
    cdef uint8_t* pixels = <uint8_t*>data_of(levels, np.uint8, 1)
    cdef uint8_t* found
    pending = np.empty(np.count_nonzero(levels) + 1, np.intp)
    cdef Py_ssize_t* stack = <Py_ssize_t*>data_of(pending, np.intp, 1)
    with nogil:
        while True:
            found = <uint8_t*>memchr(pixels + start, STRONG, size - start)
            if found == NULL:
                break
            start = found - pixels
            stack[0], count, pixels[start] = start, 1, KEPT
            while count:
                count -= 1
                at = stack[count]
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        if pixels[at + dy * width + dx] == WEAK:
                            pixels[at + dy * width + dx] = KEPT
                            stack[count] = at + dy * width + dx
                            count += 1

"""Stretch samples to 8 bits, and pack them as RGBA pixels and PNG rows."""

import numpy as np

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memset

from imgkit._core.lines cimport MAX_GROUP, TILE, Lines, Request, Survey, advance
from imgkit._core.view cimport View, address, aligned, data_of, fetch_ahead, planes_of, real

ctypedef fused level_type:
    uint8_t
    int


cdef inline void stretch_line(
    const real* line, Py_ssize_t length, double low, double high, int top, level_type* levels
) noexcept nogil:
    """Levels from 0 to `top`. Invalid samples give -1, or as bytes 0."""
    cdef Py_ssize_t i
    cdef real level, start = <real>low, scale = <real>(top / (high - low))
    cdef real bias = <real>(0.5 + (start - low) * top / (high - low))
    for i in range(length):
        level = min(max((line[i] - start) * scale + bias, <real>0), <real>top)
        levels[i] = <level_type><int>(level if line[i] == line[i] else -1 if level_type is int else 0)


cdef void stretch_group(
    Lines source, Request* request, const double* ranges, int top, void* lines, level_type* levels, Py_ssize_t pitch
) noexcept nogil:
    cdef Survey found[MAX_GROUP]
    cdef Py_ssize_t i
    cdef double low, high
    for i in range(request.band, request.band + request.count):
        if not 1e-25 < ranges[2 * i + 1] - ranges[2 * i] < 1e37:
            request.itemsize = 8
    source.load(request, lines, found)
    for i in range(request.count):
        low, high = ranges[2 * (request.band + i)], ranges[2 * (request.band + i) + 1]
        if request.itemsize == 8:
            stretch_line(<double*>lines + i * TILE, request.length, low, high, top, levels + i * pitch)
        else:
            stretch_line(<float*>lines + i * TILE, request.length, low, high, top, levels + i * pitch)


cdef void pack(int* levels, Py_ssize_t length, bint color, const uint32_t* table, uint32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef int red, green, blue
    cdef uint32_t opaque = 0xFF000000U
    if color:
        if table != NULL:
            for red in range(3):
                for i in range(red * TILE, red * TILE + length):
                    levels[i] = -1 if levels[i] < 0 else <int>(table[max(levels[i], 0)] & 255)
        for i in range(length):
            red, green, blue = levels[i], levels[TILE + i], levels[2 * TILE + i]
            out[i] = 0 if (red & green & blue) < 0 else opaque | max(red, 0) | max(green, 0) << 8 | max(blue, 0) << 16
    elif table != NULL:
        for i in range(length):
            out[i] = 0 if levels[i] < 0 else table[max(levels[i], 0)]
    else:
        for i in range(length):
            out[i] = 0 if levels[i] < 0 else opaque | <uint32_t>levels[i] * 0x010101U


def paint(Lines source not None, ranges, table, out):
    """Stretch each band over its (low, high): to uint8 planes, or from one or three bands to uint32 RGBA.

    A `table` of RGBA colors gives the tone curve or colormap. A pixel is transparent if all its bands are invalid.
    """
    cdef bint rgba = out.itemsize == 4
    if rgba and source.depth not in (1, 3):
        raise TypeError("expected one band or three")
    cdef View view = planes_of(out, 4 if rgba else 1)
    cdef const double* limits = <double*>data_of(ranges, np.float64, 2 * source.depth)
    cdef const uint32_t* colors = NULL if table is None else <uint32_t*>data_of(table, np.uint32, 2)
    cdef int top = 255 if table is None else len(table) - 1
    memory = bytearray(MAX_GROUP * TILE * 8 + 64)
    cdef void* lines = aligned(memory)
    cdef int levels[3 * TILE]
    cdef Request request
    cdef Py_ssize_t band
    cdef char* out_line
    memset(&request, 0, sizeof(request))
    with nogil:
        while advance(source, &request):
            out_line = address(&view, request.y, request.x, 0 if rgba else request.band)
            if rgba:
                stretch_group(source, &request, limits, top, lines, &levels[0], TILE)
                pack(levels, request.length, source.depth == 3, colors, <uint32_t*>out_line)
            else:
                stretch_group(source, &request, limits, top, lines, <uint8_t*>out_line, view.band_step)
            for band in range(1 if rgba else request.count):
                fetch_ahead(out_line + view.row_step + band * view.band_step, request.length * view.column_step, True)


cdef inline void subtract_row(
    const uint32_t* row, const uint32_t* above, Py_ssize_t width, int channels, uint8_t* out
) noexcept nogil:
    cdef Py_ssize_t i, channel
    cdef int shift
    for i in range(width):
        for channel in range(channels):
            shift = 24 if channels == 2 and channel == 1 else 8 * channel
            out[i * channels + channel] = <uint8_t>((row[i] >> shift) - (above[i] >> shift))


def png_rows(pixels, int channels):
    """RGBA pixels as PNG scanlines of gray, gray and alpha, RGB or RGBA. They need no row before the first."""
    cdef View view = planes_of(pixels, 4)
    cdef Py_ssize_t y, width = view.columns, pitch = 1 + width * channels
    rows, zeros = np.empty(view.rows * pitch, np.uint8), np.zeros(width, np.uint32)
    cdef uint8_t* out = <uint8_t*>data_of(rows, np.uint8, 1)
    cdef const uint32_t* above = <uint32_t*>data_of(zeros, np.uint32, 1)
    cdef const uint32_t* row
    with nogil:
        for y in range(view.rows):
            row = <uint32_t*>address(&view, y, 0, 0)
            out[0] = 2 if y else 0  # PNG's filters Up and None
            if channels == 1:
                subtract_row(row, above, width, 1, out + 1)
            elif channels == 2:
                subtract_row(row, above, width, 2, out + 1)
            elif channels == 3:
                subtract_row(row, above, width, 3, out + 1)
            else:
                subtract_row(row, above, width, 4, out + 1)
            above, out = row, out + pitch
    return rows

"""The reverse of `lines`: put a kernel's lines into a result of any type and layout."""

from libc.stdint cimport int16_t, uint8_t, uint16_t
from libc.string cimport memcpy

from imgkit._core.lines cimport LANES, WIDEST, Lines, first_band
from imgkit._core.view cimport address, fetch_ahead, prefetch, real, sample, view_of

TYPES = "BhHfd"
WIDEST_IN_LANES = WIDEST >> 1  # of a window, which leaves as many pixels for a tile


cdef inline sample stored(real value, real blank, const sample* kind) noexcept nogil:
    if sample is float or sample is double:
        return <sample>value
    else:
        return <sample><int>(value if value == value else blank)


cdef inline void store_as(Sink self, const real* line, sample* out, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t i, step = self.out.column_step // <Py_ssize_t>sizeof(sample)
    cdef real blank = <real>self.blank
    cdef sample packed[WIDEST * LANES]
    cdef const sample* pixels = <const sample*>line
    if self.source.lanes > 1:
        if not ((sample is float and real is float) or (sample is double and real is double)):
            pixels = packed
            for i in range(length * LANES):
                packed[i] = stored(line[i], blank, out)
        for i in range(length):
            memcpy(out + i * step, pixels + i * LANES, LANES * sizeof(sample))
            prefetch(<const char*>(out + i * step) + self.out.row_step, 1, 2)
    elif step == 1:
        for i in range(length):
            out[i] = stored(line[i], blank, out)
    else:
        for i in range(length):
            out[i * step] = stored(line[i], blank, out)


cdef void store_from(Sink self, const real* line, char* out, Py_ssize_t length) noexcept nogil:
    if self.kind == b"f":
        store_as(self, line, <float*>out, length)
    elif self.kind == b"d":
        store_as(self, line, <double*>out, length)
    elif self.kind == b"B":
        store_as(self, line, <uint8_t*>out, length)
    elif self.kind == b"h":
        store_as(self, line, <int16_t*>out, length)
    else:
        store_as(self, line, <uint16_t*>out, length)


cdef class Sink:
    """The result `out` of a kernel that treats each band of `source` alone. In integers, NaN becomes `nodata`."""

    def __init__(self, Lines source not None, out, nodata=None, bint interleaved=False):
        if out.dtype.char not in TYPES:
            raise TypeError(f"kernels cannot write {out.dtype}")
        self.owner, self.kind, self.itemsize, self.blank = out, ord(out.dtype.char), out.itemsize, nodata or 0
        self.out = view_of(out, self.itemsize)
        if interleaved and (self.out.band_step, self.out.bands) != (self.itemsize, source.depth):
            raise TypeError("expected interleaved bands")
        self.source = source.in_lanes() if interleaved else source

    cdef void store(
        self, const void* line, bint wide, Py_ssize_t y, Py_ssize_t x, Py_ssize_t length, Py_ssize_t band
    ) noexcept nogil:
        cdef char* out = address(&self.out, y, x, first_band(self.source, band))
        cdef const char* ahead
        if self.out.column_step == self.itemsize:  # the next row, or else the next band's first
            ahead = out + self.out.row_step if y + 1 < self.out.rows else address(&self.out, 0, x, band + 1)
            fetch_ahead(ahead, length * self.itemsize, True)
        if wide:
            store_from(self, <const double*>line, out, length)
        else:
            store_from(self, <const float*>line, out, length)

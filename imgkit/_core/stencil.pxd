from libc.stdint cimport int16_t

from imgkit._core.lines cimport Lines, item
from imgkit._core.view cimport View

cdef enum:
    LONGEST = 2048  # pixels in a line; longer ones crowd the first-level cache, and shorter ones stall the prefetcher
    PITCH = LONGEST + 32  # items from one line, or running sum, to the next; a constant, to spare registers
    UNROLL = 4  # bands added per trip of the sums to memory

# Lines of `count` bands (UNROLL or 1) around one row; index -1 is the pixel to the left.
cdef struct Group:
    const void* up
    const void* middle
    const void* down
    Py_ssize_t count, band
    Py_ssize_t length  # rounded up to whole vectors
    bint gaps
    int bias
    int16_t blank

# A run of output pixels, which starts at out.data.
cdef struct Target:
    View out
    Py_ssize_t length
    Py_ssize_t clean_bands  # added without gaps, and so not counted pixel by pixel


cdef class Stencil:
    cdef Py_ssize_t sum_count, halo
    cdef Py_ssize_t line_size, sum_size  # bytes an item
    cdef Py_ssize_t planar_group  # 1 if there are few sums; else UNROLL
    cdef Lines source

    cdef void reset(self, void* sums, Py_ssize_t length) noexcept nogil
    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil
    cdef void finish(self, const void* sums, const Target* target) noexcept nogil


cdef inline bint is_valid(item value, int16_t blank) noexcept nogil:
    if item is int16_t:
        return value != blank
    else:
        return value == value

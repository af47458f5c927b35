from libc.stdint cimport int16_t

from imgkit._core.lines cimport LONGEST, Lines
from imgkit._core.view cimport View, prefetch

cdef enum:
    PITCH = LONGEST + 32  # items from one line, or running sum, to the next; a constant, to spare registers
    UNROLL = 4  # lines added per trip of the sums to memory

# `count` lines (UNROLL or 1) around one row.
cdef struct Group:
    const void* up
    const void* middle
    const void* down
    Py_ssize_t count, band
    Py_ssize_t length  # in items, rounded up to whole vectors
    Py_ssize_t step  # items from one pixel to the next
    bint gaps
    Py_ssize_t inner_start, inner_stop  # items whose neighborhoods have no gaps; maybe none
    int bias, low, high  # for short lines: what was subtracted, and the range of all that are valid
    int16_t blank
    const char* const* upcoming  # for each line, stored samples that will be loaded soon
    Py_ssize_t start, sample_size  # the first item's place in its line; bytes a stored sample

# A run of output pixels, which starts at out.data; that is NULL for the two rows that lead up to the first.
cdef struct Target:
    View out
    Py_ssize_t length
    Py_ssize_t clean_bands  # added without gaps, and so not counted pixel by pixel
    void* sums[3]  # of this row, and of the two above


cdef inline Py_ssize_t fetch_share(const Group* group, Py_ssize_t done, int count) noexcept nogil:
    """Prefetch for the next piece of the lines, and return its end. Long bursts would wait for memory."""
    cdef Py_ssize_t band, at, end = min(done + (128 if count == 1 else 64), group.length)
    for band in range(count):
        at = (group.start + done) * group.sample_size
        while at < (group.start + end) * group.sample_size:
            prefetch(group.upcoming[band] + at, 0, 3)
            at += 64
    return end


cdef class Stencil:
    cdef Py_ssize_t sum_count, halo
    cdef Py_ssize_t spare_count  # further lines that lie before the sums, and are never cleared
    cdef Py_ssize_t line_size, sum_size  # bytes an item
    cdef Py_ssize_t planar_group  # 1 if there are few sums and the lines are long; else UNROLL
    cdef bint looks_back, fetches  # the latter calls `fetch_share` as it adds
    cdef Lines source, other  # the lines of `other`, if any, arrive as the middle row

    cdef bint add(self, const Group* group, void* sums, const Target* target) noexcept nogil
    cdef void finish(self, const Target* target) noexcept nogil

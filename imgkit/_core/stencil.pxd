from imgkit._core.lines cimport TILE
from imgkit._core.view cimport View

cdef enum:
    PITCH = TILE + 16  # items from one of a row's running sums to the next
    UNROLL = 4  # bands added per trip of the sums to memory

# Lines of `count` bands (UNROLL or 1) around one row; index -1 is the pixel to the left.
cdef struct Group:
    const void* up
    const void* middle
    const void* down
    Py_ssize_t pitch, count, band
    Py_ssize_t length  # rounded up to whole vectors
    bint gaps

# A run of output pixels, which starts at out.data.
cdef struct Target:
    View out
    Py_ssize_t length
    Py_ssize_t clean_bands  # added without gaps, and so not counted pixel by pixel


cdef class Stencil:
    cdef Py_ssize_t sum_count, halo
    cdef readonly bint wide

    cdef void reset(self, void* sums, Py_ssize_t length) noexcept nogil
    cdef void add(self, const Group* group, void* sums, const Target* target) noexcept nogil
    cdef void finish(self, const void* sums, const Target* target) noexcept nogil
